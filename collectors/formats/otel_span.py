"""The call in one span, in any of three dialects. Spans reshape content, so they give usage alone."""

from msgspec import Struct, ValidationError
from msgspec.structs import replace

from cachetop.collectors.apis.base import (
    Json,
    Response,
    Tokens,
    checked,
    inclusive_usage,
    label,
    milliseconds,
    tier,
)
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.formats.base import BrokenRecord, Context, Record, time_in
from cachetop.collectors.formats.calls import Envelope, make_call
from cachetop.domain.records import Call, Details, Usage

# In each: the current conventions, older OpenLLMetry, OpenInference.
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_WRITE_1H = ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",)
_REQUEST_MODEL = ("gen_ai.request.model", "llm.request.model_name", "llm.model_name")
_RESPONSE_MODEL = ("gen_ai.response.model", "llm.response.model_name", "llm.model_name")
_OPERATION = ("gen_ai.operation.name", "llm.request.type", "openinference.span.kind")
_NOT_A_PROMPT = ("embeddings", "embedding", "rerank", "reranker")


class Span(Struct, kw_only=True):
    id: str
    parent: str | None
    start: object
    end: object
    failed: bool
    attributes: Json

    def text(self, *names: str) -> str | None:
        return next(filter(None, (label(self.attributes.get(name)) for name in names)), None)

    def count(self, names: tuple[str, ...]) -> int | None:
        name = next((name for name in names if self.attributes.get(name) is not None), "")
        try:
            return checked(self.attributes[name], Tokens) if name else None
        except ValidationError as error:
            raise BrokenRecord(f"{error} - at `{name}`") from None


def call_of(span: Span, record: Record, context: Context) -> Call | None:
    usage, model = _usage(span), span.text(*_REQUEST_MODEL)
    if (usage is None and not (span.failed and model)) or (span.text(*_OPERATION) or "").lower() in _NOT_A_PROMPT:
        return None
    response = _quoted_response(span, usage) or Response(
        api="chat",
        usage=usage,
        details=Details(tier=tier(span.text("anthropic.response.service_tier", "openai.response.service_tier"))),
    )
    response.id = span.text("gen_ai.response.id") or response.id or span.id or None
    response.model = span.text(*_RESPONSE_MODEL) or response.model
    if span.failed:
        response.details = replace(response.details, error=span.text("error.type") or "error")
    started, ended = time_in("start time", span.start), time_in("end time", span.end)
    envelope = Envelope(
        started=started,
        ttft_ms=milliseconds(span.attributes.get("gen_ai.response.time_to_first_chunk"), 1000),
        duration_ms=milliseconds(ended - started, 1000) if started and ended else None,
        url=span.text("url.full", "server.address"),
        provider=provider_named(span.text("gen_ai.provider.name", "gen_ai.system", "llm.provider")),
        model=model,
        service=span.text("service.name"),
        session=span.text("gen_ai.conversation.id", "session.id"),
        scope=span.text("anthropic.workspace.id"),
    )
    return make_call(response, envelope, record, context)


def _usage(span: Span) -> Usage | None:
    prompt = span.count(_INPUT)
    if prompt is None:
        return None
    return inclusive_usage(prompt, span.count(_READ), span.count(_WRITE), span.count(_OUTPUT), span.count(_WRITE_1H))


def _quoted_response(span: Span, usage: Usage | None) -> Response | None:
    """OpenInference leaves out the id, zero counts and the split by TTL, but quotes the whole response."""
    quoted = span.attributes.get("output.value")
    try:
        response = read_response(quoted) if isinstance(quoted, str) else None
    except ValidationError:
        return None
    if not (usage and response and response.usage and response.usage.reported):
        return None
    return response if (response.usage.prompt, response.usage.output) == (usage.prompt, usage.output) else None
