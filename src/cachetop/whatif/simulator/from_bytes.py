"""The prefixes of requests whose bodies are known, sized from the bills."""

import math
import string
from collections.abc import Iterable, Sequence

from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.causes.reasoning import last_question
from cachetop.domain.causes.timing import positions_between
from cachetop.domain.matching.index import scope_of
from cachetop.domain.prompts.blocks import holds_hashes
from cachetop.domain.prompts.params import keyed_params
from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, Block, Prompt
from cachetop.whatif.simulator.requests import UNKNOWN_SIZE, Breakpoint, Prefix, Request

_FARTHEST_ESTIMATE = math.log(2)
"""A billed read is no prefix's size if it is more than twice, or less than half, what the bytes suggest."""
_DENSE = (string.digits + string.punctuation).encode()
_DENSE_EXTRA = 3
"""Each is about one token, where four bytes of words are."""

Tree = dict[object, Prefix]
"""Every prefix that was sent. Equal prefixes of different requests are one object."""


def prefixes_of(request: Request, prompt: Prompt, tree: Tree) -> list[Prefix]:
    """One for each number of blocks, from none to all. Those that are new join the tree."""
    rules = request.rules
    # On a longest-prefix cache, a keyed parameter comes before the first block.
    cache = request.call.model, scope_of(request.call), () if rules.marked else keyed_params(prompt)
    prefix = tree.setdefault(cache, Prefix(tokens=0))
    params = {prompt.system_start: keyed_params(prompt, SYSTEM), prompt.messages_start: keyed_params(prompt, MESSAGES)}
    dropped_before = last_question(prompt) if rules.drops_thinking else 0
    prefixes = [prefix]
    for at, block in enumerate(prompt.blocks):
        if at >= dropped_before or block.kind != "thinking":
            key = (prefix, block.digest, params.get(at))
            if (longer := tree.get(key)) is None:
                step = positions_between(prompt, at - 1, at + 1, rules) - 1 if at else 1
                longer = tree[key] = Prefix(prefix, prefix.position + step, prefix.weight + _weight(block, request))
            prefix = longer
        prefixes.append(prefix)
    return prefixes


def token_weight(data: bytes) -> int:
    """Bytes, counting more for those that open models' tokenizers take one at a time, such as digits."""
    return len(data) + _DENSE_EXTRA * (len(data) - len(data.translate(None, _DENSE)))


def _weight(block: Block, request: Request) -> int:
    if block.data is None or request.call.provider != "self-hosted" or holds_hashes(block):
        return block.weight
    return block.weight - len(block.data) + token_weight(block.data)


def link_bodies(requests: Sequence[Request], tree: Tree) -> None:
    """Gives each request with a body its prefixes and breakpoints."""
    bodies = [(request, prompt) for request in requests if (prompt := request.prompt)]
    marked: set[Prefix] = set()
    for request, prompt in bodies:
        request.prefixes = prefixes_of(request, prompt, tree)
        marked.update(request.prefixes[breakpoint.end] for breakpoint in prompt.breakpoints)
        if request.rules.marked and not request.call.details.server_tools:
            _pin_writes(request, prompt)
            _pin_read(request, marked)
    settle_sizes(request for request, _ in bodies)
    for request, prompt in bodies:
        cached = prefix_usage(request.call).cached
        set_breakpoints(request, prompt, cached)
        if request.rules.marked and request.breakpoints and not cached:
            request.minimum = max(request.minimum, request.breakpoints[-1].tokens + 1)


def set_breakpoints(request: Request, prompt: Prompt, cached: int = 0) -> None:
    """`cached` is the size of the longest marked prefix, or 0 where no bill gives it."""
    if not request.rules.marked:
        request.breakpoints = (Breakpoint(request.prefixes[-1], request.tokens, None),)
        return
    limit = min(cached or request.tokens, request.tokens)
    breakpoints = []
    for breakpoint in prompt.breakpoints:
        prefix = request.prefixes[breakpoint.end]
        is_billed = cached and breakpoint.end == prompt.marked_end
        breakpoints.append(Breakpoint(prefix, limit if is_billed else min(prefix.tokens, limit), breakpoint.ttl))
    request.breakpoints = tuple(breakpoints)


def pin(prefix: Prefix, tokens: int) -> None:
    if prefix.tokens == UNKNOWN_SIZE:
        prefix.tokens = tokens


def _pin_writes(request: Request, prompt: Prompt) -> None:
    usage = prefix_usage(request.call)
    if usage.write or (usage.read and not prompt.automatic_ttl):
        pin(request.prefixes[prompt.marked_end], usage.cached)
    long = [breakpoint.end for breakpoint in prompt.breakpoints if breakpoint.ttl == request.rules.longest_ttl]
    if long and usage.long_write:
        pin(request.prefixes[long[-1]], usage.read + usage.long_write)


def _pin_read(request: Request, marked: set[Prefix]) -> None:
    """A read ends where some request had a breakpoint: at the one whose estimated size is nearest."""
    read = prefix_usage(request.call).read
    above, candidates = (request.prefixes[-1].weight, request.tokens), []
    for prefix in reversed(request.prefixes):
        if prefix.tokens == UNKNOWN_SIZE:
            if prefix in marked:
                candidates.append(prefix)
        elif prefix.tokens > read:
            above, candidates = (prefix.weight, prefix.tokens), []
        else:
            break
    below = prefix
    if below.tokens == read or not candidates:
        return

    def error(candidate: Prefix) -> float:
        return abs(math.log(max(1, _between(below, above, candidate.weight)) / read))

    if error(nearest := min(candidates, key=error)) < _FARTHEST_ESTIMATE:
        nearest.tokens = read


def settle_sizes(requests: Iterable[Request]) -> None:
    """Sizes the prefixes that no bill pins, by weight. Short prompts bound them best, and so go first."""
    for request in sorted(requests, key=lambda each: (each.call.details.server_tools, each.prefixes[-1].weight)):
        below, unsettled = request.prefixes[-1], []
        pin(below, request.tokens)
        while below.parent and not below.settled:
            unsettled.append(below)
            below = below.parent
        run: list[Prefix] = []
        for prefix in reversed(unsettled):
            prefix.settled = True
            if prefix.tokens == UNKNOWN_SIZE:
                run.append(prefix)
                continue
            for each in run:
                each.tokens = _between(below, (prefix.weight, prefix.tokens), each.weight)
            below, run = prefix, []


def _between(below: Prefix, above: tuple[int, int], weight: int) -> int:
    """The tokens at a weight, between a prefix of known size and a longer weight and size."""
    share = (weight - below.weight) / max(1, above[0] - below.weight)
    return below.tokens + round(max(0, above[1] - below.tokens) * share)
