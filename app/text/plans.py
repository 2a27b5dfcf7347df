"""A plan as phrases, which every form shares, and as lines for a terminal. They may hold logged text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cachetop.app.output.lines import style
from cachetop.app.text.tables import indented, wrapped
from cachetop.explain.wording import a_month, capitalised, dollars, percent

if TYPE_CHECKING:
    from cachetop.explain.savings.plans import Plan, PlanStep

HOW_TO_APPLY = "`cachetop whatif --save FILE` saves the steps that cachetop can apply, for `cachetop run --apply FILE`."


class StepText(NamedTuple):
    adds: str
    """Nothing, for a step that pays only with a later one."""
    title: str
    whose: str
    advice: str
    automatic: bool


class PlanText(NamedTuple):
    service: str
    saves: str
    """Such as "~$1.24 of $1.49 (83%)"."""
    remark: str
    """Its saving a month, which requests it is priced on, and any doubt."""
    steps: list[StepText]


def plan_text(plan: "Plan") -> PlanText:
    ratios = (
        plan.hit_ratios and f"the hit ratio goes from {percent(plan.hit_ratios[0])} to ~{percent(plan.hit_ratios[1])}"
    )
    monthly = a_month(plan.usd_per_month) if plan.usd_per_month and plan.usd_per_month >= 0.01 else ""
    return PlanText(
        service=plan.name or "",
        saves=_saves(plan),
        remark="; ".join(filter(None, (ratios, plan.extent, monthly, plan.caveat))),
        steps=[_step_text(step, plan) for step in plan.steps],
    )


def _saves(plan: "Plan") -> str:
    if plan.spend is None and plan.spared and plan.prefill:
        share = min(1, plan.spared.tokens / plan.prefill.tokens)
        return f"{plan.spared} of {plan.prefill} of prefill ({share:.0%})"
    in_all = f" ({min(1, plan.saving / plan.spend):.0%})" if plan.spend else ""
    return f"{dollars(plan.saving, estimated=True)} of {dollars(plan.spend)}{in_all}"


def _step_text(step: "PlanStep", plan: "Plan") -> StepText:
    whose = "cachetop can apply it" if step.automatic else "needs a change of code" if step.in_code else "yours to make"
    adds = dollars(step.saving, estimated=True) if step.saving else ""
    if plan.spend is None and step.prefill and step.prefill.tokens:
        adds = str(step.prefill)
    title = f"{step.advice.label}, in {step.service}" if step.service else step.advice.label
    return StepText(adds, title, whose, step.advice.fix, step.automatic)


def plan_lines(plans: "Sequence[Plan]", width: int | None) -> Iterator[str]:
    """With colours, for `show`. Each plan ends with an empty line."""
    for plan in map(plan_text, plans):
        name = f" for {style(plan.service, fg='cyan', bold=True)}" if plan.service else ""
        yield f"{style('The plan', bold=True)}{name} saves {style(plan.saves, fg='green', bold=True)}"
        yield from (style(line, dim=True) for line in wrapped(capitalised(plan.remark), width) if line)
        size = max(len(step.adds) for step in plan.steps)
        for number, step in enumerate(plan.steps, 1):
            whose = style(step.whose, fg="green" if step.automatic else "yellow")
            yield f" {number}. {style(step.adds.rjust(size), fg='green')}  {style(step.title, bold=True)}  {whose}"
            yield from indented(step.advice, size + 6, width)
        yield ""
