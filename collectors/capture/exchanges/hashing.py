"""Hashes a request stretch by stretch. Most of it was in an earlier request, and is only compared with that.

Text here is Latin-1, a character for each byte, which makes it a plain copy of the request.
"""

import json
import re
from collections import deque
from typing import Any, NamedTuple

from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.collectors.capture.exchanges.scrubbing import scrub
from cachetop.domain.prompts.credentials import may_hold_credentials, without_credentials
from cachetop.domain.prompts.hashed_text import hash_text

_HEAD = 200
_STRETCH = 8192
_MOST_ALIKE = 64
"""Messages made from one template all begin alike."""
_MOST_HELD = 8 << 20
_SPACE = r"[ \t\r\n]*"
_MEMBER = re.compile(rf'(?:\A\{{|(?!\A){_SPACE},){_SPACE}("(?:[^"\\]|\\.)*"){_SPACE}:{_SPACE}')
_LONG_LISTS = frozenset({'"messages"', '"input"', '"system"', '"tools"'})
_LIST_OPENS = re.compile(rf"\[(?!{_SPACE}\])")
_BEFORE_ITEM = re.compile(_SPACE)
_AFTER_ITEM = re.compile(rf"{_SPACE}([,\]])")
_END = re.compile(rf"(?!\A){_SPACE}\}}{_SPACE}\Z")
_scan = json.JSONDecoder().raw_decode


class _Stretch(NamedTuple):
    """A member's value, or some items of its list with the comma or bracket after each."""

    text: str
    hashed: bytes


class _Stretches:
    """Those met so far, each found by its key and by how it begins."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, bool, str], deque[_Stretch]] = {}
        self._held = 0

    def at(self, text: str, start: int, key: str, in_list: bool) -> _Stretch:
        beginning = (key, in_list, text[start : start + _HEAD])
        for stretch in tuple(self._known.get(beginning, ())):
            if text.startswith(stretch.text, start):
                return stretch
        if self._held > _MOST_HELD:
            self._known, self._held = {}, 0
        stretch = (_items if in_list else _value)(text, start, key)
        self._known.setdefault(beginning, deque(maxlen=_MOST_ALIKE)).appendleft(stretch)
        self._held += len(stretch.text) + len(stretch.hashed) + 4 * _HEAD
        return stretch


_stretches = _Stretches()


def hashed_request(request: bytes) -> bytes:
    """Without its credentials and its text, on one line. Raises `ValueError`."""
    text, at, pieces = request.decode("latin-1"), 0, list[bytes]()
    while member := _MEMBER.match(text, at):
        key, at = member[1], member.end()
        if in_list := key in _LONG_LISTS and bool(_LIST_OPENS.match(text, at)):
            at += 1
        value, goes_on = [], True
        while goes_on:
            stretch = _stretches.at(text, at, key, in_list)
            value.append(stretch.hashed)
            at, goes_on = at + len(stretch.text), stretch.text.endswith(",")
        if value[0]:  # Or the whole member is a credential.
            pieces += [b"," if pieces else b"{", key.encode("latin-1"), b":[" if in_list else b":", *value]
    if pieces and _END.match(text, at):
        return b"".join([*pieces, b"}"])
    return encode(hash_text(json.loads(scrub(request))))


def _value(text: str, start: int, key: str) -> _Stretch:
    value, end = _scan(text, start)
    stretch = text[start:end]
    return _Stretch(stretch, _hashed(key, stretch, value))


def _items(text: str, start: int, key: str) -> _Stretch:
    at, items = start, []
    while before := _BEFORE_ITEM.match(text, at):
        item, end = _scan(text, before.end())
        if not (after := _AFTER_ITEM.match(text, end)):
            break
        items.append(item)
        at = after.end()
        if after[1] == "]" or at - start > _STRETCH:
            hashed = _hashed(key, f"[{text[start : at - 1]}]", items)
            return _Stretch(text[start:at], hashed[1:-1] + after[1].encode())
    raise ValueError("a list in the request is not valid JSON")


def _hashed(key: str, text: str, value: object) -> bytes:
    """What is hidden of a value depends on its key. Nothing is left of a member that is a credential.

    `value` is `text` decoded, which is right only where Latin-1 and UTF-8 agree.
    """
    document = f"{{{key}:{text}}}".encode("latin-1")
    is_plain = document.isascii() and not may_hold_credentials(document)
    member: Any = hash_text({json.loads(key): value} if is_plain else without_credentials(json.loads(document)))
    return encode(*member.values()) if member else b""
