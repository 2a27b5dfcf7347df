"""All text, compressed: the blocks of prompts, and short texts such as titles.

A long one is kept in pieces, so that a new timestamp costs one piece.
"""

import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import import_module

import msgspec

from cachetop.domain.prompts.prompt import key_of
from cachetop.history.engine import Engine, many

_PIECE_BYTES = 4096
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ABOUT_TO_EXPIRE = 600
"""Seconds. Such a text is sent again, since another collector may be deleting it."""
_PIECES = msgspec.json.Decoder(list[int])
_KEEP_LONGER = (
    "ON CONFLICT (digest) DO UPDATE SET kept_until = greatest(coalesce(blocks.kept_until, 0), excluded.kept_until)"
)


class BlockRow(msgspec.Struct, gc=False):
    """A row of `blocks`. It holds either a text or the digests of its pieces."""

    digest: int
    kept_until: int | None
    data: bytes | None = None
    pieces: str | None = None


class Texts:
    """Texts by their block's digest. Each is kept until a time that is set when it is stored, and only ever put off."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def save(self, texts: Mapping[int, bytes], until: int | None) -> None:
        """Sends only the texts and pieces that the database lacks, and keeps all of them until then at least."""
        rows: list[BlockRow] = []
        pieces: dict[int, bytes] = {}
        stored, pack = self._lasting(texts), packer()
        for digest in texts.keys() - stored:
            if len(data := texts[digest]) <= 2 * _PIECE_BYTES:
                rows.append(BlockRow(digest=digest, data=pack(data), kept_until=until))
            else:
                keyed = [(key_of(b"piece " + piece), piece) for piece in _cut(data)]
                pieces.update(keyed)
                rows.append(BlockRow(digest=digest, pieces=many(key for key, _ in keyed), kept_until=until))
        stored_pieces = self._lasting(pieces)
        rows += [
            BlockRow(digest=key, data=pack(pieces[key]), kept_until=until) for key in pieces.keys() - stored_pieces
        ]
        if until is not None:
            self.keep(stored | stored_pieces, until)
        # In one order, so that two collectors never each wait for the other.
        self._engine.insert_named("blocks", sorted(rows, key=lambda row: row.digest), _KEEP_LONGER)

    def save_short(self, texts: Mapping[int, str], until: int | None) -> None:
        if texts:
            self.save({key: text.encode(errors="replace") for key, text in texts.items()}, until)

    def load_short(self, keys: Collection[int]) -> dict[int, str]:
        """Without those that are gone."""
        return {key: data.decode() for key, data in self.load(keys)}

    def keep(self, digests: Collection[int], until: int) -> None:
        """Puts off the end of those that are stored, and of their pieces."""
        if not digests:
            return
        ending_sooner = "digest IN INTEGERS(?) AND coalesce(kept_until, 0) < ?"
        due = self._engine.rows(f"SELECT digest, pieces FROM blocks WHERE {ending_sooner}", (many(digests), until))
        if keys := {key for digest, pieces in due for key in (digest, *_PIECES.decode(pieces or "[]"))}:
            self._engine.change(
                f"UPDATE blocks SET kept_until = ? WHERE {ending_sooner}", (until, many(sorted(keys)), until)
            )

    def load(self, digests: Collection[int]) -> Iterator[tuple[int, bytes]]:
        """Each digest with its text, but for those whose text is gone."""
        if not digests or not self._engine.can_read_text:
            return
        listed = "blocks WHERE digest IN INTEGERS(?)"
        rows = self._engine.select(BlockRow, listed, (many(digests),))
        cut = {row.digest: _PIECES.decode(row.pieces) for row in rows if row.pieces}
        if cut:
            rows += self._engine.select(BlockRow, listed, (many({key for keys in cut.values() for key in keys}),))
        whole = {row.digest: unpacked(row.data) for row in rows if row.data}
        for digest in digests:
            keys = cut.get(digest, [digest])
            if all(key in whole for key in keys):
                yield digest, b"".join([whole[key] for key in keys])

    def pieces_of(self, digests: Collection[int]) -> set[int]:
        """The other rows that these texts need."""
        query = "SELECT pieces FROM blocks WHERE digest IN INTEGERS(?) AND pieces IS NOT NULL"
        return {key for (pieces,) in self._engine.rows(query, (many(digests),)) for key in _PIECES.decode(pieces)}

    def drop_all_but(self, digests: set[int]) -> None:
        """Deletes every other text, and every piece that none of these uses."""
        rows = self._engine.rows("SELECT digest, pieces FROM blocks")
        kept = digests.union(*(_PIECES.decode(pieces) for digest, pieces in rows if pieces and digest in digests))
        unused = [digest for digest, _ in rows if digest not in kept]
        self._engine.change("DELETE FROM blocks WHERE digest IN INTEGERS(?)", (many(unused),))

    def drop_loose_pieces(self) -> None:
        """Deletes the pieces that no text uses any more."""
        self.drop_all_but({digest for (digest,) in self._engine.rows("SELECT DISTINCT digest FROM links")})

    def _lasting(self, digests: Collection[int]) -> set[int]:
        if not digests:
            return set()
        query = "SELECT digest FROM blocks WHERE digest IN INTEGERS(?) AND coalesce(kept_until, 0) > ?"
        soon = int(time.time()) + _ABOUT_TO_EXPIRE
        return {digest for (digest,) in self._engine.rows(query, (many(digests), soon))}


def unpacked(data: bytes) -> bytes:
    """The text in the column `data`. Format 1 used zlib, which is several times slower to write than zstd."""
    return bytes((import_module(_ZSTD) if data.startswith(_ZSTD_MAGIC) else zlib).decompress(data))


def packer() -> Callable[[bytes], bytes]:
    """What `unpacked` undoes."""
    compressor = import_module(_ZSTD).ZstdCompressor(level=1)
    return lambda text: compressor.compress(text, compressor.FLUSH_FRAME)


def _cut(data: bytes) -> Iterator[bytes]:
    """At line breaks, so that text which has only moved is mostly cut as before."""
    start = 0
    while start < len(data):
        line_break = data.find(rb"\n", start + _PIECE_BYTES, start + 2 * _PIECE_BYTES)
        end = line_break if line_break > 0 else start + 2 * _PIECE_BYTES
        yield data[start:end]
        start = end
