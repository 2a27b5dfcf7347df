"""The few lines after a recorded run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cachetop.app.disk import write_fault
from cachetop.app.options import Selection
from cachetop.app.recording import applied_lines
from cachetop.app.report_content import misses_text, wasted_text
from cachetop.app.traffic import open_traffic
from cachetop.changes.plan_file import ServicePlan
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.plans import plan_for
from cachetop.domain.problems.totals import Totals, added
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM
from cachetop.explain.advice.causes import problem_label
from cachetop.explain.caveats import uncounted_caveat
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.wording import dollars, percent, plural
from cachetop.history.reading.filters import Filter
from cachetop.settings import home, spool_path

UNCACHED_SHARE = 0.1
"""Of the input. Reads cost about a tenth, so from here on the uncached tokens are half of its bill."""
_NOT_HOOKED = (
    "  A program that is not Python is recorded only where it takes its base URL from the environment. "
    "If the URL is in its code or settings, point that at `cachetop proxy`."
)


def summarise_run(
    logs: list[Path], kept_log: Path | None, applier: Applier | None = None, *, is_hooked: bool = True
) -> list[str]:
    """`kept_log` will still be there, so the printed command may name it."""
    with open_traffic(Selection(tuple(map(str, logs)))) as traffic:
        traffic.catch_up()
        queries, everything = traffic.queries, Filter()
        totals, left_out = queries.totals(everything), uncounted_caveat(queries.uncounted(everything))
        notes = [f"  {left_out}"] if left_out else []
        applied = applied_lines(applier) if applier else []
        if not totals.requests:
            opening = f"cachetop: no request {'could be counted' if notes else 'to a model was recorded'}."
            went_unseen = not (notes or is_hooked or next(queries.calls(everything), None))
            return [opening, *([_NOT_HOOKED] if went_unseen else notes), *applied]
        lines = [
            f"cachetop: {plural(totals.requests, 'request')}, hit ratio {percent(totals.hit_ratio)}, "
            f"spend {dollars(totals.spend)}, wasted {wasted_text(totals)} {misses_text(totals)}"
        ]
        lines += notes
        if kept_log and not applier and may_gain(totals):
            command = shlex.join(["cachetop", "whatif", str(kept_log), "--save", "cache-plan"])
            lines.append(f"  To plan a smaller bill: {command}")
        for problem in find_problems(queries, everything, located=False)[:1]:
            lines.append(f"  Top problem: {problem_label(problem)}, {plural(problem.totals.requests, 'time')}")
        for miss in queries.ranked(Filter(misses=True), "wasted", 1):
            lines.append(f"  {_how_to_explain(miss.id, kept_log)}")
        if applier:
            by_service = {key[0]: each for key, each in queries.grouped(everything, ("service",)).items()}
            lines += [*applied, *_against_predictions(applier.plans, by_service)]
    return lines


def may_gain(totals: Totals) -> bool:
    """Whether there was waste, or enough uncached input for a cache to hold and a second request to read it."""
    is_uncached = totals.uncached >= max(ASSUMED_MINIMUM, UNCACHED_SHARE * totals.prompt)
    return totals.misses > 0 or (totals.requests > 1 and is_uncached)


def _against_predictions(plans: Sequence[ServicePlan], by_service: Mapping[str | None, Totals]) -> Iterator[str]:
    for plan in plans:
        totals = added(each for service, each in by_service.items() if plan_for(plans, service) is plan)
        if plan.changes and totals.requests:
            whose = f" of {plan.service or 'the unnamed service'}" if len(plans) > 1 else ""
            yield f"  The bill{whose} {_against_prediction(plan, totals)}."


def _against_prediction(plan: ServicePlan, totals: Totals) -> str:
    if totals.spend is None:
        return "is unpriced, so it cannot be set against the prediction"
    is_alike = totals.priced == plan.requests
    now, then = (1, 1) if is_alike else (totals.priced, plan.requests)
    bill, predicted, before = totals.spend / now, plan.predicted_usd / then, plan.spend_usd / then
    gap = f" ({round(bill / predicted - 1, 3) + 0:+.1%})" if predicted else ""
    shown = dollars if is_alike else _dollars_each
    text = f"is {shown(bill)}{'' if is_alike else ' a request'}, against {shown(predicted)} predicted{gap}"
    text += f" and {shown(before)} before"
    if is_alike:
        return text
    made = plural(totals.priced, "priced request" if totals.unpriced else "request")
    return f"{text}. It is compared per request, since this run made {made} and the plan was priced on {then:,}"


def _dollars_each(amount: float) -> str:
    """Cents alone would hide the difference between two requests."""
    return f"${amount:,.4f}"


def _how_to_explain(miss_id: str, kept_log: Path | None) -> str:
    if kept_log:
        return shlex.join(["cachetop", "why", str(kept_log), "--id", miss_id])
    for folder in (home(), spool_path()):
        if fault := write_fault(folder):
            advice = "To explain a miss, run again with --out FILE, then `cachetop why FILE`."
            return f"{folder} is not writable ({fault}). {advice}"
    return shlex.join(["cachetop", "why", "--id", miss_id])
