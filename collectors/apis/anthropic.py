"""Anthropic Messages, also as Bedrock's InvokeModel and Vertex serve it."""

from contextlib import suppress

from msgspec import Struct, ValidationError

from cachetop.collectors.apis.base import (
    Count,
    Json,
    Response,
    as_object,
    checked,
    dig,
    label,
    milliseconds,
    objects,
    tier,
)
from cachetop.domain.jsontext import ANY, decode
from cachetop.domain.records import Details, Pass, Provider, Usage

_EVENTS = (
    "message_start", "message_delta", "message_stop", "ping",
    "content_block_start", "content_block_delta", "content_block_stop",
)  # fmt: skip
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

    def details(
        self, diagnostics: object, context_management: object, ran_tools: bool = False, client: str | None = None
    ) -> Details:
        tools, iterations = self.server_tool_use, self.iterations or ()
        searches = (tools and tools.web_search_requests) or 0
        is_plain = not iterations or (len(iterations) == 1 and iterations[0].type == "message")
        reason = diagnostics and dig(diagnostics, "cache_miss_reason", "type")
        return Details(
            tier=None if self.service_tier == "standard" else tier(self.service_tier),
            fast=self.speed == "fast",
            regional=self.inference_geo == "us",
            web_searches=searches,
            passes=() if is_plain else tuple(Pass(part.type, part.usage(), part.model) for part in iterations),
            server_tools=ran_tools or bool(searches or (tools and tools.web_fetch_requests)),
            context_edited=bool(context_management and dig(context_management, "applied_edits")),
            diagnosis=str(reason) if reason in _CAUSES else None,
            client_version=client,
        )


def platform_of(message_id: str | None) -> Provider | None:
    return _PLATFORMS.get(message_id[:9]) if message_id else None


def is_body(body: Json) -> bool:
    return body.get("type") == "message" and ("usage" in body or "stop_reason" in body)


def is_usage(usage: Json) -> bool:
    others = ("output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return "input_tokens" in usage and any(name in usage for name in others)


def is_event(event: Json) -> bool:
    return event.get("type") in _EVENTS


def read_body(body: Json) -> Response:
    message_id = label(body.get("id"))
    response = Response(
        api="anthropic",
        usage=None,
        id=message_id,
        model=label(body.get("model")),
        provider=platform_of(message_id),
        content=lambda: body.get("content"),
    )
    if body.get("usage") not in (None, {}):
        bill = checked(body["usage"], Bill)
        ran_tools = any(block.get("type") in _SERVER_BLOCKS for block in objects(body.get("content")))
        response.usage = bill.total()
        response.details = bill.details(body.get("diagnostics"), body.get("context_management"), ran_tools)
    return response


def read_events(events: list[Json]) -> Response:
    message: Json = {}
    metrics: object = None
    for event in events:
        message = apply_event(message, event)
        metrics = event.get(_BEDROCK_METRICS, metrics)
    response = read_body(message | {"content": [event.get("content_block") for event in events]})
    response.content = lambda: _rebuilt_content(events)
    response.ttft_ms = milliseconds(dig(metrics, "firstByteLatency"))
    response.duration_ms = milliseconds(dig(metrics, "invocationLatency"))
    return response


def apply_event(message: Json, event: Json) -> Json:
    """The message so far, without its content. What a delta states replaces what came before."""
    if event.get("type") == "message_start":
        return as_object(event.get("message")) | {"content": None}
    if event.get("type") != "message_delta":
        return message
    usage = _stated(message.get("usage")) | _stated(checked(event.get("usage") or {}, Json))
    return message | _stated(event.get("delta")) | _stated(event) | {"type": "message", "usage": usage}


def _stated(members: object) -> Json:
    return {name: value for name, value in as_object(members).items() if value is not None}


def _rebuilt_content(events: list[Json]) -> list[Json]:
    blocks: dict[str, tuple[Json, list[Json]]] = {}
    for event in events:
        index = str(event.get("index"))
        if event.get("type") == "content_block_start":
            blocks[index] = (as_object(event.get("content_block")), [])
        elif event.get("type") == "content_block_delta" and index in blocks:
            blocks[index][1].append(as_object(event.get("delta")))
    return [_finished_block(start, deltas) for start, deltas in blocks.values()]


def _finished_block(start: Json, deltas: list[Json]) -> Json:
    def joined(name: str) -> str:
        return "".join(delta[name] for delta in deltas if isinstance(delta.get(name), str))

    block = start | {name: text for name in ("text", "thinking", "signature", "content") if (text := joined(name))}
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    if arguments := joined("partial_json"):
        with suppress(ValueError):  # A stream may be cut off inside a tool's input.
            block["input"] = decode(ANY, arguments.encode())
    return block
