"""Sets two releases, label values or periods side by side."""

from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.problems.chance import chance_of_at_least
from cachetop.domain.problems.problem import Problem, ProblemKey, spared
from cachetop.domain.problems.totals import Totals, added
from cachetop.errors import CachetopError
from cachetop.explain.comparison.background import AroundPeriods, AroundReleases, Background
from cachetop.explain.comparison.spend_change import SpendChange, spend_change
from cachetop.explain.problems.blame import is_as_faulty, misses_by_itself, share_as_evidence
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.problems.misses import misses_by_problem
from cachetop.explain.problems.releases import APPLIED, RELEASE, releases
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_ABSENT_MISSES = 3
"""A side is surely free of a problem if, at the other side's rate, it would have had this many misses."""
_CHANCE = 0.05
"""And if chance would give it none less often than this. One miss in a few requests is no rate to go by."""
_FREQUENT = 0.2
"""Misses in about this share of a side's requests are too many to put down to a switch."""


_FIELDS = ("service", "model", "session")
"""These are named as labels are, and are none."""


class Part(NamedTuple):
    """The requests on one side: those with a label's value, or those of a period, which may be open at one end."""

    label: tuple[str, str] | None = None
    since: float | None = None
    until: float | None = None
    is_rest: bool = False
    """The requests that lack the label's value, instead of those that have it."""

    def within(self, chosen: Filter) -> Filter:
        """The chosen requests that are in this part."""
        if self.is_rest:
            return replace(chosen, without=self.label)
        if self.label and self.label[0] in _FIELDS:
            field: dict[str, Any] = dict([self.label])
            return replace(chosen, **field)
        return replace(
            chosen,
            labels=tuple(dict.fromkeys((*chosen.labels, self.label))) if self.label else chosen.labels,
            since=max((each for each in (self.since, chosen.since) if each is not None), default=None),
            until=min((each for each in (self.until, chosen.until) if each is not None), default=None),
        )


class Side(Struct, frozen=True):
    part: Part
    filter: Filter
    totals: Totals
    by_model: dict[str | None, Totals]
    by_service: dict[str | None, Totals]
    by_verdict: dict[tuple[Any, ...], Totals]
    """By service, model, outcome and cause."""

    def spared(self, key: ProblemKey) -> int:
        """How many of its requests were seen to be free of the problem."""
        return sum(
            spared(key.cause, outcome, cause, totals)
            for (service, _, outcome, cause), totals in self.by_verdict.items()
            if service == key.service
        )


class OneSided(NamedTuple):
    """A problem that only one side has."""

    problem: Problem
    is_sure: bool
    """False where the other side has too few requests for the problem to have shown there."""
    at_the_switch: int
    """The other side's misses of this kind, which were all against requests that are not its own."""
    came_back: bool = False
    """It is new here, and yet an earlier time had it."""


class Comparison(Struct, frozen=True, kw_only=True):
    service: str | None
    """Set where the comparison covers one service, by choice or because the releases are its own."""
    before: Side
    after: Side
    change: SpendChange | None
    new_problems: list[OneSided]
    gone_problems: list[OneSided]
    recurring_problems: list[tuple[Problem, Side]]
    """Each is on that side only, and yet neither new nor gone, since it comes and goes at other times too."""
    kept_problems: list[tuple[Problem, Problem]]
    """As each is before and after."""
    switching_problems: list[Problem]
    """The few misses that a deploy itself costs, such as each chat's first with a new prompt."""


def compare(queries: Queries, chosen: Filter, before: Part | None = None, after: Part | None = None) -> Comparison:
    """Compares two parts of the chosen requests.

    A part that is not given is the neighbour of the other. With neither, they are the latest two releases of the
    service that was deployed last, or else the calls without and with a plan applied.
    Raises `CachetopError` where there is no such neighbour.
    """
    if before is None or after is None:
        chosen, before, after = _with_neighbour(queries, chosen, before, after)
    old, new = (_side(queries, part, chosen) for part in (before, after))
    whole = {each.key: each for each in find_problems(queries, chosen)}
    was, now = (_problems_on(queries, side, whole) for side in (old, new))
    background = _background(queries, chosen, old, new)
    came, went, recurring, kept, switching = [], [], [], [], []
    for key in now | was:
        found = [(side, each[key]) for side, each in ((old, was), (new, now)) if key in each]
        worst = max(_rate(side, problem) for side, problem in found)
        own = [(side, problem) for side, problem in found if _is_own(queries, side, problem, worst)]
        if not own:
            switching += [problem for _, problem in found]
        elif len(own) == 2:
            kept.append((was[key], now[key]))
        else:
            side, problem = own[0]
            standing = background.of_new(problem) if side is new else background.of_gone(problem)
            if standing == "recurs":
                recurring.append((problem, side))
            elif side is new:
                came.append(_one_sided(queries, problem, new, old, was)._replace(came_back=standing == "came_back"))
            else:
                went.append(_one_sided(queries, problem, old, new, now))
    return Comparison(
        service=chosen.service,
        before=old,
        after=new,
        change=spend_change(old.by_model, new.by_model),
        new_problems=sorted(came, key=lambda each: -each.problem.totals.usd_wasted),
        gone_problems=sorted(went, key=lambda each: -each.problem.totals.usd_wasted),
        recurring_problems=sorted(recurring, key=lambda each: -each[0].totals.usd_wasted),
        kept_problems=kept,
        switching_problems=switching,
    )


def problems_beyond(problems: list[Problem], baseline: list[Problem], *, by_service: bool) -> list[Problem]:
    """The problems that a baseline recording lacks."""

    def name(problem: Problem) -> object:
        return replace(problem.key, service=problem.key.service if by_service else None)

    known = set(map(name, baseline))
    return [problem for problem in problems if name(problem) not in known]


def _side(queries: Queries, part: Part, chosen: Filter) -> Side:
    within = part.within(chosen)
    groups = queries.grouped(within, ("service", "model", "outcome", "cause"))
    by_service, by_model = (
        {
            name: added(totals for key, totals in groups.items() if key[at] == name)
            for name in {key[at] for key in groups}
        }
        for at in (0, 1)
    )
    return Side(part, within, added(groups.values()), by_model, by_service, groups)


def _background(queries: Queries, chosen: Filter, old: Side, new: Side) -> Background:
    was, now = old.part.label, new.part.label
    if was and now and was[0] == now[0] == RELEASE:
        return AroundReleases(queries, chosen, was[1], now[1])
    if not (was or now) and (old.filter.since or 0) < (new.filter.since or 0):
        return AroundPeriods(queries, chosen, old.filter.since, new.filter.until)
    return Background()


def _problems_on(queries: Queries, side: Side, whole: dict[ProblemKey, Problem]) -> dict[ProblemKey, Problem]:
    """Each with this side's misses, and otherwise as it stands today: a period's problem may have stopped since."""
    misses = misses_by_problem(queries, side.filter)
    found = {key: added(parts.values()) for key, parts in misses.items() if key in whole}
    for key in whole:
        if key.cause == TENANT_BLEED and (bled := queries.totals(replace(side.filter, problem=key))).requests:
            found[key] = replace(whole[key].totals, requests=bled.requests)
    return {key: replace(problem, totals=found[key]) for key, problem in whole.items() if key in found}


def _rate(side: Side, problem: Problem) -> float:
    return problem.totals.requests / side.by_service.get(problem.key.service, problem.totals).requests


def _is_own(queries: Queries, side: Side, problem: Problem, worst_rate: float) -> bool:
    """Only releases, plans and periods differ in what they send, so only they can get a miss from a neighbour."""
    if side.part.label and side.part.label[0] != RELEASE and side.part.label != APPLIED:
        return True
    if is_as_faulty(problem.totals.requests, _rate(side, problem), max(worst_rate, _FREQUENT)):
        return True
    return misses_by_itself(queries, side.filter, problem.key, problem.totals)


def _one_sided(
    queries: Queries, problem: Problem, side: Side, other: Side, elsewhere: dict[ProblemKey, Problem]
) -> OneSided:
    key, misses = problem.key, problem.totals.requests
    here, there = side.spared(key), other.spared(key)
    rate = misses / (misses + here)
    share = share_as_evidence(queries, side.filter, key, problem.totals, rate)
    apart = max(1, round(misses * share))
    is_sure = rate * share * there >= _ABSENT_MISSES and chance_of_at_least(apart, apart + here, 0, there) < _CHANCE
    return OneSided(problem, is_sure, elsewhere[key].totals.requests if key in elsewhere else 0)


def _with_neighbour(
    queries: Queries, chosen: Filter, before: Part | None, after: Part | None
) -> tuple[Filter, Part, Part]:
    given = before or after
    if given is None or (given.label and given.label[0] == RELEASE):
        if found := _neighbouring_releases(queries, chosen, before, after):
            service, older, newer = found
            return replace(chosen, service=service), Part((RELEASE, older)), Part((RELEASE, newer))
        given = after = Part(APPLIED)
        if not queries.totals(given.within(chosen)).requests:
            raise CachetopError(
                "no service has two releases. Label requests with `release`, "
                "or give --before and --after, each as NAME=VALUE or SINCE..UNTIL"
            )
    if given.label and given.label[0] not in _FIELDS:
        services = tuple(name for (name,) in queries.grouped(given.within(chosen), ("service",)))
        only = services[0] if len(services) == 1 else None
        chosen = replace(chosen, service=only) if only else replace(chosen, services=services)
        rest = given._replace(is_rest=True)
        return chosen, before or rest, after or rest
    if before and before.until is not None:
        return chosen, before, Part(since=before.until)
    if after and after.since is not None:
        length = None if after.until is None else after.until - after.since
        return chosen, Part(since=length and after.since - length, until=after.since), after
    raise CachetopError(f"say what to compare it with: add {'--after' if before else '--before'}")


def _neighbouring_releases(
    queries: Queries, chosen: Filter, before: Part | None, after: Part | None
) -> tuple[str | None, str, str] | None:
    """The latest two in a row of one service that have chosen requests and that fit the given parts.

    Raises `CachetopError` where a given part has no neighbour.
    """
    known = releases(queries, chosen)
    if chosen != Filter(service=chosen.service, until=chosen.until):
        present = queries.grouped(chosen, ("service",), label=RELEASE)
        known = [each for each in known if (each.service, each.name) in present]
    latest: dict[str | None, str] = {}
    found = None
    for release in known:
        older = latest.get(release.service)
        if older and before in (None, Part((RELEASE, older))) and after in (None, Part((RELEASE, release.name))):
            found = release.service, older, release.name
        latest[release.service] = release.name
    if found:
        return found
    if (given := before or after) and given.label:
        name = given.label[1]
        if not any(each.name == name for each in known):
            raise CachetopError(f"no request has release={name}; `cachetop report --by release` lists the releases")
        raise CachetopError(f"no release comes {'after' if before else 'before'} {name}")
    return None
