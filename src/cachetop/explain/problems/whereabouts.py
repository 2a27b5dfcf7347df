"""Where each problem lives: its releases, and the hosts and other label values on which it goes on."""

from collections import Counter, defaultdict
from functools import cache
from math import log

from msgspec.structs import replace

from cachetop.domain.problems.chance import log_choices
from cachetop.domain.problems.problem import Problem, ProblemKey, Whereabouts, spared
from cachetop.domain.problems.totals import Totals, added
from cachetop.durations import DAY
from cachetop.explain.problems.blame import BEYOND_CHANCE, FEWEST_MISSES, ReleaseHistory
from cachetop.explain.problems.misses import independent_share, just_after, latest_misses, misses_by_problem
from cachetop.explain.problems.releases import MOST_RELEASES, RELEASE, Release, releases
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

HOST = "host"
MOST_VALUES = 200
"""A label with more values, such as a user's id, is not searched, so that it slows nothing."""
_MOST_VALUES_OF = {RELEASE: MOST_RELEASES, HOST: 2000}
_MOST_HOSTS_ASKED = 200
_QUIET_INTERVALS = 8

_ByValue = dict[str | None, Totals]


def locate(queries: Queries, until: float | None, problems: list[Problem]) -> list[Problem]:
    """The problems with their whereabouts, which come from all their services' traffic up to `until`.

    Other filters do not apply: a problem did not begin with a release because the older ones were filtered out.
    """
    services = {problem.key.service for problem in problems}
    search = _Search(queries, Filter(until=until, service=services.pop() if len(services) == 1 else None))
    return [search.located(problem) for problem in problems] if search.labels else problems


class _Search:
    def __init__(self, queries: Queries, history: Filter) -> None:
        self._queries, self._history = queries, history
        sizes = queries.label_sizes()
        self.labels = sorted(name for name in sizes if 1 < sizes[name] <= _MOST_VALUES_OF.get(name, MOST_VALUES))
        self._releases: defaultdict[str | None, list[Release]] = defaultdict(list)
        for release in releases(queries, history) if RELEASE in self.labels else ():
            self._releases[release.service].append(release)
        self._by_label = cache(lambda label: misses_by_problem(queries, history, label=label))
        self._by_host = cache(lambda: queries.grouped(history, ("service",), label=HOST))
        self._running: dict[tuple[str | None, str], str | None] = {}

    def located(self, problem: Problem) -> Problem:
        key = problem.key
        found, faulty = Whereabouts(), list[Release]()
        if len(self._releases[key.service]) > 1:
            history = ReleaseHistory(self._queries, key, self._releases[key.service], self._misses(key, RELEASE))
            found, faulty = history.whereabouts(), history.affected
        found = replace(found, regression=found.regression or problem.whereabouts.regression)
        running = self._still_running(key, faulty) if found.fixed_in else []
        is_replaced = bool(found.fixed_in) and not running and None not in _in_step(self._misses(key, RELEASE))
        stopped = problem.stopped or is_replaced
        if not stopped and problem.totals.requests >= FEWEST_MISSES:
            found = self._with_values(key, found, running)
        return replace(problem, stopped=stopped, whereabouts=found)

    def _misses(self, key: ProblemKey, label: str) -> _ByValue:
        return self._by_label(label).get(key, {})

    def _still_running(self, key: ProblemKey, faulty: list[Release]) -> list[str]:
        """The faulty releases, but for those that every host has replaced or that have long been silent."""
        end = max(each.totals.last_seen or 0 for each in self._releases[key.service])
        recent = [each.name for each in faulty if end - (each.totals.last_seen or 0) < min(DAY, each.totals.duration)]
        hosts = self._hosts(key)
        if not hosts or len(hosts) > _MOST_HOSTS_ASKED or None in _in_step(self._misses(key, HOST)):
            return recent
        running = {self._release_on(key, host) for host in hosts}
        return [name for name in recent if name in running]

    def _with_values(self, key: ProblemKey, found: Whereabouts, running: list[str]) -> Whereabouts:
        still_in = {
            label: values for label in self.labels if label != RELEASE and (values := self._going_on(key, label))
        }
        # Chats that move between hosts miss on sound ones too, so once there is a fix, the release tells them apart.
        if running and 0 < len(hosts := self._hosts(key)) <= _MOST_HOSTS_ASKED:
            active = _in_step(self._misses(key, HOST))
            stale = tuple(host for host in hosts if host in active and self._release_on(key, host) in running)
            still_in |= {HOST: stale} if stale else {}
        named = still_in.get(HOST, ())[:_MOST_HOSTS_ASKED]
        runs = {self._release_on(key, host) for host in named} if RELEASE in self.labels else set()
        if running:
            latest = _in_step({name: totals for name, totals in self._misses(key, RELEASE).items() if name in running})
            still_in[RELEASE] = tuple(name for name in running if name in latest)
        return replace(
            found, still_in=still_in, still_running=() if None in runs else tuple(sorted(filter(None, runs)))
        )

    def _going_on(self, key: ProblemKey, label: str) -> tuple[str, ...]:
        """The values that have had all the misses since the others' last, if chance does not explain that."""
        misses = {value: totals for value, totals in self._misses(key, label).items() if totals.last_seen}
        active = _in_step(misses)
        quiet = added(totals for value, totals in misses.items() if value not in active)
        if None in active or quiet.requests < 3 or quiet.last_seen is None:
            return ()
        if all((misses[value].first_seen or 0) > quiet.last_seen for value in active):
            return ()
        since = replace(self._history, service=key.service, since=just_after(quiet))
        recent = self._queries.totals(replace(since, problem=key))
        groups = self._queries.grouped(since, ("service", "outcome", "cause"), label=label)
        requests = Counter({True: recent.requests})
        for (service, outcome, cause, value), totals in groups.items():
            requests[value in active] += spared(key.cause, outcome, cause, totals) if service == key.service else 0
        share = requests[True] / max(1, requests.total())
        evidence = recent.requests * independent_share(latest_misses(self._queries, since, key, recent))
        # Any set of this many values could have been the one that stood out.
        if evidence < FEWEST_MISSES or log_choices(len(misses), len(active)) + evidence * log(share) > log(
            BEYOND_CHANCE
        ):
            return ()
        return tuple(sorted(filter(None, active)))

    def _hosts(self, key: ProblemKey) -> list[str]:
        return sorted(filter(None, self._misses(key, HOST))) if HOST in self.labels else []

    def _release_on(self, key: ProblemKey, host: str) -> str | None:
        """What the host ran at its latest request."""
        if (key.service, host) not in self._running:
            until = just_after(self._by_host().get((key.service, host), Totals()))
            latest = self._queries.newest(Filter(service=key.service, labels=((HOST, host),), until=until), 1)
            self._running[key.service, host] = latest[0].labels.get(RELEASE) if latest else None
        return self._running[key.service, host]


def _in_step(misses: _ByValue) -> set[str | None]:
    """The values whose last miss is, by their own rhythm, about as recent as the problem's."""
    whole = added(misses.values())
    usual = whole.duration / max(1, whole.requests - 1) * len(misses)

    def interval(totals: Totals) -> float:
        return totals.duration / (totals.requests - 1) if totals.requests > 2 else usual

    return {
        value
        for value, totals in misses.items()
        if (whole.last_seen or 0) - (totals.last_seen or 0) <= _QUIET_INTERVALS * interval(totals)
    }
