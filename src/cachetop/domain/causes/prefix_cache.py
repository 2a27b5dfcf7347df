"""How a request is judged on a cache that matches the longest prefix, in whole units, such as Gemini's or vLLM's."""

from msgspec.structs import replace

from cachetop.domain.calls.records import Usage
from cachetop.domain.calls.verdict import MISS_TOKENS, Finding
from cachetop.domain.causes.block_size import block_size
from cachetop.domain.causes.diagnosis import Shortfall, evidence_in
from cachetop.domain.causes.loss import DATA_DENSITY, Comparison, Loss, left_in_cache, lowest_estimate
from cachetop.domain.causes.timing import entry_in
from cachetop.domain.matching.index import Earlier, server_keys
from cachetop.domain.prompts.blocks import holds_media
from cachetop.domain.prompts.prompt import shared_weight
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM, CacheRules

TEMPLATE_TOKENS = 64
"""A read of up to so many tokens may be only the chat template's opening, which every prompt shares."""
_MOST_BYTES_A_TOKEN = 5
"""Plain prose has about four, so a head that is measured by this is not overstated."""
_FAR_MORE = 4
"""A change is not to blame where this many times more went unread before it than after it, even within the slack."""


def as_billed(pair: Comparison) -> CacheRules:
    """The rules, with no slack where enough for a miss is sent again after a change: units do not explain that."""
    prompt, baseline = pair.prompt, pair.baseline
    if baseline.relation != "changed":
        return pair.rules
    after_change = prompt.weight(0, baseline.new_end) - shared_weight(baseline.prompt, prompt)
    is_well_before = after_change * pair.usage.prompt / prompt.weight() >= MISS_TOKENS
    return replace(pair.rules, slack=0) if is_well_before else pair.rules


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
        return Shortfall(Loss())
    neighbours = [other for key in server_keys(pair.call)[:1] for other in earlier(key)]
    block = block_size(pair.call, [*neighbours, *(other.call for other in pair.related)], pair.rules)
    evidence = evidence_in(pair, entry := entry_in(pair))
    if loss.tokens < block and not evidence.certain:
        too_short = Finding("below_minimum", inferred=True, minimum=block)
        return Shortfall(Loss()) if pair.usage.read else Shortfall(loss, [too_short])
    stopped_short = bool(evidence.changes) and _stopped_short(pair, loss, block)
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
    return min(share, weight // _MOST_BYTES_A_TOKEN) if any(map(holds_media, pair.prompt.blocks[end:])) else share


def _is_clearly_unread(head: int, usage: Usage) -> bool:
    """Whether a read falls short of a prompt's first tokens by more than their estimate may be out."""
    return head - usage.read > min(head, usage.prompt - head) / DATA_DENSITY
