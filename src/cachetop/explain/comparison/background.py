"""What the rest of the history says of a problem that only one of two releases or periods has."""

from functools import cache
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.explain.problems.blame import MOST_EXAMINED, ReleaseHistory, misses_by_itself
from cachetop.explain.problems.misses import misses_by_problem
from cachetop.explain.problems.releases import RELEASE, releases
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

Standing = Literal["changed", "came_back", "recurs"]
"""It is new or gone, or it had been fixed and is back, or it comes and goes with the traffic."""


class Background:
    """For two sides that have no order in time, so that they are all the evidence."""

    def of_new(self, problem: Problem) -> Standing:
        """The standing of a problem that only the later side has."""
        return "changed"

    def of_gone(self, problem: Problem) -> Standing:
        """The standing of a problem that only the earlier side has."""
        return "changed"


class AroundPeriods(Background):
    """For the chosen requests from `start` to `end`, of which either may be open."""

    def __init__(self, queries: Queries, chosen: Filter, start: float | None, end: float | None) -> None:
        self._queries = queries
        self._earlier = [replace(chosen, since=None, until=start)] if start else []
        self._later = [replace(chosen, since=end)] if end and end != chosen.until else []
        self._misses = cache(lambda stretch: misses_by_problem(queries, stretch))

    def of_new(self, problem: Problem) -> Standing:
        if not self._has(self._earlier, problem.key):
            return "changed"
        return "came_back" if problem.whereabouts.regression else "recurs"

    def of_gone(self, problem: Problem) -> Standing:
        has_ended = problem.whereabouts.regression or (problem.stopped and not self._has(self._later, problem.key))
        return "changed" if has_ended or not self._has(self._earlier + self._later, problem.key) else "recurs"

    def _has(self, stretches: list[Filter], key: ProblemKey) -> bool:
        return any(key in self._misses(stretch) for stretch in stretches)


class AroundReleases(Background):
    """For two releases. In a service that did not run them in this order, they are all the evidence."""

    def __init__(self, queries: Queries, chosen: Filter, older: str, newer: str) -> None:
        self._queries, self._chosen, self._names = queries, replace(chosen, since=None), (older, newer)
        self._releases = cache(lambda: releases(queries, chosen))
        self._misses = cache(lambda within: misses_by_problem(queries, within, label=RELEASE))

    def of_new(self, problem: Problem) -> Standing:
        key = problem.key
        earlier, between, _ = self._parted(key)
        if not (self._has(earlier, key) or self._had_unlabelled(earlier, key)):
            return "changed"
        history = self._history(key, earlier + between)
        if any(release.name in between for release in history.returns()):
            return "came_back"
        return "changed" if history.whereabouts().began_with in between else "recurs"

    def of_gone(self, problem: Problem) -> Standing:
        key = problem.key
        earlier, between, later = self._parted(key)
        goes_on = self._has(later, key)
        if not (goes_on or self._has(earlier[:-1], key)) or (problem.stopped and not goes_on):
            return "changed"
        fixes = self._history(key, earlier + between + later).fixes.values()
        return "changed" if any(fix.name in between for fix in fixes) else "recurs"

    def _parted(self, key: ProblemKey) -> tuple[list[str], list[str], list[str]]:
        """The service's releases up to and with the older, then up to and with the newer, and the rest."""
        names = [release.name for release in self._releases() if release.service == key.service]
        older, newer = (names.index(name) + 1 if name in names else 0 for name in self._names)
        return (names[:older], names[older:newer], names[newer:]) if 0 < older < newer else ([], [], [])

    def _has(self, names: list[str], key: ProblemKey) -> bool:
        """Whether any of these releases has misses that a deploy does not explain."""
        misses = self._misses(self._chosen).get(key, {})
        worst = sorted(misses.keys() & set(names), key=lambda name: (-misses[name].requests, name))
        return any(
            misses_by_itself(self._queries, self._of(str(name)), key, misses[name])
            for name in islice(worst, MOST_EXAMINED)
        )

    def _had_unlabelled(self, earlier: list[str], key: ProblemKey) -> bool:
        """Whether it was seen before requests had a release."""
        first = self._misses(self._chosen).get(key, {}).get(None, Totals()).first_seen
        started = (each.first_seen for each in self._releases() if each.service == key.service and each.name in earlier)
        return first is not None and first < max(started, default=0)

    def _history(self, key: ProblemKey, names: list[str]) -> ReleaseHistory:
        known = [each for each in self._releases() if each.service == key.service and each.name in names]
        misses = self._misses(Filter(service=self._chosen.service, until=self._chosen.until)).get(key, {})
        return ReleaseHistory(self._queries, key, known, misses)

    def _of(self, release: str) -> Filter:
        return replace(self._chosen, labels=tuple(dict.fromkeys((*self._chosen.labels, (RELEASE, release)))))
