"""OpenAI Responses and Realtime. Some agents and frameworks spell their usage in much the same way."""

from cachetop.collectors.apis.base import Json, Response, dig, label, objects, tier
from cachetop.collectors.apis.counts import read_counts
from cachetop.domain.calls.records import Details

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


def diagnosis_of(body: Json) -> str | None:
    """The API's own reason for a miss, as one of our causes."""
    return _CAUSES.get(str(dig(body, "prompt_cache_diagnostics", "reason")))


def is_body(body: Json) -> bool:
    return body.get("object") in ("response", "response.compaction", "realtime.response")


def is_usage(usage: Json) -> bool:
    return "input_tokens" in usage and not usage.keys().isdisjoint(_INCLUSIVE_SIGNS)


def read_body(body: Json) -> Response:
    items = objects(body.get("output"))
    searches = [
        item
        for item in items
        if item.get("type") == "web_search_call" and dig(item, "action", "type") in (None, "search")
    ]
    model = label(body.get("model"))
    response = Response(
        api="responses",
        id=label(body.get("id")),
        model=model,
        created=body.get("created_at"),
        content=lambda: items,
        details=Details(
            tier=tier(body.get("service_tier") or dig(body, "usage", "service_tier")),
            web_searches=len(searches),
            server_tools=any(item.get("type") in _SERVER_ITEMS for item in items),
            diagnosis=diagnosis_of(body),
        ),
        background=body.get("background") is True,
        pending=body.get("background") is True and body.get("status") in ("queued", "in_progress"),
    )
    return response.billed(read_counts(body["usage"], model=model) if body.get("usage") else None)
