"""Which releases each service has run, and from when."""

from collections import defaultdict

from msgspec import Struct

from cachetop.domain.problems.problem import spared
from cachetop.domain.problems.totals import Totals, added
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

RELEASE = "release"
MOST_RELEASES = 2000
"""A label with more values than this names something other than releases, and is not read."""


class Release(Struct, frozen=True):
    """One release of one service."""

    service: str | None
    name: str
    first_seen: float
    totals: Totals
    spared: int
    """How many of its requests could have missed and did not."""


def releases(queries: Queries, chosen: Filter) -> list[Release]:
    """Every release of the chosen service, or of all services, up to `chosen.until`, in order of first request.

    No other filter applies, since a release is no newer for having been filtered.
    """
    if not 0 < queries.label_sizes().get(RELEASE, 0) <= MOST_RELEASES:
        return []
    outcomes: defaultdict[tuple[str | None, str | None], dict[str, Totals]] = defaultdict(dict)
    history = Filter(service=chosen.service, until=chosen.until)
    for (service, outcome, name), totals in queries.grouped(history, ("service", "outcome"), label=RELEASE).items():
        outcomes[service, name][outcome] = totals
    found = []
    for (service, name), parts in outcomes.items():
        totals = added(parts.values())
        if name and totals.first_seen:
            found.append(Release(service, name, totals.first_seen, totals, sum(map(spared, parts, parts.values()))))
    return sorted(found, key=lambda each: (each.first_seen, each.name))


def deploys(queries: Queries, chosen: Filter) -> list[Release]:
    """The releases to mark on a chart: those that arrived within the chosen time, after their service's first."""
    running, arrived = set(), []
    for release in releases(queries, chosen):
        if release.service in running and release.first_seen >= (chosen.since or 0):
            arrived.append(release)
        running.add(release.service)
    return arrived
