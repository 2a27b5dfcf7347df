"""Compact JSON that keeps the order of keys."""

import json

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def encode(value: object) -> bytes:
    # A lone surrogate, which UTF-8 cannot hold, goes back to the escape that it came as.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def one_line(document: bytes) -> bytes:
    """Valid JSON has line breaks only between its tokens."""
    if b"\n" in document or b"\r" in document:
        return document.translate(None, b"\r\n")
    return document
