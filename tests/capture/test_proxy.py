import asyncio
import gzip
import http.client
import importlib
import json
import os
import signal
import socket
import sys
import threading
import zlib
from contextlib import closing

import aiohttp
import anthropic
import brotli
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.capture.exchanges.compression import plain_body
from cachetop.collectors.capture.exchanges.replies import as_received, reply_in
from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.proxy.server import serve_until_readable
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.settings import home
from tests.capture.support import (
    ASK,
    CHAT,
    KEY,
    PATIENCE,
    QUESTION,
    cachetop,
    dead_url,
    everything_stored,
    proxy_to,
    spooled,
    spooled_when,
)
from tests.capture.upstream import REPLY, Answer, bedrock_frame, message, message_events, sse, streamed

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
BODY = json.dumps(ASK).encode()
EVENTS = sse(message_events())


@pytest.fixture
def start_proxy():
    """Starts a proxy in this process, and gives its port."""
    stop, stopper = socket.socketpair()
    threads = []

    def start(upstream):
        listener = socket.create_server(("127.0.0.1", 0))
        arguments = (stop, {listener: upstreams.fixed(upstream)}, Recorder.of_host())
        threads.append(threading.Thread(target=serve_until_readable, args=arguments))
        threads[-1].start()
        return listener.getsockname()[1]

    yield start
    stopper.close()
    for thread in threads:
        thread.join()
    stop.close()


@pytest.fixture
def port(start_proxy, upstream):
    return start_proxy(upstream.url)


@pytest.fixture
def send(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:

        def request(body=BODY, path="/v1/messages", method="POST", **headers):
            connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
            return connection.getresponse()

        request.hang_up = connection.close
        yield request


def test_the_real_sdks(port, upstream):
    claude = anthropic.Anthropic(base_url=f"http://127.0.0.1:{port}", api_key=KEY)
    gpt = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY)
    with claude.beta.messages.stream(**ASK, betas=["one-2026-01-01"]) as stream:
        assert stream.get_final_text() == REPLY
    assert len(list(gpt.chat.completions.create(**CHAT, stream=True))) == 2
    assert gpt.responses.create(model="gpt-4o", input=QUESTION).output_text == REPLY

    records = sorted(spooled_when(3), key=lambda record: record["ts"])
    paths = ["/v1/messages", "/v1/chat/completions", "/v1/responses"]
    assert [record["url"] for record in records] == [upstream.url + path for path in paths]
    assert [record["request"] for record in records] == [json.loads(seen.body) for seen in upstream.seen]
    assert not any("error" in record for record in records)
    assert (records[0]["response"], records[0]["betas"]) == (b"".join(EVENTS).decode(), ["one-2026-01-01"])
    assert all(KEY in str(seen.headers) for seen in upstream.seen)
    assert KEY not in everything_stored()


def test_bytes_path_and_headers_pass_unchanged(send, upstream):
    body = b'{ "model":"m",\r\n "system": "\\u00e9 \\ud83d \xc3\xa9", "n": 1.50 }'
    upstream.script.append(Answer([b'{ "id" :\n"odd" }'], 201, {"set-cookie": "a=b", "x-trace": "1"}))
    response = send(body, f"/v1/messages?key={KEY}&odd=%2f%7E+", authorization=KEY, connection="x-hop", x_hop="1")

    assert (response.status, response.read()) == (201, b'{ "id" :\n"odd" }')
    assert (response.headers["set-cookie"], response.headers["x-trace"]) == ("a=b", "1")
    send(None, "/v1/models", "GET").read()
    first, second = upstream.seen
    assert (first.body, first.path) == (body, f"/v1/messages?key={KEY}&odd=%2f%7E+")
    assert first.headers.keys() == {"host", "accept-encoding", "content-length", "authorization"}
    assert second.headers == {"host": upstream.url.removeprefix("http://"), "accept-encoding": "identity"}
    assert len(spooled_when(1)) == 1
    assert body.replace(b"\r\n", b"").decode() in everything_stored()
    assert KEY not in everything_stored()


def test_a_stream_is_not_buffered(send, upstream):
    received = threading.Event()
    upstream.script.append(streamed([EVENTS[0], received, *EVENTS[1:]]))
    response = send()
    assert response.read1() == EVENTS[0]
    received.set()
    assert response.read() == b"".join(EVENTS[1:])


@pytest.mark.parametrize(
    ("coding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress), ("zstd", zstd.compress)],
)
def test_compression_passes_both_ways_and_is_undone_for_the_record(send, upstream, coding, compress):
    asked, answered = compress(BODY), compress(b"".join(EVENTS))
    upstream.script.append(streamed([answered], **{"content-encoding": coding}))
    response = send(asked, content_encoding=coding, accept_encoding=coding)
    assert (response.read(), response.headers["content-encoding"]) == (answered, coding)
    assert upstream.seen[0].body == asked
    [record] = spooled_when(1)
    assert (record["request"], record["response"]) == (ASK, b"".join(EVENTS).decode())


def test_a_bedrock_stream_is_recorded_as_events(send):
    frames = send(path="/model/us.anthropic.claude-v1%3A0/invoke-with-response-stream").read()
    assert frames == b"".join(map(bedrock_frame, message_events()))
    assert reply_in(spooled_when(1)[0]["response"].encode()) == message()


@given(st.integers(0, 2000), st.binary(max_size=40), st.sampled_from(["", "gzip", "br", "zstd", "other"]))
def test_damaged_frames_give_events_or_a_value_error(size, noise, coding):
    frames = b"".join(map(bedrock_frame, message_events()))[:size] + noise
    try:
        events = json.loads(as_received(plain_body(frames, coding)))
    except ValueError:
        return
    assert size < 100 or events.startswith("data: ")


@pytest.mark.parametrize("status", [307, 429, 500])
def test_errors_and_redirects_are_the_clients_to_handle(send, upstream, status):
    upstream.script.append(Answer([b"<html>no</html>"], status, {"location": "/x", "retry-after": "3"}))
    response = send()
    assert (response.status, response.read(), response.headers["retry-after"]) == (
        status,
        b"<html>no</html>",
        "3",
    )
    assert [record["error"] for record in spooled_when(1)] == [f"HTTP {status}"]
    assert len(upstream.seen) == 1


def test_a_request_that_is_not_json_cannot_spoil_its_line(send, upstream):
    upstream.script.append(streamed(EVENTS))
    send(b'{}, "tenant": "forged"').read()
    [record] = spooled_when(1)
    assert not record.keys() & {"request", "tenant"}
    assert record["response"] == b"".join(EVENTS).decode()


def test_a_large_request(send, upstream):
    body = json.dumps(ASK | {"system": "x" * 5_000_000}).encode()
    assert send(body, expect="100-continue").status == 200
    assert upstream.seen[0].body == body
    assert spooled_when(1)[0]["request"] == json.loads(body)


def test_an_upstream_that_breaks_off_breaks_the_clients_stream(send, upstream):
    received = threading.Event()
    upstream.script.append(streamed([EVENTS[0], received, None]))
    response = send()
    assert response.read1() == EVENTS[0]
    received.set()
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    [record] = spooled_when(1)
    assert (record["response"], record["error"]) == (EVENTS[0].decode(), "ClientPayloadError")


def test_a_client_that_hangs_up_hangs_up_on_the_upstream(send, upstream):
    hung_up = threading.Event()
    upstream.script.append(streamed([EVENTS[0], lambda connection: connection.recv(1) or hung_up.set()]))
    assert send().read1() == EVENTS[0]
    send.hang_up()
    assert hung_up.wait(PATIENCE)
    assert [record["response"] for record in spooled_when(1)] == [EVENTS[0].decode()]


def test_an_upstream_that_is_down_is_a_502(start_proxy):
    with dead_url() as url, pytest.raises(anthropic.InternalServerError, match=f"no answer from {url}"):
        proxy = f"http://127.0.0.1:{start_proxy(url)}"
        anthropic.Anthropic(base_url=proxy, api_key=KEY, max_retries=0).messages.create(**ASK)
    [record] = spooled_when(1)
    assert (record["error"], record["request"]) == ("ClientConnectorError", ASK)


def test_it_is_not_an_open_proxy(send, upstream):
    with dead_url() as elsewhere:
        address = elsewhere.removeprefix("http://")
        for method, target in [("POST", f"{elsewhere}/v1/messages"), ("CONNECT", address)]:
            assert send(None, target, method).status == 400
            send.hang_up()
        assert upstream.seen == []
        assert send(path=f"//{address}/v1/messages", host=address).status == 200
    assert len(upstream.seen) == 1


@pytest.mark.slow
async def test_a_hundred_streams_at_once(port, upstream):
    all_open = threading.Barrier(100)
    upstream.script += [streamed([EVENTS[0], all_open, *EVENTS[1:]]) for _ in range(100)]

    async def ask(number):
        async with session.post(f"http://127.0.0.1:{port}/v1/messages", json={"n": number}) as response:
            return await response.read()

    async with aiohttp.ClientSession() as session:
        assert await asyncio.gather(*map(ask, range(100))) == [b"".join(EVENTS)] * 100
    assert sorted(record["request"]["n"] for record in spooled_when(100)) == list(range(100))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_stops_cleanly_with_every_call_recorded(upstream, stop):
    with proxy_to(upstream.url) as proxy:
        anthropic.Anthropic(base_url=proxy.url, api_key=KEY).messages.create(**ASK)
        proxy.send_signal(stop)
        assert proxy.wait(PATIENCE) == 0
    assert len(spooled()) == 1


def test_a_failure_to_record_fails_no_request_and_nothing_logs_a_key(upstream):
    home().write_text("in the way")
    with proxy_to(upstream.url) as proxy:
        client = anthropic.Anthropic(base_url=proxy.url, api_key=KEY)
        assert [client.messages.create(**ASK).id for _ in range(2)] == ["msg_1", "msg_2"]
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as malformed:
            malformed.sendall(f"GET / HTTP/1.1\r\nx-api-key {KEY}\r\n\r\n".encode())
            assert b" 400 " in malformed.recv(100)
        proxy.terminate()
        said = proxy.stderr.read()
    assert said.count("cannot record to") == 1
    assert KEY not in said


def test_the_outbound_proxy_of_the_environment_is_used(upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url)
    with dead_url() as behind, proxy_to(behind) as proxy:
        del os.environ["http_proxy"]
        anthropic.Anthropic(base_url=proxy.url, api_key=KEY).messages.create(**ASK)
    assert upstream.seen[0].path == f"{behind}/v1/messages"


@pytest.mark.slow
def test_wrong_calls_are_one_line(upstream):
    calls = {
        "Address already in use": ["--port", upstream.server_port, "--upstream", upstream.url],
        "an upstream is an http or https URL": ["--upstream", "localhost:8000"],
        "no query or password": ["--upstream", upstream.url.replace("//", f"//me:{KEY}@")],
    }
    for complaint, arguments in calls.items():
        ran = cachetop("proxy", *arguments)
        assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
        assert complaint in ran.stderr
        assert KEY not in ran.stderr
