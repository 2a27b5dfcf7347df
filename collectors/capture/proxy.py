"""A reverse proxy that passes every byte on as it comes, and records afterwards."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from cachetop.collectors.capture.endpoints import Endpoint, endpoint_of
from cachetop.collectors.capture.exchange import Exchange
from cachetop.collectors.capture.recorder import Recorder
from cachetop.collectors.capture.trouble import contained
from cachetop.collectors.capture.upstreams import Route
from cachetop.collectors.capture.wire import MAX_BODY_BYTES, plain_body

_CONNECT_SECONDS = 30
_SHUTDOWN_SECONDS = 1
_HEADER_BYTES = 64 << 10
_ONE_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te"}
    | {"trailer", "transfer-encoding", "upgrade", "host", "expect"}
)
# aiohttp logs the offending line of a malformed request, and that line may hold a key.
_SILENT = logging.Logger("cachetop.proxy", logging.CRITICAL + 1)


@dataclass
class _Copy:
    """One direction of a call, as it was on the wire."""

    wanted: bool
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.wanted and self.size <= MAX_BODY_BYTES:
            self.chunks.append(chunk)

    def plain(self) -> bytes:
        return plain_body(b"".join(self.chunks), self.headers)


class _Proxy:
    def __init__(self, session: aiohttp.ClientSession, recorder: Recorder, scribe: ThreadPoolExecutor) -> None:
        self._session, self._recorder, self._scribe = session, recorder, scribe

    async def handle(self, route: Route, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "CONNECT" or not request.raw_path.startswith("/"):
            return _refusal(400, "this is a reverse proxy: set it as the base URL, not as HTTP_PROXY")
        url = route(request.raw_path, request.headers)
        if url is None:
            return _refusal(404, "neither an Anthropic nor an OpenAI request: start me with --upstream")
        endpoint = endpoint_of(request.method, request.path)
        exchange = Exchange()
        exchange.note_request(url, request.headers)
        sent, received = _Copy(bool(endpoint), request.headers), _Copy(bool(endpoint))
        try:
            return await self._forward(request, URL(url, encoded=True), exchange, sent, received)
        finally:
            exchange.duration_ms = exchange.elapsed_ms()
            if endpoint:
                self._scribe.submit(self._record, endpoint, exchange, sent, received)

    async def _forward(
        self, request: web.BaseRequest, url: URL, exchange: Exchange, sent: _Copy, received: _Copy
    ) -> web.StreamResponse:
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            answer = await self._session.request(
                request.method,
                url,
                headers=_end_to_end(request.headers),
                data=_upload(request, sent) if request.body_exists else None,
                allow_redirects=False,
                proxy=_outbound_proxy(url.scheme, url.raw_authority),
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            exchange.error = type(error).__name__
            with suppress(OSError, aiohttp.ClientError):
                async for _ in _upload(request, sent):
                    pass
            return _refusal(502, f"no answer from {url.origin()} ({exchange.error})")
        async with answer:
            exchange.note_response(answer.status, answer.headers)
            received.headers = answer.headers
            return await _relay(request, answer, exchange, received)

    def _record(self, endpoint: Endpoint, exchange: Exchange, sent: _Copy, received: _Copy) -> None:
        with contained("record a call"):
            exchange.endpoint = endpoint
            with suppress(ValueError, RecursionError):  # Usage counts even where the request is unreadable.
                request = sent.plain()
                exchange.request = request if isinstance(json.loads(request.decode()), dict) else None
            try:
                exchange.response = received.plain()
            except ValueError:
                exchange.error = "the response cannot be decoded"
            self._recorder.record(exchange)


async def _upload(request: web.BaseRequest, sent: _Copy) -> AsyncIterator[bytes]:
    async for chunk in request.content.iter_any():
        sent.add(chunk)
        yield chunk


async def _relay(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, exchange: Exchange, received: _Copy
) -> web.StreamResponse:
    reply = web.StreamResponse(status=answer.status, reason=answer.reason, headers=_end_to_end(answer.headers))
    try:
        await reply.prepare(request)
        async for chunk in answer.content.iter_any():
            if not received.size:
                exchange.ttft_ms = exchange.elapsed_ms()
            received.add(chunk)
            await reply.write(chunk)
    except (aiohttp.ClientError, OSError) as error:
        # Ending the reply in good order would pass off half a stream as a whole one.
        if request.transport and not request.transport.is_closing():
            exchange.error = type(error).__name__
            request.transport.close()
    return reply


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    dropped = _ONE_HOP | set(headers.get("connection", "").lower().replace(",", " ").split())
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


@cache
def _outbound_proxy(scheme: str, authority: str) -> str | None:
    """`HTTPS_PROXY` and its kin. aiohttp's own `trust_env` would also add passwords from `.netrc`."""
    proxy = None if proxy_bypass(authority) else getproxies().get(scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _refusal(status: int, message: str) -> web.Response:
    """In a shape that both vendors' SDKs display."""
    error = {"type": "api_error", "message": f"cachetop proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


@asynccontextmanager
async def serving(routes: Mapping[socket.socket, Route], recorder: Recorder) -> AsyncIterator[None]:
    """Serves each listening socket. When the block ends, every call has been recorded."""
    async with AsyncExitStack() as stack:
        # A thread of its own, so that a slow disk never holds up a stream.
        scribe = stack.enter_context(ThreadPoolExecutor(max_workers=1))
        proxy = _Proxy(await stack.enter_async_context(_transparent_session()), recorder, scribe)
        for listener, route in routes.items():
            server = web.Server(
                partial(proxy.handle, route),
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                logger=_SILENT,
                max_line_size=_HEADER_BYTES,
                max_field_size=_HEADER_BYTES,
            )
            runner = web.ServerRunner(server, shutdown_timeout=_SHUTDOWN_SECONDS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield


def _transparent_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
    )


def serve_until_readable(stop: socket.socket, routes: Mapping[socket.socket, Route], recorder: Recorder) -> None:
    """Blocks until there is something to read from `stop`, or its other end is closed."""

    async def serve() -> None:
        async with serving(routes, recorder):
            await asyncio.get_running_loop().sock_recv(stop, 1)

    stop.setblocking(False)
    asyncio.run(serve())
