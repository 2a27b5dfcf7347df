"""Credentials that travel inside bodies and URLs. Headers are never recorded at all."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from cachetop.collectors.capture.jsonbytes import encode

REDACTED = "[redacted]"
_SECRET_KEYS = frozenset(
    {"authorization", "authorization_token", "headers", "extra_headers", "api_key", "domain_secrets"}
    | {"data_sources", "fallback_credit_token", "aws_secret_access_key", "aws_session_token"}
)
# Below these keys is the prompt itself, where a tool may well have a parameter called `headers`.
_PROMPT_KEYS = frozenset({"input_schema", "parameters", "schema", "input_examples"})
_SUSPECT = re.compile('"(?:{})"'.format("|".join([*_SECRET_KEYS, "mcp_servers", "server_url"])).encode())
_LONG, _GRAIN = 16_384, 4096
_OVERLAP = 64
"""Longer than any suspect key."""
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
    return encode(value) if _redact(value) else document


def _is_suspect(document: bytes) -> bool:
    """A long request mostly begins and ends as the last one did, and comparing is far quicker than searching."""
    if len(document) <= _LONG:
        return _SUSPECT.search(document) is not None
    clean, size = memoryview(_last_clean[0]), len(document)
    head = _shared(min(size, len(clean)), lambda low, high: document.startswith(clean[low:high], low))
    tail = _shared(
        min(size, len(clean)) - head,
        lambda low, high: document.startswith(clean[len(clean) - high : len(clean) - low], size - high),
    )
    if _SUSPECT.search(document, max(0, head - _OVERLAP), size - tail + _OVERLAP):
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
    if not _SUSPECT.search(stream):
        return stream
    return re.sub(rb"(?m)^(data: ?)([^\r\n]*)", lambda line: line[1] + _scrub_or_drop(line[2]), stream)


def _scrub_or_drop(data: bytes) -> bytes:
    try:
        return scrub(data)
    except ValueError:
        return b"{}"


def _redact(value: object, parent: str = "") -> bool:
    """Edits `value` in place, and says whether anything changed."""
    if isinstance(value, list):
        return sum(_redact(item, parent) for item in value) > 0
    if not isinstance(value, dict):
        return False
    changed = False
    for key, item in value.items():
        if key in _SECRET_KEYS and item:
            value[key] = REDACTED
        elif isinstance(item, str) and (key == "server_url" or (parent, key) == ("mcp_servers", "url")):
            value[key] = bare_url(item)
        elif key not in _PROMPT_KEYS and not (key == "input" and isinstance(item, dict)):
            changed |= _redact(item, key)
        changed |= value[key] != item
    return changed
