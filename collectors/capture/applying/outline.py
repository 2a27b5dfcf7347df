"""A request's body as blocks and breakpoints, as `split_request` finds them, and with where each one stands."""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from cachetop.collectors.capture.applying.pieces import MESSAGE, MESSAGES, SYSTEM, TOOLS, Part, Piece, piece_at, ttl_in
from cachetop.collectors.capture.applying.splicing import decoded, scan, spans_in
from cachetop.domain.prompts.layouts import LAYOUTS, Api

Cache = Literal["claude", "openai", "unmarked"]
"""Whose breakpoints a request takes. An unmarked cache matches the longest prefix."""
DEFAULT_TTLS: dict[Cache, int] = {"claude": 300, "openai": 1800, "unmarked": 0}
OPTIONS = "prompt_cache_options"
_CONTINUING = ("previous_response_id", "conversation")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/(?:models|deployments)/([^/:]+)")
_GPT_VERSION = re.compile(r"gpt-(\d{1,3})(?:\.(\d{1,3}))?(?![\do])")


class Placed(NamedTuple):
    """A piece in one request."""

    piece: Piece
    start: int
    first: int
    """How many blocks come before it."""


class Outline:
    """Raises `ValueError` for a body that is no request of this API."""

    def __init__(self, body: bytes, api: Api, path: str) -> None:
        self.text, self.api, self._layout = body.decode("latin-1"), api, LAYOUTS[api]
        self._found: dict[str, list[tuple[Piece, int]]] = {}
        self.spans, self.end = spans_in(self.text, 0, self._end_of_member)
        self._members = {span.key: span for span in self.spans}
        if self.text[self.end :].strip() or len(self._members) < len(self.spans):
            raise ValueError("there is more after the object, or a key stands twice")
        if self._layout.messages not in self._found:
            raise ValueError("no messages")
        self.model = self._model(path)
        self.cache = self._cache(path)
        self.continues = any(map(self.value, _CONTINUING)) or bool(self.inner("thread", "previous_message_id"))
        """The server holds the start of its prompt."""
        self.placed: list[Placed] = []
        self.parts: list[Part] = []
        self._place()

    def spelling(self, name: str) -> str | None:
        span = self._members.get(name)
        return self.text[span.value : span.end] if span else None

    def value(self, name: str) -> Any:
        return decoded(spelling) if (spelling := self.spelling(name)) else None

    def inner(self, name: str, key: str) -> Any:
        return value.get(key) if isinstance(value := self.value(name), dict) else None

    @property
    def default_ttl(self) -> int:
        return (self.cache == "openai" and ttl_in(self.value(OPTIONS))) or DEFAULT_TTLS[self.cache]

    @property
    def is_implicit(self) -> bool:
        """OpenAI places a breakpoint at the end."""
        return self.cache == "openai" and self.inner(OPTIONS, "mode") != "explicit"

    @property
    def last(self) -> int:
        """Where a breakpoint that the server places stands."""
        return next((end for end in range(len(self.parts), 0, -1) if self.parts[end - 1].kind != "thinking"), 0)

    def breakpoints(self) -> dict[int, int]:
        if self.cache == "unmarked":
            return {}
        default, automatic = self.default_ttl, self.value("cache_control")
        own = {first + marker.end: marker.ttl or default for piece, _, first in self.placed for marker in piece.markers}
        if automatic or self.is_implicit:
            own.setdefault(self.last, ttl_in(automatic) or default)
        return own

    def _end_of_member(self, name: str, start: int) -> int:
        layout, text = self._layout, self.text
        if name == layout.messages and text.startswith("[", start):
            self._found[name] = []
            return spans_in(text, start, self._end_of_message)[1]
        if name in layout.tools or name in layout.system or (name == layout.messages and text.startswith('"', start)):
            self._found[name] = [(piece := piece_at(text, start, self.api, name), start)]
            return start + len(piece.text)
        return scan(text, start)[1]

    def _end_of_message(self, _: int, start: int) -> int:
        piece = piece_at(self.text, start, self.api, MESSAGE)
        self._found[self._layout.messages].append((piece, start))
        return start + len(piece.text)

    def _place(self) -> None:
        layout, parts = self._layout, self.parts
        sections: Iterable[tuple[tuple[str, ...], int]] = ((layout.tools, TOOLS), (layout.system, SYSTEM))
        for names, section in sections:
            for piece, start in (found for name in names for found in self._found.get(name, ())):
                self.placed.append(Placed(piece, start, len(parts)))
                parts += piece.parts(piece.name, -1, section)
        leading = layout.leading_system and not self.continues
        for index, (piece, start) in enumerate(self._found[layout.messages]):
            leading = leading and (piece.role in ("system", "developer") or not piece.paths)
            self.placed.append(Placed(piece, start, len(parts)))
            parts += piece.parts(layout.messages, -1 if piece.name else index, SYSTEM if leading else MESSAGES)

    def _model(self, path: str) -> str:
        if isinstance(model := self.value("model"), str):
            return model
        found = _MODEL_IN_PATH.search(unquote(path))
        return (found[1] or found[2]) if found else ""

    def _cache(self, path: str) -> Cache:
        if takes_openai_breakpoints(self.model):
            return "openai" if self.api in ("chat", "responses") else "unmarked"
        if self.api == "anthropic":  # InvokeModel has the same path for the bodies of other makers.
            is_claudes = is_claude(self.model) or path.endswith("/messages") or "anthropic_version" in self._members
            return "claude" if is_claudes else "unmarked"
        return "claude" if self.api == "converse" or (self.api == "chat" and is_claude(self.model)) else "unmarked"


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def takes_openai_breakpoints(model: str) -> bool:
    """GPT-5.6 and later. Azure spells 3.5 as 35."""
    found = _GPT_VERSION.search(model.lower())
    return found is not None and (5, 6) <= (int(found[1]), int(found[2] or 0)) < (35, 0)
