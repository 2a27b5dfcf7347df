"""The HTTP server of `tail --listen`. It checks who may send and how much, and leaves the bodies in an inbox."""

import asyncio
import hmac
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from ipaddress import ip_address

import msgspec
from aiohttp import web

from cachetop.collectors.listen import otlp
from cachetop.collectors.listen.answers import MAX_BODY_BYTES, Receipt, Refusal, too_large, try_later
from cachetop.collectors.listen.bodies import Body
from cachetop.collectors.listen.inbox import STOPPING, Inbox
from cachetop.domain.calls.sources import MAX_SKIPS_KEPT
from cachetop.errors import CachetopError, reason_for

MOST_BYTES_HELD = 4 * MAX_BODY_BYTES
MOST_REQUESTS_HELD = 512
PATIENCE_SECONDS = 8
"""For the collector to take a body. OpenTelemetry's exporters give up after 10."""

_UPLOAD_SECONDS = 60
_RETRY_SECONDS = 1
_SIGNALS = {"/v1/traces": otlp.TRACES, "/v1/logs": otlp.LOGS, "/v1/lines": None}
_ENCODINGS = ("gzip", "x-gzip", "deflate", "zstd")
_SILENT = logging.Logger("cachetop.listen", logging.CRITICAL)
"""aiohttp would log a traceback for each malformed request, with its bytes."""


class _Handler:
    def __init__(self, inbox: Inbox, token: str | None, on_refusal: Callable[[str], object]) -> None:
        self._inbox, self._token, self._on_refusal = inbox, token, on_refusal
        self._has_protobuf = otlp.has_protobuf()
        self._bytes_held = self._requests_held = 0

    async def answer(self, request: web.BaseRequest) -> web.Response:
        signal = _SIGNALS.get(request.path)
        encoding = otlp.PROTOBUF if signal and request.content_type == otlp.PROTOBUF else otlp.JSON
        try:
            self._check_sender(request)
            self._check_content(request, signal)
            receipt = await self._deliver(request, signal)
        except Refusal as refusal:
            return self._refused(refusal, encoding)
        body = otlp.receipt_body(signal, receipt, encoding) if signal else _lines_receipt(receipt)
        return web.Response(body=body, content_type=encoding)

    def _check_sender(self, request: web.BaseRequest) -> None:
        if self._token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(_bytes(given.strip()), _bytes(self._token)):
                raise Refusal(HTTPStatus.UNAUTHORIZED, "send the value of CACHETOP_TOKEN as a bearer token")
        elif "Origin" in request.headers:  # Any web page can make a browser post to loopback.
            raise Refusal(HTTPStatus.FORBIDDEN, "a browser may not send without a token")

    def _check_content(self, request: web.BaseRequest, signal: otlp.Signal | None) -> None:
        if request.path not in _SIGNALS:
            raise Refusal(HTTPStatus.NOT_FOUND, f"the paths are {', '.join(_SIGNALS)}")
        if request.method != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "use POST")
        if _encoding(request) not in (None, *_ENCODINGS):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the Content-Encoding may be gzip, deflate or zstd")
        if signal and request.content_type not in (otlp.PROTOBUF, otlp.JSON):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {otlp.PROTOBUF} or {otlp.JSON}")
        if signal and request.content_type == otlp.PROTOBUF and not self._has_protobuf:
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, otlp.NO_PROTOBUF)
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise too_large()

    async def _deliver(self, request: web.BaseRequest, signal: otlp.Signal | None) -> Receipt:
        if reason := self._inbox.closed_because:
            raise try_later(reason)
        chunks: list[bytes] = []
        self._requests_held += 1
        held = 0
        try:
            self._check_room()
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.content.iter_any():
                    chunks.append(chunk)
                    held, self._bytes_held = held + len(chunk), self._bytes_held + len(chunk)
                    if held > MAX_BODY_BYTES:
                        raise too_large()
                    self._check_room()
            body = Body(request.path, signal, request.content_type, _encoding(request) is not None, b"".join(chunks))
            chunks.clear()
            return await self._receipt_of(body)
        except TimeoutError:
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body did not arrive in {_UPLOAD_SECONDS} seconds") from None
        finally:
            self._requests_held -= 1
            self._bytes_held -= held

    async def _receipt_of(self, body: Body) -> Receipt:
        """A body that the collector has begun on is waited for, or a slow one would be sent again for ever."""
        answer = self._inbox.put(body)
        awaited = asyncio.wrap_future(answer)
        await asyncio.wait([awaited], timeout=PATIENCE_SECONDS)
        if answer.cancel():
            raise try_later("the collector is busy")
        return await awaited

    def _check_room(self) -> None:
        if self._bytes_held > MOST_BYTES_HELD or self._requests_held > MOST_REQUESTS_HELD:
            raise try_later("more is being sent than can be stored")

    def _refused(self, refusal: Refusal, encoding: str) -> web.Response:
        is_stray = refusal.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        if not is_stray and not self._inbox.closed_because:
            self._on_refusal(f"a request got {refusal.status.value}: {refusal}")
        headers = {
            HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
            HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
            HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": str(_RETRY_SECONDS)},
        }.get(refusal.status)
        body = otlp.refusal_body(refusal, encoding)
        return web.Response(status=refusal.status, body=body, content_type=encoding, headers=headers)


@contextmanager
def listening(
    inbox: Inbox, host: str, port: int, *, token: str | None, on_refusal: Callable[[str], object]
) -> Iterator[str]:
    """Serves on a thread of its own, and yields the URL. `on_refusal` is told of refusals, on that thread."""
    shown = f"[{host}]" if ":" in host else host
    try:
        listener = _bind(host, port, token)
    except (OSError, UnicodeError) as error:
        raise CachetopError(f"cannot listen on {shown}:{port}: {reason_for(error)}") from error
    loop = asyncio.new_event_loop()
    runner = loop.run_until_complete(_start(_Handler(inbox, token, on_refusal), listener))
    thread = threading.Thread(target=loop.run_forever, name="cachetop-listener", daemon=True)
    thread.start()
    try:
        yield f"http://{shown}:{listener.getsockname()[1]}"
    finally:
        inbox.close(STOPPING)
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _bind(host: str, port: int, token: str | None) -> socket.socket:
    # For `localhost`, IPv4 comes first, as for a port alone.
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    if not token and not ip_address(address[0]).is_loopback:
        raise CachetopError(f"set CACHETOP_TOKEN to listen on {host}; without a token only loopback is allowed")
    return socket.create_server(address, family=family, dualstack_ipv6=host == "::", backlog=MOST_REQUESTS_HELD)


async def _start(handler: _Handler, listener: socket.socket) -> web.ServerRunner:
    server = web.Server(handler.answer, access_log=None, logger=_SILENT, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=MOST_REQUESTS_HELD).start()
    return runner


def _lines_receipt(receipt: Receipt) -> bytes:
    answer = {"records": receipt.calls, "skipped": len(receipt.skips), "skips": receipt.skips[:MAX_SKIPS_KEPT]}
    return msgspec.json.encode({**answer, "warnings": receipt.warnings}) + b"\n"


def _encoding(request: web.BaseRequest) -> str | None:
    name = request.headers.get("Content-Encoding", "").strip().lower()
    return None if name in ("", "identity") else name


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
