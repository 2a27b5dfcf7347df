"""Bedrock streams binary frames, which are stored as the events that they hold."""

import base64
import json
import re
import struct
from collections.abc import Iterator

from cachetop.collectors.capture.jsonbytes import encode

FRAMED = "vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")  # A frame's length, its headers' length and a checksum.
_CHECKSUM_BYTES = 4
_EXCEPTION = re.compile(rb":exception-type\x07..([A-Za-z]+)", re.DOTALL)


def event_stream(frames: bytes) -> bytes:
    """As far as the frames are whole. Raises `ValueError`."""
    return b"".join(b"data: " + event + b"\n\n" for event in _events(frames))


def _events(frames: bytes) -> Iterator[bytes]:
    start = 0
    while start + _PRELUDE.size <= len(frames):
        length, header_length, _ = _PRELUDE.unpack_from(frames, start)
        if length < _PRELUDE.size or start + length > len(frames):
            return
        headers_end = start + _PRELUDE.size + header_length
        payload = json.loads(frames[headers_end : start + length - _CHECKSUM_BYTES])
        if exception := _EXCEPTION.search(frames, start, headers_end):
            yield encode({"type": "error", "error": {"type": exception[1].decode()}})
        elif isinstance(payload, dict) and isinstance(event := payload.get("bytes"), str):
            yield base64.b64decode(event)
        start += length
