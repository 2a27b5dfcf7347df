"""Gemini's Interactions API."""

from cachetop.collectors.apis.base import Json, Response, label, tier
from cachetop.collectors.apis.gemini import read_bill
from cachetop.domain.calls.records import Details


def is_body(body: Json) -> bool:
    usage = body.get("usage")
    # Other logs have running totals under the same names, but no status.
    return body.get("object") == "interaction" or (
        isinstance(usage, dict) and "total_input_tokens" in usage and "id" in body and body.get("status") == "completed"
    )


def is_usage(usage: Json) -> bool:
    return "total_input_tokens" in usage and ("total_thought_tokens" in usage or "input_tokens_by_modality" in usage)


def read_body(body: Json) -> Response:
    response = Response(
        api="interactions",
        id=label(body.get("id")),
        model=label(body.get("model") or body.get("agent")),
        created=body.get("created"),
        details=Details(tier=tier(body.get("service_tier"))),
        content=lambda: body.get("steps") or body.get("outputs"),
        pending=body.get("status") in ("queued", "in_progress"),
    )
    return response.billed(read_bill(body["usage"]) if body.get("usage") else None)
