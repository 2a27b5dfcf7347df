"""A request's body as blocks and breakpoints, as `split_request` finds them, and with where each one stands."""

import re
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from cachetop.collectors.capture.applying.parts import Parts
from cachetop.collectors.capture.applying.pieces import Piece, messages_at, piece_at, ttl_in
from cachetop.collectors.capture.applying.splicing import decoded, scan, spans_in
from cachetop.domain.prompts.layouts import LAYOUTS, Api

Cache = Literal["claude", "openai", "unmarked"]
"""Whose breakpoints a request takes. An unmarked cache matches the longest prefix."""
DEFAULT_TTLS: dict[Cache, int] = {"claude": 300, "openai": 1800, "unmarked": 0}
OPTIONS = "prompt_cache_options"
_CONTINUING = ("previous_response_id", "conversation")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/(?:models|deployments)/([^/:]+)")
_GPT_VERSION = re.compile(r"gpt-(\d{1,3})(?:\.(\d{1,3}))?(?![\do])")


class Outline:
    """Raises `ValueError` for a body that is no request of this API."""

    def __init__(self, body: bytes, api: Api, path: str) -> None:
        self.body, self.text, self.api, self._layout = body, body.decode("latin-1"), api, LAYOUTS[api]
        self._found: dict[str, tuple[list[Piece], list[int]]] = {}
        self.spans, self.end = spans_in(self.text, 0, self._end_of_member)
        self._members = {span.key: span for span in self.spans}
        if self.text[self.end :].strip() or len(self._members) < len(self.spans):
            raise ValueError("there is more after the object, or a key stands twice")
        if self._layout.messages not in self._found:
            raise ValueError("no messages")
        self.model = self._model(path)
        self.cache = self._cache(path)
        self.continues = any(map(self.value, _CONTINUING)) or bool(_member(self.value("thread"), "previous_message_id"))
        """The server holds the start of its prompt."""
        options = self.value(OPTIONS) if self.cache == "openai" else None
        self.default_ttl = ttl_in(options) or DEFAULT_TTLS[self.cache]
        self.is_implicit = self.cache == "openai" and _member(options, "mode") != "explicit"
        """OpenAI places a breakpoint at the end."""
        pieces, self.starts = list[Piece](), list[int]()
        for name in (*self._layout.tools, *self._layout.system, self._layout.messages):
            found, starts = self._found.get(name, ((), ()))
            pieces += found
            self.starts += starts
        self.parts = Parts(pieces, self._layout)

    def spelling(self, name: str) -> str | None:
        span = self._members.get(name)
        return self.text[span.value : span.end] if span else None

    def value(self, name: str) -> Any:
        return decoded(spelling) if (spelling := self.spelling(name)) else None

    @property
    def last(self) -> int:
        """Where a breakpoint that the server places stands."""
        return next((end for end in range(len(self.parts), 0, -1) if self.parts[end - 1].kind != "thinking"), 0)

    def breakpoints(self) -> dict[int, int]:
        if self.cache == "unmarked":
            return {}
        default, automatic = self.default_ttl, self.value("cache_control")
        own = {end: ttl or default for end, ttl in self.parts.markers()}
        if automatic or self.is_implicit:
            own.setdefault(self.last, ttl_in(automatic) or default)
        return own

    def _end_of_member(self, name: str, start: int) -> int:
        layout, text = self._layout, self.text
        if name == layout.messages and text.startswith("[", start):
            pieces, starts, end = messages_at(text, start, self.api)
            self._found[name] = pieces, starts
            return end
        if name in layout.tools or name in layout.system or (name == layout.messages and text.startswith('"', start)):
            piece = piece_at(text, start, self.api, name)
            self._found[name] = [piece], [start]
            return start + len(piece.text)
        return scan(text, start)[1]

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


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


@lru_cache(maxsize=64)
def takes_openai_breakpoints(model: str) -> bool:
    """GPT-5.6 and later. Azure spells 3.5 as 35."""
    found = _GPT_VERSION.search(model.lower())
    return found is not None and (5, 6) <= (int(found[1]), int(found[2] or 0)) < (35, 0)
