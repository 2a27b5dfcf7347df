"""Finds, among many calls, those that `same_call` joins. A fan-out of any size costs no more than its calls."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cachetop.domain.calls.identity import merged
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.same_call import (
    are_one_call,
    distance,
    may_lack_output,
    named_witnesses,
    places_of,
    shares_a_record,
    witnesses_of,
)

_NEAREST = 4
"""Calls that are tried on each side of a moment. They have the same counts, so the nearest nearly always fits."""

_Counts = tuple[int, int | None]
"""The size of a prompt, and the output or None for any."""
_Places = frozenset[tuple[str, str]]
_Moment = tuple[float, str, int]
"""A time, then a call's id and number."""


def pairs_among(calls: Mapping[int, Call], follows: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """The numbers of two calls that are one. The second is then part of the first, which may be paired again.

    `follows` gives, for a call, the position of the one before it in its log.
    """
    pool = _Pool(calls, follows)
    yield from pool.records_read_again()
    for with_output in (True, False):  # A call that agrees in every count has the first choice.
        yield from pool.witnesses_of_one_call(with_output=with_output)


class _Pool:
    def __init__(self, calls: Mapping[int, Call], follows: Mapping[int, int]) -> None:
        self._calls, self._follows = dict(calls), follows
        self._filed: defaultdict[_Counts, defaultdict[_Places, list[_Moment]]] = defaultdict(lambda: defaultdict(list))
        self._in_order = sorted(calls, key=lambda number: (calls[number].order[0], calls[number].id))
        for number in self._in_order:
            self._file(number)

    def records_read_again(self) -> Iterator[tuple[int, int]]:
        calls = self._calls
        holders = {each.id: number for number, call in calls.items() for each in named_witnesses(call) if each.id}
        for number in self._in_order:
            holder = holders.get(calls[number].id, number)
            if holder != number and holder in calls and shares_a_record(calls[holder], calls[number]):
                yield self._join(holder, number)

    def witnesses_of_one_call(self, *, with_output: bool) -> Iterator[tuple[int, int]]:
        for number in self._in_order:
            while number in self._calls and (partner := self._partner_of(number, with_output)) is not None:
                yield self._join(number, partner)

    def _partner_of(self, number: int, with_output: bool) -> int | None:
        call, calls = self._calls[number], self._calls
        if not (with_output or may_lack_output(call)):
            return None
        places, near = places_of(call), set[int]()
        for counts in _counts_of(call):
            for theirs, moments in self._filed[counts].items() if (counts[1] is not None) == with_output else ():
                for moment in self._moments_of(number) if places.isdisjoint(theirs) else ():
                    at = bisect_left(moments, (moment,))
                    near.update(other for _, _, other in moments[max(0, at - _NEAREST) : at + _NEAREST])
        ranked = sorted(near, key=lambda other: (distance(call, calls[other]), calls[other].order[0], calls[other].id))
        return next((each for each in ranked if self._are_one(number, each)), None)

    def _are_one(self, one: int, other: int) -> bool:
        first, second = self._calls[one], self._calls[other]
        are_neighbours = self._follows.get(one) == second.order[0] or self._follows.get(other) == first.order[0]
        return are_one_call(first, second, are_neighbours=are_neighbours)

    def _join(self, kept: int, joined: int) -> tuple[int, int]:
        for number in (kept, joined):
            for moments, moment in self._entries_of(number):
                del moments[bisect_left(moments, moment)]
        self._calls[kept] = merged(self._calls[kept], self._calls.pop(joined))
        self._file(kept)
        return kept, joined

    def _file(self, number: int) -> None:
        for moments, moment in self._entries_of(number):
            insort(moments, moment)

    def _entries_of(self, number: int) -> Iterator[tuple[list[_Moment], _Moment]]:
        call = self._calls[number]
        places, moments = places_of(call), self._moments_of(number)
        for counts in _counts_of(call):
            yield from ((self._filed[counts][places], (moment, call.id, number)) for moment in moments)

    def _moments_of(self, number: int) -> set[float]:
        call = self._calls[number]
        moments = {call.order[0] / 1e6, self._follows.get(number, call.order[0]) / 1e6}
        return moments | {each.ts + (each.duration_ms or 0) / 1000 for each in witnesses_of(call) if each.ts}


def _counts_of(call: Call) -> set[_Counts]:
    """Two calls with the same counts share one of these."""
    usage = call.usage
    return {(usage.prompt, usage.output), (usage.uncached, usage.output), (usage.prompt, None)} if usage else set()
