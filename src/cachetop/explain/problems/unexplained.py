"""What sets a service's unexplained misses apart from its other calls: a trigger, or a pattern."""

from collections.abc import Mapping
from math import inf

from msgspec.structs import replace

from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.patterns import FEWEST_MISSES, Observed, Pattern, find_pattern
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY
from cachetop.explain.problems.misses import just_after
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_SAMPLED = 2000
"""Calls that are searched for a pattern, which is a few days of one person's agent."""


def contrasts_of(by_cause_and_trigger: Mapping[tuple[str | None, str | None], Totals]) -> dict[str, Contrast]:
    """For each trigger among a service's calls."""
    judged: dict[str | None, int] = {}
    missed: dict[str | None, int] = {}
    for (cause, trigger), totals in by_cause_and_trigger.items():
        judged[trigger] = judged.get(trigger, 0) + totals.requests - totals.unjudged
        if cause == UNCERTAIN_CAUSE:
            missed[trigger] = totals.requests
    calls, misses = sum(judged.values()), sum(missed.values())
    return {
        trigger: Contrast(missed.get(trigger, 0), count, misses - missed.get(trigger, 0), calls - count)
        for trigger, count in judged.items()
        if trigger
    }


def pattern_of(queries: Queries, every: Filter, problem: Problem) -> Pattern | None:
    """Among the latest calls to the model on which it cost most. `every` chooses hits as well as misses."""
    if problem.totals.requests < FEWEST_MISSES:
        return None
    latest = replace(every, service=problem.key.service, model=problem.model)
    first, last = problem.totals.first_seen, problem.totals.last_seen
    if first and last:  # Or the search for a quiet service's calls would pass over the whole history.
        latest = replace(latest, since=max(first - DAY, every.since or 0), until=min(last + DAY, every.until or inf))
    records = queries.newest(latest, _SAMPLED)
    if sum(record.problem == problem.key for record in records) < FEWEST_MISSES:  # It stopped a while ago.
        records = queries.newest(replace(latest, until=just_after(problem.totals)), _SAMPLED)
    places: dict[str | None, int] = {}
    calls: list[Observed] = []
    for record in reversed(records):
        missed, baseline = record.problem == problem.key, places.get(record.against)
        if record.service != problem.key.service or record.outcome in ("failed", "unreported"):
            continue
        if baseline is not None and not missed and (record.read or 0) < calls[baseline].prompt * MOSTLY:
            baseline = None  # It shares only an opening, or another cause started its prefix afresh.
        places[record.id] = len(calls)
        calls.append(Observed(record.ts, record.prompt, record.read or 0, record.write or 0, missed, baseline))
    return find_pattern(calls)
