"""The tools, the system prompt or one message of a request. Most were in an earlier one, and are only compared."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

from cachetop.changes.breakpoints import TTL_NAMES
from cachetop.collectors.capture.applying.splicing import Steps, scan
from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.domain.prompts.layouts import BREAKPOINT_NAMES, LAYOUTS, Api, Element, kind_of, listed, role_of

TOOLS, SYSTEM, MESSAGES = 0, 1, 2
EMPTY = "empty"
"""The kind of a block with nothing in it, on which the API refuses a marker."""
MESSAGE = ""
"""Stands for a member's name where the piece is one item of the messages."""
_SECONDS = {name: seconds for seconds, name in TTL_NAMES.items()}
_MEDIA_WEIGHT = 6000
_ENCODED_FILE = re.compile(rb'"(?:data:[^",]*,)?[\w+/=]{%d,}"' % _MEDIA_WEIGHT)
_STEP = re.compile(r"\[(\d+)\]|\.(\w+)")
_HEAD = 200
_MOST_ALIKE = 64
"""Messages made from one template all begin alike."""
_MOST_HELD = 8 << 20


class Part(NamedTuple):
    """One block, as the changes ask for it."""

    section: int
    path: str
    role: str
    kind: str


class Marker(NamedTuple):
    """One of a request's own breakpoints."""

    end: int
    """How many of the piece's blocks come before it."""
    ttl: int
    """0 where it states none."""
    steps: Steps


class Piece:
    """Raises `ValueError` for what the API would not take either."""

    def __init__(self, text: str, value: object, api: Api, name: str) -> None:
        self.text, self.name, self.role = text, name, ""
        self.paths: list[str] = []
        """Of its blocks, from the piece down."""
        self.kinds: list[str] = []
        self.digests: list[int] = []
        self.weights: list[int] = []
        self.markers: list[Marker] = []
        self._placed: tuple[tuple[str, int, int], list[Part]] | None = None
        self.last_edit: tuple[object, str] = (None, "")
        """What was last asked of it, and the text that came of that."""
        layout = LAYOUTS[api]
        elements: Iterable[Element]
        if name == MESSAGE:
            if not isinstance(value, dict):
                raise ValueError("a message is not an object")
            self.role, elements = role_of(value), layout.message_elements(value, "")
        elif name == layout.messages:
            self.role, elements = "user", listed(value, "")
        else:
            elements = (layout.tool_elements if name in layout.tools else layout.system_elements)(value, "")
        for path, element in elements:
            self._add(path, element, api, is_tool=name in layout.tools)
        items = value if isinstance(value, list) else ()
        self.hides_a_marker = sum(len(list(_markers_on(item))) for item in items) > len(self.markers)
        """One stands on a billing line or a deferred tool, where only the API counts it."""

    def parts(self, holder: str, index: int, section: int) -> list[Part]:
        """Its blocks where it is that item of `holder`, or with an index of -1 the whole of it."""
        placed = self._placed
        if not placed or placed[0] != (holder, index, section):
            start = holder if index < 0 else f"{holder}[{index}]"
            blocks = zip(self.paths, self.kinds, strict=True)
            parts = [Part(section, start + path, self.role, kind) for path, kind in blocks]
            placed = self._placed = (holder, index, section), parts
        return placed[1]

    def _add(self, path: str, element: Any, api: Api, *, is_tool: bool) -> None:
        if isinstance(element, dict) and "cachePoint" in element:
            # In Chat, the layout gives a marker on the message itself in this form.
            steps = (*steps_of(path), "cachePoint" if path else "cache_control")
            self.markers.append(Marker(len(self.paths), ttl_in(element["cachePoint"]), steps))
            return
        kind = "tool" if is_tool else _kind_of(element, api)
        if kind == "text":
            text = element.get("text") if isinstance(element, dict) else element
            data, weight = str(text).encode(errors="surrogatepass"), len(str(text))
        else:
            data = encode(_unmarked(element))
            weight = len(data) - sum(len(file) - _MEDIA_WEIGHT for file in _ENCODED_FILE.findall(data))
        self.paths.append(path)
        self.kinds.append(kind)
        self.digests.append(crc32(data, crc32(self.role.encode(errors="replace"))))
        self.weights.append(weight + 1)
        if isinstance(element, dict):
            for steps, marker in _markers_on(element):
                self.markers.append(Marker(len(self.paths), ttl_in(marker), steps_of(path) + steps))


def steps_of(path: str) -> Steps:
    return tuple(key or int(index) for index, key in _STEP.findall(path))


def ttl_in(marker: object) -> int:
    """0 where none is stated. Raises `ValueError` for a TTL that no plan knows."""
    ttl = marker.get("ttl") if isinstance(marker, dict) else None
    if ttl is not None and str(ttl) not in _SECONDS:
        raise ValueError("an unknown TTL")
    return _SECONDS.get(str(ttl), 0)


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
