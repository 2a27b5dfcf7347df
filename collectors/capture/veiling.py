"""Veils a request part by part. Most of its tools and messages were in an earlier one, and are not done again."""

import json
import re
from functools import cache

from cachetop.collectors.capture.jsonbytes import encode, one_line
from cachetop.domain.veil import veil

_SPACE = r"[ \t\r\n]*"
_MEMBER = re.compile(
    rf'(?:\A{_SPACE}\{{|(?!\A){_SPACE},){_SPACE}("(?:[^"\\]|\\.)*"){_SPACE}:{_SPACE}(\[(?!{_SPACE}\]){_SPACE})?'
)
_NEXT_ITEM = re.compile(rf"{_SPACE}(?:(,){_SPACE}|\])")
_END = re.compile(rf"(?!\A){_SPACE}\}}{_SPACE}\Z")
_scan = json.JSONDecoder().raw_decode


class _Parts:
    """The JSON values met so far, each found by how it begins. Comparing with one is far quicker than scanning."""

    HEAD = 200
    MOST_BYTES = 16 << 20

    def __init__(self) -> None:
        self._by_head: dict[str, str] = {}
        self._held_bytes = 0

    def at(self, text: str, start: int) -> str:
        head = text[start : start + self.HEAD]
        part = self._by_head.get(head)
        if part and text.startswith(part, start):
            return part
        if self._held_bytes > self.MOST_BYTES:
            self._by_head, self._held_bytes = {}, 0
            _veiled.cache_clear()
        part = self._by_head[head] = text[start : _scan(text, start)[1]]
        self._held_bytes += len(part) + 4 * self.HEAD
        return part


_parts = _Parts()


def veiled_request(request: bytes) -> bytes:
    """The JSON of `veil(json.loads(request))`, on one line."""
    text, at, pieces = request.decode("latin-1"), 0, []  # A character for each byte, which is only a copy.
    while member := _MEMBER.match(text, at):
        key, is_list, at = member[1], bool(member[2]), member.end()
        pieces.append(one_line(request[member.start() : at]))
        while True:
            part = _parts.at(text, at)
            pieces.append(_veiled(key, is_list, part))
            at += len(part)
            if not is_list:
                break
            if not (after := _NEXT_ITEM.match(text, at)):
                raise ValueError("a list in the request is not valid JSON")
            pieces.append(b"," if after[1] else b"]")
            at = after.end()
            if not after[1]:
                break
    return b"".join([*pieces, b"}"]) if _END.match(text, at) else encode(veil(json.loads(request)))


@cache
def _veiled(key: str, is_item: bool, part: str) -> bytes:
    """What is hidden of a value depends on the key that it stands under."""
    member = f"{{{key}:[{part}]}}" if is_item else f"{{{key}:{part}}}"
    veiled = veil(json.loads(member.encode("latin-1")))
    assert isinstance(veiled, dict)
    [value] = veiled.values()
    return encode(value[0] if is_item else value)
