"""What each problem costs a month, at its rate since it began."""

import time
from functools import cache

from msgspec.structs import replace

from cachetop.domain.problems.problem import LONGEST_RATE_SECONDS, Problem, monthly_waste
from cachetop.domain.problems.totals import Totals, added
from cachetop.explain.problems.misses import misses_by_problem
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries


def with_monthly(queries: Queries, history: Filter, problems: list[Problem]) -> list[Problem]:
    """The problems, each with its dollars a month unless it has stopped. `history` chooses hits as well as misses."""
    if all(problem.stopped for problem in problems):
        return problems
    # A service's silence counts while others go on. A call with a wrong clock must not move the end into the future.
    now = time.time()
    latest = queries.newest(Filter(until=min(history.until or now, now)), 1)
    services = queries.grouped(history, ("service",))
    misses_since = cache(lambda since: misses_by_problem(queries, replace(history, since=since)))

    def monthly(problem: Problem) -> float | None:
        service = services.get((problem.key.service,), Totals())
        if problem.stopped or service.last_seen is None:
            return None
        end = max([service.last_seen, *(call.ts or 0 for call in latest)])
        misses = added(misses_since(history.since).get(problem.key, {}).values())
        began, start = misses.first_seen or 0, max(end - LONGEST_RATE_SECONDS, history.since or 0)
        if began < start:
            misses = added(misses_since(start).get(problem.key, {}).values())
        return monthly_waste(misses, service, began, end)

    return [replace(problem, usd_per_month=monthly(problem)) for problem in problems]
