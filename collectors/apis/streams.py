"""Event streams, as lists of JSON objects."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterable, Iterator

from cachetop.collectors.apis.base import Json, dig, objects
from cachetop.domain.jsontext import ANY, decode

_FRAME_HEAD = struct.Struct(">III")  # the frame's length, its headers' length, a checksum
_FRAME_TAIL = 4
_PAYLOAD = re.compile(rb"^(?:data: ?)?(\{.*)", re.MULTILINE)


def parse(content: bytes) -> Json | list[Json]:
    """A body, or the events of a stream: server-sent, JSON lines, a JSON array or AWS frames."""
    if content.startswith(b"\0"):
        return _decode_each(_frames(content))
    if content.startswith((b"event:", b"data:")):
        return _decode_each(_PAYLOAD.findall(content))
    try:
        whole = decode(ANY, content)
    except ValueError:
        return _decode_each(_PAYLOAD.findall(content))
    return whole if isinstance(whole, dict) else objects(whole)


def unwrap(event: Json) -> Json:
    """Bedrock's InvokeModel sends each of the model's own events in base64."""
    encoded = event.get("bytes") or dig(event, "chunk", "bytes")
    if not isinstance(encoded, str):
        return event
    try:
        inner = decode(ANY, b64decode(encoded))
    except ValueError:
        return event
    return inner if isinstance(inner, dict) else event


def _frames(content: bytes) -> Iterator[bytes]:
    start = 0
    while start + _FRAME_HEAD.size <= len(content):
        length, headers, _ = _FRAME_HEAD.unpack_from(content, start)
        if length < _FRAME_HEAD.size + headers + _FRAME_TAIL:
            return
        yield content[start + _FRAME_HEAD.size + headers : start + length - _FRAME_TAIL]
        start += length


def _decode_each(payloads: Iterable[bytes]) -> list[Json]:
    events = []
    for payload in payloads:
        try:
            events.append(decode(ANY, payload))
        except ValueError:
            continue  # An abandoned stream ends inside an event.
    return objects(events)
