"""Veils a request stretch by stretch. Most of it was in an earlier request, and is only compared with that.

Text here is Latin-1, a character for each byte, which makes it a plain copy of the request.
"""

import json
import re
from functools import cache
from typing import Any, NamedTuple

from cachetop.collectors.capture.credentials import scrub
from cachetop.collectors.capture.jsonbytes import encode, one_line
from cachetop.domain.veil import veil

_HEAD = 200
_STRETCH = 8192
_MOST_HELD = 16 << 20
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
    veiled: bytes


class _Stretches:
    """Those met so far, each found by its key and by how it begins."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, bool, str], _Stretch] = {}
        self._held = 0

    def at(self, text: str, start: int, key: str, in_list: bool) -> _Stretch:
        beginning = (key, in_list, text[start : start + _HEAD])
        stretch = self._known.get(beginning)
        if stretch and text.startswith(stretch.text, start):
            return stretch
        if self._held > _MOST_HELD:
            self._known, self._held = {}, 0
            _veiled.cache_clear()
        stretch = self._known[beginning] = (_items if in_list else _value)(text, start, key)
        self._held += 2 * len(stretch.text) + 4 * _HEAD
        return stretch


_stretches = _Stretches()


def veiled_request(request: bytes) -> bytes:
    """Without its credentials and its text, on one line. Raises `ValueError`."""
    text, at, pieces = request.decode("latin-1"), 0, []
    while member := _MEMBER.match(text, at):
        key, at = member[1], member.end()
        if in_list := key in _LONG_LISTS and bool(_LIST_OPENS.match(text, at)):
            at += 1
        pieces.append(one_line(request[member.start() : at]))
        goes_on = True
        while goes_on:
            stretch = _stretches.at(text, at, key, in_list)
            pieces.append(stretch.veiled)
            at, goes_on = at + len(stretch.text), stretch.text.endswith(",")
    return b"".join([*pieces, b"}"]) if _END.match(text, at) else encode(veil(json.loads(scrub(request))))


def _value(text: str, start: int, key: str) -> _Stretch:
    value = text[start : _scan(text, start)[1]]
    return _Stretch(value, _veiled(key, value))


def _items(text: str, start: int, key: str) -> _Stretch:
    at, pieces = start, []
    while (before := _BEFORE_ITEM.match(text, at)) and (after := _AFTER_ITEM.match(text, _scan(text, before.end())[1])):
        pieces += [_veiled(key, f"[{text[at : after.start()]}]")[1:-1], after[1].encode()]
        at = after.end()
        if after[1] == "]" or at - start > _STRETCH:
            return _Stretch(text[start:at], b"".join(pieces))
    raise ValueError("a list in the request is not valid JSON")


@cache
def _veiled(key: str, value: str) -> bytes:
    """What is hidden of a value depends on its key."""
    member: Any = veil(json.loads(scrub(f"{{{key}:{value}}}".encode("latin-1"))))
    return encode(*member.values())
