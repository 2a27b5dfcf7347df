"""How much of what an agent's sessions start with could go."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_low
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import tokens_through
from cachetop.explain.advice.agent_changes import mcp_server_of
from cachetop.whatif.habits.conversations import Span
from cachetop.whatif.simulator.requests import Request

ASSUMED_SHARE = 0.5
"""Of what a user has added to the agent's own start. It stands in where no request shows what goes unused."""
FEWEST_TO_CALL_UNUSED = 3
"""Sessions that had a server and never called it."""
_SERVER_IN_A_CALL = re.compile(rb'"mcp__([^"]{1,100}?)(?:__|")')
"""In the tool's name, or in a namespace beside it."""


class SmallerStart(NamedTuple):
    needless: list[Span]
    """For each conversation."""
    usual: int
    """The tokens that a session starts with."""
    unused_servers: list[str]
    is_assumed: bool
    """Otherwise those servers are all that is left out."""


def smaller_start(conversations: Sequence[Sequence[Request]], sizes: Sequence[int], bare: int | None) -> SmallerStart:
    """`sizes` has what each started with, or 0 for a subagent's. `bare` is what the agent starts with by itself."""
    firsts, servers = [requests[0].call for requests in conversations], _unused_servers(conversations)
    unused, assumed = [_span_of(first, servers) for first in firsts], _assumed(firsts, sizes, bare)
    is_assumed = sum(span.tokens for span in assumed) > sum(span.tokens for span in unused)
    # The advice gives the size and the cut in one breath, so both are of the sessions that have a cut.
    shortened = [span.start + span.tokens for span in assumed if span.tokens] if is_assumed else filter(None, sizes)
    usual = median_low(list(shortened) or [0])
    return SmallerStart(assumed if is_assumed else unused, usual, sorted(servers), is_assumed)


def _assumed(firsts: Sequence[Call], sizes: Sequence[int], bare: int | None) -> list[Span]:
    by_project: defaultdict[str | None, list[int]] = defaultdict(list)
    for first, size in zip(firsts, sizes, strict=True):
        by_project[first.service] += [size] * bool(size)
    # A log that begins in the middle of a session has a huge first prompt, so the project's usual one caps each.
    typical = {project: median_low(seen or [0]) for project, seen in by_project.items()}
    capped = [min(size, typical[first.service]) for first, size in zip(firsts, sizes, strict=True)]
    cuts = [round(max(0, size - bare) * ASSUMED_SHARE) if bare else 0 for size in capped]
    return [Span(size - cut, cut) for size, cut in zip(capped, cuts, strict=True)]


def _unused_servers(conversations: Sequence[Sequence[Request]]) -> set[str]:
    """Only bodies show which were offered. With any call's text gone, none is known to be unused."""
    offered: defaultdict[str, set[str | None]] = defaultdict(set)
    uses: set[bytes | None] = set()
    for requests in conversations:
        prompts = [request.prompt for request in requests if request.prompt]
        for server in filter(None, map(mcp_server_of, prompts[0].tools if prompts else ())):
            offered[server].add(requests[0].call.session)
        # A history holds all the calls before it, until it is compacted.
        for prompt, later in zip_longest(prompts, prompts[1:]):
            if later is None or len(later.blocks) <= len(prompt.blocks):
                uses.update(block.data for block in prompt.blocks if block.kind == "tool_use")
    called = {name.decode(errors="replace") for data in uses for name in _SERVER_IN_A_CALL.findall(data or b"")}
    often_offered = {server for server, sessions in offered.items() if len(sessions) >= FEWEST_TO_CALL_UNUSED}
    return set() if None in uses else often_offered - called


def _span_of(first: Call, servers: set[str]) -> Span:
    if (prompt := first.prompt) is None or not (prompt.tools and servers) or first.details.subagent:
        return Span(0, 0)
    weight = sum(tool.weight for tool in prompt.tools if mcp_server_of(tool) in servers)
    end = len(prompt.tools)
    return Span(0, round(tokens_through(first, prompt, end) * weight / prompt.weight(0, end)))
