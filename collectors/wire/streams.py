"""Splits a response into its events, whether they are server-sent, JSON lines, a JSON array or AWS frames."""

import json
import re
import struct
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

Json = dict[str, Any]
Decoder = Callable[[bytes], Any]
"""Decodes JSON, or raises `ValueError`. The readers have a quicker one than the hook may import."""

_PAYLOAD = re.compile(rb"^(?:data: ?)?(\{.*)", re.MULTILINE)
_OPENS_A_STREAM = re.compile(rb"\s*(?:event|data|id|retry|):")
_PRELUDE = struct.Struct(">III")  # An AWS frame's length, its headers' length and a checksum.
_CHECKSUM_BYTES = 4
_EXCEPTION = re.compile(rb":exception-type\x07..([A-Za-z]+)", re.DOTALL)


def is_event_stream(content: bytes) -> bool:
    """Whether these are server-sent events."""
    return _OPENS_A_STREAM.match(content) is not None


def is_framed(content: bytes) -> bool:
    """Whether these are AWS's binary frames. No text begins with a zero byte, and every frame under 16 MB does."""
    return content.startswith(b"\0")


def parse(content: bytes, decode: Decoder = json.loads) -> Json | list[Json]:
    """The body of a response that was not streamed, or else the events that arrived whole."""
    if is_framed(content):
        return [unwrap(event, decode) for event in _decode_each(_frame_payloads(content), decode)]
    if not is_event_stream(content):
        with suppress(ValueError):
            whole = decode(content)
            if isinstance(whole, dict):
                return whole
            return [event for event in whole if isinstance(event, dict)] if isinstance(whole, list) else []
    return _decode_each(_PAYLOAD.findall(content), decode)


def unwrap(event: Json, decode: Decoder = json.loads) -> Json:
    """The model's own event, which Bedrock's InvokeModel sends in base64. Any other event is returned as it is."""
    chunk = event.get("chunk")
    encoded = (chunk if isinstance(chunk, dict) else event).get("bytes")
    if isinstance(encoded, str):
        with suppress(ValueError):
            if isinstance(inner := decode(b64decode(encoded)), dict):
                return inner
    return event


def _frame_payloads(content: bytes) -> Iterator[bytes]:
    """The JSON in each whole frame. An exception becomes an error event that has its name and not its message."""
    start = 0
    while start + _PRELUDE.size <= len(content):
        length, headers_length, _ = _PRELUDE.unpack_from(content, start)
        headers_end, end = start + _PRELUDE.size + headers_length, start + length
        if not headers_end + _CHECKSUM_BYTES <= end <= len(content):
            return
        if exception := _EXCEPTION.search(content, start, headers_end):
            yield b'{"type":"error","error":{"type":"%s"}}' % exception[1]
        else:
            yield content[headers_end : end - _CHECKSUM_BYTES]
        start = end


def _decode_each(payloads: Iterable[bytes], decode: Decoder) -> list[Json]:
    events = []
    for payload in payloads:
        try:
            event = decode(payload)
        except ValueError:
            continue  # An abandoned stream ends inside an event.
        if isinstance(event, dict):
            events.append(event)
    return events
