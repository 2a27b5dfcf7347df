"""The diagnosis of a whole problem, which is that of its latest miss."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.explain.advice.case import Case, load_case
from cachetop.explain.advice.causes import ENTRIES, problem_label
from cachetop.explain.advice.diagnosis import Diagnosis, diagnose, diagnose_bleed
from cachetop.explain.problems.misses import latest_misses
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_MOST_REPLAYS = 2
"""For one list of problems, so that a report stays quick."""
_GONE = "Its requests have just been pruned from the history."


def diagnose_problem(queries: Queries, problem: Problem) -> Diagnosis:
    """Quick, since it replays nothing. `with_prediction` adds whether the fix is worth making."""
    return _diagnosis_of(problem, _latest_case(queries, problem))


def with_whose(queries: Queries, problems: Sequence[Problem]) -> list[Problem]:
    """The problems, each saying who can prevent it."""
    return [
        replace(each, whose="unknown" if each.key.cause == UNCERTAIN_CAUSE else diagnose_problem(queries, each).whose)
        for each in problems
    ]


def diagnose_problems(queries: Queries, chosen: Filter, problems: Sequence[Problem]) -> list[Diagnosis]:
    """One for each problem. Of the fixes that can cost more than they save, the first few are replayed."""
    diagnoses, replays_left = [], _MOST_REPLAYS
    for problem in problems:
        case = _latest_case(queries, problem)
        diagnosis = _diagnosis_of(problem, case)
        if case and replays_left and _is_worth_a_replay(case, diagnosis):
            # Imported late, since most reports replay nothing.
            from cachetop.explain.savings.predictions import advice_to_leave

            diagnosis = replace(diagnosis, fix=advice_to_leave(queries, chosen, problem.key, case) or diagnosis.fix)
            replays_left -= 1
        diagnoses.append(diagnosis)
    return diagnoses


def _is_worth_a_replay(case: Case, diagnosis: Diagnosis) -> bool:
    """A replay loads the published prices, which takes as long as the rest of a repeated report.

    Only the 1h TTL and its pings answer an expiry. With no prompt, other fixes are estimated, and so never cost more.
    """
    finding = diagnosis.finding
    if finding is None or ENTRIES[finding.cause].dearer is None or diagnosis.second or case.agent:
        return False
    if finding.cause == "tools_changed" and finding.kind in ("reordered", "key_order"):
        return False  # A steady order makes no prompt longer.
    if finding.inferred and finding.cause != "ttl_expired":
        return False
    return case.rules.longest_ttl == ONE_HOUR if finding.cause == "ttl_expired" else case.prompt is not None


def _latest_case(queries: Queries, problem: Problem) -> Case | None:
    """For an unexplained problem, the advice goes by a trigger only where that sets most of its misses apart."""
    latest = latest_misses(queries, Filter(trigger=problem.main_trigger), problem.key, problem.totals, 1)
    case = load_case(queries, latest[0].id) if latest else None
    if case and problem.key.cause == UNCERTAIN_CAUSE:
        case.trigger = case.trigger if problem.main_trigger else None
        case.weigh_against(problem)
    return case


def _diagnosis_of(problem: Problem, case: Case | None) -> Diagnosis:
    diagnosis = case and (diagnose_bleed(case) if problem.key.cause == TENANT_BLEED else diagnose(case))
    return replace(diagnosis or Diagnosis(label="", fix=_GONE), label=problem_label(problem))
