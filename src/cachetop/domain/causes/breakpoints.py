"""Causes that lie in where a request puts its breakpoints, or in their not reaching the cache."""

from cachetop.domain.calls.verdict import MISS_TOKENS, TTL_PATH, Finding
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, Comparison, Loss, prefix_usage, tokens_through
from cachetop.domain.causes.marked_reads import unread_through
from cachetop.domain.causes.timing import Entry, gap_between, positions_between
from cachetop.domain.matching.entries import deepest_entry
from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.matching.retrieval import is_chance_overlap
from cachetop.domain.prompts.params import CACHE_MODE
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import HIGHEST_MINIMUM, discards_hit

_WELL_PAST_A_READ = ESTIMATE_MARGIN**2
"""A marked part may be just what was read unless it is this many times as long: two margins, to be safe."""


def placement_finding(pair: Comparison) -> tuple[Finding, Loss] | None:
    """A repeated prefix that this request's own breakpoints keep out of the cache."""
    usage, prompt, baseline, rules = pair.usage, pair.prompt, pair.baseline, pair.rules
    if not baseline.same_cache or baseline.relation == "changed" or pair.call.details.reshaped:
        return None
    gap, end = gap_between(baseline.call, pair.call) or 0, baseline.shared
    if gap > (rules.longest_ttl or 0):
        return None
    last_marked = prompt.blocks[prompt.marked_end - 1].path if prompt.breakpoints else None
    if _passes_its_breakpoint_by(pair, gap):
        return Finding("breakpoint_ignored", path=last_marked), _unread_repeat(pair)
    if _should_have_written(pair) and (live_tokens := _live_marked_tokens(pair, gap)):
        return Finding("breakpoint_ignored", path=last_marked), Loss(live_tokens - usage.read, True)
    loss = _unread_repeat(pair)
    cacheable = loss.tokens > 0 and loss.tokens + usage.read >= (rules.minimum or 0)
    repeat_ends = prompt.blocks[min(end if baseline.shared_text else end - 1, len(prompt.blocks) - 1)].path
    if not prompt.breakpoints:
        return (Finding("no_breakpoint", path=repeat_ends), loss) if cacheable else None
    grows = baseline.relation == "extends" and len(prompt.blocks) > end
    if cacheable and grows and prompt.marked_end < end and prompt.marked_end <= baseline.prompt.marked_end:
        return Finding("breakpoint_stuck", path=last_marked), loss
    if not usage.cached and _is_below_minimum(pair):
        return Finding("below_minimum", path=last_marked), loss
    if not cacheable or baseline.relation != "shares" or _is_by_chance(pair, loss):
        return None
    if prompt.marked_end <= end:
        return Finding("no_breakpoint", path=repeat_ends), loss
    text = ".text" if baseline.shared_text else ""
    return Finding("breakpoint_too_late", path=repeat_ends + text, offset=baseline.shared_text or None), loss


def reach_findings(pair: Comparison, entry: Entry) -> list[Finding]:
    """Why an unchanged entry lies out of reach of this request's breakpoints, if it does."""
    prompt, rules, end = pair.prompt, pair.rules, pair.baseline.entry_end
    if pair.baseline.relation == "changed" or pair.call.details.reshaped:
        return []
    following = next((breakpoint for breakpoint in prompt.breakpoints if breakpoint.end >= end), None)
    if following is None:
        return [Finding("breakpoint_stuck" if prompt.breakpoints else "no_breakpoint")]
    if following.end != end and is_explicit(prompt):
        return [Finding("no_breakpoint", path=prompt.blocks[end - 1].path)]
    if rules.lookback and positions_between(prompt, end, following.end, rules) >= rules.lookback:
        return [Finding("lookback_exceeded", path=prompt.blocks[end - 1].path)]
    is_raised = discards_hit(entry.ttl, following.ttl) and not entry.is_cut_short
    return [Finding("params_changed", path=TTL_PATH)] if is_raised else []


def passing_note_finding(pair: Comparison) -> Finding | None:
    """The breakpoint lies on notes that close every request and stay out of the history. It belongs before them."""
    prompt, old, shared = pair.prompt, pair.baseline.prompt, pair.baseline.shared
    in_messages = pair.baseline.relation == "changed" and old.messages_start < shared < len(prompt.blocks)
    if not in_messages or pair.call.details.reshaped or prompt.blocks[shared].role != "assistant":
        return None
    notes = old.blocks[shared:]
    last_turn = prompt.blocks[-len(notes) - 1 :]
    come_again = [(block.role, block.kind) for block in last_turn[1:]] == [(block.role, block.kind) for block in notes]
    are_marked = deepest_entry(old, shared, pair.rules) < shared < old.marked_end
    if come_again and are_marked and not holds_a_reply(last_turn):
        return Finding("breakpoint_too_late", path=last_turn[0].path)
    return None


def is_explicit(prompt: Prompt) -> bool:
    """Whether OpenAI is told to place no breakpoint of its own. It then looks only at those that the request has."""
    return CACHE_MODE in prompt.params


def _passes_its_breakpoint_by(pair: Comparison, gap: float) -> bool:
    """Whether a turn marks new content and writes none of it, while its read stays where the last turn's did."""
    usage, baseline = pair.usage, pair.baseline
    marks_new = baseline.relation == "extends" and pair.prompt.marked_end > baseline.shared
    stands_still = not usage.write and 0 < usage.read == prefix_usage(baseline.call).cached
    shows_writes = not pair.rules.at_least and not pair.call.details.server_tools
    return marks_new and stands_still and shows_writes and gap <= (pair.rules.ttl or 0)


def _should_have_written(pair: Comparison) -> bool:
    """Whether the request marks a prefix that is surely long enough, and its bill shows no write."""
    usage, prompt, rules = pair.usage, pair.prompt, pair.rules
    # OpenAI places a breakpoint of its own, and not every log of its usage has the writes.
    own_breakpoints = len(prompt.breakpoints) - bool(rules.at_least and prompt.automatic_ttl)
    if usage.write or own_breakpoints < 1 or pair.call.details.server_tools:
        return False
    marked = usage.prompt * prompt.weight(0, prompt.marked_end) / prompt.weight()
    at_least = marked if prompt.marked_end == len(prompt.blocks) else marked / ESTIMATE_MARGIN
    if usage.read:
        return at_least >= usage.read * _WELL_PAST_A_READ + MISS_TOKENS
    return at_least >= (rules.minimum or HIGHEST_MINIMUM)


def _live_marked_tokens(pair: Comparison, gap: float) -> int:
    """The size of the entry that the baseline asked for, where that would be alive and is more than was read."""
    usage, prompt, old = pair.usage, pair.prompt, pair.baseline.prompt
    limit = min(pair.baseline.shared, prompt.marked_end)
    end = max((mark.end for mark in old.breakpoints if mark.end <= limit and gap <= mark.ttl), default=0)
    if end == len(old.blocks):
        tokens, more_than_read = min(prefix_usage(pair.baseline.call).prompt, usage.prompt), usage.read + 1.0
    else:
        tokens = round(usage.prompt * prompt.weight(0, end) / prompt.weight())
        more_than_read = usage.read * ESTIMATE_MARGIN
    return tokens if tokens >= max(pair.rules.minimum or 0, more_than_read) else 0


def _unread_repeat(pair: Comparison) -> Loss:
    usage, baseline = pair.usage, pair.baseline
    if baseline.relation == "extends" and not baseline.call.details.server_tools:
        return Loss(max(0, min(prefix_usage(baseline.call).prompt, usage.prompt) - usage.read), True)
    return unread_through(pair, baseline.shared, baseline.shared_text)


def _is_below_minimum(pair: Comparison) -> bool:
    marked = tokens_through(pair.call, pair.prompt, pair.prompt.marked_end)
    return min(pair.usage.prompt, marked / ESTIMATE_MARGIN) < (pair.rules.minimum or 0)


def _is_by_chance(pair: Comparison, loss: Loss) -> bool:
    """Whether a repeat is only passages that happen to recur, after a head that was read or is long enough to be."""
    usage, prompt, head = pair.usage, pair.prompt, pair.usage.read
    if not head:
        ends = (mark.end for mark in prompt.breakpoints if mark.end <= pair.baseline.shared)
        marked = max((tokens_through(pair.call, prompt, end) for end in ends), default=0)
        head = marked if marked * ESTIMATE_MARGIN >= (pair.rules.minimum or 0) else 0
    shared = usage.read + loss.tokens
    return bool(head) and is_chance_overlap(
        prompt, pair.baseline, pair.related, head=head, repeat=shared - head, rest=usage.prompt - shared
    )
