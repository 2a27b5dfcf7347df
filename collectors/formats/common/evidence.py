"""Corrects or qualifies a response's counts by what its request and the rest of its source show."""

from msgspec.structs import replace

from cachetop.collectors.apis.base import Response
from cachetop.collectors.apis.counts import Counts
from cachetop.collectors.formats.common.base import Context, remember
from cachetop.domain.calls.records import Usage
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import ONE_HOUR, TWELVE_HOURS

_MEMORY = "input counts"
_MODELS_KEPT = 32
_EXCLUSIVE, _TIGHT = -1, 0
"""What a model's records have shown. A larger number counts those that leave the question open."""
_CLOSING_TOKENS = 16
"""What follows a last breakpoint is a few tokens of framing."""
_OPEN_RECORDS_BEFORE_WARNING = 4


def settled_usage(
    response: Response, model: str | None, prompt: Prompt | None, context: Context, *, from_vendor: bool
) -> Usage | None:
    """The usage to bill. `from_vendor` says that no gateway stood between the vendor and the log."""
    usage, counts = response.usage, response.counts
    if usage is None or counts is None:
        return usage
    for warning in counts.warnings:
        context.warn(warning)
    if not usage.reported and (response.omits_zeros or "gemini" in (model or "").lower()):
        return replace(usage, reported=True)  # A wrapper round Gemini has no count to pass on after a miss.
    if not usage.cached or response.details.passes:
        return usage
    is_claude = "claude" in (model or "")
    if is_claude and not counts.has_writes:
        context.warn("some usage of Claude has no count of cache writes, so writes and spend may be too low")
    is_settled = from_vendor if counts.input_kind == "exclusive" else counts.input_kind == "inclusive" and not is_claude
    if not is_settled:
        usage = _counted_once(usage, counts, model or "", context)
    if usage.write and prompt and not counts.has_ttl:
        usage = _with_asked_ttls(usage, prompt, is_claude, context)
    return usage


def _counted_once(usage: Usage, counts: Counts, model: str, context: Context) -> Usage:
    """Gateways and loggers mix up the two ways to count input: with the cached tokens, and without."""
    shown = context.memory.setdefault(_MEMORY, {})
    key, rest = model[:100], counts.stated_input - usage.cached
    if rest < 0 and shown.get(key) != _EXCLUSIVE:
        remember(shown, key, _EXCLUSIVE, _MODELS_KEPT)
    if shown.get(key) == _EXCLUSIVE:
        return usage if usage.uncached == counts.stated_input else replace(usage, uncached=counts.stated_input)
    if counts.input_kind == "unknown":
        context.warn("the log does not show whether its input counts include the cached tokens: they are taken to")
    if counts.input_kind != "exclusive":
        return usage
    is_claude, still_open = "claude" in model, shown.get(key, _TIGHT)
    if (rest <= _CLOSING_TOKENS < usage.cached and still_open == _TIGHT) or (
        counts.total_is_inclusive and not is_claude
    ):
        context.warn("the input counts include the cached tokens, against the API's rule: they are counted once")
        return replace(usage, uncached=rest)
    remember(shown, key, still_open + 1, _MODELS_KEPT)
    if counts.total_is_inclusive or (still_open >= _OPEN_RECORDS_BEFORE_WARNING and model and not is_claude):
        context.warn("the input counts may include the cached tokens, which would then be counted twice")
    return usage


def _with_asked_ttls(usage: Usage, prompt: Prompt, is_claude: bool, context: Context) -> Usage:
    """Where the bill does not split its writes by TTL, as through a router, the request's breakpoints do."""
    ttl = ONE_HOUR if is_claude else TWELVE_HOURS
    end = max((mark.end for mark in prompt.breakpoints if mark.ttl == ttl), default=0)
    if not end:
        return usage
    long = usage.write
    if end < prompt.marked_end:  # The longer TTL comes first.
        tokens = usage.cached * prompt.weight(0, end) // (prompt.weight(0, prompt.marked_end) or 1)
        long = min(long, max(0, tokens - usage.read))
        if usage.read and long < usage.read / 10:  # Within the estimate's error, the read covered that part.
            return usage
        context.warn("some writes have two TTLs and no split in their usage: the split is estimated from the request")
    return replace(usage, write_1h=long) if is_claude else replace(usage, write_12h=long)
