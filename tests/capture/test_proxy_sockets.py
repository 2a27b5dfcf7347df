import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import WSMsgType, web
from aiohttp.test_utils import RawTestServer

from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.proxy.server import serving
from cachetop.collectors.capture.spool.recorder import Recorder
from tests.capture.support import KEY, dead_url, everything_stored, spooled
from tests.capture.upstream import RESPONSES_USAGE

MCP = {"type": "mcp", "authorization": KEY}


def create(text, **more):
    return {"type": "response.create", "model": "gpt-4o", "input": text, "tools": [MCP], **more}


def completed(asked):
    response = {"id": f"resp_{asked['input']}", "object": "response", "usage": RESPONSES_USAGE, "tools": [MCP]}
    return {"type": "response.completed", "response": response, "stream_id": asked.get("stream_id")}


@asynccontextmanager
async def client_through_proxy(upstream_url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with (
            serving({listener: upstreams.fixed(upstream_url)}, Recorder.of_host()),
            aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as session,
        ):
            yield session


@asynccontextmanager
async def client_of(converse):
    """A client whose WebSockets reach `converse`, with the server's end."""

    async def accept(request):
        server_end = web.WebSocketResponse(protocols=["v2"], max_msg_size=0)
        server_end.headers["x-turn-state"] = request.headers.get("authorization", "")
        await server_end.prepare(request)
        await converse(server_end)
        return server_end

    async with RawTestServer(accept) as server, client_through_proxy(str(server.make_url(""))) as session:
        yield session


async def test_calls_on_two_streams_are_each_joined_to_their_own_answer():
    async def answer_in_reverse(server_end):
        for asked in reversed([await server_end.receive_json() for _ in range(2)]):
            await server_end.send_json(completed(asked))
        await server_end.receive()

    asked = [create("a", stream_id="one"), create("b", stream_id="two")]
    async with client_of(answer_in_reverse) as session, session.ws_connect("/v1/responses") as client_end:
        for each in asked:
            await client_end.send_json(each)
        assert [await client_end.receive_json() for _ in asked] == [completed(each) for each in reversed(asked)]
    records = [(each["request"]["input"], each["response"]["id"], each["response"]["usage"]) for each in spooled()]
    assert records == [("b", "resp_b", RESPONSES_USAGE), ("a", "resp_a", RESPONSES_USAGE)]
    assert KEY not in everything_stored()


async def test_headers_the_protocol_large_and_binary_messages_and_the_close_pass_through():
    async def echo_then_close(server_end):
        await server_end.send_bytes(await server_end.receive_bytes())
        await server_end.close(code=4008, message=b"enough")

    large = bytes(5 << 20)
    options = {"protocols": ["v1", "v2"], "headers": {"authorization": "mine"}, "max_msg_size": 0, "compress": 15}
    async with client_of(echo_then_close) as session, session.ws_connect("/other", **options) as client_end:
        assert (client_end.protocol, client_end._response.headers["x-turn-state"]) == ("v2", "mine")
        await client_end.send_bytes(large)
        assert await client_end.receive_bytes() == large
        closing = await client_end.receive()
    assert (closing.type, closing.data, closing.extra) == (WSMsgType.CLOSE, 4008, "enough")
    assert spooled() == []


async def test_a_client_that_leaves_closes_the_upstream_and_its_call_is_recorded_as_unanswered():
    asked, closed = asyncio.Event(), asyncio.Event()

    async def never_answer(server_end):
        async for _ in server_end:
            asked.set()
        closed.set()

    async with client_of(never_answer) as session:
        async with session.ws_connect("/v1/responses") as client_end:
            await client_end.send_str(json.dumps(create("a")))
            await asked.wait()
        await closed.wait()
    assert [record["error"] for record in spooled()] == ["the WebSocket closed before the response ended"]


async def test_a_refusal_reaches_the_client_as_it_was_given():
    async def refuse(request):
        return web.Response(status=426, text="use HTTP")

    async with RawTestServer(refuse) as server, client_through_proxy(str(server.make_url(""))) as session:
        answer = await session.get("/v1/responses", headers={"upgrade": "websocket", "connection": "upgrade"})
        assert (answer.status, await answer.text()) == (426, "use HTTP")
    with dead_url() as url, pytest.raises(aiohttp.WSServerHandshakeError, match="502"):
        async with client_through_proxy(url) as session:
            await session.ws_connect("/v1/responses")
