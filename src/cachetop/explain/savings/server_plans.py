"""The plan for a server of one's own, and the words for each of its changes."""

from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.advice.server_fixes import MORE_ROOM, ROUTE_BY_SESSION
from cachetop.explain.savings.plans import ESTIMATE, ROUGH, Plan, PlanStep, Prefill
from cachetop.explain.savings.server_replays import ServerReplay
from cachetop.whatif.servers.plan import Fix, Step, plan_for_server
from cachetop.whatif.simulator.requests import Effect

NO_LIMIT = "No cache reads more of this traffic, as it is sent and routed."


def server_plan(replay: ServerReplay) -> Plan | None:
    """Only bytes tell an eviction from a changed prompt, and only a replay that fits the bills may ask for memory."""
    server, is_trusted = replay.server, replay.server.is_explained
    steps = plan_for_server(server, list(replay.planned_fixes()), may_add_memory=is_trusted and replay.has_bodies)
    if not steps or (total := steps[-1].effect.spared) <= 0:
        return None
    worded, shown, usd = [], 0, 0.0
    for step in steps:
        tokens, so_far = min(total, max(shown, step.effect.spared)) - shown, -replay.priced(step.effect).dollars
        fix = step.change if isinstance(step.change, Fix) else None
        worded.append(
            PlanStep(
                change_name(step), advice_of(replay, step), so_far - usd, automatic=False, in_code=fix is not None,
                prefill=Prefill(tokens, replay.seconds(tokens)), service=fix and fix.service, capacity=step.capacity,
            )
        )  # fmt: skip
        shown, usd = shown + tokens, so_far
    effect, computed = steps[-1].effect, server.recorded.prompt - server.read
    return Plan(
        service=None, model=replay.model, steps=worded, requests=len(replay.calls), effect=replay.priced(effect),
        spend=replay.spend, prefill=Prefill(computed, replay.seconds(computed)),
        hit_ratios=(replay.hit_ratio(Effect()), replay.hit_ratio(effect)),
        automatic_saving=0.0, usd_per_month=None, extent=replay.window.extent(len(replay.calls)),
        caveat="" if is_trusted else ROUGH, saved=None,
    )  # fmt: skip


def change_name(step: Step) -> str:
    return step.change.option.name if isinstance(step.change, Fix) else step.change


def advice_of(replay: ServerReplay, step: Step) -> Diagnosis:
    if isinstance(fix := step.change, Fix):
        advice = replay.services[fix.service].advice(fix.option)
        words = f"{advice.fix} {ESTIMATE}" if fix.option.estimated else advice.fix
        return Diagnosis(label=advice.label, fix=words, finding=advice.finding)
    if step.change == "sticky_routing":
        return Diagnosis(label="sticky routing", fix=ROUTE_BY_SESSION)
    if step.capacity is None:
        return Diagnosis(label=size_name(None), fix=NO_LIMIT)
    today, whose = replay.server.capacity, "each replica's" if len(replay.replicas) > 1 else "the"
    words = f"Give {whose} cache room for {step.capacity:,} tokens"
    if today.is_stated or (replay.server.is_explained and not today.is_lower_bound):
        words += f", {round(step.capacity / today.tokens, 1):,g} times what it has"
    how = MORE_ROOM.get(replay.calls[-1].details.server or "", "") if step.capacity > today.tokens else ""
    return Diagnosis(label=size_name(step.capacity), fix=f"{words}. {how}".rstrip())


def size_name(capacity: int | None) -> str:
    return "no limit" if capacity is None else f"a cache of {capacity:,} tokens"
