"""Takes credentials out of the bytes of a body and out of a URL, without decoding a body that has none."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.domain.prompts.credentials import LONGEST_SIGN, may_hold_credentials, without_credentials

_LONG, _GRAIN = 16_384, 4096
_last_clean = [b""]


@lru_cache(maxsize=32)
def bare_url(url: str) -> str:
    """Without user, password, query or fragment."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def scrub(document: bytes) -> bytes:
    """The very same bytes, unless the JSON holds a credential."""
    if not _is_suspect(document):
        return document
    value = json.loads(document)
    cleaned = without_credentials(value)
    return document if cleaned is value else encode(cleaned)


def _is_suspect(document: bytes) -> bool:
    """A long request mostly begins and ends as the last one did, and comparing is far quicker than searching."""
    if len(document) <= _LONG:
        return may_hold_credentials(document)
    clean, size = memoryview(_last_clean[0]), len(document)
    head = _shared(min(size, len(clean)), lambda low, high: document.startswith(clean[low:high], low))
    tail = _shared(
        min(size, len(clean)) - head,
        lambda low, high: document.startswith(clean[len(clean) - high : len(clean) - low], size - high),
    )
    if may_hold_credentials(document, max(0, head - LONGEST_SIGN), size - tail + LONGEST_SIGN):
        return True
    _last_clean[0] = document
    return False


def _shared(most: int, is_same: Callable[[int, int], bool]) -> int:
    """Nearly all of the length, from one end, over which two documents are the same."""
    length = 0
    while most - length > _GRAIN:
        middle = (length + most) // 2
        length, most = (middle, most) if is_same(length, middle) else (length, middle)
    return length


def scrub_events(stream: bytes) -> bytes:
    """OpenAI's Responses API repeats the request's tools in its events."""
    if not may_hold_credentials(stream):
        return stream
    return re.sub(rb"(?m)^(data: ?)([^\r\n]*)", lambda line: line[1] + _scrub_or_drop(line[2]), stream)


def _scrub_or_drop(data: bytes) -> bytes:
    try:
        return scrub(data)
    except ValueError:
        return b"{}"
