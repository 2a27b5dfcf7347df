"""Which release brought a problem, which fixed it and which brought it back, where the traffic shows it."""

from collections.abc import Sequence
from itertools import chain, pairwise

from msgspec.structs import replace

from cachetop.domain.calls.verdict import SECTION_CAUSES
from cachetop.domain.problems.chance import chance_of_at_least
from cachetop.domain.problems.problem import ProblemKey, Whereabouts, spared
from cachetop.domain.problems.totals import Totals
from cachetop.durations import HOUR
from cachetop.explain.problems.misses import independent_share, just_after, latest_misses
from cachetop.explain.problems.releases import APPLIED, RELEASE, Release
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

FEWEST_MISSES = 5
"""A problem with fewer is never laid at a release's door."""
_ABSENT_MISSES = 7
"""A release is free of a problem if, at the rate of one that has it, it would have had this many misses."""
_SAMPLED = 20
"""So many of the first and of the last misses are looked through to see what they were judged against."""
MOST_EXAMINED = 10
"""Of more suspect releases than twice this, those in the middle are taken to be faulty, to spare the queries."""
BEYOND_CHANCE = 0.001
_NEARLY = 0.75
_MOST_REQUESTS = 0.5
_STRAY_MISSES = 2
_TIMES_A_LULL = 2
"""Where a problem skips releases without a fix, an absence says something only if it is so many times as long."""
_CHANGES = (*SECTION_CAUSES, "model_changed", "params_changed", "scope_changed")


def misses_by_itself(queries: Queries, part: Filter, key: ProblemKey, misses: Totals) -> bool:
    """Whether one version of the code, or a period, has a problem of its own, judging by a sample of its `misses`.

    The request that takes a clock out of a prompt misses too, but only against a request from before the fix.
    """
    version = {label for label in part.labels if label[0] == RELEASE or label == APPLIED}
    is_labelled = version or part.without
    if key.cause not in _CHANGES and not is_labelled:
        return True
    chosen = replace(part, problem=key, since=misses.first_seen, until=just_after(misses))
    pages = ((queries.newest, 1), (queries.newest, _SAMPLED), (queries.oldest, _SAMPLED))
    for miss in chain.from_iterable(page(chosen, count) for page, count in pages):
        earlier = queries.record(miss.against) if miss.against else None
        if earlier is None:
            return True
        labels = set(earlier.labels.items())
        is_alike = version <= labels and part.without not in labels
        if is_alike if is_labelled else (earlier.ts or 0) >= (part.since or 0):
            return True
    return False


def is_as_faulty(misses: int, rate: float, worst_rate: float) -> bool:
    """A faulty canary among sound replicas has no miss against itself, and yet it misses about as often as any."""
    return misses >= FEWEST_MISSES and rate >= worst_rate * _NEARLY


def share_as_evidence(queries: Queries, part: Filter, key: ProblemKey, misses: Totals, rate: float) -> float:
    """See `independent_share`. A program that misses on most requests needs no second conversation to show it."""
    sample = latest_misses(queries, part, key, misses)
    is_plain = rate >= _MOST_REQUESTS and not any(miss.agent for miss in sample)
    return 1.0 if is_plain else independent_share(sample)


class ReleaseHistory:
    """One problem in the releases of its service, which come in order of their first request."""

    def __init__(
        self, queries: Queries, key: ProblemKey, releases: Sequence[Release], misses: dict[str | None, Totals]
    ) -> None:
        """`misses` holds the problem's totals by release, and under None those with no release."""
        self._queries, self._key, self._releases, self._misses = queries, key, releases, misses
        self._free = {release.name: release.spared(key) for release in releases}
        self._rates = {
            release.name: missed.requests / (missed.requests + self._free[release.name])
            for release in releases
            if (missed := misses.get(release.name))
        }
        frequent = (rate for name, rate in self._rates.items() if misses[name].requests >= FEWEST_MISSES)
        self._worst_rate = max(frequent, default=0.0)
        self._shares: dict[str, float] = {}
        self._strays = sum(count for name in self._rates if (count := misses[name].requests) <= _STRAY_MISSES)
        self.affected = self._affected()
        """The releases that have the bug."""
        self._free_before, *free_after = self._absences()
        absences = {faulty.name: free for faulty, free in zip(self.affected, free_after, strict=True)}
        fixes = {each.name: fix for each in self.affected if absences[each.name] and (fix := self._fix_after(each))}
        lulls = (absences[each.name] for each in self.affected[:-1] if each.name not in fixes)
        self._longest_by_chance = _TIMES_A_LULL * max(lulls, default=0)
        self.fixes = {name: fix for name, fix in fixes.items() if absences[name] > self._longest_by_chance}
        """For each faulty release that has one, the release that fixed it."""

    def whereabouts(self) -> Whereabouts:
        """Only its fields about releases are set."""
        if not self.affected:
            return Whereabouts()
        first, returned = self.affected[0], self.returns()
        unlabelled = self._misses.get(None, Totals())
        was_there = unlabelled.requests > _STRAY_MISSES and (unlabelled.first_seen or 0) < first.first_seen
        is_new = not was_there and self._free_before > self._longest_by_chance
        fix = self.fixes.get(self.affected[-1].name)
        return Whereabouts(
            began_with=first.name if is_new and self._brought_it(first) else None,
            fixed_in=fix.name if fix else None,
            regression=bool(returned),
            came_back_with=returned[-1].name if returned and self._brought_it(returned[-1]) else None,
        )

    def returns(self) -> list[Release]:
        """The releases that have it again after a fix."""
        return [later for earlier, later in pairwise(self.affected) if earlier.name in self.fixes]

    def _absences(self) -> list[int]:
        """How many requests were free of it in the releases before the first faulty one, and after each."""
        faulty, absences = {release.name for release in self.affected}, [0]
        for release in self._releases:
            if release.name in faulty:
                absences.append(0)
            else:
                absences[-1] += self._free[release.name]
        return absences

    def _affected(self) -> list[Release]:
        """A chat that moves between a sound release and a faulty one misses on both, so the sound one is let off."""
        suspects = list(filter(self._is_suspect, self._releases))
        return [
            release
            for index, release in enumerate(suspects)
            if MOST_EXAMINED <= index < len(suspects) - MOST_EXAMINED
            or is_as_faulty(self._misses[release.name].requests, self._rates[release.name], self._worst_rate)
            or misses_by_itself(self._queries, self._of(release), self._key, self._misses[release.name])
        ]

    def _is_suspect(self, release: Release) -> bool:
        """A stray miss or two are no sign of the bug, unless they are a good part of the release's few requests.

        They are not stray where other releases have such misses too.
        """
        share = 0.01 if max(self._misses.get(release.name, Totals()).requests, self._strays) > _STRAY_MISSES else 0.1
        return 0 < self._worst_rate * share <= self._rates.get(release.name, 0)

    def _brought_it(self, release: Release) -> bool:
        """The release before it was free of the problem before it came, and it had the problem from the start."""
        index = self._releases.index(release)
        before = self._releases[index - 1] if index else None
        if before is None or before in self.affected or not self._is_free(before, release):
            return False
        onset = self._misses[release.name].first_seen or 0
        rate = self._rates[release.name] * self._share(release)
        if rate * self._spared(before, until=release.first_seen) < _ABSENT_MISSES:
            return False
        good = self._spared(release, until=onset)
        requests = self._free[release.name] + self._misses[release.name].requests
        is_late = onset - release.first_seen > HOUR or good * 5 > requests
        return not (is_late and good * self._density(release) > _ABSENT_MISSES)

    def _fix_after(self, faulty: Release) -> Release | None:
        """The next release that is free of the problem, if the problem lasted until it came."""
        misses = self._misses[faulty.name]
        for release in self._releases[self._releases.index(faulty) + 1 :]:
            if release in self.affected:
                return None
            if self._is_free(release, faulty):
                # At the start of a log, which of two releases came first is a matter of chance.
                before_it = replace(self._of(faulty), problem=self._key, until=release.first_seen)
                was_established = self._queries.totals(before_it).requests >= FEWEST_MISSES - 1
                good = self._spared(faulty, since=just_after(misses))
                return release if was_established and good * self._density(faulty) < _ABSENT_MISSES else None
        return None

    def _is_free(self, release: Release, faulty: Release) -> bool:
        """Whether it served enough requests for the faulty release's rate of misses to have shown."""
        if self._misses[faulty.name].requests < FEWEST_MISSES:
            return False
        share = self._share(faulty)
        misses = round(self._misses[faulty.name].requests * share)
        return (
            misses >= FEWEST_MISSES
            and self._free[release.name] * self._rates[faulty.name] * share >= _ABSENT_MISSES
            and chance_of_at_least(misses, misses + self._free[faulty.name], 0, self._free[release.name])
            < BEYOND_CHANCE
        )

    def _share(self, release: Release) -> float:
        if release.name not in self._shares:
            misses, rate = self._misses[release.name], self._rates[release.name]
            self._shares[release.name] = share_as_evidence(self._queries, self._of(release), self._key, misses, rate)
        return self._shares[release.name]

    def _density(self, release: Release) -> float:
        """The rate from its first miss to its last, which for a burst is far above that of its whole life."""
        misses = self._misses[release.name]
        return misses.requests / (misses.requests + self._spared(release, misses.first_seen, misses.last_seen))

    def _spared(self, release: Release, since: float | None = None, until: float | None = None) -> int:
        start, end = release.first_seen, just_after(release.totals) or 0
        since, until = max(start, since or start), min(end, until or end)
        if since >= until:
            return 0
        if (since, until) == (start, end):
            return self._free[release.name]
        within = replace(self._of(release), since=since, until=until)
        groups = self._queries.grouped(within, ("service", "outcome", "cause"))
        return sum(
            spared(self._key.cause, outcome, cause, totals)
            for (service, outcome, cause), totals in groups.items()
            if service == release.service
        )

    def _of(self, release: Release) -> Filter:
        return Filter(service=release.service, labels=((RELEASE, release.name),))
