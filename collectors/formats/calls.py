"""Make a `Call` from a response and what the log says round it."""

from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct
from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, dig, label
from cachetop.collectors.apis.endpoints import Endpoint, endpoint_of, has_regional_premium, maker_of
from cachetop.collectors.formats.base import BrokenRecord, Context, Record, content_id, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call, Provider

_TIMES = ("ts", "timestamp", "@timestamp", "time", "asctime", "datetime", "@t", "Timestamp", "date")
_SERVICES = ("service", "service.name", "service_name", "serviceName", "app", "application")
_SESSIONS = ("session", "session_id", "sessionId", "session.id", "conversation_id", "conversationId")
_TENANTS = ("tenant", "tenant_id", "tenantId")
_MODELS = ("model", "model_id", "modelId", "model_name")
_LONGEST_LINE = 2**16


class Envelope(Struct, kw_only=True):
    """What a log says about a call, apart from the response. The record's outer levels fill the gaps."""

    started: float | None = None
    ttft_ms: float | None = None
    duration_ms: float | None = None
    url: str | None = None
    provider: Provider | None = None
    model: str | None = None
    service: str | None = None
    session: str | None = None
    tenant: str | None = None
    scope: str | None = None
    request: bytes | Raw | None = None
    betas: Sequence[str] = ()


def make_call(response: Response, envelope: Envelope, record: Record, context: Context) -> Call:
    endpoint = endpoint_of(envelope.url)
    prompt = _prompt(response, envelope, context)
    addressed = envelope.model or endpoint.model or (prompt and label(prompt.model))
    model = response.model or addressed or _named(record, _MODELS)
    provider = envelope.provider or _provider(response, endpoint, model, prompt)
    details = response.details
    if has_regional_premium(provider, addressed or model, endpoint.location):
        details = replace(details, regional=True)
    duration_ms = response.duration_ms if envelope.duration_ms is None else envelope.duration_ms
    return Call(
        id=response.id or content_id(_line_of(record).data, context.line_ts),
        anonymous=response.id is None,
        usage=response.usage,
        ts=envelope.started or _logged_start(record, context, duration_ms) or parse_time(response.created),
        ttft_ms=response.ttft_ms if envelope.ttft_ms is None else envelope.ttft_ms,
        duration_ms=duration_ms,
        provider=provider,
        model=model,
        service=envelope.service or _named(record, _SERVICES) or context.line_service,
        session=envelope.session or _named(record, _SESSIONS),
        tenant=envelope.tenant or _named(record, _TENANTS),
        scope=" ".join(filter(None, [endpoint.host, envelope.scope or response.upstream])),
        prompt=prompt,
        details=details,
    )


def _logged_start(record: Record, context: Context, duration_ms: float | None) -> float | None:
    """A log line is stamped when the call has ended."""
    stamp = _stamp(record, context)
    return stamp and max(stamp - (duration_ms or 0) / 1000, 0)


def _stamp(record: Record, context: Context) -> float | None:
    """The nearest readable time. An unreadable one is a fault only where no other stands in for it."""
    fault = None
    for name, value in _members(record, _TIMES):
        try:
            if stamp := time_in(name, dig(value, "timestamp") or value):
                return stamp
        except BrokenRecord as error:
            fault = fault or error
    if fault and context.line_ts is None:
        raise fault
    return context.line_ts


def _members(record: Record | None, names: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    while record is not None:
        for name in names:
            if name in record.members:
                yield name, record.get(name)
        record = record.outer


def _named(record: Record, names: tuple[str, ...]) -> str | None:
    for _, value in _members(record, names):
        if found := label(dig(value, "name") or dig(value, "id") or value):
            return found
    return None


def _line_of(record: Record) -> Record:
    """The log line that holds the record, stopping short of a whole document of such lines."""
    while record.outer is not None and len(record.outer.data) < _LONGEST_LINE:
        record = record.outer
    return record


def _prompt(response: Response, envelope: Envelope, context: Context) -> Prompt | None:
    if envelope.request is None:
        return None
    from cachetop.domain.split import split_request

    return split_request(
        envelope.request,
        response.api,
        keep_text=context.keep_text,
        betas=envelope.betas,
        reply=response.content,
    )


def _provider(response: Response, endpoint: Endpoint, model: str | None, prompt: Prompt | None) -> Provider:
    if endpoint.provider:
        return endpoint.provider
    if response.details.server:
        return "self-hosted"
    if endpoint.location:
        return "vertex"
    if known := response.provider or maker_of(endpoint.model) or maker_of(model):
        return known
    if response.api == "gemini":
        return "google"
    if (endpoint.host and model) or (prompt and "cache_salt" in prompt.params):
        return "self-hosted"
    return "anthropic" if response.api == "anthropic" and response.usage and response.usage.reported else "unknown"
