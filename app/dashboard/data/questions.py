"""What the panels ask of the history. Each runs on a lane's thread."""

from typing import NamedTuple

from msgspec.structs import replace

from cachetop.app.advice import caveats, problem_fix, service_warnings
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.wording import plural
from cachetop.store.filters import Filter
from cachetop.store.queries import Queries
from cachetop.store.results import Group, Problem, ProblemKey, Record, Session, Totals

SESSIONS = 200

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = (
    5, 10, 15, 30, *(_MINUTE * n for n in (1, 2, 3, 5, 10, 15, 20, 30)), *(_HOUR * n for n in (1, 2, 3, 4, 6, 8, 12)),
    *(_DAY * n for n in (1, 2, 4, 7, 14, 30, 90, 365)),
)  # fmt: skip
_MOST_SUMMED_ONE_BY_ONE = 20_000
_SHORTEST_CHART = 300


class History(NamedTuple):
    """All that is stored, whatever the window."""

    is_empty: bool
    ends: tuple[Record, ...]
    """The oldest and the newest request within the command line's filters, if there is any."""
    sources: int
    notes: tuple[str, ...]
    is_whole: bool
    """The first load had ended."""


class Timeline(NamedTuple):
    start: float
    step: int
    buckets: tuple[Totals, ...]

    @property
    def end(self) -> float:
        return self.start + self.step * len(self.buckets)


def history(queries: Queries, scope: Scope, paths_given: bool, loading: bool) -> History:
    sources, notes = queries.sources(), []
    if skipped := [source for source in sources if source.skipped]:
        first = next((f"{each.path}:{skip.line}: {skip.reason}" for each in skipped for skip in each.skips), "")
        notes.append(f"{plural(sum(each.skipped for each in skipped), 'line')} skipped, first {first}")
    if paths_given and any(each.lines for each in sources) and not any(each.formats for each in sources):
        lines = plural(sum(each.lines for each in sources), "line")
        notes.append(f"Nothing recognisable in {lines} so far: no usage record of a known format.")
    return History(
        is_empty=not queries.newest(Filter(), 1),
        ends=(*queries.oldest(scope.bounds, 1), *queries.newest(scope.bounds, 1)),
        sources=sum(1 for source in sources if source.formats),
        notes=tuple(notes),
        is_whole=not loading,
    )


def totals(queries: Queries, scope: Scope) -> Totals:
    return queries.totals(scope.filter)


def warnings(queries: Queries, scope: Scope) -> list[str]:
    chosen = scope.filter
    return [*caveats(queries, chosen, queries.totals(chosen)), *service_warnings(queries, chosen)]


def timeline(queries: Queries, scope: Scope, most_buckets: int, problem: ProblemKey | None = None) -> Timeline:
    """Over the window or, for everything, from the first request to the last."""
    chosen, end = scope.filter, scope.end
    if scope.window.seconds and chosen.since:
        start, end = chosen.since, min((end // 60 + 1) * 60, chosen.until or end + 60)
    else:
        # Calls from the future, and those with no time, would stretch the axis over decades.
        timed = replace(chosen, until=min(end + 120, chosen.until or end + 120))
        times = [each.position / 1e6 for each in (*queries.oldest(timed, 1), *queries.newest(timed, 1))] or [end]
        start, end = min(times[0], times[-1] - _SHORTEST_CHART), times[-1] + 1
    fitting = [step for step in _STEPS if -(-end // step) - start // step <= most_buckets] or [_STEPS[-1]]
    step = fitting[0]
    if step < _MINUTE and queries.totals(replace(chosen, text=None, session=None)).requests > _MOST_SUMMED_ONE_BY_ONE:
        step = _MINUTE
    series = queries.series(replace(chosen, problem=problem), step)
    starts = range(int(start // step * step), int(-(-end // step) * step), step)
    return Timeline(starts.start, step, tuple(series.get(each, Totals()) for each in starts))


def warm(queries: Queries, scope: Scope) -> list[Record]:
    return queries.warm(scope.at_any_time, scope.clock())


def problems(queries: Queries, scope: Scope) -> list[Problem]:
    return queries.problems(scope.filter)


def fix(queries: Queries, scope: Scope, problem: Problem) -> str:
    return problem_fix(queries, problem)


def prediction(queries: Queries, scope: Scope, key: ProblemKey) -> str | None:
    from cachetop.app.predictions import predict_fix

    # A search may leave out the requests that a miss is judged against.
    return predict_fix(queries, replace(scope.filter, text=None), key)


def services(queries: Queries, scope: Scope) -> list[Group]:
    return queries.groups(scope.filter, "service")


def sessions(queries: Queries, scope: Scope) -> list[Session]:
    return queries.sessions(scope.filter, SESSIONS)
