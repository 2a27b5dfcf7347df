"""The advice for whole problems, and the plans for the services that have most to gain."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.case import Case, load_case
from cachetop.explain.advice.causes import ENTRIES, problem_label
from cachetop.explain.advice.diagnosis import PRUNED, Diagnosis, diagnose, diagnose_bleed
from cachetop.explain.own_servers import own_models
from cachetop.explain.problems.misses import latest_misses
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.remedies import remedy_for

if TYPE_CHECKING:
    from cachetop.explain.savings.plans import Plan
    from cachetop.explain.savings.predictions import Predictor
    from cachetop.explain.savings.sizing import Sizing

MOST_PLANS = 3
"""Beside a list of problems, so that a report stays quick. `whatif` has a plan for every service."""
MOST_REPLAYED = 200
"""Of each service's latest requests, for the same reason."""
_MOST_REPLAYS = MOST_PLANS + 2
_RECENT_MISSES = 20


def typical_case(queries: Queries, problem: Problem) -> Case | None:
    """A recent miss, whose text is the likeliest to be kept. The very last is often the fix's own arrival.

    It has a second cause only if most do. The advice goes by a trigger only where that sets the misses apart.
    """
    latest = latest_misses(queries, Filter(trigger=problem.main_trigger), problem.key, problem.totals, _RECENT_MISSES)
    fixed_in = problem.whereabouts.fixed_in
    misses = [each for each in latest if not fixed_in or each.labels.get("release") != fixed_in] or latest
    case = load_case(queries, misses[len(misses) // 2].id) if misses else None
    if case and case.others and len(misses) > 2:
        ends = [load_case(queries, miss.id) for miss in (misses[0], misses[-1])]
        case = ends[-1] if all(each and not each.others for each in ends) else case
    if case and problem.key.cause == UNCERTAIN_CAUSE:
        case.trigger = case.trigger if problem.main_trigger else None
        case.weigh_against(problem)
    return case


def diagnose_problem(queries: Queries, problem: Problem) -> Diagnosis:
    """Quick, since it replays nothing. `with_prediction` adds what a replay of all its misses says."""
    return _diagnosis_of(problem, typical_case(queries, problem))


def with_whose(queries: Queries, problems: Sequence[Problem]) -> list[Problem]:
    """The problems, each saying who can prevent it."""
    return [
        replace(each, whose="unknown" if each.key.cause == UNCERTAIN_CAUSE else diagnose_problem(queries, each).whose)
        for each in problems
    ]


class Adviser:
    """For the problems of some chosen requests. It replays only a few services, and each of them once."""

    def __init__(self, queries: Queries, chosen: Filter, problems: Sequence[Problem]) -> None:
        self._queries, self._chosen, self._problems = queries, chosen, problems

    @cached_property
    def _predictor(self) -> "Predictor":
        # Imported late, since a replay loads the published prices, which takes as long as a repeated report.
        from cachetop.explain.savings.predictions import Predictor

        return Predictor(self._queries, self._chosen, MOST_REPLAYED, self._problems)

    def diagnose(self, problem: Problem) -> Diagnosis:
        """Ask for the costliest first. Its change is chosen by a replay where that can say more than one miss does."""
        case = typical_case(self._queries, problem)
        diagnosis = _diagnosis_of(problem, case)
        if not (case and _is_worth_a_replay(case, diagnosis, is_open=not problem.stopped)):
            return diagnosis
        replayed = self._predictor.replayed
        if len(replayed) >= _MOST_REPLAYS and all(service != problem.key.service for service, _ in replayed):
            return diagnosis
        return diagnosis.with_prediction(self._predictor.predict(problem.key))

    @cached_property
    def servers(self) -> "list[Sizing]":
        """The busiest servers of one's own."""
        if not (models := own_models(self._queries, self._chosen)[:MOST_PLANS]):
            return []
        from cachetop.explain.savings.replays import MOST_OF_A_SERVER
        from cachetop.explain.savings.sizing import Asked, sizings

        asked = Asked(with_options=False)
        return list(sizings(self._queries, self._chosen, models, self._problems, MOST_OF_A_SERVER, asked))

    def plans(self, most: int = MOST_PLANS) -> "list[Plan]":
        """For the services whose totals show most to gain, the greatest saving first, and then for the servers."""
        return [*self._plans_of_services(most), *filter(None, (server.plan for server in self.servers))]

    def _plans_of_services(self, most: int) -> "list[Plan]":
        groups = self._queries.grouped(self._chosen, ("service",))
        gains = {name: gain for (name,), totals in groups.items() if (gain := self._room(name, totals))}
        names = list(islice(filter(self._can_be_changed, sorted(gains, key=lambda name: -gains[name])), most))
        if not names:
            return []
        from cachetop.explain.savings.plans import plan_of

        replays = filter(None, map(self._predictor.latest, names))
        plans = sorted(filter(None, map(plan_of, replays)), key=lambda plan: -plan.saving)
        # The latest requests of a busy service span minutes and a quiet one's days, so only their rates compare.
        if any(plan.extent for plan in plans) and all(plan.usd_per_month for plan in plans):
            plans.sort(key=lambda plan: -(plan.usd_per_month or 0))
        return plans

    def _room(self, service: str | None, totals: Totals) -> float:
        """Roughly what it could save. Prompts that are hardly ever read may hide their faults, and waste nothing."""
        if totals.read * 2 < totals.reported_prompt:
            return totals.spend or 0.0
        return sum(each.totals.usd_wasted for each in self._own_problems(service)) + max(0.0, -totals.long_ttl_gain)

    def _own_problems(self, service: str | None) -> list[Problem]:
        return [
            each
            for each in self._problems
            if each.key.service == service and each.whose == "yours" and not each.stopped
        ]

    def _can_be_changed(self, service: str | None) -> bool:
        """Whether it is no coding agent, and has a problem or bodies in which to look for one."""
        latest = self._queries.newest(replace(self._chosen, service=service), _RECENT_MISSES)
        record = next((each for each in latest if each.service == service and each.output is not None), None)
        if record is None or record.agent:
            return False
        return bool(self._own_problems(service)) or bool((case := load_case(self._queries, record.id)) and case.prompt)


def _is_worth_a_replay(case: Case, diagnosis: Diagnosis, *, is_open: bool) -> bool:
    """Whether all the misses could call for another change than this one does, or for none.

    With no prompt, only an expiry's fix can be replayed. The others are estimated, and so never cost more.
    """
    finding = diagnosis.finding
    if finding is None or case.agent or diagnosis.whose != "yours":
        return False
    action = remedy_for(finding, case.prompt, case.rules).action
    may_differ = action in ("mark", "sort_blocks") or ENTRIES[finding.cause].dearer or diagnosis.second or is_open
    return action == "lengthen_ttl" or (case.prompt is not None and action != "look_into" and bool(may_differ))


def _diagnosis_of(problem: Problem, case: Case | None) -> Diagnosis:
    diagnosis = case and (diagnose_bleed(case) if problem.key.cause == TENANT_BLEED else diagnose(case))
    return replace(diagnosis or Diagnosis(label="", fix=PRUNED), label=problem_label(problem))
