"""Anthropic Messages, also as Bedrock's InvokeModel and Vertex serve it."""

from typing import Any

from msgspec import Struct, ValidationError

from cachetop.collectors.apis.base import Count, Json, Response, checked, dig, label, milliseconds, objects, tier
from cachetop.collectors.apis.counts import Counts, read_counts
from cachetop.collectors.apis.refusals import NO_CATEGORY, with_refusals
from cachetop.collectors.wire import assembly
from cachetop.domain.calls.records import NO_DETAILS, Details, Pass, Provider, Usage

_CAUSES = ("model_changed", "system_changed", "tools_changed", "messages_changed")
_SERVER_BLOCKS = ("server_tool_use", "mcp_tool_use")
_PLATFORMS: dict[str, Provider] = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_BEDROCK_METRICS = "amazon-bedrock-invocationMetrics"


class _Writes(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class _Counts(Struct, gc=False):
    input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: _Writes | None = None
    output_tokens: Count = None

    def usage(self) -> Usage:
        read, write, split = self.cache_read_input_tokens, self.cache_creation_input_tokens, self.cache_creation
        hour, by_ttl = 0, None
        if split is not None:
            hour = split.ephemeral_1h_input_tokens or 0
            by_ttl = hour + (split.ephemeral_5m_input_tokens or 0)
        write = by_ttl if write is None else write
        reported = read is not None or write is not None
        write = write or 0
        # The split can be stale, so the total rules.
        return Usage(
            self.input_tokens or 0,
            read or 0,
            write,
            self.output_tokens or 0,
            hour if hour < write else write,
            reported,
            by_ttl == write > 0,
        )


class _Iteration(_Counts, gc=False):
    type: str = "message"
    model: str | None = None


class _ServerTools(Struct, gc=False):
    web_search_requests: Count = None
    web_fetch_requests: Count = None


class Bill(_Counts, gc=False):
    """The `usage` object."""

    iterations: list[_Iteration] | None = None
    server_tool_use: _ServerTools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    def total(self) -> Usage:
        if self.input_tokens is None and not self.iterations:
            raise ValidationError("usage has no input_tokens")
        if not self.iterations or (len(self.iterations) == 1 and self.iterations[0].type == "message"):
            return self.usage()
        parts = [iteration.usage() for iteration in self.iterations]
        return Usage(
            uncached=sum(part.uncached for part in parts),
            read=sum(part.read for part in parts),
            write=sum(part.write for part in parts),
            output=sum(part.output for part in parts),
            write_1h=sum(part.write_1h for part in parts),
            reported=any(part.reported for part in parts),
        )

    def details(self, diagnostics: object, context_management: object, ran_tools: bool = False) -> Details:
        tools, iterations = self.server_tool_use, self.iterations or ()
        searches = (tools and tools.web_search_requests) or 0
        is_plain = not iterations or (len(iterations) == 1 and iterations[0].type == "message")
        reason = diagnostics and dig(diagnostics, "cache_miss_reason", "type")
        other_tier = None if self.service_tier == "standard" else tier(self.service_tier)
        fast, regional = self.speed == "fast", self.inference_geo == "us"
        ran_tools = ran_tools or bool(searches or (tools and tools.web_fetch_requests))
        if is_plain and not (other_tier or fast or regional or ran_tools or context_management or reason):
            return NO_DETAILS
        return Details(
            tier=other_tier,
            fast=fast,
            regional=regional,
            web_searches=searches,
            passes=() if is_plain else tuple(Pass(part.type, part.usage(), part.model) for part in iterations),
            server_tools=ran_tools,
            context_edited=bool(context_management and dig(context_management, "applied_edits")),
            diagnosis=str(reason) if reason in _CAUSES else None,
        )


_USUAL_MEMBERS = frozenset({*Bill.__struct_fields__, "output_tokens_details"})
_USUAL_TTLS = frozenset(_Writes.__struct_fields__)


def platform_of(message_id: str | None) -> Provider | None:
    """Bedrock or Vertex, where a message's id shows it."""
    return _PLATFORMS.get(message_id[:9]) if message_id else None


def is_body(body: Json) -> bool:
    return body.get("type") == "message" and ("usage" in body or "stop_reason" in body)


def is_usage(usage: Json) -> bool:
    others = ("output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return "input_tokens" in usage and any(name in usage for name in others)


def read_body(body: Json) -> Response:
    message_id = label(body.get("id"))
    response = Response(
        api="anthropic",
        id=message_id,
        model=label(body.get("model")),
        provider=platform_of(message_id),
        content=lambda: body.get("content"),
        omits_zeros=body.get("type") == "message",
    )
    if (usage := body.get("usage")) in (None, {}):
        return response
    bill = checked(usage, Bill)
    ran_tools = any(block.get("type") in _SERVER_BLOCKS for block in objects(body.get("content")))
    response.details = bill.details(body.get("diagnostics"), body.get("context_management"), ran_tools)
    # Gateways and loggers add members of their own.
    counts = None if _is_usual(usage) else read_counts(usage, model=response.model)
    if counts is None or response.details.passes:
        counts = Counts(
            usage=bill.total(),
            stated_input=bill.input_tokens or 0,
            input_kind="exclusive",
            has_ttl=bill.cache_creation is not None,
            warnings=counts.warnings if counts else (),
            stated=counts.stated if counts else None,
        )
    if response.details.passes or body.get("stop_reason") == "refusal":
        response.details = with_refusals(
            response.details, counts.usage, body.get("stop_reason"), body.get("stop_details"), body.get("content")
        )
        if response.details.refused and "stop_details" not in body:
            counts.warnings += (NO_CATEGORY,)
    return response.billed(counts)


def _is_usual(usage: Any) -> bool:
    return usage.keys() <= _USUAL_MEMBERS and (usage.get("cache_creation") or {}).keys() <= _USUAL_TTLS


def read_events(events: list[Json]) -> Response:
    blocks = [event.get("content_block") for event in events]
    response = read_body(assembly.message_without_content(events) | {"content": blocks})
    response.content = lambda: assembly.message_content(events)
    metrics = next((event[_BEDROCK_METRICS] for event in reversed(events) if _BEDROCK_METRICS in event), None)
    response.ttft_ms = milliseconds(dig(metrics, "firstByteLatency"))
    response.duration_ms = milliseconds(dig(metrics, "invocationLatency"))
    return response
