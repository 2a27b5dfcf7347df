"""The lifetimes that the history shows for caches that promise none."""

from collections import defaultdict
from collections.abc import Iterable

from cachetop.domain.problems.lifetime import Lifetime, Pause, learn_lifetime
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.explain.own_servers import is_own_route
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Route

MOST_PAUSES = 1000
"""Of each model. They are enough to place a lifetime, are quick to read, and follow a provider that changes it."""


def lifetimes_of(queries: Queries, models: Iterable[str | None]) -> dict[Route, Lifetime]:
    """For each route to these models that has enough history. A server of one's own evicts by load, not by time."""
    pauses: defaultdict[Route, list[Pause]] = defaultdict(list)
    for model in filter(None, models):
        for route, pause in queries.pauses(model, MOST_PAUSES):
            pauses[route].append(pause)
    learnt = {route: learn_lifetime(seen) for route, seen in pauses.items() if not is_own_route(queries, route)}
    return {route: lifetime for route, lifetime in learnt.items() if lifetime}


def current_lifetimes(queries: Queries, now: float) -> dict[Route, Lifetime]:
    """For the routes that may still hold a prefix."""
    in_use = queries.grouped(Filter(since=now // LONGEST_LIFE * LONGEST_LIFE - LONGEST_LIFE), ("model",))
    return lifetimes_of(queries, [model for (model,) in in_use])
