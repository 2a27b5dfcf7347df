"""The account of one plan: its calls, its bill beside the replay's, the replay's entries, and whether it has stopped.

It has a fixed size, and holds numbers only. Under `cachetop run` it is a file, which all the run's processes share.
"""

import fcntl
import os
import struct
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.replay import Entry

T = TypeVar("T")
SLOTS = 1 << 16
"""Each holds one entry of the replay. They are far more than the prefixes that a service has warm at one time."""
_TOTALS = struct.Struct("<?qdd")
_NUMBER = struct.Struct("<q")
_SLOT = struct.Struct("<qdII")
_COUNTS_AT = {outcome: _TOTALS.size + _NUMBER.size * at for at, outcome in enumerate(Outcome)}
_SLOTS_AT = _TOTALS.size + _NUMBER.size * len(Outcome)


class Totals(NamedTuple):
    has_stopped: bool
    billed_calls: int
    bill: float
    replay: float


class Page:
    """The ledger while it is open. What was never written is zeros."""

    def __init__(self, read: Callable[[int, int], bytes], write: Callable[[bytes, int], object]) -> None:
        self._read, self._write = read, write

    @property
    def totals(self) -> Totals:
        return Totals(*self._unpack(_TOTALS, 0))

    @totals.setter
    def totals(self, totals: Totals) -> None:
        self._write(_TOTALS.pack(*totals), 0)

    def calls(self, outcome: Outcome) -> int:
        return int(self._unpack(_NUMBER, _COUNTS_AT[outcome])[0])

    def count(self, outcome: Outcome) -> None:
        self._write(_NUMBER.pack(self.calls(outcome) + 1), _COUNTS_AT[outcome])

    def get(self, key: int) -> Entry | None:
        slot = self._read(_SLOT.size, _SLOTS_AT + key % SLOTS * _SLOT.size)
        return Entry(*_SLOT.unpack(slot)[1:]) if slot.startswith(_NUMBER.pack(key)) else None

    def put(self, key: int, entry: Entry) -> None:
        self._write(_SLOT.pack(key, *entry), _SLOTS_AT + key % SLOTS * _SLOT.size)

    def _unpack(self, form: struct.Struct, at: int) -> tuple[Any, ...]:
        return form.unpack(self._read(form.size, at).ljust(form.size, b"\0"))


class Ledger:
    """In `file`, which must exist, or else in this process's memory. Its methods raise `OSError`."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file and str(file)
        self._memory = bytearray(0 if file else _SLOTS_AT + SLOTS * _SLOT.size)
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def read(self, reader: Callable[[Page], T]) -> T:
        """Takes no lock, so it suits only what one write changes, or a ledger that nobody writes any more."""
        return self._with_page(reader, lock=False)

    def update(self, job: Callable[[Page], object]) -> None:
        """Never waits for this process: the garbage collector can end a stream in the middle of another's job."""
        self._jobs.append(job)
        while self._jobs and self._working.acquire(blocking=False):
            try:
                while self._jobs:
                    self._with_page(self._jobs.popleft(), lock=True)
            finally:
                self._working.release()

    def _start_afresh(self) -> None:
        self._jobs: deque[Callable[[Page], object]] = deque()
        self._working = threading.Lock()

    def _with_page(self, job: Callable[[Page], T], *, lock: bool) -> T:
        if not self._file:
            return job(Page(self._read_memory, self._write_memory))
        descriptor = os.open(self._file, os.O_RDWR)
        try:
            if lock:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            return job(Page(partial(os.pread, descriptor), partial(os.pwrite, descriptor)))
        finally:
            if lock:  # A child that was forked meanwhile has the descriptor too, so closing would not do it.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _read_memory(self, size: int, at: int) -> bytes:
        return bytes(self._memory[at : at + size])

    def _write_memory(self, data: bytes, at: int) -> None:
        self._memory[at : at + len(data)] = data
