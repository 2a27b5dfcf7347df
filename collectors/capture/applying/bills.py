"""The input tokens that a response was billed for, in the four APIs that plans edit."""

from typing import Any, NamedTuple

from cachetop.collectors.wire.streams import Json


class Bill(NamedTuple):
    prompt: int
    """All of them, cached or not."""
    read: int
    write: int | None
    """None where a gateway does not say."""
    long_write: int | None = None
    """The writes at the longer TTL, where the response splits them."""


def bill_in(reply: Json) -> Bill | None:
    """None where the response does not say what was read from the cache."""
    usage = reply.get("usage")
    if (uncached := _count(usage, "inputTokens")) is not None:
        read, write = _count(usage, "cacheReadInputTokens") or 0, _count(usage, "cacheWriteInputTokens") or 0
        return Bill(uncached + read + write, read, write)
    hourly = _count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    if reply.get("type") == "message" and (uncached := _count(usage, "input_tokens")) is not None:
        read, write = _count(usage, "cache_read_input_tokens") or 0, _count(usage, "cache_creation_input_tokens") or 0
        return Bill(uncached + read + write, read, write, hourly)
    name = "input_tokens" if _count(usage, "prompt_tokens") is None else "prompt_tokens"
    prompt, details = _count(usage, name), f"{name}_details"
    reads = _stated(_count(usage, details, "cached_tokens"), _count(usage, "cache_read_input_tokens"))
    writes = _stated(
        _count(usage, details, "cache_write_tokens"),
        _count(usage, details, "cache_creation_tokens"),
        _count(usage, "cache_creation_input_tokens"),
    )
    if prompt is None or (reads is None and writes is None):
        return None
    cached = (reads or 0) + (writes or 0)
    # Some gateways leave the cached tokens out of the prompt's count.
    return Bill(prompt if cached <= prompt else prompt + cached, reads or 0, writes, hourly)


def _count(value: Any, *keys: str) -> int | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is int and 0 <= value < 2**32 else None


def _stated(*counts: int | None) -> int | None:
    """Gateways repeat a count under several names, and leave some at 0."""
    return max((count for count in counts if count is not None), default=None)
