"""Carries a WebSocket through the proxy, message by message."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from yarl import URL

from cachetop.collectors.capture.exchanges.socket_calls import SocketCalls
from cachetop.collectors.capture.proxy.forwarding import (
    UNREACHABLE,
    end_to_end,
    no_answer,
    outbound_proxy,
    transparent_session,
)
from cachetop.collectors.capture.spool.failures import contained

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class _Refused(Exception):
    """The upstream answered the handshake with an ordinary response."""

    def __init__(self, reply: web.Response) -> None:
        self.reply = reply


async def carry_socket(request: web.BaseRequest, url: URL, calls: SocketCalls | None) -> web.StreamResponse:
    """Opens the upstream's end first, so that a client hears its refusal and can fall back on HTTP at once."""
    accepted_with: list[tuple[str, str]] = []

    async def note_handshake(sent: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        answer = await send(sent)
        headers = end_to_end(answer.headers)
        if answer.status != 101:
            async with answer:
                raise _Refused(web.Response(status=answer.status, headers=headers, body=await answer.read()))
        accepted_with.extend(headers)
        return answer

    async with transparent_session(note_handshake) as session:
        try:
            upstream = await session.ws_connect(
                url,
                headers=end_to_end(request.headers),
                protocols=request.headers.get("sec-websocket-protocol", "").replace(",", " ").split(),
                proxy=outbound_proxy(url),
                autoping=False,
                max_msg_size=0,
            )
        except _Refused as refused:
            return refused.reply
        except UNREACHABLE as error:
            return no_answer(url, error)
        protocols = [upstream.protocol] if upstream.protocol else []
        client = web.WebSocketResponse(protocols=protocols, autoping=False, max_msg_size=0, compress=False)
        client.headers.extend(accepted_with)
        try:
            await client.prepare(request)
            await asyncio.gather(
                _pass_on(client, upstream, calls.sent if calls else None),
                _pass_on(upstream, client, calls.received if calls else None),
            )
        finally:
            if calls:
                calls.closed()
            await upstream.close(code=WSCloseCode.GOING_AWAY)
        return client


async def _pass_on(source: Socket, target: Socket, note: Callable[[bytes], None] | None) -> None:
    code, reason = int(WSCloseCode.INTERNAL_ERROR), ""  # A broken connection must not pass for an orderly end.
    with suppress(ConnectionError):
        while True:
            message = await source.receive()
            if message.type is WSMsgType.TEXT:
                data = message.data.encode()
                if note:
                    with contained("record a call"):
                        note(data)
                await target.send_frame(data, WSMsgType.TEXT)
            elif message.type in (WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG):
                await target.send_frame(message.data, message.type)
            else:
                if message.type is WSMsgType.CLOSE:
                    code, reason = message.data or WSCloseCode.OK, message.extra or ""
                break
    await target.close(code=code, message=reason.encode())
