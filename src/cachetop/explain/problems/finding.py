"""Finds the problems in a stretch of history, with their state and their cost a month."""

from functools import cache

from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.diff.difference import differences
from cachetop.domain.diff.spans import is_new_date
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem, ProblemKey
from cachetop.domain.problems.recurrence import RECENT_MISSES, Timeline, came_back, has_stopped
from cachetop.domain.problems.totals import FIRST_TIMED_POSITION, Totals, added
from cachetop.durations import DAY, DAY_MICROS, HOUR, MINUTE
from cachetop.explain.problems.course import Course
from cachetop.explain.problems.misses import independent_share, latest_misses, misses_by_problem
from cachetop.explain.problems.monthly import with_monthly
from cachetop.explain.problems.unexplained import contrasts_of, pattern_of
from cachetop.explain.problems.whereabouts import locate
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_TIMED = (FIRST_TIMED_POSITION // DAY_MICROS + 1) * DAY
"""A start that leaves out only the calls with no time."""
_LONGEST_DAY = DAY + 2 * HOUR
"""From one midnight's last miss to the next one's first, where the clocks go back and the night is quiet."""
_NO_BUG_IN_THE_CODE = ("ttl_expired", "evicted", "concurrent_write", "compaction", UNCERTAIN_CAUSE)
"""These come and go with the traffic, so their return is no regression unless a release brings it."""


def find_problems(queries: Queries, chosen: Filter, *, located: bool = True, patterns: bool = True) -> list[Problem]:
    """The problems among the chosen requests, the costliest first.

    Whether one has stopped or come back, and what it costs a month, do not depend on `chosen.since`.
    With `located=False` the releases and other labels are not read, which is quicker and leaves `whereabouts` empty.
    With `patterns=False` no single calls are read to look for one.
    """
    by_model = _misses_by_model(queries, chosen)
    if not by_model:
        return []
    services = _Services(queries, chosen)
    problems = []
    for key, models in by_model.items():
        model = max(models, key=lambda name: (models[name].usd_wasted, models[name].lost, name or ""))
        problems.append(services.with_state(Problem(key, added(models.values()), model, stopped=False)))
    if patterns:
        problems = [services.with_pattern(each) for each in problems]
    if located:
        problems = locate(queries, chosen.until, problems)
    return sorted(with_monthly(queries, services.history, problems), key=costliest_first)


def costliest_first(problem: Problem) -> tuple[float, float, int, str]:
    return *problem.totals.cost_rank, repr(problem.key)


def _misses_by_model(queries: Queries, chosen: Filter) -> dict[ProblemKey, dict[str | None, Totals]]:
    found = misses_by_problem(queries, chosen, by="model")
    for service in queries.services_with_bleed():
        bleed = ProblemKey(service, TENANT_BLEED, None, None)
        for (model,), totals in queries.grouped(replace(chosen, problem=bleed), ("model",)).items():
            no_loss = replace(totals, usd_wasted=0.0, seconds_wasted=0.0, lost=0)
            found.setdefault(bleed, {})[model] = replace(no_loss, first_path="", last_path="")
    return found


class _Services:
    """All the chosen traffic of the problems' services, hits included, against which a problem is measured."""

    def __init__(self, queries: Queries, chosen: Filter) -> None:
        self._queries = queries
        service = chosen.problem.service if chosen.problem else chosen.service
        self._every = every = replace(chosen, misses=False, problem=None, trigger=None, service=service)
        # Sums are kept for one label at a time, so the earlier traffic of two would be read call by call.
        self.history = replace(every, text=None, since=(len(every.labels) > 1 and every.since) or _TIMED)
        """The same whatever the window. A search is left out, since it may hide the requests without a miss."""
        whole = queries.totals(self.history)
        self._course = Course(queries, self.history, whole.first_seen or 0.0, whole.last_seen or 0.0)
        self._by_service = queries.grouped(every, ("service",))
        self._by_trigger = cache(lambda: queries.grouped(every, ("service", "cause", "trigger")))

    def with_state(self, problem: Problem) -> Problem:
        """The problem, saying whether it has stopped or come back, and with its contrasts."""
        key = problem.key
        misses, traffic = self._course.misses(key), self._course.telling(key)
        stopped = has_stopped(misses, traffic)
        if stopped and (step := self._course.step_at(misses.last)) > MINUTE and traffic.last - misses.last < 2 * step:
            stopped = self._has_just_stopped(problem, traffic.last)
        regression = key.cause not in _NO_BUG_IN_THE_CODE and len(misses.steps) > 1 and self._came_back(problem, misses)
        if (stopped or regression) and self._turns_at_midnight(problem):
            stopped, regression = stopped and traffic.last - misses.last > _LONGEST_DAY, False
        whole = self._by_service.get((key.service,), Totals())
        problem = replace(
            problem,
            stopped=stopped,
            calls=max(whole.requests - whole.unjudged, problem.totals.requests),
            whereabouts=replace(problem.whereabouts, regression=regression),
        )
        return self._with_contrasts(problem) if key.cause == UNCERTAIN_CAUSE else problem

    def _with_contrasts(self, problem: Problem) -> Problem:
        groups, name = self._by_trigger().items(), problem.key.service
        own = {(cause, trigger): totals for (service, cause, trigger), totals in groups if service == name}
        return replace(problem, contrasts=contrasts_of(own))

    def with_pattern(self, problem: Problem) -> Problem:
        """The problem, with any pattern in its misses if they are unexplained."""
        if problem.key.cause != UNCERTAIN_CAUSE:
            return problem
        return replace(problem, pattern=pattern_of(self._queries, self._every, problem))

    def _came_back(self, problem: Problem, misses: Timeline) -> bool:
        spared = self._course.spared(problem.key)
        if not came_back(misses, spared):
            return False
        sample = latest_misses(self._queries, self.history, problem.key, problem.totals)
        return came_back(misses, spared, independent_share(sample))

    def _has_just_stopped(self, problem: Problem, end: float) -> bool:
        """Asks again in finer steps: one replica's few misses hide in a step that also holds everyone's many."""
        key = problem.key
        latest = latest_misses(self._queries, self.history, key, problem.totals, RECENT_MISSES)
        if len(latest) < RECENT_MISSES or (start := latest[-1].ts) is None:
            return True
        recent = Course(self._queries, replace(self.history, service=key.service, since=start), start, end)
        return has_stopped(recent.misses(key), recent.telling(key))

    def _turns_at_midnight(self, problem: Problem) -> bool:
        """Whether what changed is a date, so that a quiet day is part of the problem and no end of it."""
        if problem.key.kind != "timestamp":
            return False
        latest = latest_misses(self._queries, self._every, problem.key, problem.totals, 1)
        past = self._queries.past_of(latest[0]) if latest else None
        if not (past and past.against and past.against.prompt and past.call.prompt):
            return False
        first = next(differences(past.against.prompt, past.call.prompt, brief=True), None)
        return first is not None and first.offset is not None and is_new_date(first.was, first.now)
