"""The tools, the system prompt or one message of a request. Most were in an earlier one, and are only compared."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

from cachetop.changes.breakpoints import TTL_NAMES
from cachetop.collectors.capture.applying.splicing import Steps, after_value, before_values, scan
from cachetop.domain.prompts.layouts import BREAKPOINT_NAMES, LAYOUTS, Api, Element, kind_of, listed, role_of

EMPTY = "empty"
"""The kind of a block with nothing in it, on which the API refuses a marker."""
MESSAGE = ""
"""Stands for a member's name where the piece is one item of the messages."""
_SECONDS = {name: seconds for seconds, name in TTL_NAMES.items()}
_MEDIA_WEIGHT = 6000
_ENCODED_FILE = re.compile(rf"'(?:data:[^',]*,)?[A-Za-z0-9+/=]{{{_MEDIA_WEIGHT},}}'")
_STEP = re.compile(r"\[(\d+)\]|\.(\w+)")
_HEAD = 200
_MOST_ALIKE = 64
"""Messages made from one template all begin alike."""
_MOST_HELD = 8 << 20


class Marker(NamedTuple):
    """One of a request's own breakpoints."""

    end: int
    """How many of the piece's blocks come before it."""
    ttl: int
    """0 where it states none."""
    steps: Steps


class Piece:
    """Raises `ValueError` for what the API would not take either.

    It holds tuples of plain values, which the garbage collector soon stops looking at.
    """

    __slots__ = (
        "digests", "hides_a_marker", "kinds", "last_edit", "markers", "name", "paths", "role", "sequel", "text",
        "weights",
    )  # fmt: skip

    def __init__(self, text: str, value: object, api: Api, name: str) -> None:
        self.text, self.name = text, name
        self.role, elements = _elements_of(value, api, name)
        blocks, markers, is_tools = list[tuple[str, str, int, int]](), list[Marker](), name in LAYOUTS[api].tools
        for path, element in elements:
            if type(element) is dict and "cachePoint" in element:
                # In Chat, the layout gives a marker on the message itself in this form.
                steps = (*steps_of(path), "cachePoint" if path else "cache_control")
                markers.append(Marker(len(blocks), ttl_in(element["cachePoint"]), steps))
                continue
            kind = "tool" if is_tools else _kind_of(element, api)
            content, weight = _content_of(element, kind)
            blocks.append((path, kind, crc32(f"{self.role} {content}".encode(errors="surrogatepass")), weight + 1))
            if type(element) is dict:
                for steps, marker in _markers_on(element):
                    markers.append(Marker(len(blocks), ttl_in(marker), steps_of(path) + steps))
        self.paths: tuple[str, ...]
        """Of its blocks, from the piece down."""
        self.kinds: tuple[str, ...]
        self.digests: tuple[int, ...]
        self.weights: tuple[int, ...]
        self.paths, self.kinds, self.digests, self.weights = zip(*blocks, strict=True) if blocks else ((),) * 4
        self.markers = tuple(markers)
        items = value if isinstance(value, list) and len(value) > len(blocks) else ()
        self.hides_a_marker = bool(items) and sum(len(list(_markers_on(item))) for item in items) > len(markers)
        """One stands on a billing line or a deferred tool, where only the API counts it."""
        self.sequel: tuple[str, Piece] | None = None
        """The comma and the message that last came after it."""
        self.last_edit: tuple[object, str] = (None, "")
        """What was last asked of it, and the text that came of that."""


def steps_of(path: str) -> Steps:
    return tuple(key or int(index) for index, key in _STEP.findall(path))


def ttl_in(marker: object) -> int:
    """0 where none is stated. Raises `ValueError` for a TTL that no plan knows."""
    ttl = marker.get("ttl") if isinstance(marker, dict) else None
    if ttl is not None and str(ttl) not in _SECONDS:
        raise ValueError("an unknown TTL")
    return _SECONDS.get(str(ttl), 0)


def _elements_of(value: object, api: Api, name: str) -> tuple[str, Iterable[Element]]:
    """With their role."""
    layout = LAYOUTS[api]
    if name == MESSAGE:
        if not isinstance(value, dict):
            raise ValueError("a message is not an object")
        return role_of(value), layout.message_elements(value, "")
    if name == layout.messages:
        return "user", listed(value, "")
    return "", (layout.tool_elements if name in layout.tools else layout.system_elements)(value, "")


def _content_of(element: object, kind: str) -> tuple[str, int]:
    """What a cache keys on, and about how many bytes of text would have as many tokens."""
    if kind == "text":
        text = str(element["text"] if isinstance(element, dict) else element)
        return text, len(text)
    content = repr(_unmarked(element))
    files = _ENCODED_FILE.findall(content) if len(content) > _MEDIA_WEIGHT else ()
    return content, len(content) - sum(len(file) - _MEDIA_WEIGHT for file in files)


def _kind_of(element: object, api: Api) -> str:
    if not isinstance(element, dict):
        return "text" if element and isinstance(element, str) else EMPTY
    kind = kind_of(element if "type" in element else {key: part for key, part in element.items() if part is not None})
    holder = "text" if kind == "text" else "output" if kind == "tool_result" and api == "responses" else None
    return EMPTY if holder and not element.get(holder) else kind


def _markers_on(element: object) -> Iterator[tuple[Steps, object]]:
    """Those on the parts nested in it, and then its own. Of several on one block, `split_request` counts the last."""
    if isinstance(element, dict):
        holder = "content" if element.get("content") else "output"
        parts = element.get(holder)
        for index in reversed(range(len(parts))) if isinstance(parts, list) else ():
            for name in BREAKPOINT_NAMES:
                if isinstance(part := element[holder][index], dict) and part.get(name):
                    yield (holder, index, name), part[name]
        yield from (((name,), element[name]) for name in BREAKPOINT_NAMES if element.get(name))


def _unmarked(element: object) -> object:
    if not isinstance(element, dict):
        return element
    bare = {key: part for key, part in element.items() if key not in BREAKPOINT_NAMES}
    for holder in ("content", "output"):
        if isinstance(bare.get(holder), list):
            bare[holder] = list(map(_unmarked, bare[holder]))
    return bare


class _Pieces:
    """Those met so far, each found by where it stands and by how it begins."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, str], deque[Piece]] = {}
        self._held = 0

    def at(self, text: str, start: int, api: Api, name: str) -> Piece:
        beginning = (api, name, text[start : start + _HEAD])
        for piece in tuple(self._known.get(beginning, ())):
            if text.startswith(piece.text, start):
                return piece
        if self._held > _MOST_HELD:
            self._known, self._held = {}, 0
        value, end = scan(text, start)
        piece = Piece(text[start:end], value, api, name)
        self._known.setdefault(beginning, deque(maxlen=_MOST_ALIKE)).appendleft(piece)
        self._held += end - start + 4 * _HEAD * (1 + len(piece.paths))
        return piece


piece_at = _Pieces().at
"""The piece that starts there, as the value of the member `name`. Raises `ValueError`."""


def messages_at(text: str, start: int, api: Api) -> tuple[list[Piece], list[int], int]:
    """The messages of the list that starts there, where each starts, and where the list ends. Raises `ValueError`."""
    pieces, starts, end = list[Piece](), list[int](), start
    at, closing = before_values(text, start)
    goes_on = not text.startswith(closing, at)
    while goes_on:
        piece = piece_at(text, at, api, MESSAGE)
        if pieces:
            pieces[-1].sequel = text[end:at], piece
        while True:  # A conversation repeats its earlier turns, so most messages need no search.
            pieces.append(piece)
            starts.append(at)
            end = at + len(piece.text)
            if not (sequel := piece.sequel) or not text.startswith(sequel[0], end):
                break
            at, piece = end + len(sequel[0]), sequel[1]
            if not text.startswith(piece.text, at):
                break
        at, goes_on = after_value(text, end, closing)
    return pieces, starts, at if pieces else at + 1
