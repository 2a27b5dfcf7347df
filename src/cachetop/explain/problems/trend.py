"""Spend, hit ratio and each problem's waste over time, in steps that suit a chart."""

from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY
from cachetop.explain.problems.misses import misses_by_problem
from cachetop.explain.problems.releases import Release, deploys
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_MOST_STEPS = 90
_STEPS = (1, 5, 15, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY)


class Trend(Struct, frozen=True):
    """Steps are numbered from 0, and those with no request are left out."""

    start: float
    step: int
    """Seconds."""
    count: int
    totals: dict[int, Totals]
    misses: dict[ProblemKey, dict[int, Totals]]
    deploys: list[Release]

    @property
    def end(self) -> float:
        return self.start + self.step * self.count


def trend(queries: Queries, chosen: Filter, totals: Totals) -> Trend | None:
    """`totals` are those of the chosen requests. None where they do not fill two steps."""
    if totals.last_seen is None:
        return None
    first = totals.first_seen or queries.totals(replace(chosen, since=totals.last_seen - 3650 * DAY)).first_seen
    needed = (totals.last_seen - (first or totals.last_seen)) / _MOST_STEPS
    step = next((each for each in _STEPS if each >= needed), ceil(needed / DAY) * DAY)
    series = queries.series(chosen, step)
    if len(series) < 2:
        return None
    start = min(series)

    def numbered(steps: dict[float, Totals]) -> dict[int, Totals]:
        return {round((moment - start) / step): each for moment, each in steps.items() if each.last_seen}

    steps = numbered(series)
    misses = {key: numbered(each) for key, each in misses_by_problem(queries, chosen, step=step).items()}
    shown = [each for each in deploys(queries, chosen) if start <= each.first_seen <= totals.last_seen]
    return Trend(start, step, max(steps) + 1, steps, misses, shown)
