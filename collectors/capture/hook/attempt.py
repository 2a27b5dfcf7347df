"""One HTTP attempt as the hook sees it: whether it is a model call, whose it is, and its response as it arrives."""

import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from time import perf_counter
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from cachetop.collectors.capture.exchanges.compression import MAX_BODY_BYTES
from cachetop.collectors.capture.exchanges.exchange import Exchange, Labels, Record
from cachetop.collectors.capture.hook.call_site import caller
from cachetop.collectors.capture.hook.carrying import current_tags
from cachetop.collectors.capture.hook.watches import Watch, watches_now
from cachetop.collectors.capture.spool import unrecorded
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.wire.paths import CallKind, call_kind

if TYPE_CHECKING:
    from cachetop.collectors.capture.applying.applier import Applier, Edit

_WAITED_SECONDS = 0.002
"""A first read that took longer was waiting for the server. A quicker one says only when the program looked."""
_COMMON_WORDS = ("/messages", "/responses", "/completions", "/interactions")
"""Paths that other services have too."""
_CERTAIN = ("/chat/completions", "/v1/completions", "/v1/responses")
in_the_proxy: ContextVar[bool] = ContextVar("cachetop_in_the_proxy", default=False)
"""cachetop itself may run under `cachetop run`, and its proxy keeps its own records."""
_sending_to: ContextVar[str | None] = ContextVar("cachetop_sending_to", default=None)
"""The host that a library above is sending a recorded call to, so that one below it does not record that again."""
edit_in_hand: "ContextVar[Edit | None]" = ContextVar("cachetop_edit_in_hand", default=None)
"""What a plan has done to the call that is being sent."""


def listeners_to(url: str, http_client: object = None) -> list[Watch]:
    """The watches that a call to this URL belongs to, unless it is recorded elsewhere."""
    host = _parts_of(url)[0]
    if _sending_to.get() == host or in_the_proxy.get():
        return []
    watches = watches_now(http_client)
    recorder = _recorder_of(watches)
    if recorder and recorder.plan and host in recorder.plan.upstreams:  # The run's proxy will record it.
        return [Watch(observers=watch.observers) for watch in watches]
    return watches


def applier_of(watches: list[Watch]) -> "Applier | None":
    """That of the nearest watch with a plan."""
    for watch in reversed(watches):
        if watch.recorder and watch.recorder.applier:
            return watch.recorder.applier
    return None


def service_of(watches: list[Watch]) -> str | None:
    recorder = _recorder_of(watches)
    return recorder.service_of(_labels_of(watches)) if recorder else None


def kind_of_call(method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> CallKind | None:
    """None for a call that is not to a model."""
    path = _parts_of(url)[1]
    kind = call_kind(method, path, "anthropic-version" in headers)
    return None if kind == "generation" and not _asks_a_model(path, headers, body) else kind


def pass_by(reason: str, watches: list[Watch]) -> None:
    """Notes a model call that cannot be recorded."""
    if recorder := _recorder_of(watches):
        recorder.pass_by(reason)


def open_call(url: str, headers: Mapping[str, str], watches: list[Watch], exchange: Exchange) -> Record:
    """Notes who is making a call, shows it to any observer, and returns what will record it."""
    exchange.call_site, exchange.framework = caller()
    exchange.note_request(url, headers)
    exchange.labels = _labels_of(watches)
    if exchange.kind == "generation":
        # An observer of several clients has the same key in each, and sees a call once.
        for observer in {key: each for watch in watches for key, each in watch.observers.copy().items()}.values():
            observer(exchange)
    if not (recorder := _recorder_of(watches)):
        return lambda _: None
    if edit := edit_in_hand.get():
        exchange.labels += edit.labels
        return partial(edit.record, recorder.record)
    if applier := applier_of(watches):
        applier.pass_by(exchange.kind)
    return recorder.record


def begin(
    exchange: Exchange, method: str, url: str, headers: Mapping[str, str], body: bytes | None, client: object = None
) -> "Attempt | None":
    """None for a call that is not watched or not to a model. `body` is None where it is streamed."""
    host, path = _parts_of(url)
    if not (kind := kind_of_call(method, url, headers, body)):
        if method == "POST" and (reason := unrecorded.why_unreadable(path)):
            pass_by(reason, listeners_to(url, client))
        return None
    if not (watches := listeners_to(url, client)):
        return None
    exchange.kind, encoding = kind, headers.get("content-encoding", "")
    # Observers read the request of a call that has not ended.
    if body and any(watch.observers for watch in watches):
        exchange.take_request(body, encoding)
    return Attempt(exchange, open_call(url, headers, watches, exchange), host, body, encoding, watches)


class Attempt:
    """Records its exchange once, at whichever of its possible ends comes first. No method raises."""

    def __init__(
        self, exchange: Exchange, record: Record, host: str, body: bytes | None, encoding: str, watches: list[Watch]
    ) -> None:
        self._exchange, self._host, self._watches = exchange, host, watches
        self._request, self._request_encoding = body, encoding
        self._pending = [record]  # Popping is atomic, so the first to finish is the only one.
        self._process = os.getpid()
        self._chunks: list[bytes] = []
        self._size = 0
        self._encoding = ""
        self._unframe: Callable[[bytes], bytes] = bytes
        self._reading_since = 0.0
        self._finalizer: weakref.finalize[[], object] | None = None

    def __enter__(self) -> None:
        """Enter it around the sending. What is raised inside ends the attempt."""
        self._token = _sending_to.set(self._host)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with suppress(ValueError):  # A coroutine that is dropped is closed in another context.
            _sending_to.reset(self._token)
        if error:
            self.fail(error)

    def answered(
        self,
        status: int,
        headers: Mapping[str, str],
        *,
        decoded: bool = False,
        unframe: Callable[[bytes], bytes] = bytes,
    ) -> None:
        """The head has arrived. `decoded` says that the library will have decompressed what is added."""
        self._exchange.note_response(status, headers)
        self._encoding = "" if decoded else headers.get("content-encoding", "")
        self._unframe = unframe

    def end_with(self, holder: object) -> None:
        """Finishes when `holder` is dropped, or at exit, if not before."""
        self._finalizer = weakref.finalize(holder, self.finish)

    def will_read(self) -> None:
        if not self._size:
            self._reading_since = perf_counter()

    def add(self, chunk: bytes) -> None:
        if not self._size and self._reading_since and perf_counter() - self._reading_since > _WAITED_SECONDS:
            self._exchange.ttft_ms = self._exchange.elapsed_ms()
        self._size += len(chunk)
        if self._size <= MAX_BODY_BYTES and self._pending:
            self._chunks.append(chunk)

    def fail(self, error: BaseException) -> None:
        if self._pending:
            self._exchange.error = type(error).__name__
            self.finish()

    def finish(self) -> None:
        # A forked child inherits the streams that its parent has open.
        if os.getpid() == self._process and self._pending:
            with contained("record a call"), suppress(IndexError):
                self._record_with(self._pending.pop())

    def _record_with(self, record: Record) -> None:
        exchange, request, chunks = self._exchange, self._request, self._chunks
        exchange.duration_ms = exchange.elapsed_ms()
        self._request, self._chunks = None, []
        if self._finalizer:
            self._finalizer.detach()
        if self._size > MAX_BODY_BYTES:
            pass_by(unrecorded.TOO_LARGE, self._watches)
            return
        if request:
            exchange.take_request(request, self._request_encoding, trusted=exchange.status == 200)
        exchange.take_response(self._unframe(b"".join(chunks)), self._encoding)
        record(exchange)


@lru_cache(maxsize=64)
def _parts_of(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2], parts.path


def _labels_of(watches: list[Watch]) -> Labels:
    return sum((watch.labels for watch in watches), ()) + current_tags()


def _recorder_of(watches: list[Watch]) -> Recorder | None:
    return next((watch.recorder for watch in reversed(watches) if watch.recorder), None)


def _asks_a_model(path: str, headers: Mapping[str, str], body: bytes | None) -> bool:
    """A survey's `/responses` or a text service's `/v1/messages` must never be stored."""
    if not path.endswith(_COMMON_WORDS) or path.endswith(_CERTAIN) or "/deployments/" in path:
        return True
    if "anthropic-version" in headers or "openai" in headers.get("user-agent", "").lower():
        return True
    return bool(
        body
        and (b'"model"' in body or b'"agent"' in body)
        and any(name in body for name in (b'"messages"', b'"input"', b'"prompt"'))
    )
