"""The best placement of breakpoints that a program could follow on every request."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, TOOLS, Prompt
from cachetop.domain.prompts.rules import FIVE_MINUTES, LOOKBACK, MAX_BREAKPOINTS, ONE_HOUR
from cachetop.whatif.options.option import TTL_NAMES, Option
from cachetop.whatif.simulator.cache import effect_of
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect, Request

_SEARCHED_REQUESTS = 400
_FORKS_TRIED = 4
_WORTH_A_BREAKPOINT = 0.001
"""The share of the spend that one more step must save."""
_STRIDE = LOOKBACK - 5


class Spot(NamedTuple):
    """A rule that names one block of any prompt. Spots sort as their blocks usually do."""

    rank: tuple[int, float]
    name: str
    find: Callable[[Prompt], int]
    """How many blocks the marked prefix holds, or 0 where the prompt has no such block."""

    def end_in(self, prompt: Prompt) -> int:
        end = max(0, self.find(prompt))
        while end and prompt.blocks[end - 1].kind == "thinking":
            end -= 1
        return end


def _previous_turn(prompt: Prompt) -> int:
    return next(iter(prompt.turn_ends(1)), 0)


NEWEST = Spot((MESSAGES + 1, 0), "the last block of the newest message", lambda prompt: len(prompt.blocks))
PREVIOUS_TURN = Spot((MESSAGES + 1, -LOOKBACK), "the last block before the latest assistant turn", _previous_turn)
_MOVING_SPOTS = (
    PREVIOUS_TURN,
    Spot((MESSAGES + 1, -_STRIDE), f"the block {_STRIDE} before the last", lambda p: len(p.blocks) - _STRIDE),
    Spot((MESSAGES + 1, -1), "the last block but one", lambda prompt: len(prompt.blocks) - 1),
    NEWEST,
)
Plan = Mapping[Spot, int]
"""The TTL at each marked spot."""


def spot_at(prompt: Prompt, end: int) -> Spot:
    """The block that ends this prefix, by its place within its section."""
    block = prompt.blocks[end - 1]
    index = end - prompt.bounds(block.section)[0]
    if block.section == TOOLS and end == prompt.system_start:
        return Spot((TOOLS, float("inf")), f"{block.path}, the last tool", lambda other: other.system_start)

    def find(other: Prompt) -> int:
        start, stop = other.bounds(block.section)
        return start + index if start + index <= stop else 0

    return Spot((block.section, index), block.path, find)


def marked(request: Request, ttl_at: Mapping[int, int | None]) -> Request:
    """With breakpoints at these ends alone. No TTL may be shorter than a later one, so it is raised to that."""
    breakpoints, longest = [], 0
    for end in sorted(ttl_at, reverse=True):
        if end:
            longest = max(longest, ttl_at[end] or 0)
            breakpoints.append(request.breakpoint_at(end, longest or None))
    return replace(request, breakpoints=tuple(reversed(breakpoints)))


def best_breakpoints(service: Service) -> Option | None:
    """None without bodies. The search runs on the latest requests, and its result is priced on all."""
    bodies = [request for request in service.requests if _is_placeable(request)]
    if not bodies:
        return None
    plan = _search(bodies[-_SEARCHED_REQUESTS:])
    effect = service.effect(_following(plan, request) for request in service.requests)
    spots = sorted(plan, key=lambda spot: spot.rank)
    if effect.dollars > 0:
        effect, spots, advice = Effect(), [], "No change: no placement that was tried beats the present breakpoints."
    elif plan:
        blocks = "; ".join(f"{spot.name} ({TTL_NAMES[plan[spot]]})" for spot in spots)
        advice = f"Mark {'this block' if len(plan) == 1 else 'these blocks'} and no other: {blocks}."
    else:
        advice = "Mark nothing: no prefix that reaches the minimum is read often enough to repay its write."
    fixed = [spot.name.partition(",")[0] for spot in spots if spot not in _MOVING_SPOTS]
    return Option(change="best_breakpoints", effect=effect, advice=advice, path=fixed[-1] if fixed else None)


def _is_placeable(request: Request) -> bool:
    """A server tool's passes hide the size of every prefix, so such a request keeps its breakpoints."""
    return request.is_tunable and bool(request.prefixes) and not request.call.details.server_tools


def _ttls_to_try(requests: Sequence[Request]) -> tuple[int, ...]:
    if not requests[-1].call.ts:
        # With no times, nothing can be said against the TTL in use.
        hourly = any(at.ttl == ONE_HOUR for each in requests for at in each.breakpoints)
        return (ONE_HOUR if hourly else FIVE_MINUTES,)
    return (FIVE_MINUTES, ONE_HOUR) if requests[-1].start - requests[0].start > FIVE_MINUTES else (FIVE_MINUTES,)


def _following(plan: Plan, request: Request) -> Request:
    prompt = request.prompt
    if not (prompt and _is_placeable(request)):
        return request
    shortest_first = sorted(plan.items(), key=lambda pair: pair[1])
    return marked(request, {spot.end_in(prompt): ttl for spot, ttl in shortest_first})


def _search(requests: Sequence[Request]) -> Plan:
    """Climbs from no breakpoint at all, once for each TTL, taking the best single step while one is worth taking."""
    spots = [*_fixed_spots(requests), *_MOVING_SPOTS]
    worthwhile = sum(request.unchanged.dollars for request in requests) * _WORTH_A_BREAKPOINT
    ttls = _ttls_to_try(requests)
    ends = [{spot: spot.end_in(prompt) for spot in spots} for each in requests if (prompt := each.prompt)]

    @cache
    def price(pairs: frozenset[tuple[Spot, int]]) -> float:
        ordered = sorted(pairs, key=lambda pair: pair[1])
        changed = (marked(r, {at[s]: ttl for s, ttl in ordered}) for r, at in zip(requests, ends, strict=True))
        return effect_of(changed).dollars + len(pairs) * worthwhile

    def cost(plan: Plan) -> float:
        return price(frozenset(plan.items()))

    def climb(plan: Plan, allowed: Sequence[int]) -> Plan:
        while cost(step := min(_steps(plan, spots, allowed), key=cost)) < cost(plan) - worthwhile / 10:
            plan = step
        return plan

    return climb(min((climb({}, (ttl,)) for ttl in ttls), key=cost), ttls)


def _steps(plan: Plan, spots: Sequence[Spot], ttls: Sequence[int]) -> Iterator[Plan]:
    """The plans with one breakpoint added, removed or given another TTL, that keep one-hour breakpoints first."""
    for spot in spots:
        if spot in plan:
            yield {other: ttl for other, ttl in plan.items() if other != spot}
        for ttl in ttls if spot in plan or len(plan) < MAX_BREAKPOINTS else ():
            earlier = {other: max(its, ttl) for other, its in plan.items() if other.rank < spot.rank}
            later = {other: min(its, ttl) for other, its in plan.items() if other.rank > spot.rank}
            yield {**earlier, spot: ttl, **later}
    if NEWEST not in plan and len(plan) + 2 <= MAX_BREAKPOINTS:
        # Across turns longer than the lookback, neither of these two pays without the other.
        yield {**plan, PREVIOUS_TURN: min([*ttls, *plan.values()]), NEWEST: min([*ttls, *plan.values()])}


def _fixed_spots(requests: Sequence[Request]) -> list[Spot]:
    """The end of the system prompt and of the tools, and the blocks after which prompts most often part."""
    uses = Counter(prefix for request in requests for prefix in request.prefixes)
    spots: dict[tuple[int, float], Spot] = {}
    worth: Counter[tuple[int, float]] = Counter()
    for request in requests:
        prompt, prefixes = request.prompt, request.prefixes
        assert prompt is not None
        last = len(prefixes) - 1
        forks = [end for end in range(1, last) if 1 < uses[prefixes[end]] > uses[prefixes[end + 1]]]
        # Where a conversation merely grows, the moving spots do better.
        forks = [end for end in forks if end <= prompt.messages_start or prompt.blocks[end].role != "assistant"]
        for end in {*forks, prompt.system_start, prompt.messages_start}:
            if uses[prefixes[end]] > 1 and prefixes[end].tokens >= request.minimum:
                spot = spot_at(prompt, end)
                spots.setdefault(spot.rank, spot)
                worth[spot.rank] += prefixes[end].tokens * (2 if spot.rank[0] <= SYSTEM else 1)
    return [spots[rank] for rank in sorted((rank for rank, _ in worth.most_common(_FORKS_TRIED)), reverse=True)]
