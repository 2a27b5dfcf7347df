"""Removes the files of a spool once their calls are safe in its database."""

import fcntl
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cachetop.collectors.capture.spool.folder import CLOSED, ROLL_BYTES
from cachetop.collectors.capture.spool.gauge import files_in

IDLE_SECONDS = 600
FAILOVER_SECONDS = 600
"""How long a file outlasts its commit to PostgreSQL. A replica that takes over is rarely so far behind."""


class Committed(NamedTuple):
    """How much of a file the database has, and since when."""

    offset: int
    at: float


def is_crowded(size: int, cap: int) -> bool:
    """Past half its cap, a spool gives up committed files, so that the other half is free for an outage."""
    return 2 * size > cap


def reclaim(spool: Path, committed: Mapping[str, Committed], safe_until: float, cap: int) -> list[str]:
    """Deletes the finished files that were wholly committed by `safe_until`, and returns their names.

    In a crowded spool, the others that are wholly committed go too, oldest first: new calls need the room for certain,
    and a failover only might need those.
    """
    files, deleted = files_in(spool), []
    size = sum(status.st_size for status in files.values())
    for name in sorted(files.keys() & committed.keys(), key=lambda name: (committed[name].at, name)):
        if is_crowded(size, cap) or (committed[name].at <= safe_until and _looks_finished(name, files[name])):
            with suppress(OSError):  # Locked by a writer, or taken by another reader: next time.
                if _delete_if_read(spool / name, committed[name].offset):
                    size -= files[name].st_size
                    deleted.append(name)
    return deleted


def close_files(spool: Path) -> None:
    """Makes every writer start a new file, so that even a busy one's can be read to its end."""
    for name in files_in(spool):
        if name.endswith(".jsonl") and not name.endswith(CLOSED):
            with suppress(OSError):
                (spool / name).rename(spool / (name.removesuffix(".jsonl") + CLOSED))


def _looks_finished(name: str, status: os.stat_result) -> bool:
    """Only spares a busy writer from starting a file for each call. Safety comes from the lock."""
    if status.st_size >= ROLL_BYTES or time.time() - status.st_mtime > IDLE_SECONDS:
        return True
    try:
        os.kill(int(Path(name).stem.rpartition("-")[2]), 0)
    except (OSError, ValueError, OverflowError):
        return True
    return False


def _delete_if_read(path: Path, offset: int) -> bool:
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.seek(offset)
        # Under the lock, a last line with no end is what a killed writer left.
        if is_read := not file.readline().endswith(b"\n"):
            path.unlink()
    return is_read
