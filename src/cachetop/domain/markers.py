"""Causes that lie in where a request puts its markers."""

from cachetop.domain.baseline import Baseline
from cachetop.domain.loss import ESTIMATE_MARGIN, Loss, prefix_usage, tokens_through, unread_through
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call
from cachetop.domain.rules import CacheRules
from cachetop.domain.timing import gap_between
from cachetop.domain.verdict import Finding


def marker_finding(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> tuple[Finding, Loss] | None:
    """A repeated prefix that this request's own markers keep out of the cache."""
    usage, end = prefix_usage(call), baseline.shared
    if not rules.marked or not baseline.same_cache or baseline.relation == "changed":
        return None
    if (gap_between(baseline.call, call) or 0) > (rules.longest_ttl or 0):
        return None
    loss = _unread_repeat(call, prompt, baseline, rules)
    cacheable = loss.tokens > 0 and loss.tokens + usage.read >= (rules.minimum or 0)
    repeat_ends = prompt.blocks[min(end - (not baseline.shared_text), len(prompt.blocks) - 1)].path
    if not prompt.markers:
        return (Finding("no_breakpoint", path=repeat_ends), loss) if cacheable else None
    last_marked = prompt.blocks[prompt.marked_end - 1].path
    grows = baseline.relation == "extends" and len(prompt.blocks) > end
    if cacheable and grows and prompt.marked_end < end and prompt.marked_end <= baseline.prompt.marked_end:
        return Finding("breakpoint_stuck", path=last_marked), loss
    if not usage.cached and _below_minimum(call, prompt, rules):
        return Finding("below_minimum", path=last_marked), loss
    if not cacheable or baseline.relation != "shares":
        return None
    covered = usage.read or _marked_tokens_within(call, prompt, end, rules)
    if _is_boilerplate(covered, loss.tokens + usage.read, usage.prompt):
        return None
    if prompt.marked_end <= end:
        return Finding("no_breakpoint", path=repeat_ends), loss
    text = ".text" if baseline.shared_text else ""
    return Finding("breakpoint_too_late", path=repeat_ends + text, offset=baseline.shared_text or None), loss


def _is_boilerplate(covered: int, repeated: int, prompt: int) -> bool:
    """Whether a repeat past a working marker is a mere opening, and no document that the request is about."""
    unmarked, question = repeated - covered, prompt - repeated
    return unmarked < covered * (1 if question * 10 < unmarked else 2)


def _unread_repeat(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> Loss:
    if baseline.relation == "extends" and not baseline.call.details.server_tools:
        usage = prefix_usage(call)
        return Loss(max(0, min(prefix_usage(baseline.call).prompt, usage.prompt) - usage.read), True)
    return unread_through(call, prompt, (baseline.shared, baseline.shared_text), baseline, rules)


def _below_minimum(call: Call, prompt: Prompt, rules: CacheRules) -> bool:
    marked = tokens_through(call, prompt, prompt.marked_end)
    return rules.minimum is not None and min(prefix_usage(call).prompt, marked / ESTIMATE_MARGIN) < rules.minimum


def _marked_tokens_within(call: Call, prompt: Prompt, end: int, rules: CacheRules) -> int:
    """The size of the longest marked prefix in the first `end` blocks, if it is long enough to be cached."""
    tokens = max(
        (tokens_through(call, prompt, marker.end) for marker in prompt.markers if marker.end <= end), default=0
    )
    return tokens if tokens * ESTIMATE_MARGIN >= (rules.minimum or 0) else 0
