"""Records through `send` on the clients of httpx and httpx2, which most SDKs use."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.hook.attempt import Attempt, begin
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call


class _Copying:
    """Stands in for a response's stream, and copies what the program reads."""

    def __init__(self, stream: Any, attempt: Attempt) -> None:
        self._stream, self._attempt = stream, attempt
        attempt.end_with(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)


class _SyncCopying(_Copying):
    def __iter__(self) -> Iterator[bytes]:
        try:
            self._attempt.will_read()
            for chunk in self._stream:
                self._attempt.add(chunk)
                yield chunk
        except Exception as error:
            self._attempt.fail(error)
            raise
        finally:
            self._attempt.finish()

    def close(self) -> None:
        self._attempt.finish()
        self._stream.close()


class _AsyncCopying(_Copying):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            self._attempt.will_read()
            async for chunk in self._stream:
                self._attempt.add(chunk)
                yield chunk
        except Exception as error:
            self._attempt.fail(error)
            raise
        finally:
            self._attempt.finish()

    async def aclose(self) -> None:
        self._attempt.finish()
        await self._stream.aclose()


def patch(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send
    sync_stream = type("Stream", (_SyncCopying, httpx.SyncByteStream), {})
    async_stream = type("AsyncStream", (_AsyncCopying, httpx.AsyncByteStream), {})

    @wraps(send)
    def send_recorded(self: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not (attempt := _begin(self, request)):
            return send(self, request, *args, **options)
        with attempt:
            response = send(self, request, *args, **options)
        _follow(attempt, response, sync_stream)
        return response

    @wraps(send_async)
    async def send_async_recorded(self: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not (attempt := _begin(self, request)):
            return await send_async(self, request, *args, **options)
        with attempt:
            response = await send_async(self, request, *args, **options)
        _follow(attempt, response, async_stream)
        return response

    httpx.Client.send, httpx.AsyncClient.send = send_recorded, send_async_recorded


def body_in(request: Any) -> bytes | None:
    body: bytes | None = None
    with suppress(RuntimeError):  # A body that is streamed is not ours to read.
        body = request.content
    return body


def _begin(client: Any, request: Any) -> Attempt | None:
    with contained("record a call"):
        if may_be_a_model_call(request.url.path):
            body = body_in(request)
            return begin(Exchange(), request.method, str(request.url), plain_headers(request.headers), body, client)
    return None


def _follow(attempt: Attempt, response: Any, copying: type) -> None:
    with contained("record a call"):
        attempt.answered(response.status_code, plain_headers(response.headers), decoded=response.is_closed)
        if response.is_closed:
            with suppress(RuntimeError):  # Closed unread.
                attempt.add(response.content)
            attempt.finish()
        else:
            response.stream = copying(response.stream, attempt)


def plain_headers(headers: Any) -> dict[str, str]:
    """httpx goes through all the headers for each one that is asked for."""
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers.raw}
