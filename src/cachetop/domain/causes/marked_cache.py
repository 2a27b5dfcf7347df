"""How a request is judged on a cache whose entries lie only at breakpoints, such as Anthropic's."""

import math

from msgspec.structs import replace

from cachetop.domain.calls.verdict import MISS_TOKENS
from cachetop.domain.causes.breakpoints import passing_note_finding, placement_finding, reach_findings
from cachetop.domain.causes.diagnosis import Shortfall, evidence_in
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, Comparison, Loss, lowest_estimate, prefix_usage, tokens_through
from cachetop.domain.causes.marked_reads import read_end, unread_through
from cachetop.domain.causes.timing import entry_in
from cachetop.domain.matching.entries import cached_end_of
from cachetop.domain.matching.index import Earlier
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM, CacheRules, minimum_for

TEMPLATE_TOKENS = 0
"""Nothing is read unless an entry matches."""
_AGREEMENT = 0.03
"""An estimate within this share of a billed count is of the same tokens, and the exact count is the better one."""


def as_billed(pair: Comparison) -> CacheRules:
    """The rules, with a lower minimum where either bill cached fewer tokens than the listed or assumed one."""
    cached, rules, earlier = pair.usage.cached, pair.rules, pair.baseline.call
    if earlier.model == pair.call.model:
        cached = min(cached, prefix_usage(earlier).cached or cached)
    minimum = minimum_for(rules, cached)
    return replace(rules, minimum=minimum) if minimum < minimum_for(rules, 0) else rules


def entry_loss(pair: Comparison) -> Loss:
    """By the baseline's bill where that gives the size of its entry, and else by an estimate."""
    usage, baseline, earlier = pair.usage, pair.baseline, pair.baseline.call
    if not baseline.entry_end:
        return Loss()
    if not earlier.details.server_tools:
        if baseline.entry_end == cached_end_of(earlier, baseline.prompt, pair.rules):
            return _loss_of_last_entry(pair)
        its_read = prefix_usage(earlier).read
        if its_read and not usage.read and read_end(earlier, baseline.prompt) == baseline.entry_end:
            return Loss(min(its_read, usage.prompt))
    loss = unread_through(pair, baseline.readable_end)
    return loss if loss.tokens + usage.read >= (pair.rules.minimum or 0) else Loss()


def smallest_miss(pair: Comparison) -> int:
    """A loss counts where it is large, or is the whole of a prefix that was long enough to cache."""
    return MISS_TOKENS if pair.usage.read else min(pair.rules.minimum or ASSUMED_MINIMUM, MISS_TOKENS)


def diagnose(pair: Comparison, earlier: Earlier) -> Shortfall:
    """Tokens are lost from an entry that was there, or because the breakpoints never made one."""
    loss = entry_loss(pair)
    placement, unmarked = placement_finding(pair) or (None, Loss())
    if loss.tokens <= 0:
        return Shortfall(unmarked, [placement] if placement else [])
    entry = entry_in(pair)
    certain, timing, _ = evidence = evidence_in(pair, entry)
    timing += reach_findings(pair, entry)
    if note := passing_note_finding(pair):
        edit = next((at for at, finding in enumerate(certain) if finding.cause == "messages_changed"), 0)
        # A note that was part of a lasting message has been edited out of it. One that stood alone has not.
        stood_alone = pair.baseline.prompt.blocks[pair.baseline.shared].path.endswith("[0]")
        certain.insert(edit if stood_alone else edit + 1, note)
    loses_more = not pair.prompt.breakpoints or unmarked.tokens - loss.tokens >= MISS_TOKENS
    if placement and (loses_more or (placement.cause == "breakpoint_ignored" and not timing)):
        loss = loss if certain else max(loss, unmarked)
        certain.append(placement)
    stopped_short = bool(evidence.changes) and not timing and _stopped_short(pair, loss)
    return Shortfall(loss, evidence.in_order(stopped_short=stopped_short), entry)


def _loss_of_last_entry(pair: Comparison) -> Loss:
    usage, baseline, start = pair.usage, pair.baseline, pair.prompt.messages_start
    # After a change, nothing beyond the request's own last breakpoint was there to be read.
    ceiling = usage.cached if usage.cached and baseline.relation == "changed" else usage.prompt
    billed = Loss(max(0, min(prefix_usage(baseline.call).cached, ceiling) - usage.read))
    read_another_preamble = usage.read and (
        not baseline.same_cache
        or (baseline.shared < start and usage.read * ESTIMATE_MARGIN >= tokens_through(pair.call, pair.prompt, start))
    )
    if not read_another_preamble:
        return billed
    # It read a preamble that is not the baseline's, or is counted by another tokeniser, so the two bills may not agree.
    estimate = unread_through(pair, baseline.readable_end)
    return billed if math.isclose(estimate.tokens, billed.tokens, rel_tol=_AGREEMENT) else estimate


def _stopped_short(pair: Comparison, loss: Loss) -> bool:
    """Whether most of the loss is an entry that lies before the first differing byte, and still went unread."""
    old, new = ({mark.end for mark in prompt.breakpoints} for prompt in (pair.baseline.prompt, pair.prompt))
    end = max((end for end in old & new if end <= pair.baseline.shared), default=0)
    if pair.usage.read or not end:
        return False
    unchanged = tokens_through(pair.call, pair.prompt, end)
    at_least = lowest_estimate(unchanged, pair.usage)
    return at_least >= (pair.rules.minimum or ASSUMED_MINIMUM) and at_least > loss.tokens - unchanged
