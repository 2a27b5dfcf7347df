"""The counts from which a loss is worked out, on either kind of cache."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import CacheRules

ESTIMATE_MARGIN = 1.15
"""A count that is estimated from bytes may be out by this factor, either way."""
DATA_DENSITY = 2
"""Data has up to this many times the tokens a byte of prose, so at worst a part's estimate is out by this factor."""
MOST_BYTES_A_TOKEN = 5
"""Plain prose has about four, so a part that is measured by this is not overstated."""
_ANSWERS = ("message", "fallback_message")


class Loss(NamedTuple):
    """Tokens that went unread, and whether the count is estimated from bytes."""

    tokens: int = 0
    estimated: bool = False


class Comparison(Struct, gc=False):
    """A request, set against one earlier request."""

    call: Call
    prompt: Prompt
    usage: Usage
    """The call's `prefix_usage`."""
    baseline: Baseline
    rules: CacheRules
    related: Sequence[Baseline] = ()
    """All the earlier requests that it repeats in some part."""


def prefix_usage(call: Call) -> Usage:
    """The counts that describe the prompt itself: of several passes, the last one over it."""
    assert call.usage is not None
    if not call.details.passes:
        return call.usage
    return next((step.usage for step in reversed(call.details.passes) if step.kind in _ANSWERS), call.usage)


def left_in_cache(call: Call, rules: CacheRules) -> int:
    """The tokens that a call left cached. A longest-prefix cache that reports no writes keeps the whole prompt."""
    usage = prefix_usage(call)
    if rules.marked or usage.write:
        return usage.cached
    return usage.prompt if usage.prompt >= (rules.minimum or 0) else 0


def reads_all_of(usage: Usage, earlier: Call, rules: CacheRules) -> bool:
    """Whether a bill's read is just what an earlier call left."""
    return bool(usage.read) and 0 <= left_in_cache(earlier, rules) - usage.read <= rules.slack


def tokens_through(call: Call, prompt: Prompt, end: int) -> int:
    """The tokens in the first `end` blocks, estimated from their share of the bytes."""
    usage = prefix_usage(call)
    if usage.cached and end <= prompt.marked_end and (usage.write or not prompt.automatic_ttl):
        return round(usage.cached * prompt.weight(0, end) / prompt.weight(0, prompt.marked_end))
    return round(usage.prompt * prompt.weight(0, end) / prompt.weight())


def lowest_estimate(head: int, usage: Usage) -> float:
    """The fewest tokens that an estimated head may have. Near the prompt's end, the little that follows bounds it."""
    return max(head / ESTIMATE_MARGIN, usage.prompt - (usage.prompt - head) * DATA_DENSITY)
