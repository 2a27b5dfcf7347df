"""Breakpoints added or moved, on every request of the kind that missed: a program cannot foresee which will."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.prompts.blocks import text_of
from cachetop.domain.prompts.prompt import Block, Prompt, digest_of, shared_blocks
from cachetop.domain.prompts.rules import MAX_BREAKPOINTS
from cachetop.whatif.options.placement import NEWEST, Spot, marked, spot_at
from cachetop.whatif.options.rewriting import Pair, pairs_in, rewritten, spliced
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Request


def add_breakpoints(service: Service, misses: Sequence[Pair]) -> list[Request]:
    """On requests that have none that counts: the end of a shared opening, and of a conversation that grows."""
    grows = [miss for miss in misses if _grows(miss)]
    shares = [miss for miss in misses if not _grows(miss)]
    spots = [*([_shared_spot(shares)] if shares else []), *([NEWEST] if grows else [])]
    return [each if each.usable_breakpoints() else _also_marked(each, spots) for each in service.requests]


def follow_conversation(service: Service, misses: Sequence[Pair]) -> list[Request]:
    """The newest message is marked on every turn."""
    return [_also_marked(each, [NEWEST]) if each.breakpoints else each for each in service.requests]


def bridge_lookback(service: Service, misses: Sequence[Pair]) -> list[Request]:
    """A breakpoint stays where the previous request had its last."""
    bridged = {
        request.call.id: _with_ends(request, new, [old.marked_end])
        for request, new, _, old in pairs_in(service.requests)
        if new.breakpoints and old.marked_end <= shared_blocks(old.digests, new.digests)
    }
    return [bridged.get(each.call.id, each) for each in service.requests]


def mark_before_question(service: Service, misses: Sequence[Pair]) -> list[Request]:
    """The last breakpoint moves to the last block before the part that varies."""
    within_a_block = [(miss.new.blocks[-1], at) for miss in misses if (at := miss.request.verdict.offset)]
    if len(within_a_block) * 2 > len(misses):
        return _split_question(service, within_a_block)
    spot, requests = _shared_spot(misses), []
    for request in service.requests:
        prompt = request.prompt
        end = spot.end_in(prompt) if prompt else 0
        if prompt and 0 < end < prompt.marked_end and not holds_a_reply(prompt.blocks[end:]):
            earlier = {breakpoint.end: breakpoint.ttl for breakpoint in prompt.breakpoints if breakpoint.end < end}
            request = marked(request, {**earlier, end: prompt.breakpoints[-1].ttl})
        requests.append(request)
    return requests


def _split_question(service: Service, offsets: Sequence[tuple[Block, int]]) -> list[Request]:
    """A text and its question share a block, so the block is cut where the questions begin."""
    shortest = min(offset for _, offset in offsets)
    cuts: dict[bytes, int] = {}
    for block, offset in offsets:
        opening = text_of(block).encode()[:shortest]
        cuts[opening] = min(cuts.get(opening, offset), offset)
    path, rewrites = offsets[0][0].path, {}
    for request in service.requests:
        prompt = request.prompt
        if prompt and prompt.blocks[-1].path == path and (text := text_of(prompt.blocks[-1]).encode()):
            head = text[: cuts.get(text[:shortest])]
            rewrites[request.call.id] = replace(request.call, prompt=_cut(prompt, head, len(text)))
    return rewritten(service, rewrites)


def _cut(prompt: Prompt, head: bytes, size: int) -> Prompt:
    """The breakpoints keep their count of blocks, so one on the last block now ends its head."""
    last, end = prompt.blocks[-1], len(prompt.blocks)
    weight = last.weight * len(head) // size
    parts = replace(last, digest=digest_of(head), weight=weight), replace(last, weight=last.weight - weight)
    return replace(spliced(prompt, end - 1, end, parts), breakpoints=prompt.breakpoints)


def _grows(miss: Pair) -> bool:
    return miss.new.digests.startswith(miss.old.digests) and len(miss.new.blocks) > len(miss.old.blocks)


def _shared_spot(misses: Sequence[Pair]) -> Spot:
    """Where these prompts most often part from the earlier ones."""
    spots = [spot_at(miss.new, shared_blocks(miss.old.digests, miss.new.digests) or 1) for miss in misses]
    ((rank, _),) = Counter(spot.rank for spot in spots).most_common(1)
    return next(spot for spot in spots if spot.rank == rank)


def _also_marked(request: Request, spots: Sequence[Spot]) -> Request:
    prompt = request.prompt
    if not (prompt and request.rules.marked):
        return request
    return _with_ends(request, prompt, [spot.end_in(prompt) for spot in spots])


def _with_ends(request: Request, prompt: Prompt, ends: Sequence[int]) -> Request:
    """Where the new breakpoints make too many, those in the middle of the old ones give way."""
    ttl = prompt.breakpoints[-1].ttl if prompt.breakpoints else request.rules.ttl
    ttl_at: dict[int, int | None] = {breakpoint.end: breakpoint.ttl for breakpoint in prompt.breakpoints}
    added = [end for end in ends if end and end not in ttl_at]
    for breakpoint in prompt.breakpoints[-2::-1][: max(0, len(ttl_at) + len(added) - MAX_BREAKPOINTS)]:
        del ttl_at[breakpoint.end]
    return marked(request, ttl_at | dict.fromkeys(added, ttl))
