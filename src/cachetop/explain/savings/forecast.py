"""All that `cachetop whatif` prices: each service's plan, and every single change."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from cachetop.changes.breakpoints import NO_CACHING, Mark, SetTtl
from cachetop.changes.places import PREVIOUS_TURN
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.callers import agent_of, ttl_setting
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.compactions import thrashing_warning
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.savings import replays
from cachetop.explain.savings.agent_plans import AgentReplay, agent_replays
from cachetop.explain.savings.hit_ratio import hit_ratio
from cachetop.explain.savings.plans import ESTIMATE, Plan, plan_of
from cachetop.explain.savings.predictions import leave_it
from cachetop.explain.savings.service_replay import ServiceReplay
from cachetop.explain.savings.sizing import Asked, Sizing, sizings
from cachetop.explain.wording import UNKNOWN, capitalised, plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.habits.plan import Habit
from cachetop.whatif.options.menu import Option
from cachetop.whatif.options.payback import Payback, payback
from cachetop.whatif.simulator.replay import Calibration, Replay, Service
from cachetop.whatif.simulator.requests import Effect

MOST_REPLAYED = 200_000
_NO_TEXT = "Your database role may not read prompt text, so fixes that change text are estimated and not replayed."
_PARTIAL = "Most of the lost tokens would still not be read: something else breaks the same prefix."

Relevance = Literal["own", "in_agents_plan", "out_of_reach"]
"""Whether a change stands by itself, is weighed better by its agent's plan, or is none that its user could make."""


class PricedChange(Struct, frozen=True, kw_only=True):
    """One change to one service. Its strings may hold logged text."""

    change: str
    service: str | None
    path: str | None
    title: str
    advice: str
    hit_ratio: float | None
    """Of all the chosen traffic with this change made, as is `spend`."""
    spend: float
    saving: float
    usd_per_month: float | None
    """None for a problem that has stopped, or with too little traffic to say."""
    is_planned: bool
    """It is one of the steps of its service's plan."""
    agent: str | None = None
    """Set for a habit, which holds in all of that agent's projects."""
    relevance: Relevance = "own"


class ServiceFacts(Struct, frozen=True):
    requests: int
    payback: Payback | None
    """None for a coding agent, whose user cannot choose whether to cache."""


class Forecast(Struct, frozen=True, kw_only=True):
    baseline: Totals
    calibration: Calibration
    services: dict[str | None, ServiceFacts]
    plans: list[Plan]
    """The greatest saving first."""
    changes: list[PricedChange]
    """The cheapest first."""
    servers: list[Sizing]
    notes: list[str]
    """What the changes leave out. They may hold logged text."""
    lacks_applied_steps: bool = False
    """Some service was recorded only under `--apply`, so its plan is what is left to do after that one."""

    @property
    def saving(self) -> float:
        """With every plan followed, as is `hit_ratio`."""
        return sum(plan.saving for plan in self.plans)

    @property
    def automatic_saving(self) -> float:
        return sum(plan.automatic_saving for plan in self.plans)

    @property
    def hit_ratio(self) -> float | None:
        return hit_ratio(self.baseline, *(plan.effect for plan in self.plans))

    @property
    def is_all_agents(self) -> bool:
        """Then nothing but a TTL rests on the model of the cache, and its plan has a caveat of its own."""
        return all(facts.payback is None for facts in self.services.values()) and not self.automatic_saving

    @property
    def distrust(self) -> str | None:
        """A warning where the unchanged replay is too far from the bills."""
        if self.calibration.is_trusted:
            return None
        return (
            f"The replay reproduces too few billed reads ({self.calibration.reproduced:,} of {self.calibration.of:,}) "
            "to trust these predictions. Is traffic missing from the recording, or is a gateway in between?"
        )


def forecast(queries: Queries, chosen: Filter, models: Sequence[str], asked: Asked) -> Forecast:
    """Replays the chosen traffic with each change that applies to each of its services, and finds their plans.

    `models` are those that run on servers of one's own.
    """
    baseline = queries.totals(chosen)
    window = replays.Window(chosen)
    if baseline.requests > MOST_REPLAYED:
        window = replays.latest_requests(queries, chosen, MOST_REPLAYED)
    replay = replays.replay_of(queries, window.filter)
    problems = find_problems(queries, chosen, located=False, patterns=False)
    services = [ServiceReplay(queries, chosen, window, replay, name, problems) for name in replay.services]
    priced = (_priced(each, option, baseline) for each in services for option in each.menu.all())
    changes, plans = list(filter(None, priced)), list(filter(None, map(plan_of, services)))
    for agent in agent_replays(queries, replay, left_out={plan.service for plan in plans}):
        plans += filter(None, [plan := agent.plan(window)])
        changes += (_priced_habit(agent, habit, plan, baseline) for habit in agent.habits)
    servers = list(sizings(queries, chosen, models, problems, MOST_REPLAYED, asked))
    plans += filter(None, (server.plan for server in servers))
    for server in servers:
        replay.unpriced.pop(server.model, None)
    cut = f"Only the latest {MOST_REPLAYED:,} requests were changed; the rest count as billed." * window.is_cut
    no_text = None if queries.can_read_text else _NO_TEXT
    return Forecast(
        baseline=baseline,
        calibration=replay.calibration,
        servers=servers,
        services={name: _facts(each) for name, each in replay.services.items()},
        plans=sorted(plans, key=lambda plan: -plan.saving),
        changes=sorted(changes, key=lambda change: round(-change.saving, 9)),
        notes=list(filter(None, (thrashing_warning(queries, chosen), cut, *_left_out(replay), no_text))),
    )


def _priced(replay: ServiceReplay, option: Option, baseline: Totals) -> PricedChange | None:
    """None for a problem that only the provider can mend."""
    advice, service = replay.advice(option), replay.service
    if advice.whose == "provider":
        return None
    is_agent = agent_of(service.requests[-1].call) is not None
    words = None if is_agent else leave_it(replay, option)
    remark = "" if is_agent and not option.fault else _remark(option, service)
    return PricedChange(
        change=option.name,
        service=replay.name,
        path=option.fault.path if option.fault else _last_fixed_block(option, service),
        title=f"fix: {advice.label}" if option.fault else advice.label,
        advice=words or " ".join(filter(None, (advice.fix, remark))),
        hit_ratio=hit_ratio(baseline, option.effect),
        spend=(baseline.spend or 0.0) - option.saving,
        saving=option.saving,
        usd_per_month=replay.monthly(option, option.saving, len(service.requests)),
        is_planned=any(step.option.change == option.change for step in replay.steps),
        relevance=_relevance(replay, option, advice) if is_agent else "own",
    )


def _relevance(replay: ServiceReplay, option: Option, advice: Diagnosis) -> Relevance:
    """For a coding agent's service."""
    if option.fault:
        return "own" if advice.whose == "yours" else "out_of_reach"
    if isinstance(option.change, SetTtl) and ttl_setting(replay.service.requests[-1].call, option.change.ttl):
        return "in_agents_plan"
    return "own" if replay.can_apply and option.name not in ("keep_warm", "no_cache") else "out_of_reach"


def _priced_habit(agent: AgentReplay, habit: Habit, plan: Plan | None, baseline: Totals) -> PricedChange:
    advice, saving = agent.advice(habit), habit.outcome.saving
    return PricedChange(
        change=habit.name,
        service=agent.service,
        agent=agent.name,
        path=None,
        title=advice.label,
        advice=advice.fix,
        hit_ratio=hit_ratio(baseline, habit.outcome.effect),
        spend=(baseline.spend or 0.0) - saving,
        saving=saving,
        usd_per_month=agent.monthly(saving),
        is_planned=plan is not None and any(step.change == habit.name for step in plan.steps),
    )


def _facts(service: Service) -> ServiceFacts:
    return ServiceFacts(len(service.requests), None if agent_of(service.requests[-1].call) else payback(service))


def _remark(option: Option, service: Service) -> str:
    if option.fault:
        return ESTIMATE if option.estimated else _PARTIAL if option.is_partial else ""
    if isinstance(option.change, SetTtl) and option.effect == Effect():
        return "That is no change."
    if isinstance(option.change, SetTtl) and not option.change.is_for_openai:
        return f"{capitalised(str(payback(service, option.change.ttl, option.effect)))}."
    return f"As recorded, {payback(service)}." if option.change is NO_CACHING else ""


def _last_fixed_block(option: Option, service: Service) -> str | None:
    """The path of the last marked block that stays where it is from request to request."""
    prompt = next((request.prompt for request in reversed(service.requests) if request.prompt), None)
    if not (prompt and isinstance(option.change, Mark)):
        return None
    ends = [place.end_in(prompt.blocks) for place, _ in option.change.places if place.rank < PREVIOUS_TURN.rank]
    return prompt.blocks[max(ends) - 1].path if any(ends) else None


def _left_out(replay: Replay) -> Iterator[str]:
    requests = [request for service in replay.services.values() for request in service.requests]
    requests = [request for request in requests if not request.call.details.agent]  # Their users place no breakpoint.
    tunable = [request for request in requests if request.is_tunable]
    if replay.unpriced:
        names = _some(model or UNKNOWN for model in replay.unpriced)
        yield f"Left out, with no price: {plural(replay.unpriced.total(), 'request')} ({names}). See prices.toml."
    if replay.unreported:
        yield f"Left out, with no cache counts to replay: {plural(replay.unreported, 'request')}."
    if fixed := [request.call.model or UNKNOWN for request in requests if not request.rules.marked]:
        yield (
            f"TTLs, pings, breakpoints and no caching do not apply to {plural(len(fixed), 'request')} "
            f"({_some(fixed)}): only fixes are priced there."
        )
    if untimed := sum(request.call.ts is None for request in tunable):
        yield f"Nothing expires among the {plural(untimed, 'request')} with no time, so no TTL can be judged on them."
    if bodiless := sum(request.prompt is None for request in tunable):
        yield (
            f"No prompt bytes for {plural(bodiless, 'request')}: their prefixes are inferred from counts, "
            "and no breakpoint can be placed. `cachetop run -- COMMAND` captures the bytes."
        )


def _some(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names))[:5])
