"""Where a prompt's sections, breakpoints and tools lie, in tokens."""

from collections import defaultdict
from itertools import pairwise

from cachetop.domain.causes.loss import prefix_usage, tokens_through
from cachetop.domain.causes.marked_reads import read_end
from cachetop.domain.prompts.prompt import SECTION_NAMES, Prompt
from cachetop.explain.advice.agent_changes import mcp_server_of
from cachetop.explain.advice.case import Case
from cachetop.explain.postmortem.model import PromptMap, Section, ToolGroup


def map_of(case: Case) -> PromptMap:
    """Empty for a request with no prompt or no bill."""
    call, prompt, baseline, rules = case.call, case.prompt, case.baseline, case.rules
    if prompt is None or call.usage is None:
        return PromptMap()
    usage = prefix_usage(call)
    # The bill pins these points. Between them, tokens follow bytes.
    pins = {0: 0, len(prompt.blocks): usage.prompt}
    if rules.marked and usage.cached and not call.details.server_tools:
        pins = {read_end(call, prompt, baseline): usage.read, prompt.marked_end: usage.cached} | pins

    def tokens(end: int) -> int:
        for (start, low), (stop, high) in pairwise(sorted(pins.items())):
            if start <= end <= stop:
                return low + round((high - low) * prompt.weight(start, end) / prompt.weight(start, stop))
        return tokens_through(call, prompt, end)

    broke_at = None
    if baseline and baseline.relation == "changed" and baseline.shared < len(baseline.prompt.blocks):
        at = min(baseline.shared, len(prompt.blocks) - 1)
        share = min(0.99, (case.record.offset or 0) / prompt.blocks[at].weight)
        broke_at = tokens(at) + int((tokens(at + 1) - tokens(at)) * share)
    sections = ((name, *prompt.bounds(section)) for section, name in enumerate(SECTION_NAMES))
    return PromptMap(
        tuple(Section(name, tokens(start), tokens(end)) for name, start, end in sections if end > start),
        tuple(tokens(breakpoint.end) for breakpoint in prompt.breakpoints) if rules.marked else (),
        broke_at,
        _tool_groups(prompt, tokens(prompt.system_start)),
    )


def _tool_groups(prompt: Prompt, tokens: int) -> tuple[ToolGroup, ...]:
    """The tools by MCP server, the largest group first."""
    weights: defaultdict[str, list[int]] = defaultdict(list)
    for block in prompt.tools:
        server = mcp_server_of(block)
        weights[f"mcp {server}" if server else "own tools"].append(block.weight)
    total = prompt.weight(0, prompt.system_start)
    groups = (ToolGroup(name, len(each), round(tokens * sum(each) / total)) for name, each in weights.items())
    return tuple(sorted(groups, key=lambda group: -group.tokens))
