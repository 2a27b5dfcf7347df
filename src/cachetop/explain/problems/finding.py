"""Finds the problems in a stretch of history, with their state and their cost a month."""

from collections import defaultdict
from functools import cache
from math import ceil

from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.diff.difference import differences
from cachetop.domain.diff.spans import is_new_date
from cachetop.domain.problems.problem import SPARED_OUTCOMES, UNCERTAIN_CAUSE, Problem, ProblemKey, per_month
from cachetop.domain.problems.recurrence import RECENT_MISSES, Timeline, came_back, has_stopped
from cachetop.domain.problems.totals import Totals, added
from cachetop.durations import DAY, HOUR, MINUTE
from cachetop.explain.problems.misses import independent_share, latest_misses, misses_by_problem
from cachetop.explain.problems.unexplained import contrasts_of, pattern_of
from cachetop.explain.problems.whereabouts import locate
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_STEPS = 60
_LONGEST_DAY = DAY + 2 * HOUR
"""From one midnight's last miss to the next one's first, where the clocks go back and the night is quiet."""
_NO_BUG_IN_THE_CODE = ("ttl_expired", "concurrent_write", "compaction", UNCERTAIN_CAUSE)
"""These come and go with the traffic, so their return is no regression unless a release brings it."""


def find_problems(queries: Queries, chosen: Filter, *, located: bool = True, patterns: bool = True) -> list[Problem]:
    """The problems among the chosen requests, the costliest first.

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
    problems = [replace(each, usd_per_month=services.usd_per_month(each)) for each in problems]
    return sorted(problems, key=costliest_first)


def costliest_first(problem: Problem) -> tuple[float, int, str]:
    return -problem.totals.usd_wasted, -problem.totals.lost, repr(problem.key)


def _misses_by_model(queries: Queries, chosen: Filter) -> dict[ProblemKey, dict[str | None, Totals]]:
    found = misses_by_problem(queries, chosen, by="model")
    for service in queries.services_with_bleed():
        bleed = ProblemKey(service, TENANT_BLEED, None, None)
        for (model,), totals in queries.grouped(replace(chosen, problem=bleed), ("model",)).items():
            found.setdefault(bleed, {})[model] = replace(totals, first_path="", last_path="", usd_wasted=0.0, lost=0)
    return found


def _step_for(seconds: float) -> int:
    """Seconds. Whole minutes, hours and days are the quick steps."""
    unit = MINUTE if seconds <= 6 * HOUR else HOUR if seconds <= _STEPS * DAY else DAY
    return unit * max(1, ceil(seconds / _STEPS / unit))


class _Services:
    """All the chosen traffic of the problems' services, hits included, against which a problem is measured."""

    def __init__(self, queries: Queries, chosen: Filter) -> None:
        self._queries = queries
        service = chosen.problem.service if chosen.problem else chosen.service
        self._every = every = replace(chosen, misses=False, problem=None, trigger=None, service=service)
        whole = queries.totals(every)
        self._end = whole.last_seen or 0.0
        self._step = _step_for(self._end - (whole.first_seen or 0.0)) if whole.first_seen else HOUR
        steps: defaultdict[str | None, defaultdict[int, dict[str, Totals]]] = defaultdict(lambda: defaultdict(dict))
        groups = queries.grouped(every, ("service", "outcome"), self._step * 10**6)
        for (name, outcome, start), totals in groups.items():
            steps[name][start][outcome] = totals
        self._outcomes = {name: list(each.values()) for name, each in steps.items()}
        self._traffic = {name: Timeline(step.values() for step in each) for name, each in self._outcomes.items()}
        misses = misses_by_problem(queries, chosen, step=self._step)
        self._misses = {key: Timeline([step] for step in each.values()) for key, each in misses.items()}
        self._by_trigger = cache(lambda: queries.grouped(every, ("service", "cause", "trigger")))
        self._misses_since = cache(lambda name, ts: misses_by_problem(queries, replace(every, service=name, since=ts)))

    def with_state(self, problem: Problem) -> Problem:
        """The problem, saying whether it has stopped or come back, and with its contrasts."""
        key = problem.key
        misses = self._misses.get(key) or self._timeline(replace(self._every, problem=key), key.service, self._step)
        traffic = self._traffic.get(key.service) or Timeline(())
        stopped = has_stopped(misses, traffic)
        if stopped and traffic.last - misses.last < 2 * self._step and self._step > MINUTE:
            stopped = self._has_just_stopped(problem, traffic.last)
        regression = key.cause not in _NO_BUG_IN_THE_CODE and len(misses.steps) > 1 and self._came_back(problem, misses)
        if (stopped or regression) and self._turns_at_midnight(problem):
            stopped, regression = stopped and traffic.last - misses.last > _LONGEST_DAY, False
        whole = added(totals for step in self._outcomes.get(key.service, ()) for totals in step.values())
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

    def usd_per_month(self, problem: Problem) -> float | None:
        """The rate of its waste over the latest day of its service's traffic."""
        key, traffic = problem.key, self._traffic.get(problem.key.service)
        if problem.stopped or problem.totals.wasted is None or not traffic or not traffic.steps:
            return None
        seconds = min(DAY, traffic.last - traffic.first)
        if self._end - traffic.last > DAY or (problem.totals.last_seen or 0) < traffic.last - DAY:
            return per_month(0.0, seconds)
        if (problem.totals.first_seen or 0) >= traffic.last - DAY:
            return per_month(problem.totals.usd_wasted, seconds)
        latest_day = self._misses_since(key.service, traffic.last - DAY).get(key, {})
        return per_month(added(latest_day.values()).usd_wasted, seconds)

    def _came_back(self, problem: Problem, misses: Timeline) -> bool:
        steps = self._outcomes.get(problem.key.service, ())
        spared = Timeline([step[outcome] for outcome in SPARED_OUTCOMES if outcome in step] for step in steps)
        if not came_back(misses, spared):
            return False
        sample = latest_misses(self._queries, self._every, problem.key, problem.totals)
        return came_back(misses, spared, independent_share(sample))

    def _timeline(self, chosen: Filter, service: str | None, step: int) -> Timeline:
        steps = self._queries.grouped(replace(chosen, service=service), ("service",), step * 10**6)
        return Timeline([totals] for (name, _), totals in steps.items() if name == service)

    def _has_just_stopped(self, problem: Problem, end: float) -> bool:
        """Asks again in finer steps: one replica's few misses hide in a step that also holds everyone's many."""
        key = problem.key
        latest = latest_misses(self._queries, self._every, key, problem.totals, RECENT_MISSES)
        if len(latest) < RECENT_MISSES or latest[-1].ts is None:
            return True
        recent = replace(self._every, since=latest[-1].ts)
        step = _step_for(end - latest[-1].ts)
        misses = self._timeline(replace(recent, problem=key), key.service, step)
        return has_stopped(misses, self._timeline(recent, key.service, step))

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
