"""One HTTP attempt, and its line in an exchange log."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Literal

from cachetop.collectors.capture import bedrock, replies
from cachetop.collectors.capture.credentials import bare_url, scrub, scrub_events
from cachetop.collectors.capture.endpoints import Endpoint
from cachetop.collectors.capture.jsonbytes import encode, one_line
from cachetop.collectors.capture.veiling import veiled_request

SPOOL_VERSION = 1
Detail = Literal["text", "hashes", "usage"]


@dataclass
class Exchange:
    endpoint: Endpoint = "generation"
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
    service: str | None = None
    session: str | None = None
    tenant: str | None = None
    scope: str | None = None
    call_site: str | None = None
    betas: tuple[str, ...] | None = None
    batch: bool | None = None
    _is_framed: bool = False
    _started: float = field(default_factory=time.perf_counter)

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 2)

    def note_request(self, url: str, headers: Mapping[str, str]) -> None:
        self.url = bare_url(url)
        self.betas = tuple(headers.get("anthropic-beta", "").replace(",", " ").split()) or None

    def note_response(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.ttft_ms = status, self.elapsed_ms()
        self.scope = headers.get("anthropic-workspace-id")
        self._is_framed = bedrock.FRAMED in headers.get("content-type", "")

    @property
    def refused(self) -> bool:
        return self.status is not None and self.status >= 300

    def line(self, detail: Detail) -> list[bytes]:
        """The line in pieces, so that a large request is never copied."""
        response, error = self._response(detail)
        request = self.request and request_at(detail, self.request)
        times = "".join([f',"{name}":{value}' for name in _TIMES if (value := getattr(self, name)) is not None])
        pieces = [_opening(*_labels_of(self), error), times.encode()]
        if request:
            pieces += [b',"request":', request]
        elif self.request and not response and (model := json.loads(self.request).get("model")) is not None:
            pieces += [b',"model":', encode(model)]
        return [*pieces, b',"response":', response or b"null", b"}\n"]

    def _response(self, detail: Detail) -> tuple[bytes | None, str | None]:
        """What to store of the response, and of any error."""
        if self.refused:
            return None, f"HTTP {self.status} {self._error_name()}".strip()
        if not self.response.strip():
            return None, self.error or "closed before any response was read"
        try:
            body = bedrock.event_stream(self.response) if self._is_framed else self.response
            if detail == "text":
                return _as_received(body), self.error
            reply = replies.assemble(body)
        except (ValueError, TypeError, RecursionError):
            return None, self.error or "the response is neither JSON nor an event stream"
        kept = replies.veiled(reply) if detail == "hashes" else replies.bill_of(reply)
        return encode(kept) if kept else None, self.error or replies.error_name(reply)

    def _error_name(self) -> str:
        with suppress(ValueError, RecursionError):
            return replies.error_name(json.loads(self.response)) or ""
        return ""


_TIMES = ("ts", "ttft_ms", "duration_ms")
_LABELS = ("url", "status", "service", "session", "tenant", "scope", "call_site", "betas", "batch")
_labels_of = attrgetter(*_LABELS)


@lru_cache(maxsize=64)
def _opening(*labels: object) -> bytes:
    """The start of a line, which is much the same from call to call."""
    members = zip(("v", *_LABELS, "error"), (SPOOL_VERSION, *labels), strict=True)
    return encode({name: value for name, value in members if value is not None})[:-1]


def request_at(detail: Detail, request: bytes) -> bytes | None:
    if detail == "usage":
        return None
    return one_line(scrub(request)) if detail == "text" else veiled_request(request)


def _as_received(body: bytes) -> bytes:
    if replies.is_event_stream(body):
        return encode(scrub_events(replies.whole_events(body)).decode(errors="replace"))
    json.loads(body.decode())  # What is spliced into the line must be valid.
    return one_line(scrub(body))
