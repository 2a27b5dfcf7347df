"""Which releases each service has run, and from when."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from cachetop.domain.problems.problem import ProblemKey, spared
from cachetop.domain.problems.totals import Totals, added
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Group

RELEASE = "release"
APPLIED = ("applied", "true")
"""The label of the calls that were sent under a plan. They differ from the others as two releases do."""
MOST_RELEASES = 2000
"""A label with more values than this names something other than releases, and is not read."""
_VERSION = re.compile(r"(?i)(?:v|(?=\d+\.))(\d{1,9}(?:\.\d{1,9})*+)(?!\w)")
_NUMBER = re.compile(r"\d{1,9}")


class Release(Struct, frozen=True):
    """One release of one service."""

    service: str | None
    name: str
    first_seen: float
    totals: Totals
    verdicts: dict[tuple[str, str | None], Totals]
    """By outcome and cause."""

    def spared(self, key: ProblemKey) -> int:
        """How many of its requests were seen to be free of the problem."""
        return sum(spared(key.cause, *verdict, totals) for verdict, totals in self.verdicts.items())


def releases(queries: Queries, chosen: Filter) -> list[Release]:
    """Every release of the chosen service, or of all services, up to `chosen.until`, in order of first request.

    No other filter applies, since a release is no newer for having been filtered.
    """
    if not 0 < queries.label_sizes().get(RELEASE, 0) <= MOST_RELEASES:
        return []
    verdicts: defaultdict[tuple[str | None, str | None], dict[tuple[str, str | None], Totals]] = defaultdict(dict)
    history = Filter(service=chosen.service, until=chosen.until)
    groups = queries.grouped(history, ("service", "outcome", "cause"), label=RELEASE)
    for (service, outcome, cause, name), totals in groups.items():
        verdicts[service, name][outcome, cause] = totals
    found = []
    for (service, name), parts in verdicts.items():
        totals = added(parts.values())
        if name and totals.first_seen:
            found.append(Release(service, name, totals.first_seen, totals, parts))
    return sorted(found, key=lambda each: (each.first_seen, each.name))


def in_order_of_release(groups: Sequence[Group]) -> list[Group]:
    """By their numbers if all are versions, since an old one may be in use for the first time. Else by first use."""
    named, others = [each for each in groups if each.key], [each for each in groups if not each.key]
    if all(_VERSION.match(each.key or "") for each in named):
        return sorted(named, key=lambda each: _version_order(each.key or "")) + others
    return sorted(named, key=lambda each: (each.totals.first_seen or 0, each.key)) + others


def _version_order(name: str) -> tuple[list[int], bool, list[int], str]:
    """A version with a suffix, such as `-alpha.3`, comes before the one without."""
    found = _VERSION.match(name)
    numbers, suffix = (found[1], name[found.end() :]) if found else ("", name)
    return [*map(int, _NUMBER.findall(numbers))], not suffix, [*map(int, _NUMBER.findall(suffix))], name


def deploys(queries: Queries, chosen: Filter) -> list[Release]:
    """The releases to mark on a chart: those that arrived within the chosen time, after their service's first."""
    running, arrived = set(), []
    for release in releases(queries, chosen):
        if release.service in running and release.first_seen >= (chosen.since or 0):
            arrived.append(release)
        running.add(release.service)
    return arrived
