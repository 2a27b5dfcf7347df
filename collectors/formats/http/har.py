"""HTTP archives, as browsers and debugging proxies save them."""

from base64 import b64decode
from collections.abc import Iterator

from msgspec import Raw
from msgspec.json import Decoder

from cachetop.collectors.apis.base import Json, as_object, dig, elapsed_ms, milliseconds, objects
from cachetop.collectors.apis.detect import parsed
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.common.base import BrokenRecord, Context, Format, Record, opens_with, read_each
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
from cachetop.collectors.times import parse_time
from cachetop.collectors.wire.paths import call_kind
from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.jsontext import decode

_ENTRIES = Decoder(list[Raw])
_BEFORE_FIRST_BYTE = ("blocked", "dns", "connect", "send", "wait")


def read(record: Record, context: Context) -> list[Call] | None:
    if "startedDateTime" in record and "request" in record:
        return _read_entry(record, context)
    entries = record.child("log").members.get("entries") if "log" in record else None
    if entries is None or not opens_with(entries, b"["):
        return None
    # No outer record: an entry's id must not change as the archive grows.
    return read_each(
        "entry", decode(_ENTRIES, entries), lambda entry: _read_entry(Record.parse(entry), context), context
    )


def _read_entry(entry: Record, context: Context) -> list[Call]:
    request, answer = entry.child("request"), entry.child("response")
    url = str(request.get("url"))
    if "_webSocketMessages" in entry and endpoint_of(url).api == "responses":
        return list(_read_socket(entry, url, context))
    method = str(request.get("method")).upper()
    if method in ("GET", "HEAD", "OPTIONS", "DELETE") and call_kind(method, url.partition("?")[0]) != "retrieval":
        return []
    content = _content(answer.child("content"))
    body, status = parsed(content), answer.get("status")
    envelope = Envelope(url=url, request=request_body(request.child("postData").members.get("text")))
    response = response_of(body, envelope, status, "no response" if status == 0 else None)
    if response is None:
        if endpoint_of(url).api and not content:
            raise BrokenRecord("the archive was saved without the response's content")
        if is_for_a_model(envelope):
            raise BrokenRecord(UNREADABLE)
        return read_cache_object(body, envelope, entry, context) or []
    timings = entry.get("timings")
    envelope.started = entry.time("startedDateTime")
    envelope.duration_ms = milliseconds(entry.get("time"))
    envelope.ttft_ms = sum(milliseconds(dig(timings, phase)) or 0 for phase in _BEFORE_FIRST_BYTE) or None
    note_headers(response, envelope, request, answer)
    return [exchange_call(response, envelope, entry, context)]


def _read_socket(entry: Record, url: str, context: Context) -> Iterator[Call]:
    """Responses over a WebSocket: a call runs from a `response.create` to the event that has its usage."""
    envelope, events = Envelope(url=url), list[Json]()
    for frame in objects(entry.get("_webSocketMessages")):
        event, time = as_object(parsed(frame.get("data"))), parse_time(frame.get("time"))
        if event.get("type") == "response.create":
            envelope, events = Envelope(url=url, started=time, request=str(frame["data"]).encode()), []
        elif event.get("type") == "response.output_item.done":
            events.append(event)
        elif dig(event, "response", "usage") and (response := response_of([*events, event], envelope, None, None)):
            envelope.duration_ms = elapsed_ms(envelope.started, time)
            note_headers(response, envelope, entry.child("request"), entry.child("response"))
            yield exchange_call(response, envelope, entry, context)


def _content(content: Record) -> bytes:
    text = content.get("text")
    if not isinstance(text, str):
        return b""
    try:
        return b64decode(text) if content.get("encoding") == "base64" else text.encode()
    except ValueError:
        return b""


FORMAT = Format("HAR", read, signs={"log", "startedDateTime"})
