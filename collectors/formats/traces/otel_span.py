"""The call in one span or log event, in the dialects of the conventions, OpenLLMetry, OpenInference and Vercel."""

import re

from msgspec import Struct, ValidationError
from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, Response, as_object, dig, elapsed_ms, label, milliseconds, tier
from cachetop.collectors.apis.count_names import cache_counts_among
from cachetop.collectors.apis.counts import Counts, InputKind, read_counts
from cachetop.collectors.apis.detect import parsed, read_response
from cachetop.collectors.apis.endpoints import endpoint_of, other_vendor_named, provider_named
from cachetop.collectors.formats.common.base import Context, Record, time_in
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.surroundings import usual_labels, with_usual_labels
from cachetop.collectors.formats.traces.span_prompt import prompt_of
from cachetop.collectors.wire.agents import AGENTS
from cachetop.collectors.wire.servers import server_named
from cachetop.domain.calls.error_kinds import kind_of_error
from cachetop.domain.calls.records import Call, Details
from cachetop.domain.calls.witness import Witness

AGENT_EVENTS = {event: agent for agent in AGENTS for event in agent.events}
_OTHER_COUNTS = re.compile(r"(?:input|prompt)[_.]?tokens?(?:_count)?$|token_?usage$|usage_details$", re.IGNORECASE)
_USAGE = ("gen_ai.usage.", "llm.token_count.", "ai.usage.", "llm.usage.", "anthropic.usage.")
_REQUEST_MODEL = ("gen_ai.request.model", "llm.request.model_name", "llm.model_name", "ai.model.id")
_RESPONSE_MODEL = ("gen_ai.response.model", "llm.response.model_name", "ai.response.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "ai.model.provider")
_URL = ("url.full", "gen_ai.openai.api_base", "server.address")
_SESSION = ("gen_ai.conversation.id", "session.id", "conversation.id", "ai.telemetry.metadata.sessionId")
_OPERATION = ("gen_ai.operation.name", "llm.request.type", "openinference.span.kind")
_CURRENT_CONVENTIONS = frozenset({"gen_ai.provider.name", "gen_ai.usage.input_tokens"})
"""Earlier ones had `gen_ai.system`, and no names for cached tokens."""
_OMITTED_ZEROS = {"gen_ai.usage.cache_read.input_tokens": 0, "gen_ai.usage.cache_write.input_tokens": 0}
NO_SERVICE = "unknown_service"
"""How the SDKs name a program that gave no name."""
_NOT_A_PROMPT = ("embeddings", "embedding", "rerank", "reranker", "tool", "execute_tool")
_CALLS = ("chat", "text_completion", "completion", "generate_content", "llm")
_SUMS = ("invoke_agent", "invoke_workflow", "agent", "chain")
_VERCEL_SUMS = re.compile(r"ai\.(?:generate|stream)(?:Text|Object)$|ai\.embed")
_OWN_LABELS = ("labels.", "ai.telemetry.metadata.", "traceloop.association.properties.")
_STANDARD_RESOURCE = re.compile(
    r"(?:service|telemetry|process|os|host|k8s|container|cloud(?!\.region)|deployment|faas|aws|gcp|azure|otel|vercel"
    r"|openinference|logfire|terminal|user|organization|wsl|browser|device|webengine)\.|(?:ip|hostname|client-uuid)$"
)


class Span(Struct, kw_only=True):
    """A span, or anything else that has a time and attributes."""

    id: str = ""
    parent: str | None = None
    trace: str = ""
    library: str = ""
    """The instrumentation that made it."""
    name: str = ""
    start: object
    end: object
    failed: bool
    attributes: Json
    resource: Json = {}
    usage: Json | None = None
    """The counts, where they do not stand among the attributes."""
    input_kind: InputKind = "inclusive"

    def text(self, *names: str) -> str | None:
        """The first of these attributes that the span or its resource has."""
        for name in names:
            if found := label(self.attributes.get(name)) or label(self.resource.get(name)):
                return found
        return None


def has_counts(attributes: Json) -> bool:
    """Whether any attribute is a count of tokens under a name of the conventions."""
    return any(name.startswith(_USAGE) for name in attributes)


def call_of(span: Span, record: Record, context: Context, *, has_calls_below: bool = False) -> Call | None:
    """None for a span that is no request to a model."""
    operation, model = (span.text(*_OPERATION) or "").lower(), span.text(*_REQUEST_MODEL)
    if operation in _NOT_A_PROMPT or _VERCEL_SUMS.match(span.text("ai.operationId") or span.name):
        return None
    counts = _counts(span, model)
    if operation in _SUMS:
        if counts and not has_calls_below:
            context.warn("the totals in the spans of agents and chains are not counted: only spans of model calls are")
        return None
    if counts is None and not (span.failed and model):
        others = () if has_counts(span.attributes) else tuple(filter(_OTHER_COUNTS.search, span.attributes))
        for name in () if has_calls_below else others:
            context.warn(f"the attribute `{name[:80]}` counts tokens in a dialect that is not read")
        if others or not (model and span.id and operation in _CALLS):
            return None
    response = _quoted_response(span, counts) or Response(
        api="chat", details=Details(tier=_tier(span), fast=span.text("speed") == "fast")
    ).billed(counts)
    response.id = span.text("gen_ai.response.id", "ai.response.id") or response.id or span.id or None
    if span.name in AGENT_EVENTS:
        _note_agent(response, span, context)
    response.model = span.text(*_RESPONSE_MODEL) or response.model
    if span.failed:
        response.note(error=kind_of_error(span.text("error.type") or ""))
    # The record's own members are the span's, and mean other things than a structured log's.
    shell = Record(record.data, {}, record.outer, listed=record.listed)
    call = make_call(response, _envelope(span, model), shell, context)
    at_provider = endpoint_of(span.text(*_URL)).provider is not None
    call.witnesses = (Witness(kind="", variant=span.library, at_provider=at_provider, trace=span.trace),)
    if call.usage and (prompt := prompt_of(span.attributes, call.usage.prompt, keep_text=context.keep_text)):
        call.prompt, call.details = prompt, replace(call.details, reshaped=True)
    return call


def _note_agent(response: Response, span: Span, context: Context) -> None:
    agent = AGENT_EVENTS[span.name]
    response.note(agent=agent.name, subagent=span.text("agent.name"))
    # An event and a span about one call have only this id in common.
    response.id = span.text("gen_ai.response.id", "request_id") or response.id
    if agent.omits_ttl and response.usage and response.usage.write:
        context.warn(
            f"{agent.name}'s telemetry gives no TTL, so without its transcript a write is priced at five minutes"
        )


def _envelope(span: Span, model: str | None) -> Envelope:
    started, ended = time_in("start time", span.start), time_in("end time", span.end)
    first_token = milliseconds(span.attributes.get("gen_ai.response.time_to_first_chunk"), 1000)
    provider, service = span.text(*_PROVIDER), span.text("service.name")
    labels = {name: value for name, value in span.resource.items() if not _STANDARD_RESOURCE.match(name)}
    for name, value in span.attributes.items():
        if name.startswith(_OWN_LABELS):
            labels[next(name.removeprefix(prefix) for prefix in _OWN_LABELS if name.startswith(prefix))] = value
    return Envelope(
        started=started,
        ttft_ms=first_token or milliseconds(span.attributes.get("ai.response.msToFirstChunk")),
        duration_ms=elapsed_ms(started, ended),
        url=span.text(*_URL),
        provider=provider_named(provider),
        server=server_named(provider),
        vendor=other_vendor_named(provider),
        model=model,
        service=None if (service or "").startswith(NO_SERVICE) else service,
        session=span.text(*_SESSION),
        tenant=span.text("tenant", "tenant.id", "tenant_id"),
        scope=span.text("anthropic.workspace.id"),
        labels=usual_labels(span.attributes) | usual_labels(span.resource) | with_usual_labels(labels),
    )


def _counts(span: Span, model: str | None) -> Counts | None:
    attributes, kind = span.attributes, span.input_kind
    usage = {name: value for name, value in attributes.items() if name.startswith(_USAGE)}
    if span.usage is not None:
        usage = span.usage
    elif not usage and span.name in AGENT_EVENTS:
        usage = {name: value for name, value in attributes.items() if name.endswith(("_tokens", "_token_count"))}
        kind = AGENT_EVENTS[span.name].input_kind
    elif "ai.usage.cachedInputTokens" in usage and "ai.usage.inputTokenDetails.cacheReadTokens" not in usage:
        # The Vercel AI SDK 5 leaves Anthropic's cached tokens out of its input count.
        raw = as_object(dig(parsed(attributes.get("ai.response.providerMetadata")), "anthropic", "usage"))
        if "cache_read_input_tokens" in raw:
            usage, kind = raw | {"outputTokens": usage.get("ai.usage.outputTokens")}, "exclusive"
        elif "claude" in (model or ""):
            kind = "unknown"
    if attributes.keys() >= _CURRENT_CONVENTIONS and "gen_ai.usage.cache_read.input_tokens" in usage:
        usage = _OMITTED_ZEROS | usage
    counts = read_counts(usage, kind, model) if usage else None
    if counts and not counts.usage.reported and (elsewhere := _cache_counts_elsewhere(attributes)):
        counts = read_counts(usage | elsewhere, "unknown" if "claude" in (model or "") else kind, model)
    if counts and not counts.usage.reported and attributes.keys() >= _CURRENT_CONVENTIONS:
        counts = read_counts(_OMITTED_ZEROS | usage, kind, model)
    return counts if counts and (counts.usage.prompt or counts.usage.output) else None


def _cache_counts_elsewhere(attributes: Json) -> Json:
    """Those outside the namespaces of usage, and those that the Vercel AI SDK 4 keeps in each provider's metadata."""
    members = {name[name.find("cache") :]: value for name, value in attributes.items() if "cache" in name}
    for own in as_object(parsed(attributes.get("ai.response.providerMetadata"))).values():
        members |= as_object(own) | as_object(dig(own, "usage"))
    return {name: members[name] for name in cache_counts_among(tuple(members))}


def _tier(span: Span) -> str | None:
    """The tier that served the call or, where the span does not say, the one that was asked for."""
    names = [name for name in span.attributes if name.endswith(("service_tier", "serviceTier"))]
    return tier(span.text(*sorted(names, key=lambda name: "response" not in name)))


def _quoted_response(span: Span, counts: Counts | None) -> Response | None:
    """OpenInference leaves out the id, zero counts and the split by TTL, but quotes the whole response."""
    quoted = span.attributes.get("output.value")
    try:
        response = read_response(quoted) if isinstance(quoted, str) else None
    except ValidationError:
        return None
    if not (counts and response and response.usage and response.usage.reported):
        return None
    is_same = (response.usage.prompt, response.usage.output) == (counts.usage.prompt, counts.usage.output)
    return response if is_same else None
