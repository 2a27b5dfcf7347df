"""What a cache of one's own would read at other capacities and with other routing: its curve, options and plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import ceil, floor, log2
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.calls.replicas import REPLICA
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.prompts.blocks import holds_hashes
from cachetop.explain.savings.plans import Plan
from cachetop.explain.savings.server_plans import NO_LIMIT, advice_of, change_name, server_plan, size_name
from cachetop.explain.savings.server_replays import NothingToReplay, ServerReplay
from cachetop.explain.wording import percent, plural, short_count
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.servers.capacity import NEAR, Capacity
from cachetop.whatif.servers.plan import Fix, Step, rounded, with_fixes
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
    problems: tuple[ProblemKey, ...] = ()
    """Those that a change of the prompts is for."""

    def mends(self, problem: ProblemKey) -> bool:
        return problem in self.problems or (self.change, problem.place) == ("sticky_routing", REPLICA)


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
            blocks = f" in blocks of {self.block:,}" if self.block else ""
            return f"{tokens:,} tokens{each}{blocks}, as the server states"
        if self.capacity.is_lower_bound:
            return f"at least {short_count(tokens)} tokens{each}, a lower bound: the log shows no eviction near it"
        return f"about {short_count(tokens)} tokens{each}, inferred from the log"


class Asked(NamedTuple):
    """What the user has given beside the traffic."""

    capacities: Sequence[int] = ()
    stated: Mapping[str, int] = {}
    """The capacity that each model's server gives."""
    with_options: bool = True
    """False for a report, which shows only the plan and the curve."""


def sizings(
    queries: Queries, chosen: Filter, models: Sequence[str], problems: Sequence[Problem], most: int, asked: Asked
) -> Iterator[Sizing]:
    """`most` is the requests in one replay."""
    for model in models:
        with suppress(NothingToReplay):
            replay = ServerReplay(queries, chosen, model, problems, most, asked.stated.get(model))
            yield _sizing(replay, asked)


def trace_sizing(prompts: Sequence[tuple[int, Sequence[object]]], block: int, capacities: Sequence[int]) -> Sizing:
    """With no capacities, some round ones along the curve."""
    curve, whole = curve_of(prompts, block), max(1, sum(tokens for tokens, _ in prompts))
    points = _points(lambda size: curve.at(size) / whole, curve.capacity_for(_FOOT), curve.capacity_for(_TOP))
    usual = [size for size in _ROUND_SIZES if points[0][0] <= size <= points[-1][0]]
    options = [
        Resizing(
            change="capacity", title=size_name(size), advice=NO_LIMIT if size is None else "", capacity=size,
            effect=Effect(read=curve.at(size), prompt=whole), hit_ratio=curve.at(size) / whole,
        )
        for size in (*sorted(set(capacities or usual)), None)
    ]  # fmt: skip
    note = f"A trace has no bill. Its blocks have {block:,} tokens, and one cache holds its prompts and no replies."
    return Sizing(model=None, requests=len(prompts), curve=points, options=options, notes=[note])


def _sizing(replay: ServerReplay, asked: Asked) -> Sizing:
    server, today = replay.server, replay.server.capacity.tokens
    foot, top = server.capacity_for(_FOOT), server.capacity_for(_TOP)
    return Sizing(
        model=replay.model,
        requests=len(replay.calls),
        replicas=len(replay.replicas),
        capacity=server.capacity if server.is_explained or server.capacity.is_stated else None,
        hit_ratio=replay.hit_ratio(Effect()),
        curve=_points(
            lambda size: replay.hit_ratio(server.effect(server.recorded, size)),
            min(foot, today or foot),
            max(top, today),
        ),
        options=list(_options(replay, asked.capacities)) if asked.with_options else [],
        is_priced=replay.rates is not None,
        calibration=server.calibration,
        plan=server_plan(replay),
        notes=list(_notes(replay)),
    )


def _points(ratio_at: Callable[[int], float], smallest: int, largest: int) -> list[tuple[int, float]]:
    last = ceil(log2(max(largest, 1024) * 2))
    first = max(last - _MOST_DOUBLINGS, min(last - 3, floor(log2(max(smallest, 1)))))
    steps = range(first * _POINTS_A_DOUBLING, last * _POINTS_A_DOUBLING + 1)
    return [(size, ratio_at(size)) for size in (round(2 ** (step / _POINTS_A_DOUBLING)) for step in steps)]


def _options(replay: ServerReplay, capacities: Sequence[int]) -> Iterator[Resizing]:
    """Each change by itself."""
    server, today = replay.server, replay.server.capacity.tokens
    can_tell = server.is_explained and (server.loses_tokens or not server.capacity.is_lower_bound)
    usual = [rounded(server.least_capacity * each) for each in _USUAL_MULTIPLES] if can_tell else []
    for size in (*sorted(set(capacities or usual) - {0}), None):
        yield _resizing(replay, Step("capacity", server.effect(server.recorded, size), size))
    if len(replay.replicas) > 1:
        yield _resizing(replay, Step("sticky_routing", server.effect(with_fixes(server, (), sticky=True), today)))
    for fix in replay.single_fixes():
        yield _resizing(replay, Step(fix, server.effect(with_fixes(server, [fix]), today)))


def _resizing(replay: ServerReplay, step: Step) -> Resizing:
    fix, advice = step.change if isinstance(step.change, Fix) else None, advice_of(replay, step)
    fault = fix.option.fault if fix else None
    return Resizing(
        change=change_name(step), title=f"fix: {advice.label}" if fix else advice.label, advice=advice.fix,
        effect=replay.priced(step.effect), hit_ratio=replay.hit_ratio(step.effect),
        seconds=replay.seconds(step.effect.spared), capacity=step.capacity,
        service=fix.service if fix else None, path=fault.path if fault else None,
        problems=fault.problems if fault else (),
    )  # fmt: skip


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
    if not replay.has_bodies:
        yield (
            "Without prompt bytes, a changed prompt looks like an eviction, so the plan asks for no memory. "
            "`cachetop proxy` records the bytes."
        )
    if replay.seconds_a_token is None:
        yield f"No time to the first token is known for {plural(len(replay.calls), 'request')}, and so no seconds are."
