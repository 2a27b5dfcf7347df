"""Requests and responses as HTTP loggers keep them: claude-trace, claude-tap, VCR's JSON cassettes and the like."""

from msgspec import Raw
from msgspec.structs import replace

from cachetop.collectors.apis.base import dig, elapsed_ms, label, milliseconds
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.common.base import BrokenRecord, Context, Format, Record, opens_with
from cachetop.collectors.formats.common.calls import Envelope
from cachetop.collectors.formats.common.exchanges import (
    UNREADABLE,
    exchange_call,
    is_for_a_model,
    note_headers,
    request_body,
    response_of,
)
from cachetop.collectors.formats.common.gemini_caches import read_cache_object
from cachetop.collectors.formats.common.surroundings import Surroundings
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

BODY_NAMES = ("body", "body_raw", "events", "sse_events", "ws_events")
_URLS = ("url", "uri", "target_url", "request_path", "path")
_LAST_END = "end of the last call on a WebSocket"


def read(record: Record, context: Context) -> list[Call] | None:
    received = record.child("response")
    bodies = [received.get(name) for name in BODY_NAMES if name in received]
    if "response_body" in record:
        bodies.append(record.get("response_body"))
    if not bodies and received.members:
        return None
    sent = record.child("request")
    url = _url(record, sent)
    if not bodies and not (endpoint_of(url).api and "method" in sent):
        return None
    bodies = [dig(body, "string") or body for body in bodies]  # VCR wraps each body.
    body = next((body for body in bodies if (found := read_response(body)) and found.usage), next(iter(bodies), None))
    envelope = Envelope(url=url, request=request_body(_request(record, sent)))
    response = response_of(body, envelope, _status(record, received), record.get("error") or _unanswered(record))
    if response is None:
        if (calls := read_cache_object(body, envelope, record, context)) is not None:
            return calls
        if is_for_a_model(envelope) and sent.get("method") != "GET":
            raise BrokenRecord(UNREADABLE)
        return None
    if response.usage is None and sent.get("method") == "GET":
        return []
    note_headers(response, envelope, sent, received)
    _note_times(envelope, record, sent, received)
    call = exchange_call(response, envelope, record, context)
    is_on_a_socket = record.get("transport") == "websocket" or sent.get("method") == "WEBSOCKET"
    return [_timed_on_a_socket(call, parse_time(response.created), context) if is_on_a_socket else call]


def _url(record: Record, sent: Record) -> str | None:
    urls = (level.get(name) for name in _URLS for level in (record, sent))
    url, base = next((url for url in urls if isinstance(url, str)), None), label(record.get("upstream_base_url"))
    return base.rstrip("/") + url if base and url and url.startswith("/") else url


def _request(record: Record, sent: Record) -> Raw | None:
    if "body" not in sent:
        return record.members.get("request_body") or record.members.get("request")
    body = sent.members["body"]
    is_wrapped = opens_with(body, b"{") and b'"string"' in memoryview(body)[:40].tobytes()
    return sent.child("body").members.get("string", body) if is_wrapped else body


def _status(record: Record, received: Record) -> object:
    status = received.get("status") or received.get("status_code") or record.get("response_status")
    return dig(status, "code") or status or record.get("status")


def _unanswered(record: Record) -> str | None:
    return "no response" if "response" in record and bytes(record.members["response"]) == b"null" else None


def _note_times(envelope: Envelope, record: Record, sent: Record, received: Record) -> None:
    """claude-trace stamps the request, the response's headers and the finished line."""
    around = Surroundings(record)
    envelope.ttft_ms, envelope.duration_ms = around.length("ttft"), around.length("duration")
    envelope.started = parse_time(sent.get("timestamp"))
    if envelope.started is None:
        envelope.started = None if "level" in record or record.outer else parse_time(record.get("ts"))
        return
    answered, ended = parse_time(received.get("timestamp")), parse_time(record.get("logged_at"))
    envelope.ttft_ms = envelope.ttft_ms or elapsed_ms(envelope.started, answered)
    envelope.duration_ms = envelope.duration_ms or elapsed_ms(envelope.started, ended)


def _timed_on_a_socket(call: Call, created: float | None, context: Context) -> Call:
    """Logged durations run from the socket's opening. The server's stamp is the start, to the second below."""
    if call.ts is None or created is None:
        return call
    ended = call.ts + (call.duration_ms or 0) / 1000
    previous, context.memory[_LAST_END] = context.memory.get(_LAST_END, 0), ended
    started = min(max(call.ts, created, previous if previous < created + 1 else 0), ended)
    return replace(call, ts=started, duration_ms=milliseconds(ended - started, 1000))


FORMAT = Format("HTTP log", read, signs={"response", "response_body"})
