"""The folder of append-only exchange logs that hooks and proxies write and `ingest` empties.

A writer holds a shared lock for the length of one append, and `reclaim` an exclusive one while it deletes.
A writer whose file is gone starts another, under a name never used before. No descriptor stays open between
appends, so threads, forks and daemons need no care.
"""

import errno
import fcntl
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cachetop.settings import load_settings, spool_path

ROLL_BYTES = 16 << 20
IDLE_SECONDS = 600
BATCH_SECONDS = 30 * 86400
"""The API keeps a batch's results for 29 days."""
_RECOUNT_SECONDS = 1.0


def append(path: str, pieces: Sequence[bytes], names: int = 1) -> int:
    """Adds one line in one write to a file that still has all its names, and returns its new size."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        status = os.fstat(descriptor)
        if status.st_nlink < names:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        written = os.writev(descriptor, pieces)
        if written < sum(map(len, pieces)):
            # Half a line would spoil the next one too.
            if os.fstat(descriptor).st_size == status.st_size + written:
                os.ftruncate(descriptor, status.st_size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return status.st_size + written
    finally:
        os.close(descriptor)


def make_private_folder(folder: Path) -> None:
    """Creates a folder in cachetop's home, and the home too, for their owner alone."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


def batches_folder(spool: Path) -> Path:
    """Where batched requests wait for their results. Beside the spool, since they are not records yet."""
    return spool.with_name("batches")


class Spool:
    """One process's way into the folder."""

    def __init__(self, folder: Path, linked_into: Path | None = None) -> None:
        """With `linked_into`, each file is in that spool as well, and `folder` is never created."""
        self.folder = folder
        self._linked_into = linked_into
        self._files: dict[int, str] = {}  # By process id, so that a fork starts a file of its own.
        self._size = 0
        self._counted_at = float("-inf")

    def size(self) -> int:
        """The bytes waiting. What other processes wrote or reclaimed shows up to a second late."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._size, self._counted_at = _size_of(self.folder), time.monotonic()
        return self._size

    def write(self, pieces: Sequence[bytes]) -> None:
        path = self._files.get(os.getpid()) or self._start_file()
        while True:
            try:
                size = append(path, pieces, 2 if self._linked_into else 1)
                break
            except FileNotFoundError:  # Reclaimed.
                path = self._start_file()
        self._size += sum(map(len, pieces))
        if size >= ROLL_BYTES:
            self._files.clear()

    def _start_file(self) -> str:
        make_private_folder(self._linked_into or self.folder)
        path = self.folder / f"{time.time_ns()}-{os.urandom(4).hex()}-{os.getpid()}.jsonl"
        path.touch(mode=0o600, exist_ok=False)
        if self._linked_into:
            # Lines go in by the spool's name, since only that folder is watched.
            path, first_name = self._linked_into / path.name, path
            path.hardlink_to(first_name)
        self._files = {os.getpid(): str(path)}
        return str(path)


def spool_size() -> int:
    """The bytes waiting in the default spool."""
    return _size_of(spool_path())


def reclaim(offsets: Mapping[str, int]) -> None:
    """Deletes the spool files that are finished and wholly read. `offsets` is committed bytes by path."""
    spooled = _files_in(spool_path())
    # Many writers' unfinished files must not fill the spool with what has been read.
    crowded = 2 * sum(status.st_size for status in spooled.values()) > load_settings().spool_megabytes << 20
    for source, offset in offsets.items():
        name = source.rpartition("/")[2]
        if name in spooled and (crowded or _looks_finished(name, spooled[name])):
            with suppress(OSError):  # Locked by a writer, or taken by another reader: next time.
                if (spool_path() / name).samefile(source):
                    _delete_if_read(spool_path() / name, offset)
    for name, status in _files_in(batches_folder(spool_path())).items():
        if time.time() - status.st_mtime > BATCH_SECONDS:
            with suppress(OSError):
                (batches_folder(spool_path()) / name).unlink()


def _looks_finished(name: str, status: os.stat_result) -> bool:
    """Only spares a busy writer from starting a file for each call. Safety comes from the lock."""
    if status.st_size >= ROLL_BYTES or time.time() - status.st_mtime > IDLE_SECONDS:
        return True
    try:
        os.kill(int(Path(name).stem.rpartition("-")[2]), 0)
    except (OSError, ValueError, OverflowError):
        return True
    return False


def _delete_if_read(path: Path, offset: int) -> None:
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.seek(offset)
        # Under the lock, a last line with no end is what a killed writer left.
        if not file.readline().endswith(b"\n"):
            path.unlink()


def _size_of(spool: Path) -> int:
    folders = (spool, batches_folder(spool))
    return sum(status.st_size for folder in folders for status in _files_in(folder).values())


def _files_in(folder: Path) -> dict[str, os.stat_result]:
    found = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                found[entry.name] = entry.stat()
    return found
