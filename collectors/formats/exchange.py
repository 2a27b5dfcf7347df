"""The exchange log, our own format. The hook's spool is one too."""

import re

from msgspec import Raw
from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, dig, error_name, label, milliseconds
from cachetop.collectors.apis.detect import error_in, read_response
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.base import (
    BrokenRecord,
    Context,
    Format,
    Record,
    opens_with,
    remember,
    time_in,
)
from cachetop.collectors.formats.calls import Envelope, make_call
from cachetop.collectors.times import parse_time
from cachetop.domain.jsontext import ANY, Bytes, decode
from cachetop.domain.records import Call

SPOOL_VERSION = 1
_CACHE_OBJECTS = "gemini cache objects"


def read(record: Record, context: Context) -> list[Call] | None:
    if "response" not in record and not ("error" in record and ("url" in record or "request" in record)):
        return None
    version, url = record.get("v"), record.get("url")
    # Bunyan and pino have a `v` too, beside a `level`.
    is_spool = type(version) is int and "ts" in record and "level" not in record
    if is_spool and version != SPOOL_VERSION:
        raise BrokenRecord(f"spool version {version} is newer than this cachetop: upgrade it")
    envelope = Envelope(
        url=url if isinstance(url, str) else None, request=request_body(record.members.get("request"))
    )
    body = record.get("response")
    response = response_of(body, envelope, record.get("status"), record.get("error"))
    if response is None:
        return [] if note_cache_object(body, context) or is_spool else None
    if response.usage is None and str(record.get("type")).startswith("response."):
        return []  # One event of a stream that is logged line by line.

    envelope.started = time_in("ts", record.get("ts"))
    envelope.ttft_ms = milliseconds(record.get("ttft_ms"))
    envelope.duration_ms = milliseconds(record.get("duration_ms"))
    envelope.scope = label(record.get("scope"))
    if isinstance(betas := record.get("betas"), list):
        envelope.betas = [beta for beta in betas if isinstance(beta, str)]
    if "call_site" in record:
        response.details = replace(response.details, call_site=label(record.get("call_site")))
    if record.get("batch") is True:
        response.details = replace(response.details, tier="batch")
    return [exchange_call(response, envelope, record, context)]


def request_body(request: Raw | None) -> Bytes | None:
    """The body's bytes, whether it was logged as JSON or as a string of JSON."""
    if request is not None and opens_with(request, b'"'):
        return str(decode(ANY, request)).encode()
    return request if request is not None and opens_with(request, b"{") else None


def response_of(body: object, envelope: Envelope, status: object, error: object) -> Response | None:
    """What came back from a request to a model, failures included. None for any other traffic."""
    endpoint = endpoint_of(envelope.url)
    if not endpoint.generates:
        return None
    response = read_response(body)
    failure = label(error) or error_name(error)
    if response is None:
        failure = (
            error_in(body) or failure or (f"HTTP {status}" if type(status) is int and status >= 400 else None)
        )
        api = endpoint.api or ("anthropic" if dig(body, "type") == "error" else None)
        if api is None or failure is None:
            return None
        response = Response(api=api, usage=None)
    failure = response.details.error or failure
    if response.usage is None:
        failure = failure or _why_no_usage(response, body)
    if failure:
        response.details = replace(response.details, error=failure)
    return response


def _why_no_usage(response: Response, body: object) -> str:
    if response.api == "chat" and not isinstance(body, dict):
        return "no usage in the stream: set stream_options.include_usage"
    return "no usage in the response"


def exchange_call(response: Response, envelope: Envelope, record: Record, context: Context) -> Call:
    call = make_call(response, envelope, record, context)
    if _CACHE_OBJECTS in context.memory and response.api == "gemini" and envelope.request is not None:
        named = re.search(rb'"cached_?[cC]ontent"\s*:\s*"[^"]*?([\w-]+)"', envelope.request)
        if named and (expires_at := context.memory[_CACHE_OBJECTS].get(named[1].decode())):
            call.details = replace(call.details, expires_at=expires_at)
    return call


def note_cache_object(body: object, context: Context) -> bool:
    """Gemini states an explicit cache's end when it is made or changed, and not when it is read."""
    name, expires_at = label(dig(body, "name")), parse_time(dig(body, "expireTime"))
    if name is None or expires_at is None or "cachedContents/" not in name:
        return False
    remember(context.memory.setdefault(_CACHE_OBJECTS, {}), name.rpartition("/")[2], expires_at, limit=64)
    return True


FORMAT = Format("exchange log", read)
