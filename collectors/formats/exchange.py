"""The exchange log, our own format. The hook's spool is one too."""

from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, as_object, label, milliseconds
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.base import BrokenRecord, Context, Format, Record, time_in
from cachetop.collectors.formats.calls import Envelope
from cachetop.collectors.formats.outcome import (
    NO_USAGE,
    exchange_call,
    note_cache_object,
    request_body,
    response_of,
)
from cachetop.domain.records import Call

SPOOL_VERSION = 1
_PARTS = frozenset({"url", "request", "response"})
_MEMBERS = _PARTS | {"ts", "ttft_ms", "duration_ms", "session", "service", "tenant", "scope"}


def read(record: Record, context: Context) -> list[Call] | None:
    if _PARTS.isdisjoint(record.members):
        return None
    is_spool = _is_spool(record)
    body, envelope = _body_and_envelope(record)
    response = response_of(body, envelope, record.get("status"), record.get("error"))
    if response is None:
        if note_cache_object(body, context) or is_spool:
            return []
        if _should_have_usage(record, body, envelope):
            raise BrokenRecord("response is not a model's response with usage")
        return None
    if response.usage is None and str(record.get("type")).startswith("response."):
        return []  # One event of a stream that is logged line by line.
    if response.details.error == NO_USAGE and response.api == "anthropic" and not is_spool:
        raise BrokenRecord(NO_USAGE)
    _add_capture_notes(response, record)
    envelope.started = time_in("ts", record.get("ts"))
    envelope.ttft_ms = milliseconds(record.get("ttft_ms"))
    envelope.duration_ms = milliseconds(record.get("duration_ms"))
    envelope.scope = label(record.get("scope"))
    if isinstance(betas := record.get("betas"), list):
        envelope.betas = [beta for beta in betas if isinstance(beta, str)]
    return [exchange_call(response, envelope, record, context)]


def _is_spool(record: Record) -> bool:
    version = record.get("v")
    # Bunyan and pino have a `v` too, beside a `level`.
    if type(version) is not int or "level" in record or not ("ts" in record or "response" in record):
        return False
    if version > SPOOL_VERSION:
        raise BrokenRecord(f"spool version {version} is newer than this cachetop: upgrade it")
    return True


def _body_and_envelope(record: Record) -> tuple[object, Envelope]:
    body, url, request = record.get("response"), record.get("url"), record.members.get("request")
    if "body" in as_object(body):  # HTTP loggers put each body beside its headers.
        sent = record.child("request")
        body, url, request = as_object(body)["body"], url or sent.get("url"), sent.members.get("body", request)
    return body, Envelope(url=url if isinstance(url, str) else None, request=request_body(request))


def _should_have_usage(record: Record, body: object, envelope: Envelope) -> bool:
    """Whether this is a damaged line of ours, rather than another program's with the same words in it."""
    if not record.members.keys() <= _MEMBERS or record.outer is not None:
        return False
    if isinstance(body, dict | list) and "usage" not in body:
        return False
    return endpoint_of(envelope.url).api is not None if envelope.url else "ts" in record or isinstance(body, dict)


def _add_capture_notes(response: Response, record: Record) -> None:
    if "call_site" in record:
        response.details = replace(response.details, call_site=label(record.get("call_site")))
    if record.get("batch") is True:
        response.details = replace(response.details, tier="batch")


FORMAT = Format("exchange log", read)
