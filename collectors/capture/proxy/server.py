"""A reverse proxy that passes every byte on as it comes, and records afterwards."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import aiohttp
from aiohttp import web
from yarl import URL

from cachetop.collectors.capture.exchanges.compression import MAX_BODY_BYTES
from cachetop.collectors.capture.exchanges.exchange import Exchange, Record
from cachetop.collectors.capture.exchanges.socket_calls import SocketCalls
from cachetop.collectors.capture.hook.attempt import in_the_proxy
from cachetop.collectors.capture.proxy.forwarding import (
    HEADER_BYTES,
    UNREACHABLE,
    end_to_end,
    no_answer,
    outbound_proxy,
    refusal,
    transparent_session,
)
from cachetop.collectors.capture.proxy.sockets import carry_socket
from cachetop.collectors.capture.proxy.upstreams import Route
from cachetop.collectors.capture.spool import unrecorded
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.wire.paths import call_kind, is_unbilled

_SHUTDOWN_SECONDS = 1
_LOOKED_AT_BYTES = 1 << 20
_A_PROMPT = re.compile(rb'"(?:messages|contents)":\s*\[')
# aiohttp logs the offending line of a malformed request, and that line may hold a key.
_SILENT = logging.Logger("cachetop.proxy", logging.CRITICAL + 1)


@dataclass
class _Copy:
    """One direction of a call as it was on the wire, up to about `limit` bytes."""

    limit: int
    encoding: str = ""
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0

    def add(self, chunk: bytes) -> None:
        if self.size < self.limit:
            self.chunks.append(chunk)
        self.size += len(chunk)

    def body(self) -> bytes:
        return b"".join(self.chunks)


class _Proxy:
    def __init__(self, session: aiohttp.ClientSession, recorder: Recorder, writer: ThreadPoolExecutor) -> None:
        self._session, self._recorder, self._writer = session, recorder, writer

    async def handle(self, route: Route, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "CONNECT" or not request.raw_path.startswith("/"):
            return refusal(400, "this is a reverse proxy: set it as the base URL, not as HTTP_PROXY")
        urls = [URL(url, encoded=True) for url in route(request.raw_path, request.headers)]
        if not urls:
            return refusal(404, "not a request for Anthropic, OpenAI or Gemini: start me with --upstream")
        if request.headers.get("upgrade", "").lower() == "websocket":
            return await self._carry_socket(request, urls)
        kind = call_kind(request.method, urls[0].path, "anthropic-version" in request.headers)
        exchange = Exchange(kind or "generation")
        sent = _Copy(MAX_BODY_BYTES if kind else _LOOKED_AT_BYTES, request.headers.get("content-encoding", ""))
        received = _Copy(MAX_BODY_BYTES if kind else 0)
        try:
            return await self._forward(request, urls, exchange, sent, received)
        finally:
            exchange.duration_ms = exchange.elapsed_ms()
            if kind:
                self._writer.submit(self._record, exchange, sent, received)
            elif request.method == "POST" and exchange.status == 200:
                self._writer.submit(self._count_if_a_model_call, urls[0].path, sent)

    async def _forward(
        self, request: web.BaseRequest, urls: list[URL], exchange: Exchange, sent: _Copy, received: _Copy
    ) -> web.StreamResponse:
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        upload = _upload(request, sent) if request.body_exists else None
        # A body that may have to be sent twice is read first.
        data = b"".join([chunk async for chunk in upload]) if upload and len(urls) > 1 else upload
        for url in urls:
            exchange.note_request(str(url), request.headers)
            try:
                answer = await self._session.request(
                    request.method,
                    url,
                    headers=end_to_end(request.headers),
                    data=data,
                    allow_redirects=False,
                    proxy=outbound_proxy(url),
                )
            except UNREACHABLE as error:
                exchange.error = type(error).__name__
                with suppress(OSError, aiohttp.ClientError):
                    async for _ in _upload(request, sent):
                        pass
                return no_answer(url, error)
            if answer.status != 404 or url is urls[-1]:
                break
            answer.close()
        async with answer:
            exchange.note_response(answer.status, answer.headers)
            received.encoding = answer.headers.get("content-encoding", "")
            return await _relay(request, answer, exchange, received)

    async def _carry_socket(self, request: web.BaseRequest, urls: list[URL]) -> web.StreamResponse:
        def open_call(exchange: Exchange) -> Record:
            exchange.note_request(str(url), request.headers)
            return record

        def record(exchange: Exchange) -> None:
            self._writer.submit(self._recorder.record, exchange)

        for url in urls:
            calls = SocketCalls(open_call) if url.path.endswith("/responses") else None
            reply = await carry_socket(request, url, calls)
            if reply.status != 404:
                break
        if reply.status == 101 and (reason := unrecorded.why_unreadable(url.path)):
            self._recorder.pass_by(reason)
        return reply

    def _record(self, exchange: Exchange, sent: _Copy, received: _Copy) -> None:
        with contained("record a call"):
            if received.size > received.limit:
                self._recorder.pass_by(unrecorded.TOO_LARGE)
                return
            exchange.take_request(sent.body(), sent.encoding)
            exchange.take_response(received.body(), received.encoding)
            self._recorder.record(exchange)

    def _count_if_a_model_call(self, path: str, sent: _Copy) -> None:
        if reason := unrecorded.why_unreadable(path):
            self._recorder.pass_by(reason)
        elif not is_unbilled(path) and _A_PROMPT.search(sent.body()):
            self._recorder.pass_by(f"no API that cachetop reads has a path that ends in /{path.rpartition('/')[2]}")


async def _upload(request: web.BaseRequest, sent: _Copy) -> AsyncIterator[bytes]:
    async for chunk in request.content.iter_any():
        sent.add(chunk)
        yield chunk


async def _relay(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, exchange: Exchange, received: _Copy
) -> web.StreamResponse:
    reply = web.StreamResponse(status=answer.status, reason=answer.reason, headers=end_to_end(answer.headers))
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


@asynccontextmanager
async def serving(routes: Mapping[socket.socket, Route], recorder: Recorder) -> AsyncIterator[None]:
    """Serves each listening socket. When the block ends, every call has been recorded."""
    async with AsyncExitStack() as stack:
        # A thread of its own, so that a slow disk never holds up a stream.
        writer = stack.enter_context(ThreadPoolExecutor(max_workers=1))
        proxy = _Proxy(await stack.enter_async_context(transparent_session()), recorder, writer)
        for listener, route in routes.items():
            server = web.Server(
                partial(proxy.handle, route),
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                logger=_SILENT,
                max_line_size=HEADER_BYTES,
                max_field_size=HEADER_BYTES,
            )
            runner = web.ServerRunner(server, shutdown_timeout=_SHUTDOWN_SECONDS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield


def serve_until_readable(stop: socket.socket, routes: Mapping[socket.socket, Route], recorder: Recorder) -> None:
    """Blocks until there is something to read from `stop`, or its other end is closed."""

    async def serve() -> None:
        in_the_proxy.set(True)
        async with serving(routes, recorder):
            await asyncio.get_running_loop().sock_recv(stop, 1)

    stop.setblocking(False)
    asyncio.run(serve())
