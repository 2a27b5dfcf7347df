"""Whether a problem has stopped, or has come back, judged by its misses' rhythm in its service's traffic.

Pauses are counted in requests, since a night without traffic says nothing about a bug.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from cachetop.domain.problems.totals import Totals

RECENT_MISSES = 10
"""The present rate of a problem is that of this many of its latest misses."""
_QUIET_SECONDS = 60
_QUIET_INTERVALS = 3
_MOST_ASKED_AFTER_A_STRAY = 100
"""After one or two misses there is no rate to go by, and this many good requests are enough."""
_STRAY_SHARE = 0.02
_FEWEST_IN_AN_EPISODE = 5
_MISSES_ABSENT_IN_A_REMISSION = 30


class _Step(NamedTuple):
    first: float
    last: float
    requests: int


def _step_of(parts: Collection[Totals]) -> _Step | None:
    times = [time for part in parts for time in (part.first_seen, part.last_seen) if time]
    return _Step(min(times), max(times), sum(part.requests for part in parts)) if times else None


class Timeline:
    """When some requests were made, from their totals in steps of time that do not overlap."""

    def __init__(self, steps: Iterable[Collection[Totals]]) -> None:
        """Each step comes in parts, such as one for each outcome. Requests with no time are left out."""
        self.steps = sorted(filter(None, map(_step_of, steps)))
        self._starts = [step.first for step in self.steps]
        self._before = [0, *accumulate(step.requests for step in self.steps)]
        self.requests = self._before[-1]

    @property
    def first(self) -> float:
        return self.steps[0].first

    @property
    def last(self) -> float:
        return self.steps[-1].last

    def until(self, moment: float) -> float:
        """How many were made up to and at this time, taking those of one step as evenly spaced."""
        index = bisect_right(self._starts, moment) - 1
        if index < 0:
            return 0
        step = self.steps[index]
        if moment >= step.last:
            return self._before[index + 1]
        return self._before[index] + 1 + (step.requests - 1) * (moment - step.first) / (step.last - step.first)

    def between(self, start: float, end: float) -> float:
        """How many were made after `start`, up to and at `end`."""
        return self.until(end) - self.until(start)


class _Pause(NamedTuple):
    requests: float
    start: float
    end: float


def has_stopped(misses: Timeline, traffic: Timeline) -> bool:
    """Whether the traffic has gone on without a miss for too long to be one of the problem's own pauses."""
    if not misses.steps or not traffic.steps:
        return False
    recent_from = next(
        (step.first for step in reversed(misses.steps) if misses.between(step.first, misses.last) >= RECENT_MISSES - 1),
        misses.first,
    )
    intervals = misses.between(recent_from, misses.last)
    if traffic.last - misses.last <= max(
        _QUIET_SECONDS, _QUIET_INTERVALS * (misses.last - recent_from) / (intervals or 1)
    ):
        return False
    since = traffic.between(misses.last, traffic.last)
    if misses.requests < 3:
        return since >= min(_MOST_ASKED_AFTER_A_STRAY, _QUIET_INTERVALS * traffic.until(misses.last) / misses.requests)
    rate = max(1, intervals) / (max(1, intervals, traffic.between(recent_from, misses.last)) + 1)
    longest = max((pause.requests for pause in _pauses(misses, traffic)), default=0)
    return bool((1 - rate) ** since < 0.01 and since > 2 * longest)


def came_back(misses: Timeline, spared: Timeline, weight: float = 1.0) -> bool:
    """Whether a steady problem went away once and returned. One that keeps coming and going has not.

    `spared` are the service's requests that could have missed and did not. Each miss counts as `weight`
    of a piece of evidence.
    """
    pauses = sorted(_pauses(misses, spared), reverse=True)
    if not pauses or any(pauses[0].requests < 5 * other.requests for other in pauses[1:]):
        return False
    longest = pauses[0]
    counts = misses.until(longest.start), misses.requests - misses.until(longest.start)
    others = spared.between(misses.first, longest.start), spared.between(longest.end, misses.last)
    rate = min(count / (count + other) for count, other in zip(counts, others, strict=True))
    was_a_burst = (counts[0] + others[0]) * 20 < longest.requests
    return (
        min(counts) * weight >= _FEWEST_IN_AN_EPISODE
        and rate * weight * longest.requests >= _MISSES_ABSENT_IN_A_REMISSION
        and not was_a_burst
    )


def _pauses(misses: Timeline, traffic: Timeline) -> list[_Pause]:
    """The stretches between steps with misses, but for those after stray misses from before the problem set in."""
    return [
        _Pause(traffic.between(earlier.last, later.first), earlier.last, later.first)
        for earlier, later in pairwise(misses.steps)
        if misses.until(earlier.last) > misses.requests * _STRAY_SHARE
    ]
