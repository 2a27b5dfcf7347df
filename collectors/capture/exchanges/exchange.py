"""One HTTP attempt, and its line in an exchange log."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Literal

from cachetop.collectors.capture.exchanges import replies
from cachetop.collectors.capture.exchanges.compression import plain_body
from cachetop.collectors.capture.exchanges.hashing import hashed_request
from cachetop.collectors.capture.exchanges.jsonbytes import encode, one_line
from cachetop.collectors.capture.exchanges.scrubbing import bare_url, scrub
from cachetop.collectors.wire.agents import agent_in, is_side_call
from cachetop.collectors.wire.frameworks import framework_in
from cachetop.collectors.wire.paths import CallKind
from cachetop.collectors.wire.servers import server_named, server_of
from cachetop.collectors.wire.streams import Json

SPOOL_VERSION = 1
Detail = Literal["text", "hashes", "usage"]
Labels = tuple[tuple[str, str], ...]


@dataclass
class Exchange:
    """Headers are read for the few facts below, and never kept. Each mapping of them finds a name in lower case."""

    kind: CallKind = "generation"
    url: str = ""
    ts: float | None = field(default_factory=time.time)
    request: bytes | None = None
    """A valid JSON object."""
    response: bytes = b""
    """As much as arrived, decompressed."""
    status: int | None = None
    error: str | None = None
    ttft_ms: float | None = None
    duration_ms: float | None = None
    id: str | None = None
    """AWS's id for the request, since Converse has none in its body."""
    service: str | None = None
    session: str | None = None
    tenant: str | None = None
    labels: Labels = ()
    scope: str | None = None
    server: str | None = None
    """Such as `llama.cpp`, where what is kept of the response may not show it."""
    call_site: str | None = None
    framework: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    subagent: str | None = None
    thread: str | None = None
    side_call: bool | None = None
    betas: tuple[str, ...] | None = None
    batch: bool | None = None
    _started: float = field(default_factory=time.perf_counter)

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 2)

    def note_request(self, url: str, headers: Mapping[str, str]) -> None:
        self.url = bare_url(url)
        self.betas = tuple(headers.get("anthropic-beta", "").replace(",", " ").split()) or None
        if agent := agent_in(headers):
            self.agent, self.agent_version, session, self.subagent, self.thread = agent
            self.session = self.session or session
        else:
            self.framework = self.framework or framework_in(headers)

    def note_response(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.ttft_ms = status, self.elapsed_ms()
        self.scope = headers.get("anthropic-workspace-id")
        self.server = server_named(headers.get("server"))
        if self.url.endswith(("/converse", "/converse-stream")):
            self.id = headers.get("x-amzn-requestid")

    def take_request(self, body: bytes, content_encoding: str, *, trusted: bool = False) -> None:
        """Keeps the body if it is a JSON object. Usage counts even where it is not.

        A `trusted` body is one that the server has parsed, which spares the program the time to do so again.
        """
        with suppress(ValueError, RecursionError):
            body = plain_body(body, content_encoding)
            if trusted and not self.agent and body.startswith(b"{") and body.endswith(b"}"):
                self.request = body
            elif isinstance(request := json.loads(body.decode()), dict):
                self.request = body
                self.side_call = (self.agent and is_side_call(request)) or None

    def take_response(self, body: bytes, content_encoding: str) -> None:
        try:
            self.response = plain_body(body, content_encoding)
        except ValueError:
            self.error = "the response cannot be decoded"

    @property
    def refused(self) -> bool:
        return self.status is not None and self.status >= 300

    def reply(self) -> Json:
        """The response as one object, which is empty where it cannot be read."""
        with suppress(ValueError, RecursionError):
            return replies.reply_in(self.response)
        return {}

    def line(self, detail: Detail) -> list[bytes]:
        """The line in pieces, so that a large request is never copied."""
        response, error = self._response(detail)
        request = self.request and request_at(detail, self.request)
        times = "".join([f',"{name}":{value}' for name in _TIMES if (value := getattr(self, name)) is not None])
        pieces = [_opening(self.labels, *_facts_of(self), error), times.encode()]
        if self.id:
            pieces += [b',"id":', encode(self.id)]
        if request:
            pieces += [b',"request":', request]
        elif self.request and not response:
            with suppress(RecursionError):
                if isinstance(model := json.loads(self.request).get("model"), str):
                    pieces += [b',"model":', encode(model)]
        return [*pieces, b',"response":', response or b"null", b"}\n"]

    def _response(self, detail: Detail) -> tuple[bytes | None, str | None]:
        """What to store of the response, and of any error."""
        if self.refused:
            return None, f"HTTP {self.status} {replies.error_name(self.reply()) or ''}".strip()
        if not self.response.strip():
            return None, self.error or "closed before any response was read"
        try:
            if detail == "text":
                return replies.as_received(self.response), self.error
            reply = replies.reply_in(self.response)
        except (ValueError, RecursionError):
            return None, self.error or "the response is neither JSON nor an event stream"
        self.server = self.server or server_of(reply)
        kept = replies.hashed(reply) if detail == "hashes" else replies.bill_of(reply)
        return encode(kept) if kept else None, self.error or replies.error_name(reply)


Record = Callable[[Exchange], None]
_TIMES = ("ts", "ttft_ms", "duration_ms")
WHO_CALLED = ("service", "session", "tenant", "call_site", "framework", "agent", "subagent", "thread", "side_call")
_FACTS = ("url", "status", *WHO_CALLED, "scope", "server", "betas", "batch")
_facts_of = attrgetter(*_FACTS)


@lru_cache(maxsize=64)
def _opening(labels: Labels, *facts: object) -> bytes:
    """The start of a line, which is much the same from call to call."""
    members = zip(("v", *_FACTS, "error", "labels"), (SPOOL_VERSION, *facts, dict(labels) or None), strict=True)
    return encode({name: value for name, value in members if value is not None})[:-1]


def request_at(detail: Detail, request: bytes) -> bytes | None:
    """What to store of a request. Of one that is nested too deeply to be cleaned, that is nothing."""
    if detail != "usage":
        with suppress(RecursionError):
            return one_line(scrub(request)) if detail == "text" else hashed_request(request)
    return None
