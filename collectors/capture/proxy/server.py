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

from cachetop.collectors.capture.applying.applier import EDITED_KINDS, Edit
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
from cachetop.collectors.wire.paths import CallKind, call_kind, is_unbilled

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


class _Call:
    """One sending of a request. `body` is the client's where that has been read, and None where it is streamed."""

    def __init__(
        self, request: web.BaseRequest, urls: list[URL], kind: CallKind | None, body: bytes | None, edit: Edit | None
    ) -> None:
        self.request, self.urls, self.kind, self.edit = request, urls, kind, edit
        self.body = edit.body if edit and edit.body else body
        self.exchange = Exchange(kind or "generation", labels=edit.labels if edit else ())
        self.sent = _Copy(MAX_BODY_BYTES if kind else _LOOKED_AT_BYTES, request.headers.get("content-encoding", ""))
        self.received = _Copy(MAX_BODY_BYTES if kind else 0)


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
        body, edit = None, None
        if (applier := self._recorder.applier) and kind and kind in EDITED_KINDS:
            if 0 < (request.content_length or 0) <= MAX_BODY_BYTES:
                await _invite_body(request)
                body = await request.content.read()
            headers = {name.lower(): value for name, value in request.headers.items()}
            edit = applier.edit(kind, str(urls[0]), headers, body, self._recorder.service_of(()))
        while True:
            call = _Call(request, urls, kind, body, edit)
            try:
                reply = await self._forward(call)
            finally:
                self._finish(call)
            if isinstance(reply, web.StreamResponse):
                return reply
            edit = reply

    async def _forward(self, call: _Call) -> web.StreamResponse | Edit:
        """Where the edited request is refused, the client gets nothing yet, and the original's turn is returned."""
        request, urls, exchange = call.request, call.urls, call.exchange
        headers = end_to_end(request.headers)
        data: bytes | AsyncIterator[bytes] | None = call.body
        if call.body is not None:
            call.sent.add(call.body)
            headers = [(name, value) for name, value in headers if name.lower() != "content-length"]
        elif request.body_exists:
            await _invite_body(request)
            data = upload = _upload(request, call.sent)
            if len(urls) > 1:  # A body that may have to be sent twice is read first.
                data = b"".join([chunk async for chunk in upload])
        for url in urls:
            exchange.note_request(str(url), request.headers)
            try:
                answer = await self._session.request(
                    request.method, url, headers=headers, data=data, allow_redirects=False, proxy=outbound_proxy(url)
                )
            except UNREACHABLE as error:
                exchange.error = type(error).__name__
                with suppress(OSError, aiohttp.ClientError):
                    async for _ in _upload(request, call.sent):
                        pass
                return no_answer(url, error)
            if answer.status != 404 or url is urls[-1]:
                break
            answer.close()
        async with answer:
            exchange.note_response(answer.status, answer.headers)
            call.received.encoding = answer.headers.get("content-encoding", "")
            if call.edit and (original := call.edit.answered(answer.status)):
                with suppress(OSError, aiohttp.ClientError):
                    call.received.add(await answer.read())
                return original
            return await _relay(request, answer, exchange, call.received)

    def _finish(self, call: _Call) -> None:
        call.exchange.duration_ms = call.exchange.elapsed_ms()
        if call.edit and call.exchange.status is None:
            call.edit.answered(None)
        if call.kind:
            self._writer.submit(self._record, call)
        elif call.request.method == "POST" and call.exchange.status == 200:
            self._writer.submit(self._count_if_a_model_call, call.urls[0].path, call.sent)

    async def _carry_socket(self, request: web.BaseRequest, urls: list[URL]) -> web.StreamResponse:
        def open_call(exchange: Exchange) -> Record:
            exchange.note_request(str(url), request.headers)
            if applier := self._recorder.applier:
                applier.pass_by(exchange.kind)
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

    def _record(self, call: _Call) -> None:
        exchange, sent, received = call.exchange, call.sent, call.received
        with contained("record a call"):
            if received.size > received.limit:
                self._recorder.pass_by(unrecorded.TOO_LARGE)
                return
            exchange.take_request(sent.body(), sent.encoding)
            exchange.take_response(received.body(), received.encoding)
            if call.edit:
                call.edit.record(self._recorder.record, exchange)
            else:
                self._recorder.record(exchange)

    def _count_if_a_model_call(self, path: str, sent: _Copy) -> None:
        if reason := unrecorded.why_unreadable(path):
            self._recorder.pass_by(reason)
        elif not is_unbilled(path) and _A_PROMPT.search(sent.body()):
            self._recorder.pass_by(f"no API that cachetop reads has a path that ends in /{path.rpartition('/')[2]}")


async def _invite_body(request: web.BaseRequest) -> None:
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")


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
