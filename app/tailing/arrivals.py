"""Chooses the stored requests to print next, in the order of their start, and holds back those that may still grow."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

QUIET_SECONDS = 1.0
GROWING_SECONDS = 30.0
# Until a response ends, Claude Code logs the small count that the stream opened with.
_OPENING_TOKENS = 100
_LONGEST_RESPONSE_SECONDS = 900
_MOST_IN_FLIGHT = 32
_SORTED_IN_MEMORY = 5000


class Arrivals:
    """Hands over each stored request once, whichever process stored it."""

    def __init__(self, queries: Queries, chosen: Filter, after: int) -> None:
        self._queries, self._chosen = queries, chosen
        self.taken = after
        """Every request up to this `seq` has been handed over."""

    def take(self) -> Iterator[JudgedCall]:
        """Those stored since the last call, by this process or another."""
        after, last = self.taken, self._queries.last_arrival()
        if last == after:
            return
        few = self._queries.arrived_after(self._chosen, after, _SORTED_IN_MEMORY)
        records = sorted(few, key=_start) if len(few) < _SORTED_IN_MEMORY else self._queries.in_order(self._chosen)
        yield from (record for record in records if after < record.seq <= last)
        self.taken = last


@dataclass
class _Held:
    record: JudgedCall
    threads: frozenset[str]
    changed: float
    is_last_in_thread: bool

    def is_due(self, now: float) -> bool:
        record = self.record
        is_recent = record.ts is not None and now - record.ts < _LONGEST_RESPONSE_SECONDS
        may_grow = self.is_last_in_thread and is_recent and (record.output or 0) < _OPENING_TOKENS
        return now - self.changed >= (GROWING_SECONDS if may_grow else QUIET_SECONDS)


class Settling:
    """Holds back the requests of a source that logs one call several times, until their counts are final."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._held: dict[int, _Held] = {}

    @property
    def first_held(self) -> int | None:
        return min(self._held, default=None)

    def settled(self, arrived: Iterable[JudgedCall], now: float) -> Iterator[JudgedCall]:
        """What is final by now, of `arrived` and of what was held before."""
        for seq, held in list(self._held.items()):
            if (record := self._queries.record(held.record.id)) is None:
                del self._held[seq]
            else:
                held.changed = held.changed if record.output == held.record.output else now
                held.record = record
        yield from self._release(seq for seq, held in self._held.items() if held.is_due(now))
        newest: deque[JudgedCall] = deque()
        for record in arrived:
            newest.append(record)
            if len(newest) > _MOST_IN_FLIGHT:
                yield newest.popleft()
        # Those behind a held one wait a moment with it, to stay in order.
        is_holding = False
        for record in newest:
            threads = self._growing_threads(record)
            if is_holding := is_holding or threads is not None:
                self._hold(record, threads, now)
            else:
                yield record

    def release_all(self) -> list[JudgedCall]:
        """All that is held, final or not."""
        return self._release(self._held)

    def _growing_threads(self, record: JudgedCall) -> frozenset[str] | None:
        """None for a call that is logged once. A capture, which times the first token, is written at the end."""
        found = self._queries.call_named(record.id) if record.ttft_ms is None else None
        return frozenset(found.threads) if found and found.restated else None

    def _hold(self, record: JudgedCall, threads: frozenset[str] | None, now: float) -> None:
        for earlier in self._held.values():
            if threads and earlier.threads & threads:
                earlier.is_last_in_thread = False
        self._held[record.seq] = _Held(record, threads or frozenset(), now, is_last_in_thread=threads is not None)

    def _release(self, seqs: Iterable[int]) -> list[JudgedCall]:
        return sorted((self._held.pop(seq).record for seq in list(seqs)), key=_start)


def _start(record: JudgedCall) -> tuple[int, int]:
    return record.position, record.tie
