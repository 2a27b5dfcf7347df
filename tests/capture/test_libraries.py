"""The hook under each HTTP library, with no SDK above it."""

import asyncio
import gzip
import inspect
import json
import os
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import aiohttp
import anthropic
import brotli
import httpx2
import pytest
import requests
import urllib3
from hypothesis import given
from hypothesis import strategies as st

import cachetop
from cachetop.collectors.capture.hook.libraries.http_client import unchunked
from cachetop.settings import home
from tests.capture.support import ASK, KEY, dead_url, everything_stored, spooled
from tests.capture.upstream import message, message_events, sse, streamed, whole

BODY = json.dumps(ASK).encode()
EVENTS = sse(message_events())
STREAM = b"".join(EVENTS)
HEADERS = {"x-api-key": KEY}


async def by_aiohttp(url, body):
    async with aiohttp.ClientSession(headers=HEADERS) as session, session.post(url, data=body) as response:
        return b"".join([line async for line in response.content])


async def by_async_httpx(url, body):
    async with httpx2.AsyncClient() as client, client.stream("POST", url, content=body, headers=HEADERS) as response:
        return await response.aread()


SENDERS = {
    "httpx2": lambda url, body: httpx2.post(url, content=body, headers=HEADERS).content,
    "httpx2, async": lambda url, body: asyncio.run(by_async_httpx(url, body)),
    "aiohttp": lambda url, body: asyncio.run(by_aiohttp(url, body)),
    "requests": lambda url, body: requests.post(url, body, headers=HEADERS).content,
    "requests, streamed": lambda url, body: b"".join(requests.post(url, body, stream=True).iter_content(7)),
    "urllib3": lambda url, body: urllib3.request("POST", url, body=body, headers=HEADERS, retries=False).data,
    "urllib": lambda url, body: urllib.request.urlopen(urllib.request.Request(url, body, HEADERS)).read(),
}
each_sender = pytest.mark.parametrize("send", SENDERS.values(), ids=SENDERS)


@each_sender
def test_a_call_and_a_stream_are_recorded_once_and_reach_the_program_unchanged(send, upstream):
    url = f"{upstream.url}/v1/messages?key={KEY}"
    send(url, BODY)
    assert cachetop.watch(service="bot") is None
    upstream.script += [whole(message()), streamed(EVENTS)]
    assert (json.loads(send(url, BODY)), send(url, BODY)) == (message(), STREAM)

    assert upstream.seen[0] == upstream.seen[1]
    assert [record["response"] for record in spooled()] == [message(), STREAM.decode()]
    for record in spooled():
        assert (record["request"], record["url"]) == (ASK, f"{upstream.url}/v1/messages")
        assert (record["service"], record["labels"]) == ("bot", {"host": os.uname().nodename})
        assert record["call_site"].startswith(__file__)
    assert KEY not in everything_stored()


@each_sender
@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_a_compressed_response(send, upstream, coding, compress):
    cachetop.watch()
    upstream.script.append(streamed([compress(STREAM)], **{"content-encoding": coding}))
    send(f"{upstream.url}/v1/messages", BODY)
    assert [record["response"] for record in spooled()] == [STREAM.decode()]


@each_sender
def test_a_refused_connection_raises_as_usual_and_is_recorded(send):
    cachetop.watch()
    with dead_url() as url, pytest.raises((OSError, httpx2.ConnectError, urllib3.exceptions.HTTPError)):
        send(f"{url}/v1/chat/completions", BODY)
    [record] = spooled()
    assert "Connect" in record["error"]


@each_sender
def test_other_services_with_the_same_words_in_their_paths_are_never_stored(send, upstream):
    cachetop.watch()
    paths = ["/orders", "/surveys/7/responses", "/v1/messages", "/functions/f/invoke", "/tasks/completions"]
    for path in paths:
        upstream.script.append(whole({"ok": True}))
        assert json.loads(send(upstream.url + path, b'{"to": "+15550100", "model": "Corolla"}')) == {"ok": True}
    assert not home().exists()


def test_a_body_that_is_no_json_cannot_spoil_its_line(upstream):
    cachetop.watch()
    upstream.script.append(whole({}, 400))
    requests.post(f"{upstream.url}/v1/chat/completions", b'{}, "tenant": {}')
    assert not spooled()[0].keys() & {"request", "tenant"}


def test_a_request_that_is_sent_in_chunks_or_as_aiohttps_json(upstream):
    async def as_json():
        async with aiohttp.ClientSession(upstream.url) as session, session.post("/v1/messages", json=ASK) as response:
            await response.read()

    cachetop.watch()
    asyncio.run(as_json())
    requests.post(f"{upstream.url}/v1/messages", iter([BODY[:9], BODY[9:]]), headers={"connection": "close"})
    assert [record["request"] for record in spooled()] == [ASK, ASK]


@pytest.fixture
def stalling(upstream):
    never = threading.Event()
    upstream.script.append(streamed([EVENTS[0], never]))
    cachetop.watch()
    yield f"{upstream.url}/v1/messages"
    never.set()


def test_a_stream_that_requests_abandons_keeps_what_was_read(stalling):
    with requests.post(stalling, BODY, stream=True) as response:
        next(response.iter_content(None))
    assert [(record["response"], record.get("error")) for record in spooled()] == [(EVENTS[0].decode(), None)]


async def test_a_stream_that_aiohttp_abandons_keeps_what_arrived(stalling):
    async with aiohttp.ClientSession() as session, session.post(stalling, data=BODY) as response:
        await response.content.readline()
    assert [(record["response"], record.get("error")) for record in spooled()] == [(EVENTS[0].decode(), None)]
    assert type(response.content) is aiohttp.StreamReader


def test_a_call_that_two_libraries_see_is_recorded_once(upstream):
    def by_requests(request):
        answer = requests.post(str(request.url), request.content)
        return httpx2.Response(answer.status_code, content=answer.content)

    cachetop.watch()
    httpx2.Client(transport=httpx2.MockTransport(by_requests)).post(f"{upstream.url}/v1/messages", content=BODY)
    assert len(spooled()) == 1


def test_only_what_is_watched_is_recorded_though_the_http_client_is_shared(options, upstream):
    url, shared = f"{upstream.url}/v1/messages", httpx2.Client()
    holder = SimpleNamespace(clients={"main": anthropic.Anthropic(**options, http_client=shared)})
    assert cachetop.watch(holder, service="held") is holder
    session = cachetop.watch(requests.Session(), service="session", shard=3, canary=True)

    anthropic.Anthropic(**options, http_client=shared).messages.create(**ASK)
    requests.post(url, BODY)
    holder.clients["main"].messages.create(**ASK)
    session.post(url, BODY)
    assert [record["service"] for record in spooled()] == ["held", "session"]
    assert spooled()[1]["labels"] == {"shard": "3", "canary": "true", "host": os.uname().nodename}


def test_labels_past_the_limits_are_dropped_with_a_warning(options, capsys):
    client = cachetop.watch(anthropic.Anthropic(**options), long="x" * 101, **{f"n{n}": n for n in range(17)})
    with cachetop.tag(session="s" * 150):
        client.messages.create(**ASK)
    assert (list(spooled()[0]["labels"]), spooled()[0]["session"]) == ([f"n{n}" for n in range(16)], "s" * 150)
    assert capsys.readouterr().err.count("was dropped") == 2


def test_a_pool_job_has_the_line_that_submitted_it(client):
    with ThreadPoolExecutor(1) as pool:
        first = inspect.currentframe().f_lineno + 1
        pool.submit(client.messages.create, **ASK).result()
        pool.submit(client.messages.create, **ASK).result()
    assert [record["call_site"] for record in spooled()] == [f"{__file__}:{first}", f"{__file__}:{first + 1}"]


@given(st.lists(st.binary(min_size=1)), st.integers(0, 200), st.binary())
def test_a_chunked_body_is_read_as_far_as_it_goes(chunks, cut, noise):
    framed = b"".join(b"%x;note\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"
    assert unchunked(framed) == b"".join(chunks)
    assert b"".join(chunks).startswith(unchunked(framed[:cut]))
    assert len(unchunked(noise)) <= len(noise)
