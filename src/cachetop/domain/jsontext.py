"""JSON as real clients write it."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")
Bytes = bytes | bytearray | memoryview | msgspec.Raw

_ESCAPE = re.compile(rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")
ANY: msgspec.json.Decoder[object] = msgspec.json.Decoder()


def decode(decoder: msgspec.json.Decoder[T], data: Bytes) -> T:
    """Decode, reading a lone surrogate escape as U+FFFD, which is as long in UTF-8. Raises `ValueError`."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], bytes(data)))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
