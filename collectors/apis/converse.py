"""Bedrock Converse. The model is named only in the URL, and there is no response id.

The Vercel AI SDK's usage has the same names for its input and output counts, so it is read here too.
"""

from msgspec import Struct

from cachetop.collectors.apis.base import (
    Count,
    Json,
    Response,
    Tokens,
    as_object,
    checked,
    dig,
    inclusive_usage,
    label,
    milliseconds,
    tier,
)
from cachetop.domain.records import Details, Usage

_EVENTS = {"messageStart", "contentBlockDelta", "contentBlockIndex", "messageStop", "stopReason"}


class _Write(Struct, rename="camel"):
    ttl: str | None = None
    input_tokens: Count = None


class _AiSdkDetails(Struct, rename="camel"):
    cache_read_tokens: Count = None
    cache_write_tokens: Count = None


class _Bill(Struct, rename="camel"):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    cache_read_input_token_count: Count = None
    cache_write_input_token_count: Count = None
    cache_details: list[_Write] | None = None
    # From AI SDK 6. Its earlier `cachedInputTokens` is within the input count for some providers only.
    input_token_details: _AiSdkDetails | None = None


def read_usage(usage: object) -> Usage:
    bill = checked(usage, _Bill)
    if cache := bill.input_token_details:
        hour = checked(dig(usage, "raw", "cache_creation", "ephemeral_1h_input_tokens") or 0, Tokens)
        return inclusive_usage(
            bill.input_tokens, cache.cache_read_tokens, cache.cache_write_tokens, bill.output_tokens, hour
        )
    reads = (bill.cache_read_input_tokens, bill.cache_read_input_token_count)
    writes = (bill.cache_write_input_tokens, bill.cache_write_input_token_count)
    write = writes[0] or writes[1] or 0
    hour = sum(part.input_tokens or 0 for part in bill.cache_details or () if part.ttl == "1h")
    return Usage(
        uncached=bill.input_tokens or 0,
        read=reads[0] or reads[1] or 0,
        write=write,
        output=bill.output_tokens or 0,
        write_1h=min(hour, write),
        reported=any(count is not None for count in reads + writes),
        split=sum(part.input_tokens or 0 for part in bill.cache_details or ()) == write > 0,
    )


def is_body(body: Json) -> bool:
    return "stopReason" in body and "output" in body


def is_usage(usage: Json) -> bool:
    return "inputTokens" in usage and "outputTokens" in usage


def is_event(event: Json) -> bool:
    return not _EVENTS.isdisjoint(event) or is_usage(as_object(_metadata(event).get("usage")))


def read_body(body: Json) -> Response:
    return Response(
        api="converse",
        usage=read_usage(body["usage"]) if body.get("usage") else None,
        id=label(dig(body, "ResponseMetadata", "RequestId") or dig(body, "$metadata", "requestId")),
        duration_ms=milliseconds(dig(body, "metrics", "latencyMs")),
        provider="bedrock" if "metrics" in body or is_body(body) else None,
        details=Details(
            tier=tier(dig(body, "serviceTier", "type")),
            server_tools=bool(dig(body, "usage", "serverToolUsage")),
        ),
    )


def read_events(events: list[Json]) -> Response:
    return read_body(next((part for part in map(_metadata, reversed(events)) if "usage" in part), {}))


def _metadata(event: Json) -> Json:
    """The SDKs wrap an event in its name; on the wire the name is a header."""
    return as_object(event.get("metadata", event))
