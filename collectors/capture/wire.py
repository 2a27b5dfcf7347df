"""Undoes what HTTP and Bedrock wrap round a body. The proxy sees bytes that an SDK would have decoded."""

import base64
import json
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 256 << 20
"""The API's limit for a batch. A larger body is forwarded and not recorded."""
_PRELUDE = struct.Struct(">III")  # A frame's length, its headers' length and a checksum.
_CHECKSUM_BYTES = 4


def plain_body(body: bytes, headers: Mapping[str, str]) -> bytes:
    """As much as can be read of a body that may have been cut short. Raises `ValueError`."""
    try:
        for coding in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
            body = _decompress(body, coding)
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise ValueError("the body cannot be decompressed") from error
    if "vnd.amazon.eventstream" in headers.get("content-type", ""):
        return b"".join(_bedrock_events(body))
    return body


def _decompress(body: bytes, coding: str) -> bytes:
    match coding:
        case "identity":
            return body
        case "gzip" | "x-gzip" | "deflate":
            return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES)
        case "br":
            return bytes(brotli.Decompressor().process(body, output_buffer_limit=MAX_BODY_BYTES))
        case "zstd":
            return zstd.ZstdDecompressor().decompress(body, MAX_BODY_BYTES)
    raise ValueError("the body has an unknown encoding")


def _bedrock_events(frames: bytes) -> Iterator[bytes]:
    start = 0
    while start + _PRELUDE.size <= len(frames):
        length, header_length, _ = _PRELUDE.unpack_from(frames, start)
        if length < _PRELUDE.size or start + length > len(frames):
            return
        payload = json.loads(frames[start + _PRELUDE.size + header_length : start + length - _CHECKSUM_BYTES])
        if isinstance(payload, dict) and isinstance(event := payload.get("bytes"), str):
            yield b"data: " + base64.b64decode(event) + b"\n\n"
        start += length
