"""Undoes the compression of a body as it was on the wire."""

import zlib
from contextlib import suppress
from importlib import import_module
from typing import Any

MAX_BODY_BYTES = 256 << 20
"""The API's limit for a batch. A larger body is passed on and not recorded."""

# A program asks for one of these codings only if it has imported a library for it. The proxy has both.
_LIBRARIES = {"br": ("brotli", "brotlicffi"), "zstd": ("compression.zstd", "backports.zstd", "zstandard")}


def plain_body(body: bytes, content_encoding: str) -> bytes:
    """As much as can be read of a body that may have been cut short. Raises `ValueError`."""
    try:
        for coding in reversed(content_encoding.lower().replace(",", " ").split()):
            body = _decompress(body, coding)
    except Exception as error:  # Each library has an error of its own.
        raise ValueError("the body cannot be decompressed") from error
    return body


def _decompress(body: bytes, coding: str) -> bytes:
    if coding == "identity":
        return body
    if coding in ("gzip", "x-gzip", "deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES)
    library = _library(coding)
    if library.__name__ == "zstandard":
        return bytes(library.ZstdDecompressor().stream_reader(body).read(MAX_BODY_BYTES))
    if coding == "zstd":
        return bytes(library.ZstdDecompressor().decompress(body, MAX_BODY_BYTES))
    brotli = library.Decompressor()
    limit = {"output_buffer_limit": MAX_BODY_BYTES} if hasattr(brotli, "can_accept_more_data") else {}  # From 1.2.
    return bytes(brotli.process(body, **limit))


def _library(coding: str) -> Any:
    for name in _LIBRARIES[coding]:
        with suppress(ImportError):
            return import_module(name)
    raise LookupError(coding)
