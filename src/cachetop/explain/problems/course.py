"""Each service's requests in steps of time, which show whether its problems have stopped or come back."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from math import ceil, inf

from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.problems.problem import ProblemKey, spared
from cachetop.domain.problems.recurrence import Timeline
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR, MINUTE
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_STEPS = 60
_LONGEST_BY_THE_HOUR = 14 * DAY
"""A longer history is summed by the day, so that it takes no longer."""


class Course:
    """The chosen requests from `start` to `end`. The latest day, and its latest hour, are in finer steps."""

    def __init__(self, queries: Queries, chosen: Filter, start: float, end: float) -> None:
        self._queries = queries
        self._stretches = list(_stretches(chosen, start, end))
        self._misses: defaultdict[ProblemKey, dict[object, Totals]] = defaultdict(dict)
        self._verdicts: defaultdict[str | None, list[tuple[object, str, str | None, Totals]]] = defaultdict(list)
        for stretch, step in self._stretches:
            groups = queries.grouped(stretch, ("outcome", "service", "cause", "kind", "place"), step * 10**6)
            for (outcome, service, cause, kind, place, position), totals in groups.items():
                name = stretch.since, position
                self._verdicts[service].append((name, outcome, cause, totals))
                if outcome == "miss":
                    self._misses[ProblemKey(service, cause, kind, place)][name] = totals
        self._spared = cache(self._spared_by_step)

    def misses(self, key: ProblemKey) -> Timeline:
        """For tenant bleed, the requests that read another tenant's prefix."""
        if key.cause == TENANT_BLEED:
            series = (self._queries.series(replace(each, problem=key), step) for each, step in self._stretches)
            return Timeline([totals] for each in series for totals in each.values())
        return Timeline([totals] for totals in self._misses[key].values())

    def spared(self, key: ProblemKey) -> Timeline:
        """The requests that were seen to be free of the problem."""
        return Timeline(self._spared(key.service, key.cause).values())

    def telling(self, key: ProblemKey) -> Timeline:
        """The requests that had the problem or were seen to be free of it. The others tell nothing of it."""
        free, missed = self._spared(key.service, key.cause), self._misses[key]
        return Timeline([*free.get(name, ()), missed.get(name, Totals())] for name in {*free, *missed})

    def step_at(self, moment: float) -> int:
        """Seconds."""
        return next((step for each, step in self._stretches if moment < (each.until or inf)), MINUTE)

    def _spared_by_step(self, service: str | None, problem_cause: str) -> dict[object, list[Totals]]:
        steps = defaultdict(list)
        for name, outcome, cause, totals in self._verdicts[service]:
            if count := spared(problem_cause, outcome, cause, totals):
                steps[name].append(replace(totals, requests=count))
        return steps


def _stretches(chosen: Filter, start: float, end: float) -> Iterator[tuple[Filter, int]]:
    """The filter and the step of each, oldest first."""
    step = _step_for(end - start)
    for length, finer in ((DAY, HOUR), (HOUR, MINUTE)):
        cut = (end - length) // finer * finer
        if finer < step:
            if cut > start:
                yield replace(chosen, until=cut), step
                chosen = replace(chosen, since=cut)
            step = finer
    yield chosen, step


def _step_for(seconds: float) -> int:
    """Seconds. Whole minutes, hours and days are the quick steps."""
    unit = MINUTE if seconds <= 6 * HOUR else HOUR if seconds <= _LONGEST_BY_THE_HOUR else DAY
    return unit * max(1, ceil(seconds / _STEPS / unit))
