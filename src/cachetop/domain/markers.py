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
    earlier, usage, end = baseline.call, prefix_usage(call), baseline.shared
    if not rules.marked or not baseline.same_cache or baseline.relation == "changed":
        return None
    if (gap_between(earlier, call) or 0) > (rules.longest_ttl or 0):
        return None
    grows = baseline.relation == "extends" and len(prompt.blocks) > end
    stuck = grows and prompt.marked_end < end and prompt.marked_end <= baseline.prompt.marked_end
    if usage.read and prompt.markers and not stuck:
        return None
    loss = unread_through(call, prompt, end, baseline, rules)
    if baseline.relation == "extends" and not earlier.details.server_tools:
        loss = Loss(max(0, min(prefix_usage(earlier).prompt, usage.prompt) - usage.read), True)
    place = prompt.blocks[min(end - (not baseline.shared_text), len(prompt.blocks) - 1)].path
    cacheable = loss.tokens + usage.read >= (rules.minimum or 0)
    if not prompt.markers:
        return (Finding("no_breakpoint", path=place), loss) if cacheable else None
    if not usage.cached and _below_minimum(call, prompt, rules) and not (stuck and cacheable):
        return Finding("below_minimum", path=prompt.blocks[prompt.marked_end - 1].path), loss
    if stuck and cacheable and loss.tokens:
        return Finding("breakpoint_stuck", path=prompt.blocks[prompt.marked_end - 1].path), loss
    if cacheable and baseline.relation == "shares" and not _usable_marker_within(call, prompt, end, rules):
        text = ".text" if baseline.shared_text else ""
        return Finding("breakpoint_too_late", path=place + text, offset=baseline.shared_text or None), loss
    return None


def _below_minimum(call: Call, prompt: Prompt, rules: CacheRules) -> bool:
    marked = tokens_through(call, prompt, prompt.marked_end)
    return rules.minimum is not None and min(prefix_usage(call).prompt, marked / ESTIMATE_MARGIN) < rules.minimum


def _usable_marker_within(call: Call, prompt: Prompt, end: int, rules: CacheRules) -> bool:
    ends = [marker.end for marker in prompt.markers if marker.end <= end]
    return bool(ends) and tokens_through(call, prompt, ends[-1]) * ESTIMATE_MARGIN >= (rules.minimum or 0)
