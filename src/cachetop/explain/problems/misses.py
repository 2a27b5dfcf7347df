"""Sums misses by the problem that they belong to, and fetches a problem's latest ones."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

_SAMPLED = 100
"""So many misses are enough to see how many conversations they come from."""


def misses_by_problem(
    queries: Queries, chosen: Filter, *, by: str | None = None, label: str | None = None, step: int | None = None
) -> dict[ProblemKey, dict[Any, Totals]]:
    """Each problem's misses, split in one way: `by` a dimension, by a `label`'s value, or by `step` seconds.

    A step is named by the time at which it starts. With no split, the one part is named None.
    """
    dimensions = ("service", "cause", "kind", "place", *([by] if by else []))
    groups = queries.grouped(replace(chosen, misses=True), dimensions, step and step * 10**6, label)
    found: defaultdict[ProblemKey, dict[Any, Totals]] = defaultdict(dict)
    for (service, cause, kind, place, *split), totals in groups.items():
        name = None if not split else split[0] / 1e6 if step else split[0]
        found[ProblemKey(service, cause, kind, place)][name] = totals
    return dict(found)


def just_after(totals: Totals) -> float | None:
    """A `Filter.until` that takes in the last of these requests. It spares a listing the scan of all later ones."""
    return totals.last_seen and totals.last_seen + 0.001


def latest_misses(
    queries: Queries, chosen: Filter, key: ProblemKey, misses: Totals, most: int = _SAMPLED
) -> list[JudgedCall]:
    """A problem's latest misses among the chosen requests, newest first. `misses` are its totals there."""
    return queries.newest(replace(chosen, problem=key, until=just_after(misses)), most)


def independent_share(misses: Sequence[JudgedCall]) -> float:
    """The misses of one conversation are one piece of evidence. This is how much of one each of these misses is."""
    return len({miss.session or miss.id for miss in misses}) / len(misses) if misses else 1.0
