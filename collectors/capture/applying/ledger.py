"""The account of one plan: its calls, its bill beside the replay's, the replay's entries, and whether it has stopped.

It has a fixed size, and holds numbers only. Under `cachetop run` it is a file, which all the run's processes share.
"""

import fcntl
import mmap
import os
import struct
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.replay import Entry

SLOTS = 1 << 16
"""Each holds one entry of the replay. They are far more than the prefixes that a service has warm at one time."""
_TOTALS = struct.Struct("<?qdd")
_NUMBER = struct.Struct("<q")
_SLOT = struct.Struct("<qdII")
_COUNTS_AT = {outcome: _TOTALS.size + _NUMBER.size * at for at, outcome in enumerate(Outcome)}
_SLOTS_AT = _TOTALS.size + _NUMBER.size * len(Outcome)
_SIZE = _SLOTS_AT + SLOTS * _SLOT.size


class Totals(NamedTuple):
    has_stopped: bool
    billed_calls: int
    bill: float
    replay: float


class Page:
    """The ledger's content."""

    def __init__(self, data: bytearray | mmap.mmap, write: Callable[[bytes, int], object]) -> None:
        self._data, self._write = data, write

    @property
    def totals(self) -> Totals:
        return Totals(*_TOTALS.unpack_from(self._data))

    @totals.setter
    def totals(self, totals: Totals) -> None:
        self._write(_TOTALS.pack(*totals), 0)

    def calls(self, outcome: Outcome) -> int:
        return int(_NUMBER.unpack_from(self._data, _COUNTS_AT[outcome])[0])

    def count(self, outcome: Outcome) -> None:
        self._write(_NUMBER.pack(self.calls(outcome) + 1), _COUNTS_AT[outcome])

    def get(self, key: int) -> Entry | None:
        slot = _SLOT.unpack_from(self._data, _SLOTS_AT + key % SLOTS * _SLOT.size)
        return Entry(*slot[1:]) if slot[0] == key else None

    def put(self, key: int, entry: Entry) -> None:
        self._write(_SLOT.pack(key, *entry), _SLOTS_AT + key % SLOTS * _SLOT.size)


class Ledger:
    """In a `file` that `begin` made, or else in this process's memory. Raises `OSError`."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        if file:
            # Only reads go through the map: on a full disk, a write to it would kill the program.
            with file.open("rb") as opened:
                self._data: bytearray | mmap.mmap = mmap.mmap(opened.fileno(), _SIZE, access=mmap.ACCESS_READ)
        else:
            self._data = bytearray(_SIZE)
        self.page = Page(self._data, self._write_memory)
        """For reading. It has no lock, so it suits what one write changes, or a ledger that nobody writes any more."""
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    @staticmethod
    def begin(file: Path) -> None:
        file.write_bytes(bytes(_SIZE))

    def update(self, job: Callable[[Page], object]) -> None:
        """Never waits for this process: the garbage collector can end a stream in the middle of another's job."""
        self._jobs.append(job)
        while self._jobs and self._working.acquire(blocking=False):
            try:
                while self._jobs:
                    self._do(self._jobs.popleft())
            finally:
                self._working.release()

    def _start_afresh(self) -> None:
        self._jobs: deque[Callable[[Page], object]] = deque()
        self._working = threading.Lock()

    def _do(self, job: Callable[[Page], object]) -> None:
        if not self._file:
            job(self.page)
            return
        descriptor = os.open(self._file, os.O_WRONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            job(Page(self._data, partial(os.pwrite, descriptor)))
        finally:
            # A child that was forked meanwhile has the descriptor too, so closing it would not unlock the file.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _write_memory(self, data: bytes, at: int) -> None:
        self._data[at : at + len(data)] = data
