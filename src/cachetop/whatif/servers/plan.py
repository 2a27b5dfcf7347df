"""The best changes for a server, replayed together. Memory costs money, so it comes last, if it is still needed."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from cachetop.whatif.options.menu import Option
from cachetop.whatif.options.plan import WORTH_A_STEP
from cachetop.whatif.servers.server import Server, Traffic
from cachetop.whatif.simulator.requests import Effect, Request

WORTH_MEMORY = 0.1
"""The share of all computed tokens that more memory must save. Less is within what concurrency can undo."""
MOST_OF_THE_GAIN = 0.8
"""The plan asks for the least memory that brings this share of what the most would, since the curve flattens."""
MULTIPLES = (1.25, 1.5, 2, 3, 4, 6, 8)
"""Of today's capacity. More than the last is another machine, and no setting."""


class Fix(NamedTuple):
    """A change of one service's prompts."""

    service: str | None
    option: Option
    requests: Mapping[str, Request]
    """The service's, by id, with this change and any that it comes after."""


class Step(NamedTuple):
    change: Fix | Literal["sticky_routing", "capacity"]
    effect: Effect
    """Of this step and all before it."""
    capacity: int | None = None


def with_fixes(server: Server, fixes: Sequence[Fix], *, sticky: bool = False) -> Traffic:
    changed = {name: request for fix in fixes for name, request in fix.requests.items()}
    return server.sending([changed.get(each.call.id, each) for each in server.requests], sticky=sticky)


def plan_for_server(server: Server, fixes: Sequence[Sequence[Fix]], *, may_add_memory: bool) -> list[Step]:
    """`fixes` has each service's in order. Some may pay only in a larger cache, and stay only if that is planned."""
    if may_add_memory:
        steps, traffic = _free_steps(server, fixes, None)
        if memory := _memory_step(server, traffic):
            return [*steps, memory]
    return _free_steps(server, fixes, server.capacity.tokens)[0]


def _free_steps(server: Server, fixes: Sequence[Sequence[Fix]], judged_at: int | None) -> tuple[list[Step], Traffic]:
    today, traffic, made, steps = server.capacity.tokens, server.recorded, list[Fix](), []

    def pays(changed: Traffic) -> bool:
        gains = ((server.effect(changed, at) - server.effect(traffic, at)).spared for at in {today, judged_at})
        return max(gains) > (server.recorded.prompt - server.read) * WORTH_A_STEP

    for series in filter(None, fixes):
        stages = [with_fixes(server, [*made, fix]) for fix in series]
        if pays(stages[-1]):
            steps += [Step(fix, server.effect(stage, today)) for fix, stage in zip(series, stages, strict=True)]
            made, traffic = [*made, series[-1]], stages[-1]
    if len(set(server.replicas)) > 1 and pays(sticky := with_fixes(server, made, sticky=True)):
        return [*steps, Step("sticky_routing", server.effect(sticky, today))], sticky
    return steps, traffic


def _memory_step(server: Server, traffic: Traffic) -> Step | None:
    today = server.capacity.tokens
    sizes = [rounded(server.least_capacity * multiple) for multiple in MULTIPLES]
    gains = {size: (server.effect(traffic, size) - server.effect(traffic, today)).spared for size in sizes}
    enough = max((server.recorded.prompt - server.read) * WORTH_MEMORY, gains[sizes[-1]] * MOST_OF_THE_GAIN)
    size = next((size for size, gain in gains.items() if gain >= enough > 0), None)
    return None if size is None else Step("capacity", server.effect(traffic, size), size)


def rounded(tokens: float) -> int:
    """To two digits, which is as much as an inferred capacity can claim."""
    return int(float(f"{tokens:.2g}"))
