"""Causes that lie in where a request puts its breakpoints, or in their not reaching the cache."""

from collections.abc import Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import MISS_TOKENS, Finding
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, Loss, prefix_usage, tokens_through, unread_through
from cachetop.domain.causes.timing import gap_between
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.matching.retrieval import is_drawn_from_a_pool
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import HIGHEST_MINIMUM, CacheRules


def breakpoint_finding(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules
) -> tuple[Finding, Loss] | None:
    """A repeated prefix that this request's own breakpoints keep out of the cache."""
    usage, end = prefix_usage(call), baseline.shared
    if not rules.marked or not baseline.same_cache or baseline.relation == "changed" or call.details.reshaped:
        return None
    if (gap_between(baseline.call, call) or 0) > (rules.longest_ttl or 0):
        return None
    if ignored := _ignored(call, prompt, baseline, rules):
        return ignored
    loss = _unread_repeat(call, prompt, baseline, rules)
    cacheable = loss.tokens > 0 and loss.tokens + usage.read >= (rules.minimum or 0)
    repeat_ends = prompt.blocks[min(end - (not baseline.shared_text), len(prompt.blocks) - 1)].path
    if not prompt.breakpoints:
        return (Finding("no_breakpoint", path=repeat_ends), loss) if cacheable else None
    last_marked = prompt.blocks[prompt.marked_end - 1].path
    grows = baseline.relation == "extends" and len(prompt.blocks) > end
    if cacheable and grows and prompt.marked_end < end and prompt.marked_end <= baseline.prompt.marked_end:
        return Finding("breakpoint_stuck", path=last_marked), loss
    if not usage.cached and _below_minimum(call, prompt, rules):
        return Finding("below_minimum", path=last_marked), loss
    if not cacheable or baseline.relation != "shares" or _is_incidental(call, prompt, baseline, related, loss, rules):
        return None
    if prompt.marked_end <= end:
        return Finding("no_breakpoint", path=repeat_ends), loss
    text = ".text" if baseline.shared_text else ""
    return Finding("breakpoint_too_late", path=repeat_ends + text, offset=baseline.shared_text or None), loss


def passing_note_finding(prompt: Prompt, baseline: Baseline, rules: CacheRules) -> Finding | None:
    """The breakpoint lies on notes that close every request and stay out of the history. It belongs before them."""
    old, shared = baseline.prompt, baseline.shared
    if not rules.marked or baseline.relation != "changed" or not old.messages_start < shared < len(prompt.blocks):
        return None
    notes = old.blocks[shared:]
    if prompt.blocks[shared].role != "assistant" or holds_a_reply(notes) or old.marked_end <= shared:
        return None
    last_turn = prompt.blocks[-len(notes) - 1 :]
    again = [(block.role, block.kind) for block in last_turn[1:]] == [(block.role, block.kind) for block in notes]
    if not again or holds_a_reply(last_turn) or any(breakpoint.end == shared for breakpoint in old.breakpoints):
        return None
    return Finding("breakpoint_too_late", path=last_turn[0].path)


def _ignored(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> tuple[Finding, Loss] | None:
    """A marked prefix above the minimum was billed as plain input, so its breakpoint never reached the cache."""
    usage = prefix_usage(call)
    # OpenAI places a breakpoint of its own, and not every log of its usage has the writes.
    own = len(prompt.breakpoints) - bool(rules.at_least and prompt.automatic_ttl)
    if usage.write or own < 1 or call.details.server_tools:
        return None
    marked = usage.prompt * prompt.weight(0, prompt.marked_end) / prompt.weight()
    surely = marked if prompt.marked_end == len(prompt.blocks) else marked / ESTIMATE_MARGIN
    if surely < (usage.read * ESTIMATE_MARGIN**2 + MISS_TOKENS if usage.read else rules.minimum or HIGHEST_MINIMUM):
        return None
    old, end = baseline.prompt, min(baseline.shared, prompt.marked_end)
    gap = gap_between(baseline.call, call) or 0
    ends = [each.end for each in old.breakpoints if each.end <= end and gap <= each.ttl]
    if not ends:
        return None
    if ends[-1] == len(old.blocks):
        could = min(prefix_usage(baseline.call).prompt, usage.prompt)
    else:
        could = round(usage.prompt * prompt.weight(0, ends[-1]) / prompt.weight())
    if could < max(rules.minimum or 0, usage.read * ESTIMATE_MARGIN if ends[-1] < len(old.blocks) else usage.read + 1):
        return None
    finding = Finding("breakpoint_ignored", path=prompt.blocks[prompt.marked_end - 1].path)
    return finding, Loss(could - usage.read, True)


def _is_incidental(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], loss: Loss, rules: CacheRules
) -> bool:
    """Whether a repeat past a working breakpoint is a mere opening or a chance overlap, and no shared document."""
    usage, old, end = prefix_usage(call), baseline.prompt, baseline.shared
    covered = usage.read or _marked_tokens_within(call, prompt, end, rules)
    unmarked, question = loss.tokens + usage.read - covered, usage.prompt - usage.read - loss.tokens
    is_brief = question * 10 < unmarked
    if not covered:
        return False
    # Retrieval finds the same first passages now and then, but seldom three times running.
    peers = sum(each.shared == end and each.shared_text >= baseline.shared_text * 0.9 for each in related)
    if peers < 2 and is_drawn_from_a_pool(prompt, end + bool(baseline.shared_text), related):
        return True
    if _message_of(old, end - 1) != _message_of(old, end) == _message_of(old, len(old.blocks) - 1):
        # Whole messages are kept and only the last is replaced, as in a loop that has no turns of its own.
        was_brief = old.weight(end) * 10 < old.weight(old.messages_start, end)
        if was_brief and (is_brief or len(prompt.blocks) > len(old.blocks)):
            return False
    if is_brief:
        return unmarked < covered
    return unmarked < covered * 2 or (question * 4 > unmarked and peers < 2)


def _message_of(prompt: Prompt, at: int) -> str:
    return prompt.blocks[at].path.partition(".")[0]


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
        (tokens_through(call, prompt, breakpoint.end) for breakpoint in prompt.breakpoints if breakpoint.end <= end),
        default=0,
    )
    return tokens if tokens * ESTIMATE_MARGIN >= (rules.minimum or 0) else 0
