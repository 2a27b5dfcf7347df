"""What a cache of one's own would read at other capacities and with other routing: its curve, options and plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import ceil, floor, log2
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.problems.problem import Problem
from cachetop.domain.prompts.blocks import holds_hashes
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.advice.server_fixes import MORE_ROOM, ROUTE_BY_SESSION
from cachetop.explain.savings.plans import ESTIMATE, ROUGH, Plan, PlanStep, Prefill
from cachetop.explain.savings.server_replays import NothingToReplay, ServerReplay
from cachetop.explain.wording import percent, plural, short_count
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.servers.capacity import NEAR, Capacity
from cachetop.whatif.servers.plan import Fix, Step, plan_for_server, rounded, spared, with_fixes
from cachetop.whatif.servers.trace import curve_of
from cachetop.whatif.simulator.replay import Calibration
from cachetop.whatif.simulator.requests import Effect

MUCH_UNSEEN = 0.005
"""The share of the reads that a log may leave untraced. Less moves no prediction by a point."""
_USUAL_MULTIPLES = (0.5, 2, 4)
_ROUND_SIZES = [digit * 10**power for power in range(12) for digit in (1, 3)]
_POINTS_A_DOUBLING = 16
_MOST_DOUBLINGS = 10
_FOOT, _TOP = 0.15, 0.99
"""The curve is drawn between the capacities that read these shares of what no limit would."""
_NO_LIMIT = "No cache reads more of this traffic, as it is sent and routed."


class Resizing(Struct, frozen=True, kw_only=True):
    """One change to a server or to the prompts that it is sent. Its strings may hold logged text."""

    change: str
    title: str
    advice: str
    effect: Effect
    hit_ratio: float
    """Of the server's own requests."""
    seconds: float | None = None
    """The prefill time that it saves."""
    capacity: int | None = None
    service: str | None = None
    path: str | None = None


class Sizing(Struct, frozen=True, kw_only=True):
    """One model's replicas, or a trace. Its strings may hold logged text."""

    model: str | None
    """None for a trace, which also has no capacity and no hit ratio of its own."""
    requests: int
    curve: list[tuple[int, float]]
    """Capacities that grow by a constant factor, and the hit ratio at each."""
    options: list[Resizing]
    replicas: int = 1
    capacity: Capacity | None = None
    block: int | None = None
    """The tokens in one of its blocks, where the server states that."""
    hit_ratio: float | None = None
    is_priced: bool = False
    calibration: Calibration | None = None
    plan: Plan | None = None
    notes: list[str] = []

    @property
    def today(self) -> str:
        """Such as "about 16k tokens, inferred from the log"."""
        if self.capacity is None:
            return "unknown"
        tokens = self.capacity.tokens
        each = " a replica" * (self.replicas > 1)
        if self.capacity.is_stated:
            return (
                f"{tokens:,} tokens{each}{f' in blocks of {self.block:,}' if self.block else ''}, as the server states"
            )
        if self.capacity.is_lower_bound:
            return f"at least {short_count(tokens)} tokens{each}, a lower bound: the log shows no eviction near it"
        return f"about {short_count(tokens)} tokens{each}, inferred from the log"


class Asked(NamedTuple):
    """What the user has given beside the traffic."""

    capacities: Sequence[int] = ()
    stated: Mapping[str, int] = {}
    """The capacity that each model's server gives."""


NOTHING_ASKED = Asked()


def sizings(
    queries: Queries, chosen: Filter, models: Sequence[str], problems: Sequence[Problem], most: int, asked: Asked
) -> Iterator[Sizing]:
    """`most` is the requests in one replay."""
    for model in models:
        with suppress(NothingToReplay):
            replay = ServerReplay(queries, chosen, model, problems, most, asked.stated.get(model))
            yield _sizing(replay, asked.capacities)


def trace_sizing(prompts: Sequence[tuple[int, Sequence[object]]], block: int, capacities: Sequence[int]) -> Sizing:
    """With no capacities, some round ones along the curve."""
    curve, whole = curve_of(prompts, block), max(1, sum(tokens for tokens, _ in prompts))
    points = _points(lambda size: curve.at(size) / whole, curve.capacity_for(_FOOT), curve.capacity_for(_TOP))
    usual = [size for size in _ROUND_SIZES if points[0][0] <= size <= points[-1][0]]
    options = [
        Resizing(
            change="capacity", title=_size(size), advice=_NO_LIMIT if size is None else "", capacity=size,
            effect=Effect(read=curve.at(size), prompt=whole), hit_ratio=curve.at(size) / whole,
        )
        for size in (*sorted(set(capacities or usual)), None)
    ]  # fmt: skip
    note = f"A trace has no bill. Its blocks have {block:,} tokens, and one cache holds its prompts and no replies."
    return Sizing(model=None, requests=len(prompts), curve=points, options=options, notes=[note])


def _sizing(replay: ServerReplay, capacities: Sequence[int]) -> Sizing:
    server, today = replay.server, replay.server.capacity.tokens
    foot, top = server.capacity_for(_FOOT), server.capacity_for(_TOP)
    return Sizing(
        model=replay.model,
        requests=len(replay.calls),
        replicas=len(replay.replicas),
        capacity=server.capacity if server.is_explained or server.capacity.is_stated else None,
        hit_ratio=_ratio(replay, Effect()),
        curve=_points(
            lambda size: _ratio(replay, server.effect(server.recorded, size)), min(foot, today or foot), max(top, today)
        ),
        options=list(_options(replay, capacities)),
        is_priced=replay.rates is not None,
        calibration=server.calibration,
        plan=_plan(replay),
        notes=list(_notes(replay)),
    )


def _points(ratio_at: Callable[[int], float], smallest: int, largest: int) -> list[tuple[int, float]]:
    last = ceil(log2(max(largest, 1024) * 2))
    first = max(last - _MOST_DOUBLINGS, min(last - 3, floor(log2(max(smallest, 1)))))
    steps = range(first * _POINTS_A_DOUBLING, last * _POINTS_A_DOUBLING + 1)
    return [(size, ratio_at(size)) for size in (round(2 ** (step / _POINTS_A_DOUBLING)) for step in steps)]


def _ratio(replay: ServerReplay, effect: Effect) -> float:
    return (replay.server.read + effect.read) / max(1, replay.server.recorded.prompt + effect.prompt)


def _seconds(replay: ServerReplay, tokens: int) -> float | None:
    return None if replay.seconds_a_token is None else tokens * replay.seconds_a_token


def _size(capacity: int | None) -> str:
    return "no limit" if capacity is None else f"a cache of {capacity:,} tokens"


def _options(replay: ServerReplay, capacities: Sequence[int]) -> Iterator[Resizing]:
    """Each change by itself."""
    server, today = replay.server, replay.server.capacity.tokens
    can_tell = server.is_explained and (server.loses_tokens or not server.capacity.is_lower_bound)
    usual = [rounded(server.least_capacity * each) for each in _USUAL_MULTIPLES] if can_tell else []
    for size in (*sorted(set(capacities or usual) - {0}), None):
        yield _resizing(replay, Step("capacity", server.effect(server.recorded, size), size))
    if len(replay.replicas) > 1:
        yield _resizing(replay, Step("sticky_routing", server.effect(with_fixes(server, (), sticky=True), today)))
    for name, service in replay.services.items():
        for fix in (replay.fix(name, [option]) for option in service.menu.all()):
            yield _resizing(replay, Step(fix, server.effect(with_fixes(server, [fix]), today)))


def _resizing(replay: ServerReplay, step: Step) -> Resizing:
    fix, advice = step.change if isinstance(step.change, Fix) else None, _advice(replay, step)
    return Resizing(
        change=_name(step), title=f"fix: {advice.label}" if fix else advice.label, advice=advice.fix,
        effect=replay.priced(step.effect), hit_ratio=_ratio(replay, step.effect),
        seconds=_seconds(replay, spared(step.effect)), capacity=step.capacity,
        service=fix.service if fix else None, path=fix.option.fault.path if fix and fix.option.fault else None,
    )  # fmt: skip


def _name(step: Step) -> str:
    return step.change.option.name if isinstance(step.change, Fix) else step.change


def _advice(replay: ServerReplay, step: Step) -> Diagnosis:
    if isinstance(fix := step.change, Fix):
        advice = replay.services[fix.service].advice(fix.option)
        words = f"{advice.fix} {ESTIMATE}" if fix.option.estimated else advice.fix
        return Diagnosis(label=advice.label, fix=words, finding=advice.finding)
    if step.change == "sticky_routing":
        return Diagnosis(label="sticky routing", fix=ROUTE_BY_SESSION)
    if step.capacity is None:
        return Diagnosis(label=_size(None), fix=_NO_LIMIT)
    today, whose = replay.server.capacity, "each replica's" if len(replay.replicas) > 1 else "the"
    words = f"Give {whose} cache room for {step.capacity:,} tokens"
    if today.is_stated or (replay.server.is_explained and not today.is_lower_bound):
        words += f", {step.capacity / today.tokens:.2g} times what it has"
    how = MORE_ROOM.get(replay.calls[-1].details.server or "", "") if step.capacity > today.tokens else ""
    return Diagnosis(label=_size(step.capacity), fix=f"{words}. {how}".rstrip())


def _plan(replay: ServerReplay) -> Plan | None:
    """Only bytes tell an eviction from a changed prompt, and only a replay that fits the bills may ask for memory."""
    server, is_trusted = replay.server, replay.server.is_explained
    steps = plan_for_server(server, replay.fixes, may_add_memory=is_trusted and _has_bodies(replay))
    if not steps or (total := spared(steps[-1].effect)) <= 0:
        return None
    worded, shown, usd = [], 0, 0.0
    for step in steps:
        tokens, so_far = min(total, max(shown, spared(step.effect))) - shown, -replay.priced(step.effect).dollars
        fix = step.change if isinstance(step.change, Fix) else None
        worded.append(
            PlanStep(
                _name(step), _advice(replay, step), so_far - usd, automatic=False, in_code=fix is not None,
                prefill=Prefill(tokens, _seconds(replay, tokens)), service=fix and fix.service, capacity=step.capacity,
            )
        )  # fmt: skip
        shown, usd = shown + tokens, so_far
    effect, computed = steps[-1].effect, server.recorded.prompt - server.read
    return Plan(
        service=None, model=replay.model, steps=worded, requests=len(replay.calls), effect=replay.priced(effect),
        spend=replay.spend,
        prefill=Prefill(computed, _seconds(replay, computed)),
        hit_ratios=(_ratio(replay, Effect()), _ratio(replay, effect)),
        automatic_saving=0.0, usd_per_month=None, extent=replay.window.extent(len(replay.calls)),
        caveat="" if is_trusted else ROUGH, saved=None,
    )  # fmt: skip


def _has_bodies(replay: ServerReplay) -> bool:
    return sum(call.prompt is not None for call in replay.calls) * 2 > len(replay.calls)


def _notes(replay: ServerReplay) -> Iterator[str]:
    server, shown = replay.server, replay.server.shown
    if not server.read:
        yield "Nothing was read, so the log does not show the capacity. Check that prefix caching is switched on."
    elif not server.is_explained:
        yield (
            "No one capacity explains these reads, so the figures are rough and the plan asks for no memory. Several "
            "replicas behind one address, many requests at once, a sampled log or a hybrid model can do that."
        )
    if server.unseen > MUCH_UNSEEN:
        yield (
            f"{percent(server.unseen)} of the tokens read cannot be traced to an earlier request. A log that is "
            "sampled, or begun mid-run, predicts too low."
        )
    if (prompt := replay.calls[-1].prompt) and any(not each.data or holds_hashes(each) for each in prompt.blocks):
        yield "Without prompt text, the shared start of a message shows only where it was read, so gains err low."
    if shown.tokens > server.capacity.tokens * NEAR:
        yield f"The reads need {short_count(shown.tokens)} tokens, more than the server states, as when it offloads."
    elif shown.tokens * NEAR < server.capacity.tokens and server.is_explained and not shown.is_lower_bound:
        yield (
            f"These requests had room for only about {short_count(shown.tokens)} tokens. Running requests, or others "
            "that the log lacks, take the rest, and are assumed to take the same share of any capacity."
        )
    if not _has_bodies(replay):
        yield (
            "Without prompt bytes, a changed prompt looks like an eviction, so the plan asks for no memory. "
            "`cachetop proxy` records the bytes."
        )
    if replay.seconds_a_token is None:
        yield f"No time to the first token is known for {plural(len(replay.calls), 'request')}, and so no seconds are."
