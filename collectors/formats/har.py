"""HTTP archives, as browsers and debugging proxies save them."""

from base64 import b64decode

from msgspec import Raw
from msgspec.json import Decoder

from cachetop.collectors.apis import streams
from cachetop.collectors.apis.base import dig, label, milliseconds, objects
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.base import (
    BrokenRecord,
    Context,
    Format,
    Record,
    opens_with,
    read_each,
    time_in,
)
from cachetop.collectors.formats.calls import Envelope
from cachetop.collectors.formats.outcome import exchange_call, note_cache_object, request_body, response_of
from cachetop.domain.jsontext import decode
from cachetop.domain.records import Call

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
    if str(request.get("method")).upper() in ("GET", "HEAD", "OPTIONS", "DELETE"):
        return []
    body, status = streams.parse(_content(answer.child("content"))), answer.get("status")
    envelope = Envelope(url=url, request=request_body(request.child("postData").members.get("text")))
    response = response_of(body, envelope, status, "no response" if status == 0 else None)
    if response is None:
        if endpoint_of(url).api and not body:
            raise BrokenRecord("the archive was saved without the response's content")
        note_cache_object(body, context)
        return []
    timings = entry.get("timings")
    envelope.started = time_in("startedDateTime", entry.get("startedDateTime"))
    envelope.duration_ms = milliseconds(entry.get("time"))
    envelope.ttft_ms = sum(milliseconds(dig(timings, phase)) or 0 for phase in _BEFORE_FIRST_BYTE) or None
    envelope.betas = _header(request, "anthropic-beta").replace(",", " ").split()
    envelope.scope = label(_header(answer, "anthropic-workspace-id"))
    response.id = response.id or label(_header(answer, "x-amzn-requestid"))
    return [exchange_call(response, envelope, entry, context)]


def _content(content: Record) -> bytes:
    text = content.get("text")
    if not isinstance(text, str):
        return b""
    try:
        return b64decode(text) if content.get("encoding") == "base64" else text.encode()
    except ValueError:
        return b""


def _header(message: Record, name: str) -> str:
    headers = objects(message.get("headers"))
    return ",".join(str(header.get("value")) for header in headers if str(header.get("name")).lower() == name)


FORMAT = Format("HAR", read)
