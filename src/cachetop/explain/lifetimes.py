"""The lifetimes that the history shows for caches that promise none."""

from collections import defaultdict
from collections.abc import Iterable

from cachetop.domain.problems.lifetime import Lifetime, Pause, learn_lifetime
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Route

MOST_PAUSES = 1000
"""Of each model. They are enough to place a lifetime, are quick to read, and follow a provider that changes it."""


def lifetimes_of(queries: Queries, models: Iterable[str | None]) -> dict[Route, Lifetime]:
    """For each route to these models that has enough history."""
    pauses: defaultdict[Route, list[Pause]] = defaultdict(list)
    for model in filter(None, models):
        for route, pause in queries.pauses(model, MOST_PAUSES):
            pauses[route].append(pause)
    return {route: lifetime for route, seen in pauses.items() if (lifetime := learn_lifetime(seen))}


def current_lifetimes(queries: Queries, now: float) -> dict[Route, Lifetime]:
    """For the routes that may still hold a prefix."""
    in_use = queries.grouped(Filter(since=now // LONGEST_LIFE * LONGEST_LIFE - LONGEST_LIFE), ("model",))
    return lifetimes_of(queries, [model for (model,) in in_use])
