"""Bedrock Converse. The model is named only in the URL, and there is no response id.

The Vercel AI SDK's usage has the same names for its input and output counts, so it is read here too.
"""

from cachetop.collectors.apis.base import Json, Response, dig, label, milliseconds, tier
from cachetop.collectors.apis.counts import read_counts
from cachetop.domain.calls.records import Details

_TIERS = (("serviceTier", "type"), ("performanceConfig", "latency"), ("usage", "serviceTier"))


def is_body(body: Json) -> bool:
    return "stopReason" in body and "output" in body


def is_usage(usage: Json) -> bool:
    return "inputTokens" in usage and "outputTokens" in usage


def read_body(body: Json) -> Response:
    latency = dig(body, "metrics", "latencyMs")
    response = Response(
        api="converse",
        id=label(dig(body, "ResponseMetadata", "RequestId") or dig(body, "$metadata", "requestId")),
        duration_ms=milliseconds(latency),
        provider="bedrock" if latency is not None or is_body(body) else None,
        details=Details(
            tier=next(filter(None, (tier(dig(body, *path)) for path in _TIERS)), None),
            server_tools=bool(dig(body, "usage", "serverToolUsage")),
        ),
    )
    return response.billed(read_counts(body["usage"], model=label(body.get("model"))) if body.get("usage") else None)
