"""The text of blocks, compressed. A long one is kept in pieces, so that a new timestamp costs one piece."""

import zlib
from collections.abc import Iterator
from typing import Any

from cachetop.domain.prompt import key_of
from cachetop.store.database import Database, as_json

_PIECE_BYTES = 4096
_PIECES = "SELECT data FROM json_each(?) LEFT JOIN blocks ON digest = value ORDER BY key"


def save_text(db: Database, digest: int, data: bytes) -> None:
    if db.execute("SELECT 1 FROM blocks WHERE digest = ?", (digest,)).fetchone():
        return
    if len(data) <= 2 * _PIECE_BYTES:
        db.execute("INSERT INTO blocks VALUES (?, ?, NULL)", (digest, zlib.compress(data, 1)))
        return
    pieces = [(key_of(b"piece " + piece), piece) for piece in _cut(data)]
    for key, piece in pieces:
        save_text(db, key, piece)
    db.execute("INSERT INTO blocks VALUES (?, NULL, ?)", (digest, as_json(key for key, _ in pieces)))


def load_text(db: Database, packed: bytes | None, pieces: str | None) -> bytes | None:
    """From a row of `blocks`. None once it is pruned."""
    parts: list[Any] = [part for (part,) in db.execute(_PIECES, (pieces,))] if pieces else [packed]
    return b"".join(zlib.decompress(part) for part in parts) if all(parts) else None


def _cut(data: bytes) -> Iterator[bytes]:
    """At line breaks, so that text which has only moved is mostly cut as before."""
    start = 0
    while start < len(data):
        line_break = data.find(rb"\n", start + _PIECE_BYTES, start + 2 * _PIECE_BYTES)
        end = line_break if line_break > 0 else start + 2 * _PIECE_BYTES
        yield data[start:end]
        start = end
