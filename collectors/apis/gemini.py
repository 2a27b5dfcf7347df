"""Gemini's generateContent, as sent or as its Python SDK dumps it in snake case."""

from cachetop.collectors.apis.base import Json, Response, checked, label, tier
from cachetop.collectors.apis.counts import Counts, read_counts
from cachetop.domain.calls.records import Details


def is_body(body: Json) -> bool:
    usage = body.get("usageMetadata") or body.get("usage_metadata")
    return isinstance(usage, dict) and is_usage(usage)


def is_usage(usage: Json) -> bool:
    return "promptTokenCount" in usage or "prompt_token_count" in usage


def read_bill(usage: object) -> Counts | None:
    """The counts of either of Gemini's APIs, which leave the cached count out on a miss."""
    return read_counts({"cached_tokens": 0} | checked(usage, Json), "inclusive")


def read_body(body: Json) -> Response:
    bill = checked(body.get("usageMetadata") or body.get("usage_metadata") or body.get("usage") or {}, Json)
    traffic = bill.get("trafficType") or bill.get("traffic_type")
    response = Response(
        api="gemini",
        id=label(body.get("responseId") or body.get("response_id")),
        model=label(body.get("modelVersion") or body.get("model_version")),
        created=body.get("createTime") or body.get("create_time"),
        provider="vertex" if traffic else None,
        details=Details(tier=tier(bill.get("serviceTier") or bill.get("service_tier")) or tier(traffic)),
    )
    return response.billed(read_bill(bill))
