"""Undoes the compression of a body. The proxy sees bytes that an SDK would have decoded."""

import sys
import zlib
from collections.abc import Mapping

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 256 << 20
"""The API's limit for a batch. A larger body is forwarded and not recorded."""


def plain_body(body: bytes, headers: Mapping[str, str]) -> bytes:
    """As much as can be read of a body that may have been cut short. Raises `ValueError`."""
    try:
        for coding in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
            body = _decompress(body, coding)
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise ValueError("the body cannot be decompressed") from error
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
