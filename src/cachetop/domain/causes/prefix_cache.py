"""How a request is judged on a cache that matches the longest prefix, in whole units, such as Gemini's or vLLM's."""

from msgspec.structs import replace

from cachetop.domain.calls.records import Usage
from cachetop.domain.calls.verdict import MISS_TOKENS, Finding
from cachetop.domain.causes.block_size import block_size
from cachetop.domain.causes.diagnosis import Shortfall, evidence_in
from cachetop.domain.causes.loss import (
    DATA_DENSITY,
    MOST_BYTES_A_TOKEN,
    Comparison,
    Loss,
    left_in_cache,
    lowest_estimate,
    prefix_usage,
)
from cachetop.domain.causes.reasoning import tokens_before_reasoning, unread_reply
from cachetop.domain.causes.timing import cause_on_server, entry_in
from cachetop.domain.matching.index import Earlier, server_keys
from cachetop.domain.prompts.blocks import holds_media
from cachetop.domain.prompts.prompt import shared_weight
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM, TEMPLATE_OPENING, CacheRules

TEMPLATE_TOKENS = TEMPLATE_OPENING
_FAR_MORE = 4
"""A change is not to blame where this many times more went unread before it than after it, even within the slack."""


def as_billed(pair: Comparison) -> CacheRules:
    """The rules, with less slack where units cannot explain a loss.

    They cannot where what was read before is not read at all, or where enough for a miss comes again after a change.
    """
    prompt, baseline, rules = pair.prompt, pair.baseline, pair.rules
    read_before = prefix_usage(baseline.call).read if baseline.relation == "extends" and baseline.same_cache else 0
    if pair.usage.read <= TEMPLATE_TOKENS and read_before >= ASSUMED_MINIMUM:
        return replace(rules, slack=min(rules.slack, read_before - 1), minimum=min(rules.minimum or 0, read_before))
    if baseline.relation != "changed":
        return rules
    after_change = prompt.weight(0, baseline.new_end) - shared_weight(baseline.prompt, prompt)
    is_well_before = after_change * pair.usage.prompt / prompt.weight() >= MISS_TOKENS
    return replace(rules, slack=0) if is_well_before else rules


def entry_loss(pair: Comparison) -> Loss:
    """By the baseline's bill where all of it comes again. Else by an estimate, whose error is never a loss."""
    usage, baseline, end = pair.usage, pair.baseline, pair.baseline.readable_end
    if baseline.entry_end == len(baseline.prompt.blocks) and not baseline.call.details.server_tools:
        return Loss(max(0, min(left_in_cache(baseline.call, pair.rules), usage.prompt) - usage.read))
    could = _tokens_in_head(pair, pair.prompt.weight(0, end) + baseline.shared_text, end)
    is_lost = _is_clearly_unread(could, usage) and could >= (pair.rules.minimum or 0)
    return Loss(could - usage.read, True) if is_lost else Loss()


def smallest_miss(pair: Comparison) -> int:
    """A loss counts where it is large, or is the whole of a prefix that was long enough to cache."""
    if pair.usage.read <= TEMPLATE_TOKENS:
        return pair.rules.minimum or ASSUMED_MINIMUM
    return MISS_TOKENS + pair.rules.slack


def diagnose(pair: Comparison, earlier: Earlier) -> Shortfall:
    """Less than one of the server's blocks cannot be read, and so is no loss."""
    loss = entry_loss(pair)
    if loss.tokens <= pair.rules.slack:
        tokens, finding = unread_reply(pair)
        return Shortfall(Loss(tokens, True), [finding]) if tokens else Shortfall(Loss())
    neighbours = [other for key in server_keys(pair.call)[:1] for other in earlier(key)]
    block = block_size(pair.call, [*neighbours, *(other.call for other in pair.related)], pair.rules)
    evidence = evidence_in(pair, entry := entry_in(pair))
    if loss.tokens < block and not evidence.certain:
        too_short = Finding("below_minimum", inferred=True, minimum=block)
        return Shortfall(Loss()) if pair.usage.read else Shortfall(loss, [too_short])
    stopped_short = bool(evidence.changes) and _stopped_short(pair, loss, block)
    if not evidence.certain or (stopped_short and evidence.certain == evidence.changes):
        could, kept = loss.tokens + pair.usage.read, tokens_before_reasoning(pair)
        if found := cause_on_server(pair.call, entry.users[0], could, kept, pair.rules):
            evidence.timing.append(found)
    return Shortfall(loss, evidence.in_order(stopped_short=stopped_short), entry)


def _stopped_short(pair: Comparison, loss: Loss, block: int) -> bool:
    """Whether the read ended well before the first differing byte, which then cannot be what stopped it."""
    usage, prompt, rules, shared = pair.usage, pair.prompt, pair.rules, pair.baseline.shared
    # A chat template may put the system prompt before the tools, so neither vouches for the other.
    tools = prompt.weight(0, prompt.system_start) if prompt.system_start <= shared < prompt.messages_start else 0
    unchanged = _tokens_in_head(pair, shared_weight(pair.baseline.prompt, prompt) - tools, shared)
    at_least = lowest_estimate(unchanged, usage)
    if not _is_clearly_unread(unchanged, usage) or at_least < max(rules.minimum or ASSUMED_MINIMUM, block):
        return False
    shortfall, after_change = at_least - usage.read, loss.tokens + usage.read - unchanged
    is_large = shortfall >= (ASSUMED_MINIMUM if usage.read <= TEMPLATE_TOKENS else MISS_TOKENS)
    return is_large and (shortfall > max(rules.slack, block) or shortfall > after_change * _FAR_MORE)


def _tokens_in_head(pair: Comparison, weight: int, end: int) -> int:
    """The tokens in the first `weight` bytes of a prompt, which reach to block `end`.

    A file further on may hold any number of the prompt's tokens, so the head is then measured by its own bytes.
    """
    share = round(pair.usage.prompt * weight / pair.prompt.weight())
    return min(share, weight // MOST_BYTES_A_TOKEN) if any(map(holds_media, pair.prompt.blocks[end:])) else share


def _is_clearly_unread(head: int, usage: Usage) -> bool:
    """Whether a read falls short of a prompt's first tokens by more than their estimate may be out."""
    return head - usage.read > min(head, usage.prompt - head) / DATA_DENSITY
