"""Follows one HTTP attempt of an SDK to its end, reading only what the host itself reads."""

import os
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import Any

from cachetop.collectors.capture.exchange import Exchange

_ATTEMPT = "_cachetop_attempt"
_WAITED_SECONDS = 0.002
"""A first read that took longer was waiting for the server. A quicker one says only when the host looked."""


class Attempt:
    """`response` is an `httpx2.Response` throughout."""

    def __init__(self, exchange: Exchange, record: Callable[[Exchange], None]) -> None:
        self._exchange = exchange
        self._pending = [record]  # Popping is atomic, so the first to finish is the only one.
        self._process = os.getpid()
        self._chunks: list[bytes] = []
        self._reading_since: float | None = None

    def so_far(self) -> Exchange:
        self._exchange.response = b"".join(self._chunks)
        return self._exchange

    def fail(self, error: BaseException) -> None:
        self._exchange.error = type(error).__name__
        self._finish()

    def follow(self, response: Any) -> None:
        self._exchange.note_response(response.status_code, response.headers)
        if response.is_closed:
            with suppress(RuntimeError):  # Closed unread.
                self._chunks.append(response.content)
            self._finish()
        else:
            vars(response)[_ATTEMPT] = self
            response.__class__ = _followed(response.__class__)
            weakref.finalize(response, self._finish)  # At exit too.

    def _finish(self) -> None:
        # A forked child inherits the streams that its parent has open.
        if os.getpid() == self._process and self._pending:
            with suppress(IndexError):
                record = self._pending.pop()
                self._exchange.duration_ms = self._exchange.elapsed_ms()
                record(self.so_far())

    def closing(self) -> None:
        # A response closes itself during its last read, before that read's bytes or error are known.
        if self._reading_since is None:
            self._finish()

    def copy(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            self._reading_since = perf_counter()
            for chunk in chunks:
                self._keep(chunk)
                yield chunk
                self._reading_since = perf_counter()
        except Exception as error:
            self._exchange.error = type(error).__name__
            raise
        finally:
            self._finish()

    async def acopy(self, chunks: AsyncGenerator[bytes, None]) -> AsyncIterator[bytes]:
        try:
            self._reading_since = perf_counter()
            async for chunk in chunks:
                self._keep(chunk)
                yield chunk
                self._reading_since = perf_counter()
        except Exception as error:
            self._exchange.error = type(error).__name__
            raise
        finally:
            self._finish()
            await chunks.aclose()

    def _keep(self, chunk: bytes) -> None:
        if not self._chunks and self._reading_since and perf_counter() - self._reading_since > _WAITED_SECONDS:
            self._exchange.ttft_ms = self._exchange.elapsed_ms()
        self._chunks.append(chunk)
        self._reading_since = None


@cache
def _followed(plain: Any) -> type:
    """A response's class until it is closed. Methods set on the instance would make a reference cycle, and
    a dropped response would then hold its connection open."""

    class Response(plain):  # type: ignore[misc]
        def iter_bytes(self, *args: Any, **options: Any) -> Any:
            chunks, attempt = plain.iter_bytes(self, *args, **options), vars(self).get(_ATTEMPT)
            return attempt.copy(chunks) if attempt else chunks

        def aiter_bytes(self, *args: Any, **options: Any) -> Any:
            chunks, attempt = plain.aiter_bytes(self, *args, **options), vars(self).get(_ATTEMPT)
            return attempt.acopy(chunks) if attempt else chunks

        def close(self) -> None:
            _release(self, plain)
            plain.close(self)

        async def aclose(self) -> None:
            _release(self, plain)
            await plain.aclose(self)

    return Response


def _release(response: Any, plain: type) -> None:
    response.__class__ = plain
    if attempt := vars(response).pop(_ATTEMPT, None):
        attempt.closing()
