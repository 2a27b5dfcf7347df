"""What the panels ask of the history. Each runs on a query thread."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from cachetop.app.dashboard.data.pages import Page, page_of
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.data.search import narrowed
from cachetop.domain.problems.lifetime import Lifetime
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR, MINUTE
from cachetop.explain.advice.case import load_case
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.caveats import caveats, service_warnings
from cachetop.explain.lifetimes import current_lifetimes
from cachetop.explain.limits import Rise, rises
from cachetop.explain.own_servers import is_own_route
from cachetop.explain.problem_advice import Adviser, diagnose_problem, with_whose
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.problems.releases import deploys
from cachetop.explain.warmth import warm_prefixes
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Group, JudgedCall, Route, Session

if TYPE_CHECKING:
    from cachetop.explain.savings.plans import Plan
    from cachetop.explain.savings.predictions import Prediction

SESSIONS = 200
MOST_GROUPS = 200
MOST_PLANS = 8

_STEPS = (
    5, 10, 15, 30, *(MINUTE * n for n in (1, 2, 3, 5, 10, 15, 20, 30)), *(HOUR * n for n in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY * n for n in (1, 2, 4, 7, 14, 30, 90, 365)),
)  # fmt: skip
_MOST_SUMMED_ONE_BY_ONE = 20_000
_SHORTEST_CHART = 300
_SAMPLED, _MOST_OTHERS = 200, 0.1
SOLID_HIT_RATIO = 0.8
"""From here up, the chart of the hit ratio is one green block."""


class History(NamedTuple):
    """All that is stored, whatever the window."""

    is_empty: bool
    ends: tuple[JudgedCall, ...]
    """The oldest and the newest request within the command line's filters, if there is any."""
    sources: int
    notes: tuple[str, ...]
    """Warnings about the sources."""
    labels: dict[str, int]
    """The number of values of each label."""
    is_whole: bool
    """The first load had ended."""


class Headline(NamedTuple):
    totals: Totals
    is_partial: bool
    """Logs were still unread when they were summed."""


class Advice(NamedTuple):
    diagnosis: Diagnosis
    read_stop: str
    """A sentence, or nothing where it is not known."""


class Warm(NamedTuple):
    page: Page
    lifetimes: dict[Route, Lifetime]
    """Learnt, for the routes that promise none."""
    own_routes: set[Route]
    """Those of servers of one's own, which have no lifetime."""


class Timeline(NamedTuple):
    """Totals for each `step` seconds from `start`."""

    start: float
    step: int
    buckets: tuple[Totals, ...]
    deploys: tuple[tuple[float, str], ...]
    """When each new release first ran, and its name."""

    @property
    def end(self) -> float:
        return self.start + self.step * len(self.buckets)


class PartsTimeline(NamedTuple):
    timeline: Timeline
    dollars: tuple[Sequence[float], ...]
    """For each of its steps, by group of parts."""
    is_cut: bool


def history(queries: Queries, scope: Scope, paths_given: bool, loading: bool) -> History:
    """What the frame round the views needs to know of the whole history."""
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
        labels=queries.label_sizes(),
        is_whole=not loading,
    )


def headline(queries: Queries, scope: Scope, loading: bool) -> Headline:
    """The totals of the window. `loading` travels with them, so that they stay marked until whole ones come."""
    return Headline(queries.totals(scope.filter), is_partial=loading)


def left_out(queries: Queries, scope: Scope) -> list[str]:
    """What the totals leave out or cannot show."""
    return caveats(queries, scope.filter, queries.totals(scope.filter), faults_only=True)


def losses(queries: Queries, scope: Scope, loading: bool) -> list[str]:
    """The services whose caching loses money. It may take a replay, and half of the traffic would mislead it."""
    return [] if loading else service_warnings(queries, scope.filter)


def timeline(
    queries: Queries, scope: Scope, most_buckets: int, problem: ProblemKey | None, only: tuple[str, str] | None
) -> Timeline:
    """Over the window or, for everything, from the first request to the last. `only` is a label and its value."""
    chosen, end = scope.filter, scope.end
    if scope.window.seconds and chosen.since:
        start, end = chosen.since, min((end // 60 + 1) * 60, chosen.until or end + 60)
    else:
        # Calls from the future, and those with no time, would stretch the axis over decades.
        timed = replace(chosen, until=min(end + 120, chosen.until or end + 120))
        times = [each.position / 1e6 for each in (*queries.oldest(timed, 1), *queries.newest(timed, 1))] or [end]
        start, end = min(times[0], times[-1] - _SHORTEST_CHART), times[-1] + 1
    fitting = [step for step in _STEPS if math.ceil(end / step) - start // step <= most_buckets] or [_STEPS[-1]]
    step = fitting[0]
    if step < MINUTE and queries.totals(replace(chosen, text=None, session=None)).requests > _MOST_SUMMED_ONE_BY_ONE:
        step = MINUTE
    chosen = narrowed(chosen, *only) if only else chosen
    series = queries.series(replace(chosen, problem=problem), step)
    starts = range(int(start // step * step), math.ceil(end / step) * step, step)
    arrived = deploys(queries, replace(chosen, service=problem.service) if problem else chosen)
    buckets = tuple(series.get(each, Totals()) for each in starts)
    return Timeline(starts.start, step, buckets, tuple((each.first_seen, each.name) for each in arrived))


def parts_say_more(queries: Queries, scope: Scope) -> bool:
    """Whether the window's latest requests are nearly all agents', with a price and a hit ratio that shows nothing."""
    latest = queries.newest(scope.filter, _SAMPLED)
    if sum(not (record.agent and record.session) for record in latest) > len(latest) * _MOST_OTHERS:
        return False
    totals = queries.totals(scope.filter)
    return bool(totals.spend) and (totals.hit_ratio or 0) >= SOLID_HIT_RATIO


def parts_over_time(queries: Queries, scope: Scope, most_buckets: int) -> PartsTimeline:
    """The agents' spend in each step of the timeline, by what it paid for."""
    from cachetop.explain.context.all_sessions import spend_by_group

    line = timeline(queries, scope, most_buckets, None, None)
    steps, is_cut = spend_by_group(queries, replace(scope.filter, of_agents=True), line.step)
    starts = (line.start + at * line.step for at in range(len(line.buckets)))
    return PartsTimeline(line, tuple(steps.get(start, ()) for start in starts), is_cut)


def limits(queries: Queries, scope: Scope) -> list[Rise]:
    """The present windows of subscriptions, whatever the window on screen."""
    return rises(queries, scope.end)


def warm(queries: Queries, scope: Scope) -> Warm:
    """The latest request on each prefix that is alive, whatever the window."""
    lifetimes = current_lifetimes(queries, now := scope.clock())
    rows = warm_prefixes(queries, scope.at_any_time, now, {route: each.seconds for route, each in lifetimes.items()})
    own_routes = {route for route in {row.route for row in rows} if is_own_route(queries, route)}
    return Warm(page_of(queries, rows), lifetimes, own_routes)


def problems(queries: Queries, scope: Scope, in_full: bool) -> list[Problem]:
    """The problems of the window. `in_full` adds whose they are and where they live."""
    found = find_problems(queries, scope.filter, located=in_full, patterns=in_full)
    return with_whose(queries, found) if in_full else found


def advice(queries: Queries, scope: Scope, problem: Problem) -> Advice:
    """A problem's diagnosis, and where the read of its latest miss in the window stopped."""
    from cachetop.explain.postmortem.sentences import read_sentence

    latest = queries.newest(replace(scope.filter, problem=problem.key), 1)
    case = load_case(queries, latest[0].id) if latest else None
    return Advice(diagnose_problem(queries, problem), read_sentence(case.read_stop) if case and case.read_stop else "")


def prediction(queries: Queries, scope: Scope, key: ProblemKey) -> "Prediction | None":
    """What a problem's fix would save, from a replay."""
    from cachetop.explain.savings.predictions import predict_fix

    return predict_fix(queries, scope.filter, key)


def plans(queries: Queries, scope: Scope) -> "list[Plan]":
    """The plans of the agents, and of the services that have most to gain in the window, whatever is searched for."""
    from cachetop.explain.savings.agent_plans import agent_plans

    chosen = replace(scope.filter, text=None, misses=False, problem=None, trigger=None)
    problems = with_whose(queries, find_problems(queries, chosen, located=False, patterns=False))
    return [*agent_plans(queries, chosen), *Adviser(queries, chosen, problems).plans(MOST_PLANS)]


def groups(queries: Queries, scope: Scope, by: str) -> list[Group]:
    """The dearest services, models or values of a label."""
    return queries.groups(scope.filter, by, MOST_GROUPS)


def sessions(queries: Queries, scope: Scope) -> list[Session]:
    return queries.sessions(scope.filter, SESSIONS)
