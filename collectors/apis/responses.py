"""OpenAI Responses."""

from msgspec import Struct

from cachetop.collectors.apis.base import (
    Count,
    Json,
    Response,
    as_object,
    checked,
    dig,
    inclusive_usage,
    label,
    objects,
    tier,
)
from cachetop.domain.records import Details, Usage

_CAUSES = {
    "model_changed": "model_changed",
    "prompt_cache_key_changed": "scope_changed",
    "tools_changed": "tools_changed",
    "text_format_changed": "params_changed",
    "reasoning_effort_changed": "params_changed",
    "verbosity_changed": "params_changed",
    "service_tier_changed": "params_changed",
    "context_compacted": "compaction",
    "input_changed": "messages_changed",
}
_INCLUSIVE_SIGNS = ("input_tokens_details", "cached_input_tokens", "input_token_details")
_SERVER_ITEMS = (
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
)  # fmt: skip


class _InputDetails(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class _LangChainDetails(Struct):
    cache_read: Count = None
    cache_creation: Count = None
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class _Bill(Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    input_tokens_details: _InputDetails | None = None
    # Codex's spelling.
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    input_token_details: _LangChainDetails | None = None


def read_usage(usage: object) -> Usage:
    bill = checked(usage, _Bill)
    if langchain := bill.input_token_details:
        # Newer versions set the total to 0 where they give the writes by TTL.
        hour = langchain.ephemeral_1h_input_tokens or 0
        by_ttl = hour + (langchain.ephemeral_5m_input_tokens or 0)
        write = by_ttl if by_ttl and not langchain.cache_creation else langchain.cache_creation
        return inclusive_usage(bill.input_tokens, langchain.cache_read, write, bill.output_tokens, hour)
    cache = bill.input_tokens_details or _InputDetails(bill.cached_input_tokens, bill.cache_write_input_tokens)
    return inclusive_usage(bill.input_tokens, cache.cached_tokens, cache.cache_write_tokens, bill.output_tokens)


def diagnosis_of(body: Json) -> str | None:
    return _CAUSES.get(str(dig(body, "prompt_cache_diagnostics", "reason")))


def is_body(body: Json) -> bool:
    return body.get("object") in ("response", "response.compaction")


def is_usage(usage: Json) -> bool:
    return "input_tokens" in usage and not usage.keys().isdisjoint(_INCLUSIVE_SIGNS)


def is_event(event: Json) -> bool:
    return str(event.get("type")).startswith("response.")


def read_body(body: Json) -> Response:
    items = objects(body.get("output"))
    searches = [
        item
        for item in items
        if item.get("type") == "web_search_call" and dig(item, "action", "type") in (None, "search")
    ]
    return Response(
        api="responses",
        usage=read_usage(body["usage"]) if body.get("usage") else None,
        id=label(body.get("id")),
        model=label(body.get("model")),
        created=body.get("created_at"),
        content=lambda: items,
        details=Details(
            tier=tier(body.get("service_tier")),
            web_searches=len(searches),
            server_tools=any(item.get("type") in _SERVER_ITEMS for item in items),
            diagnosis=diagnosis_of(body),
        ),
    )


def read_events(events: list[Json]) -> Response:
    """Each change of status restates the whole response, though some servers leave its output out."""
    body = next((as_object(event["response"]) for event in reversed(events) if "response" in event), {})
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return read_body(body | {"output": body.get("output") or items})
