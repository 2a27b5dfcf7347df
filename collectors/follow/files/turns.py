"""Decides which of the changed files is read next.

A live view reads the newest file first, and a file that changes meanwhile goes ahead of the backlog. Verdicts do not
depend on that order, with one exception: calls with no time are placed in the order in which they are read. So
the files that begin with such a call wait until the end, and are then read in the order of their paths.
"""

import heapq
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import NamedTuple

from cachetop.collectors.follow.files.rotated_names import oldest_first
from cachetop.collectors.follow.framing.cursor import Stamp, cursor_of
from cachetop.domain.calls.sources import Reading

Readings = Generator[Reading, None, None]

_IN_PATH_ORDER = 1
"""The rank of the files that go last. The backlog has rank 0, and each later change a lower one."""


class _Turn(NamedTuple):
    """A file that is partly read, with the sources and paths that its reading has touched."""

    rank: int
    readings: Readings
    touched: set[str]


class Turns:
    """The files that one poll has still to read."""

    def __init__(self, read: Callable[[str], Readings], stamps: Mapping[str, Stamp], *, newest_first: bool) -> None:
        self._read, self._stamps, self._newest_first = read, stamps, newest_first
        self._queue: list[tuple[int, object, str]] = []
        self._begun: dict[str, _Turn] = {}
        self._ranks: dict[str, int] = {}
        """An entry of the queue with another rank is out of date."""
        self._backlog: set[str] = set()
        self._rank = 0
        self.takes_more = False
        """Whether to add files now. Not after the backlog, and not so often that a busy file would hold it up."""

    def add(self, paths: Iterable[str]) -> None:
        """These go ahead of those that were added before."""
        for path in paths:
            if not self._newest_first:
                self._enqueue(path, _IN_PATH_ORDER, oldest_first(path))
            elif self._ranks.get(path) != _IN_PATH_ORDER:
                stamp = self._stamps.get(path)
                self._enqueue(path, self._rank, (path in self._begun, -stamp.modified_ns if stamp else 0))
            if self._rank == 0:
                self._backlog.add(path)
        self._rank -= 1

    def next_reading(self) -> Reading | None:
        """None once every file is at its end."""
        while self._queue:
            rank, _, path = self._queue[0]
            if self._ranks.get(path) != rank:
                heapq.heappop(self._queue)
                continue
            if (turn := self._begun.get(path)) is None:
                turn = self._begun[path] = _Turn(rank, self._read(path), {path})
            reading = next(turn.readings, None)
            if reading is None:
                del self._begun[path]
                self._backlog.discard(path)
                if turn.rank == rank:  # Otherwise it changed during its turn, and gets another.
                    del self._ranks[path]
            elif rank != _IN_PATH_ORDER and len(self._ranks) > 1 and _begins_with_no_time(reading):
                self._begun.pop(path).readings.close()
                self._enqueue(path, _IN_PATH_ORDER, oldest_first(path))
            else:
                self._note(turn, reading)
                self.takes_more = bool(self._backlog) and (rank >= 0 or cursor_of(reading.source).unread > 0)
                return reading
        return None

    def _enqueue(self, path: str, rank: int, place: object) -> None:
        self._ranks[path] = rank
        heapq.heappush(self._queue, (rank, place, path))

    def _note(self, turn: _Turn, reading: Reading) -> None:
        """Rotation can lead two paths to one source. The turn that was interrupted then starts afresh."""
        names = {reading.source.key, reading.source.path}
        turn.touched.update(names)
        for path in [path for path, other in self._begun.items() if other is not turn and names & other.touched]:
            self._begun.pop(path).readings.close()


def _begins_with_no_time(reading: Reading) -> bool:
    return bool(reading.calls) and reading.calls[0].ts is None and reading.source.records == len(reading.calls)
