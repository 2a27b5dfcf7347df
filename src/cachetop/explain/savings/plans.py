"""A service's plan in words and dollars, as `whatif`, the reports and the dashboard show it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.changes.breakpoints import SetTtl
from cachetop.changes.plan_file import Automatic, Model, ServicePlan
from cachetop.domain.prompts.rules import minimum_for
from cachetop.explain.advice.callers import agent_of
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.savings.service_replay import ServiceReplay
from cachetop.explain.wording import HALF_A_CENT, dollars, plural, short_count, span
from cachetop.whatif.options.placement import ttls_on_offer
from cachetop.whatif.options.plan import Step
from cachetop.whatif.remedies import Change, Remedy
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect

ESTIMATE = "The saving is an estimate from lost tokens, not a replay."
ROUGH = "rough: the replay differs from the bills"
_AFTER_THE_CODE = "Once the code has changed, cachetop can apply this from a new plan."
_TOO_LATE = "It costs more at first, and `--apply` would stop it before it had paid."
_MILLION = 1e6


class Prefill(NamedTuple):
    """Work for a server of one's own."""

    tokens: int
    seconds: float | None
    """An estimate, where the route has times."""

    def __str__(self) -> str:
        """Such as "~4.2s" or, where the route has no times, "~92k tokens"."""
        return f"~{short_count(self.tokens)} tokens" if self.seconds is None else f"~{span(self.seconds)}"


class PlanStep(Struct, frozen=True):
    change: str
    """The name of the option that makes it."""
    advice: Diagnosis
    saving: float
    """What it adds to the steps before it."""
    automatic: bool
    in_code: bool
    """It needs a change of code, and is no setting of an agent's or fault of a gateway's."""
    # In a server's plan:
    prefill: Prefill | None = None
    """What it spares, beyond the steps before it."""
    service: str | None = None
    capacity: int | None = None


class Plan(Struct, frozen=True, kw_only=True):
    """The best changes for one service, agent or server. Figures are estimates, and strings may hold logged text."""

    service: str | None
    """For an agent's plan, its project if it has only one."""
    agent: str | None = None
    steps: list[PlanStep]
    requests: int
    spend: float | None
    """Of those requests, as billed. None for a server with no price."""
    effect: Effect
    automatic_saving: float
    usd_per_month: float | None
    extent: str
    """Which requests it is priced on, if not all."""
    caveat: str
    saved: ServicePlan | None
    """Its automatic steps, if it has any."""
    # For a server of one's own:
    model: str | None = None
    prefill: Prefill | None = None
    """All that it computed."""
    hit_ratios: tuple[float, float] | None = None
    """As billed, and with the plan."""

    @property
    def name(self) -> str | None:
        return self.agent or self.model or self.service

    @property
    def saving(self) -> float:
        return 0.0 - self.effect.dollars

    @property
    def spared(self) -> Prefill | None:
        """The prefill that a server's plan saves."""
        if self.prefill is None:
            return None
        tokens, seconds = self.effect.spared, self.prefill.seconds
        return Prefill(tokens, seconds and seconds * tokens / self.prefill.tokens)

    def redacted(self) -> "Plan":
        return replace(self, steps=[replace(step, advice=step.advice.redacted()) for step in self.steps])


def plan_of(replay: ServiceReplay) -> Plan | None:
    """None where no change is worth making."""
    if not (steps := replay.steps):
        return None
    present, effect = replay.present, steps[-1].option.effect
    requests, automatic = len(present.requests), [step.option for step in steps if step.automatic]
    spend = sum(cost.spend for request in present.requests if (cost := present.prices.cost(request.call)))
    automatic_saving = automatic[-1].saving if automatic else 0.0
    changes = tuple(option.change for option in automatic if isinstance(option.change, Automatic))
    since = f"over the {plural(requests, 'request')} since an earlier problem stopped"
    saved = ServicePlan(replay.name, changes, _models(present), requests, spend, max(0.0, spend - automatic_saving))
    return Plan(
        service=replay.name,
        steps=[_worded(replay, steps, at) for at in range(len(steps))],
        requests=requests,
        spend=spend,
        effect=effect,
        automatic_saving=automatic_saving,
        usd_per_month=replay.monthly_of_plan(),
        extent=replay.window.extent(requests) if present is replay.service else since,
        caveat="" if replay.is_trusted else ROUGH,
        saved=saved if changes else None,
    )


def _worded(replay: ServiceReplay, steps: Sequence[Step], at: int) -> PlanStep:
    step, advice = steps[at], replay.advice(steps[at].option)
    notes = [ESTIMATE] if step.option.estimated else []
    if cut_back := _what_it_cannot_show(replay.present, step.option.change):
        notes.append(cut_back)
    if not step.saving and (paying := next((n for n in range(at, len(steps)) if steps[n].saving), None)):
        alone = f"costs {dollars(-step.alone, estimated=True)}" if -step.alone > HALF_A_CENT else "saves nothing"
        notes.append(f"Take it together with step {paying + 1}: alone it {alone}.")
    elif not step.automatic and isinstance(step.option.change, Automatic) and replay.can_apply:
        needs_code = any(isinstance(each.option.change, Remedy) for each in steps)
        notes.append(_AFTER_THE_CODE if needs_code else _TOO_LATE)
    is_outside = isinstance(change := step.option.change, Remedy) and change.action == "look_into"
    in_code = not (step.automatic or is_outside or agent_of(replay.present.requests[-1].call))
    advice = replace(advice, fix=" ".join((advice.fix, *notes)))
    return PlanStep(step.option.name, advice, step.saving, step.automatic, in_code)


def _what_it_cannot_show(service: Service, change: Change) -> str | None:
    """A short recording has no pause in it for a long TTL to bridge."""
    seconds = service.requests[-1].start - service.requests[0].start
    if isinstance(change, SetTtl) and change.ttl == ttls_on_offer(service)[0] and seconds <= change.ttl:
        return f"The recording lasts only {span(seconds)}: keep the longer TTL if real use has longer pauses."
    return None


def _models(service: Service) -> dict[str, Model]:
    """By the request's own spelling, which behind a gateway may be an alias."""
    return {
        (request.prompt and request.prompt.model) or request.call.model or "": Model(
            round(request.rates.input * _MILLION, 6),
            round(request.rates.read * _MILLION, 6),
            minimum_for(request.rules, 0),
        )
        for request in service.requests
    }
