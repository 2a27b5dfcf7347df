"""Splits the waste by who can prevent it, and merges the problems that nobody here can act on one by one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from cachetop.domain.calls.replicas import lies_with_the_server
from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.problem import Problem, Whereabouts
from cachetop.domain.problems.totals import Totals, added

Share = Literal["yours", "not_yours", "unexplained"]
SHARES: tuple[Share, ...] = ("yours", "not_yours", "unexplained")


def share_of(problem: Problem) -> Share:
    """A problem counts as the reader's until its diagnosis says otherwise."""
    if problem.whose in ("agent", "provider"):
        return "not_yours"
    return "unexplained" if problem.whose == "unknown" else "yours"


def waste_by_share(problems: Iterable[Problem]) -> dict[Share, Totals]:
    """The misses of each share. Together they are all the misses."""
    missed = [problem for problem in problems if problem.totals.lost]  # Tenant bleed is no miss.
    return {share: added(each.totals for each in missed if share_of(each) == share) for share in SHARES}


def problems_by_share(problems: Sequence[Problem]) -> dict[Share, list[Problem]]:
    """The costliest first. Only a problem that the reader has to mend in each service stands once for each."""
    alike: defaultdict[object, list[Problem]] = defaultdict(list)
    for problem in problems:
        kind = replace(problem.key, service=None), problem.whose, problem.pattern and problem.pattern.kind
        if lies_with_the_server(problem.key.cause, problem.key.place):
            alike[kind, problem.model].append(problem)
        else:
            alike[problem.key if share_of(problem) == "yours" else kind].append(problem)
    merged = sorted(map(_merged, alike.values()), key=lambda each: each.totals.cost_rank)
    return {share: [each for each in merged if share_of(each) == share] for share in SHARES}


def _merged(problems: Sequence[Problem]) -> Problem:
    if len(problems) == 1:
        return problems[0]
    totals, calls = added(each.totals for each in problems), sum(each.calls for each in problems)
    contrasts = {}
    for trigger in {trigger for each in problems for trigger in each.contrasts}:
        parts = [each.contrasts[trigger] for each in problems if trigger in each.contrasts]
        misses, after = sum(part.misses for part in parts), sum(part.calls for part in parts)
        contrasts[trigger] = Contrast(misses, after, totals.requests - misses, calls - after)
    monthly = [each.usd_per_month for each in problems if each.usd_per_month is not None]
    return replace(
        problems[0],
        totals=totals,
        calls=calls,
        contrasts=contrasts,
        stopped=all(each.stopped for each in problems),
        whereabouts=Whereabouts(),
        usd_per_month=sum(monthly) if monthly else None,
        services=len(problems),
    )
