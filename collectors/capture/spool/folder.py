"""The folder of append-only exchange logs that hooks and proxies write and `ingest` empties.

A writer holds a shared lock for the length of one append, and `reclaim` an exclusive one while it deletes.
A writer whose file is gone starts another, under a name never used before. No descriptor stays open between
appends, so threads, forks and daemons need no care.
"""

import errno
import fcntl
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from cachetop.collectors.capture.spool.gauge import Gauge, files_in
from cachetop.settings import Settings

ROLL_BYTES = 16 << 20
ROLL_SECONDS = 3600
"""A file is removed only once it is finished, so a slow writer must finish one now and then."""
CLOSED = ".closed.jsonl"
FILE_NAME = re.compile(r"\d+-[0-9a-f]{8}-\d+(?:\.closed)?\.jsonl")


def cap_in_bytes(settings: Settings) -> int:
    """A spool of 0 MB takes no bodies, and still needs some room for usage."""
    return max(1, settings.spool_megabytes) << 20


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


def replace_privately(path: Path, data: bytes, draft_suffix: str) -> None:
    """Writes a file for its owner alone, so that nobody finds it half written."""
    draft = path.with_suffix(draft_suffix)
    draft.touch(mode=0o600)
    draft.write_bytes(data)
    draft.replace(path)


def batches_folder(spool: Path) -> Path:
    """Where batched requests wait for their results. Beside the spool, since they are not records yet."""
    return spool.with_name("batches")


def gauge_of(spool: Path) -> Gauge:
    """Its file is beside the spool, since a collector reads all that is in one."""
    return Gauge(spool.with_name("spool-gauge"), spool, [batches_folder(spool)])


class Spool:
    """One process's way into the folder."""

    def __init__(self, folder: Path, linked_into: "Spool | None" = None, gauge_file: Path | None = None) -> None:
        """With `linked_into`, each file is in that spool as well, and `folder` is never created."""
        self.folder = folder
        self._linked_into = linked_into
        self._files: dict[int, str] = {}  # By process id, so that a fork starts a file of its own.
        self._started_at = 0.0
        self.gauge = Gauge(gauge_file, folder) if gauge_file else gauge_of(folder)

    def write(self, pieces: Sequence[bytes]) -> tuple[str, int]:
        """Returns the file, and its size with this line."""
        path = self._files.get(os.getpid())
        if path is None or time.monotonic() - self._started_at > ROLL_SECONDS:
            path = self._start_file()
        while True:
            try:
                size = append(path, pieces, 2 if self._linked_into else 1)
                break
            except FileNotFoundError:  # Reclaimed.
                path = self._start_file()
        for spool in filter(None, (self, self._linked_into)):
            spool.gauge.add(sum(map(len, pieces)))
        if size >= ROLL_BYTES:
            self._files.clear()
        return path, size

    def _start_file(self) -> str:
        watched = self._linked_into or self
        make_private_folder(watched.folder)
        name = f"{time.time_ns()}-{os.urandom(4).hex()}-{os.getpid()}.jsonl"
        with self.gauge.adding_a_file():
            (self.folder / name).touch(mode=0o600, exist_ok=False)
        path = watched.folder / name  # Lines go in by the spool's name, since only that folder is watched.
        if self._linked_into:
            with watched.gauge.adding_a_file():
                path.hardlink_to(self.folder / name)
        self._files, self._started_at = {os.getpid(): str(path)}, time.monotonic()
        return str(path)


def size_of(spool: Path) -> int:
    """The bytes waiting, batched requests among them."""
    folders = (spool, batches_folder(spool))
    return sum(status.st_size for folder in folders for status in files_in(folder).values())
