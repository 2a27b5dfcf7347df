"""Makes a `Call` from a response and what the log says round it."""

from collections.abc import Sequence

from msgspec import Raw, Struct

from cachetop.collectors.apis.base import Response, label
from cachetop.collectors.apis.endpoints import Endpoint, endpoint_of, maker_of
from cachetop.collectors.formats.common.base import Context, Record, content_id
from cachetop.collectors.formats.common.evidence import settled_usage
from cachetop.collectors.formats.common.price_terms import is_billers, note_cost, with_place, with_window
from cachetop.collectors.formats.common.surroundings import Surroundings, split_labels
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Provider
from cachetop.domain.prompts.jsontext import Bytes
from cachetop.domain.prompts.prompt import Prompt

_LONGEST_LINE = 2**16
_NO_FIELDS: dict[str, str] = {}
_SELLERS_OF_CLAUDE = ("anthropic", "bedrock", "vertex")


class Envelope(Struct, kw_only=True):
    """What a log says about a call, apart from the response. The record's outer levels fill the gaps."""

    started: float | None = None
    ttft_ms: float | None = None
    duration_ms: float | None = None
    url: str | None = None
    provider: Provider | None = None
    vendor: str | None = None
    server: str | None = None
    model: str | None = None
    """As the caller addressed it."""
    logged_model: str | None = None
    """The last resort, where neither the response, the URL nor the request names one."""
    service: str | None = None
    session: str | None = None
    tenant: str | None = None
    scope: str | None = None
    request: bytes | Raw | None = None
    betas: Sequence[str] = ()
    labels: dict[str, object] = {}


def make_call(response: Response, envelope: Envelope, record: Record, context: Context) -> Call:
    """The call that `record` reports. Raises `BrokenRecord` where its only time cannot be read."""
    around = Surroundings(record)
    envelope.labels = around.labels() | envelope.labels
    if not envelope.service:
        envelope.service, version = around.service()
        envelope.labels = {"release": version} | envelope.labels if version else envelope.labels
    envelope.session = envelope.session or around.named("session")
    envelope.tenant = envelope.tenant or around.named("tenant")
    envelope.logged_model = None if response.model else around.named("model") or around.requested_model()
    if not envelope.started:
        duration_ms = response.duration_ms if envelope.duration_ms is None else envelope.duration_ms
        envelope.started = around.start(context, duration_ms, parse_time(response.created))
    return call_in(response, envelope, _line_of(record).data, context)


def call_in(response: Response, envelope: Envelope, line: Bytes, context: Context) -> Call:
    """The call in a log line of which `envelope` says all that there is to say."""
    endpoint = endpoint_of(envelope.url)
    if envelope.server and not response.details.server:
        response.note(server=envelope.server)
    prompt = _prompt(response, envelope, context)
    addressed = envelope.model or endpoint.model or (prompt and label(prompt.model))
    model = response.model or addressed or envelope.logged_model
    provider = envelope.provider or _provider(response, endpoint, model, prompt)
    labels, fields = split_labels(envelope.labels, context) if envelope.labels else ({}, _NO_FIELDS)
    from_vendor = (endpoint.provider or envelope.provider) in _SELLERS_OF_CLAUDE
    upstream = envelope.scope or response.upstream
    place = endpoint.address if provider == "self-hosted" else endpoint.host
    call = Call(
        id=response.id or content_id(line, context.line_ts),
        anonymous=response.id is None,
        restated=response.pending and response.id is not None,
        usage=settled_usage(response, model, prompt, context, from_vendor=from_vendor),
        ts=envelope.started,
        ttft_ms=response.ttft_ms if envelope.ttft_ms is None else envelope.ttft_ms,
        duration_ms=response.duration_ms if envelope.duration_ms is None else envelope.duration_ms,
        provider=provider,
        model=model,
        service=envelope.service or fields.get("service") or context.line_service,
        session=envelope.session or fields.get("session"),
        tenant=envelope.tenant or fields.get("tenant"),
        scope=f"{place} {upstream}".lstrip() if upstream else place,
        prompt=prompt,
        details=with_place(response.details, provider, addressed or model, endpoint, envelope.vendor),
        labels=labels,
    )
    if (response.background or (prompt and "background_options" in prompt.params)) and call.usage:
        call.details = with_window(call.details, envelope.request, context)
    if (counts := response.counts) is not None:
        if counts.stated and is_billers(counts.stated, response.id, endpoint.host):
            note_cost(call, counts.stated, context)
        elif counts.unpriced:
            context.warn(f"no rate is known for {counts.unpriced}, so those requests are unpriced")
    return call


def _line_of(record: Record) -> Record:
    """The log line that holds the record, stopping short of a whole document of such lines."""
    while record.outer is not None and len(record.outer.data) < _LONGEST_LINE:
        record = record.outer
    return record


def _prompt(response: Response, envelope: Envelope, context: Context) -> Prompt | None:
    if envelope.request is None:
        return None
    from cachetop.domain.prompts.split import split_request

    return split_request(
        envelope.request,
        response.api,
        keep_text=context.keep_text,
        betas=envelope.betas,
        reply=response.content,
        warn=context.warn,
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
    if response.api in ("gemini", "interactions"):
        return "google"
    if (endpoint.host and model) or (prompt and "cache_salt" in prompt.params):
        return "self-hosted"
    # Other vendors and loggers have `input_tokens` too, but spell their cache counts otherwise.
    is_spelled_so = response.counts is None or response.counts.input_kind == "exclusive"
    is_reported = response.usage is not None and response.usage.reported
    return "anthropic" if response.api == "anthropic" and is_reported and is_spelled_so else "unknown"
