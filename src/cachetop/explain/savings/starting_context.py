"""How much of what an agent's sessions start with could go."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import tokens_through
from cachetop.explain.advice.agent_changes import mcp_server_of
from cachetop.explain.compactions import opening_of
from cachetop.whatif.habits.conversations import Span
from cachetop.whatif.simulator.requests import Request

ASSUMED_SHARE = 0.5
"""Of what a user has added to the agent's own start. It stands in where no request shows what goes unused."""
FEWEST_TO_CALL_UNUSED = 3
"""Sessions that had a server and never called it."""


class SmallerStart(NamedTuple):
    needless: list[Span]
    """For each conversation."""
    usual: int
    """The tokens that a session starts with."""
    unused_servers: list[str]
    """If there are any, they are all that is left out."""


def smaller_start(conversations: Sequence[Sequence[Request]], bare: int | None) -> SmallerStart:
    """`bare` is what the agent starts with by itself."""
    firsts = [requests[0].call for requests in conversations]
    sizes = [0 if first.details.subagent else opening_of(first).tokens for first in firsts]
    usual = median_low([size for size in sizes if size] or [0])
    if servers := _unused_servers(conversations):
        return SmallerStart([_span_of(first, servers) for first in firsts], usual, sorted(servers))
    by_project: defaultdict[str | None, list[int]] = defaultdict(list)
    for first, size in zip(firsts, sizes, strict=True):
        by_project[first.service] += [size] * bool(size)
    # A log that begins in the middle of a session has a huge first prompt, so the project's usual one caps each.
    typical = {project: median_low(seen or [0]) for project, seen in by_project.items()}
    capped = [min(size, typical[first.service]) for first, size in zip(firsts, sizes, strict=True)]
    cuts = [round(max(0, size - bare) * ASSUMED_SHARE) if bare else 0 for size in capped]
    return SmallerStart([Span(size - cut, cut) for size, cut in zip(capped, cuts, strict=True)], usual, [])


def _unused_servers(conversations: Sequence[Sequence[Request]]) -> set[str]:
    """Only an agent's own log lists the tools that were called, and only a body those that were offered."""
    offered: defaultdict[str, set[str | None]] = defaultdict(set)
    called = set()
    for requests in conversations:
        names = {addition.name for request in requests for addition in request.call.details.additions}
        called |= {name.split("__")[1] for name in names if name.startswith("mcp__")}
        if prompt := requests[0].call.prompt:
            servers = set(filter(None, map(mcp_server_of, prompt.tools)))
            called |= set() if names else servers
            for server in servers:
                offered[server].add(requests[0].call.session)
    return {server for server, sessions in offered.items() if len(sessions) >= FEWEST_TO_CALL_UNUSED} - called


def _span_of(first: Call, servers: set[str]) -> Span:
    if (prompt := first.prompt) is None or not prompt.tools:
        return Span(0, 0)
    weight = sum(tool.weight for tool in prompt.tools if mcp_server_of(tool) in servers)
    end = len(prompt.tools)
    return Span(0, round(tokens_through(first, prompt, end) * weight / prompt.weight(0, end)))
