"""JSON as real clients write it."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")
Bytes = bytes | bytearray | memoryview | msgspec.Raw

_ESCAPE = re.compile(rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)')
ANY: msgspec.json.Decoder[object] = msgspec.json.Decoder()


def decode(decoder: msgspec.json.Decoder[T], data: Bytes) -> T:
    """Raises `ValueError`."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_standard(bytes(data)))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def _standard(text: bytes) -> bytes:
    """JavaScript's lone surrogate becomes U+FFFD, as long in UTF-8. Python's NaN becomes text, which is no count."""
    if b"NaN" in text or b"Infinity" in text:
        text = _STRING_OR_NON_FINITE.sub(lambda found: b'"%b"' % found[1] if found[1] else found[0], text)
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], text)
