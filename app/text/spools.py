"""What `doctor` and `prune` say about this home's spools."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from cachetop.collectors.capture.spool.folder import cap_in_bytes, size_of
from cachetop.collectors.capture.spool.recorder import SHARE_FOR_BODIES
from cachetop.collectors.keeping.outbox import outboxes
from cachetop.collectors.keeping.owners import owner_of
from cachetop.settings import Settings, database_path, spool_path

_MEGABYTE = 2**20
_NO_ROOM_BYTES = 4096
"""Less than this may not hold a call's usage."""


def spool_lines(settings: Settings) -> Iterator[str]:
    """How full each is, and whose."""
    spool, cap = spool_path(), cap_in_bytes(settings)
    size, owner = size_of(spool), owner_of(spool)
    state = ""
    if size >= cap * SHARE_FOR_BODIES:
        state = ", full: calls go unrecorded" if size > cap - _NO_ROOM_BYTES else ", nearly full: bodies are dropped"
    yield f"{size / _MEGABYTE:,.1f} of {cap // _MEGABYTE:,} MB{state}; it belongs to {owner}"
    if owner != str(database_path().resolve()):
        yield f"Only that database empties it. `cachetop ingest {shlex.quote(str(spool))}` takes it back."
    for outbox in filter(size_of, outboxes()):
        yield f"{size_of(outbox) / _MEGABYTE:,.1f} MB from a pipe or --listen, which belongs to {owner_of(outbox)}"


def spools_of_others(address: str | None) -> list[tuple[Path, str]]:
    """Those that hold something and belong to another database, each with its owner."""
    owners = ((spool, owner_of(spool)) for spool in (spool_path(), *outboxes()) if size_of(spool))
    return [(spool, owner) for spool, owner in owners if owner != address]
