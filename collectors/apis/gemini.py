"""Gemini's generateContent, as sent or as its Python SDK dumps it in snake case."""

from msgspec import Struct

from cachetop.collectors.apis.base import Count, Json, Response, checked, inclusive_usage, label, tier
from cachetop.domain.records import Details


class _Bill(Struct, rename="camel"):
    prompt_token_count: Count = None
    cached_content_token_count: Count = None
    candidates_token_count: Count = None
    thoughts_token_count: Count = None
    tool_use_prompt_token_count: Count = None
    service_tier: str | None = None
    traffic_type: str | None = None


def _camel_keys(members: Json) -> Json:
    def camel(name: str) -> str:
        first, *rest = name.split("_")
        return first + "".join(word.title() for word in rest)

    return {camel(name): value for name, value in members.items()}


def is_body(body: Json) -> bool:
    usage = body.get("usageMetadata") or body.get("usage_metadata")
    return isinstance(usage, dict) and is_usage(usage)


def is_usage(usage: Json) -> bool:
    return "promptTokenCount" in usage or "prompt_token_count" in usage


def is_event(event: Json) -> bool:
    return "usageMetadata" in event or "candidates" in event or is_body(event)


def read_body(body: Json) -> Response:
    body = _camel_keys(body)
    bill = checked(_camel_keys(checked(body.get("usageMetadata") or body.get("usage") or {}, Json)), _Bill)
    output = (bill.candidates_token_count or 0) + (bill.thoughts_token_count or 0)
    # The cached count is absent on a miss.
    usage = inclusive_usage(bill.prompt_token_count, bill.cached_content_token_count or 0, None, output)
    return Response(
        api="gemini",
        usage=None if bill.prompt_token_count is None else usage,
        id=label(body.get("responseId")),
        model=label(body.get("modelVersion")),
        created=body.get("createTime"),
        provider="vertex" if bill.traffic_type else None,
        details=Details(
            tier=tier(bill.service_tier or bill.traffic_type),
            server_tools=bool(bill.tool_use_prompt_token_count),
        ),
    )


def read_events(events: list[Json]) -> Response:
    """Each chunk holds the running total."""
    return read_body(next(filter(is_body, reversed(events)), events[0]))
