"""How many tokens a request could have read and did not."""

import math
from typing import NamedTuple

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.verdict import MISS_TOKENS
from cachetop.domain.matching.baseline import Baseline, cached_end_of
from cachetop.domain.prompts.blocks import holds_media
from cachetop.domain.prompts.prompt import Prompt, shared_weight
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM, CacheRules

TEMPLATE_TOKENS = 64
"""A prefix cache reads the chat template's opening even when the prompt shares nothing."""
ESTIMATE_MARGIN = 1.15
"""How far a count that is estimated from bytes may be out."""
_MOST_BYTES_A_TOKEN = 5
_ANSWERS = ("message", "fallback_message")


class Loss(NamedTuple):
    """Tokens that went unread, and whether the count is estimated from bytes."""

    tokens: int = 0
    estimated: bool = False


def prefix_usage(call: Call) -> Usage:
    """The counts that describe the prompt itself: of several passes, the last one over it."""
    assert call.usage is not None
    if not call.details.passes:
        return call.usage
    return next((each.usage for each in reversed(call.details.passes) if each.kind in _ANSWERS), call.usage)


def left_in_cache(call: Call, rules: CacheRules) -> int:
    """The tokens that a call left cached. A longest-prefix cache that reports no writes keeps the whole prompt."""
    usage = prefix_usage(call)
    if rules.marked or usage.write:
        return usage.cached
    return usage.prompt if usage.prompt >= (rules.minimum or 0) else 0


def tokens_through(call: Call, prompt: Prompt, end: int) -> int:
    """The tokens in the first `end` blocks, estimated from their share of the bytes."""
    usage = prefix_usage(call)
    if usage.cached and end <= prompt.marked_end and (usage.write or not prompt.automatic_ttl):
        return round(usage.cached * prompt.weight(0, end) / prompt.weight(0, prompt.marked_end))
    return round(usage.prompt * prompt.weight(0, end) / prompt.weight())


def tokens_in_head(call: Call, prompt: Prompt, weight: int, end: int) -> int:
    """The tokens in the first `weight` bytes of a prompt, which reach to block `end`, on a longest-prefix cache.

    A file further on may hold any number of the prompt's tokens, so the head is then measured by its own bytes.
    """
    share = round(prefix_usage(call).prompt * weight / prompt.weight())
    return min(share, weight // _MOST_BYTES_A_TOKEN) if any(map(holds_media, prompt.blocks[end:])) else share


def estimate_noise(usage: Usage, head: int) -> float:
    """How far an estimate of a prompt's first tokens may be out, since prose and data differ in bytes to the token."""
    return min(head, usage.prompt - head) / 2 if usage.read > TEMPLATE_TOKENS else 0


def entry_loss(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> Loss:
    """The shortfall against what the baseline left in the cache."""
    earlier, usage = baseline.call, prefix_usage(call)
    whole = baseline.entry_end == cached_end_of(earlier, baseline.prompt, rules)
    if rules.marked and not baseline.entry_end:
        return Loss()
    if whole and not earlier.details.server_tools:
        # After a change, nothing beyond the request's own last breakpoint was there to be read.
        ceiling = usage.cached if rules.marked and usage.cached and baseline.relation == "changed" else usage.prompt
        billed_loss = Loss(max(0, min(left_in_cache(earlier, rules), ceiling) - usage.read))
        if usage.read and (not baseline.same_cache or _read_another_preamble(call, prompt, baseline)):
            # It read a variant of its own, and the baseline's bill is for another preamble or tokeniser.
            own = unread_through(call, prompt, (baseline.readable_end, 0), baseline, rules)
            agree = math.isclose(own.tokens, billed_loss.tokens, rel_tol=0.03)
            return own if rules.marked and not agree else billed_loss
        return billed_loss
    billed = prefix_usage(earlier).read
    is_plain = rules.marked and not usage.read and not earlier.details.server_tools
    if is_plain and billed and read_end(earlier, baseline.prompt, None) == baseline.entry_end:
        return Loss(min(billed, usage.prompt))  # The baseline read that very entry, so its bill gives the size.
    text = 0 if rules.marked else baseline.shared_text
    loss = unread_through(call, prompt, (baseline.readable_end, text), baseline, rules)
    return loss if loss.tokens + usage.read >= (rules.minimum or 0) else Loss()


def _read_another_preamble(call: Call, prompt: Prompt, baseline: Baseline) -> bool:
    start = prompt.messages_start
    return baseline.shared < start and prefix_usage(call).read * ESTIMATE_MARGIN >= tokens_through(call, prompt, start)


def unread_through(call: Call, prompt: Prompt, reach: tuple[int, int], baseline: Baseline, rules: CacheRules) -> Loss:
    """The unread tokens in some blocks and bytes more, estimated so that an error is never taken for a loss."""
    usage = prefix_usage(call)
    end, text = reach
    if not rules.marked:
        could = tokens_in_head(call, prompt, prompt.weight(0, end) + text, end)
        return Loss(could - usage.read, True) if could - usage.read > estimate_noise(usage, could) else Loss()
    start = read_end(call, prompt, baseline)
    if start > end:
        return Loss()
    within_marks = usage.cached and start < prompt.marked_end >= end + bool(text)
    unread, stop = (usage.write, prompt.marked_end) if within_marks else (usage.prompt - usage.read, None)
    return Loss(round(unread * (prompt.weight(start, end) + text) / max(1, prompt.weight(start, stop))), True)


def read_end(call: Call, prompt: Prompt, baseline: Baseline | None) -> int:
    """How many blocks the billed read covers. A read ends at an entry, so it is the nearest possible one."""
    read = prefix_usage(call).read
    if not read:
        return 0
    stops = {*(breakpoint.end for breakpoint in prompt.breakpoints), *prompt.turn_ends(8)}
    if prompt.automatic_ttl and prompt.messages_start:
        stops.add(prompt.messages_start)  # A server that places breakpoints also puts one after the instructions.
    if baseline:
        stops.update(breakpoint.end for breakpoint in baseline.prompt.breakpoints if breakpoint.end <= baseline.shared)
    if len(stops) == 1:
        return stops.pop()
    return min(
        stops or {len(prompt.blocks)},
        key=lambda end: (abs(math.log(max(1, tokens_through(call, prompt, end)) / read)), -end),
    )


def slack_against(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> int:
    """What a healthy read may fall short by. Nothing, where a change lies well before the end of the repeat."""
    if not rules.slack or baseline.relation != "changed":
        return rules.slack
    after_change = prompt.weight(0, baseline.new_end) - shared_weight(baseline.prompt, prompt)
    return 0 if after_change * prefix_usage(call).prompt / prompt.weight() >= MISS_TOKENS else rules.slack


def is_miss(loss: Loss, call: Call, rules: CacheRules) -> bool:
    """Whether a loss counts: it is large, or it is the whole of a prefix that was long enough to cache."""
    if prefix_usage(call).read <= (0 if rules.marked else TEMPLATE_TOKENS):
        return loss.tokens >= min(rules.minimum or ASSUMED_MINIMUM, MISS_TOKENS if rules.marked else math.inf)
    return loss.tokens >= MISS_TOKENS + rules.slack
