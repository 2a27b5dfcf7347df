"""How full a spool is, in a small file that its writers share, so that no call has to list a large folder.

Each writer adds what it writes, and a collector counts the folder afresh. Earlier releases, and a person with `rm`,
pass the gauge by. They give themselves away by the folder's time of change, and a writer then counts it.
"""

import fcntl
import os
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

FEW_FILES = 100
"""So many are counted in well under a millisecond, so a writer does that every `LOOK_SECONDS`."""
LOOK_SECONDS = 1.0
DOUBT_SECONDS = 60.0
"""More are counted by a writer only if the gauge has been passed by, and at most once in this time."""
_LOCK_TRIES, _LOCK_PAUSE = 10, 0.0002
"""The lock is held for microseconds. A holder that is stopped must not stop the other programs."""
_LAYOUT = struct.Struct("<qqqd?")

Files = dict[str, os.stat_result]


class _Level:
    """What the file holds."""

    def __init__(
        self, size: int, files: int = 0, changed_ns: int = 0, counted_at: float = 0, is_counted: bool = False
    ) -> None:
        self.size, self.files = size, files
        self.changed_ns = changed_ns
        """The folder's time of change, as of the last change that is accounted for."""
        self.counted_at, self.is_counted = counted_at, is_counted
        """When the last count began, and whether it came to its end."""

    def packed(self) -> bytes:
        return _LAYOUT.pack(self.size, self.files, self.changed_ns, self.counted_at, self.is_counted)


class Gauge:
    """No method raises. Where the file cannot be used, a process counts the folder by itself."""

    def __init__(self, path: Path, folder: Path, also_counted: Sequence[Path] = ()) -> None:
        self._path, self._folder, self._also_counted = path, folder, also_counted
        self._size = self._unshared = 0
        self._looked_at = float("-inf")

    def size(self) -> int:
        """The bytes waiting, as of this process's last write, and at most `LOOK_SECONDS` ago."""
        if time.monotonic() - self._looked_at > LOOK_SECONDS:
            self._count(only_if_due=True)
        return self._size

    def recount(self) -> Files:
        """Returns the folder's files."""
        return self._count(only_if_due=False)

    def add(self, size: int) -> None:
        self._size += size
        self._unshared += size
        with suppress(OSError), self._level() as level:
            shared, self._unshared = self._unshared, 0
            self._size = level.size = level.size + shared

    @contextmanager
    def adding_a_file(self) -> Iterator[None]:
        """Accounts for the change of the folder that is made inside it."""
        with ExitStack() as stack:
            level = None
            with suppress(OSError):
                held = stack.enter_context(self._level())
                held.files += 1
                level = held if held.changed_ns == self._changed_ns() else None
            yield
            if level:
                level.changed_ns = self._changed_ns()

    def _count(self, *, only_if_due: bool) -> Files:
        self._looked_at = time.monotonic()
        began, before = time.time(), 0
        try:
            with self._level() as level:
                if only_if_due and not self._is_due(level):
                    self._size = level.size + self._unshared
                    return {}
                # From now on, others go by the gauge as it stands, and do not count too.
                level.changed_ns, level.counted_at, level.is_counted = self._changed_ns(), began, False
                before = level.size
        except BlockingIOError:
            if only_if_due and (unlocked := self._read_unlocked()):
                self._size = unlocked.size + self._unshared
                return {}
        except OSError:
            pass
        files = files_in(self._folder)
        found = [*files.values(), *(status for each in self._also_counted for status in files_in(each).values())]
        self._size, self._unshared = sum(status.st_size for status in found), 0
        with suppress(OSError), self._level() as level:
            if level.counted_at == began:  # What was written meanwhile may count twice, until the next count.
                level.size, level.files, level.is_counted = self._size + max(0, level.size - before), len(found), True
        return files

    def _is_due(self, level: _Level) -> bool:
        age = abs(time.time() - level.counted_at)
        if level.files <= FEW_FILES and level.is_counted:
            return age > LOOK_SECONDS
        return age > DOUBT_SECONDS and not (level.is_counted and level.changed_ns == self._changed_ns())

    def _changed_ns(self) -> int:
        with suppress(OSError):
            return self._folder.stat().st_mtime_ns
        return 0

    def _read_unlocked(self) -> _Level | None:
        with suppress(OSError):
            return _unpacked(self._path.read_bytes())
        return None

    @contextmanager
    def _level(self) -> Iterator[_Level]:
        """Locked, and written back. Raises `BlockingIOError` if another process keeps the lock."""
        descriptor = self._open()
        try:
            _lock(descriptor)
            stored = os.pread(descriptor, _LAYOUT.size, 0)
            yield (level := _unpacked(stored) or _Level(self._size - self._unshared))
            if level.packed() != stored:
                with suppress(OSError):
                    os.pwrite(descriptor, level.packed(), 0)
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may have a copy of the descriptor.
            os.close(descriptor)

    def _open(self) -> int:
        try:
            return os.open(self._path, os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            if self._folder.stat().st_uid != os.geteuid():  # The folder's own user could not open it.
                raise
            return os.open(self._path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o600)


def _unpacked(stored: bytes) -> _Level | None:
    return _Level(*_LAYOUT.unpack_from(stored)) if len(stored) >= _LAYOUT.size else None


def _lock(descriptor: int) -> None:
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_LOCK_PAUSE)
    raise BlockingIOError


def files_in(folder: Path) -> Files:
    """By name. A folder that is not there has none."""
    found = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                found[entry.name] = entry.stat()
    return found
