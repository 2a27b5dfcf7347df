"""Requests with other prompts than were recorded, sized from the bills of the originals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, Block, Breakpoint, Prompt
from cachetop.domain.prompts.rules import rules_for
from cachetop.whatif.simulator.from_bytes import pin, prefixes_of, set_breakpoints, settle_sizes
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Request

Blocks = tuple[Block, ...]


class Pair(NamedTuple):
    """A request and the one it was judged against, with both prompts."""

    request: Request
    new: Prompt
    earlier: Request
    old: Prompt


def pairs_in(requests: Sequence[Request]) -> Iterator[Pair]:
    """Each request that has a prompt, with the one it was judged against, if that has one too."""
    by_id = {request.call.id: request for request in requests if request.call.prompt}
    for request in requests:
        earlier = by_id.get(request.against or "")
        if earlier and request.prompt and earlier.prompt:
            yield Pair(request, request.prompt, earlier, earlier.prompt)


def spliced(prompt: Prompt, start: int, stop: int, blocks: Sequence[Block]) -> Prompt:
    """With `blocks` in place of those from `start` to `stop`. A breakpoint among them keeps its place or ends them."""
    whole = (*prompt.blocks[:start], *blocks, *prompt.blocks[stop:])
    shift = len(whole) - len(prompt.blocks)
    ttl_at = {
        breakpoint.end + shift if breakpoint.end >= stop else min(breakpoint.end, stop + shift): breakpoint.ttl
        for breakpoint in prompt.breakpoints
    }
    system_start, messages_start = (
        next((at for at, block in enumerate(whole) if block.section >= section), len(whole))
        for section in (SYSTEM, MESSAGES)
    )
    return replace(
        prompt,
        blocks=whole,
        digests=b"".join([block.digest for block in whole]),
        system_start=system_start,
        messages_start=messages_start,
        breakpoints=tuple(Breakpoint(end, ttl) for end, ttl in ttl_at.items() if end),
    )


def rewritten(service: Service, calls: Mapping[str, Call], *, moved: bool = False) -> Service:
    """The service, with these calls in place of the ones with their ids.

    With `moved`, what left a prompt's blocks is still sent, after the last breakpoint.
    """
    tree, changed = service.tree.copy(), {}
    for request in service.requests:
        call = calls.get(request.call.id)
        if call is None or (prompt := call.prompt) is None:
            continue
        new = replace(request, call=call, prompt=prompt)
        if call.model != request.call.model:
            new.rules = rules_for(call.provider, call.model)
            new.minimum = new.rules.minimum or request.minimum
        new.prefixes = prefixes_of(new, prompt, tree)
        added = _tokens_added(request, -1, new, -1)
        if moved:
            new.moved = min(request.moved - added, request.tokens - 1)
        else:
            new.tokens = max(request.moved + 1, request.tokens + added)
        # A stated cost sets the rates of its own model alone.
        rates_of = service.prices.rates if call.model == request.call.model else service.prices.listed_rates
        new.rates = rates_of(call, prompt=new.tokens) or request.rates
        if cached := _marked_tokens(request, new, prompt):
            pin(new.prefixes[prompt.marked_end], cached)
        pin(new.prefixes[-1], new.tokens - new.moved)
        changed[call.id] = new, prompt, cached
    settle_sizes(new for new, _, _ in changed.values())
    for new, prompt, cached in changed.values():
        set_breakpoints(new, prompt, cached)
    requests = [changed[each.call.id][0] if each.call.id in changed else each for each in service.requests]
    return replace(service, requests=requests, tree=tree)


def with_sections(
    service: Service, sections: Sequence[int], steady: Callable[[Blocks], Blocks], *, moved: bool = False
) -> Service:
    """With the blocks of these sections, which adjoin, made steady in every request."""
    calls = {}
    for request in service.requests:
        if prompt := request.prompt:
            start, stop = prompt.bounds(sections[0])[0], prompt.bounds(sections[-1])[1]
            if (blocks := steady(prompt.blocks[start:stop])) != prompt.blocks[start:stop]:
                calls[request.call.id] = replace(request.call, prompt=spliced(prompt, start, stop, blocks))
    return rewritten(service, calls, moved=moved)


def _marked_tokens(old: Request, new: Request, prompt: Prompt) -> int:
    """The size of the new prompt's longest marked prefix, or 0 where no bill gave the old one's."""
    is_billed = prefix_usage(old.call).cached and old.rules.marked and not old.call.details.server_tools
    if not (is_billed and old.prompt and old.breakpoints):
        return 0
    return max(0, old.breakpoints[-1].tokens + _tokens_added(old, old.prompt.marked_end, new, prompt.marked_end))


def _tokens_added(old: Request, old_end: int, new: Request, new_end: int) -> int:
    """At the original's own rate of tokens to bytes."""
    weight = new.prefixes[new_end].weight - old.prefixes[old_end].weight
    return round(weight * (old.tokens - old.moved) / max(1, old.prefixes[-1].weight))
