import asyncio
import copy
import gc
import gzip
import inspect
import json
import pickle
import threading
import time
from functools import partial

import anthropic
import pytest

import cachetop
from cachetop.settings import spool_path
from tests.capture.support import ASK, KEY, dead_url, everything_stored, spooled
from tests.capture.upstream import REPLY, Answer, bedrock_frame, message, message_events, sse, streamed, whole

STREAM = b"".join(sse(message_events())).decode()
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": f"about {KEY}"}}


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_call_is_recorded_with_the_bytes_that_were_sent(client, upstream):
    upstream.script.append(Answer([json.dumps(message(), indent=1).encode()]))
    upstream.script[0].headers["anthropic-workspace-id"] = "wrkspc_1"
    before = time.time()
    site = next_line()
    reply = client.messages.create(**ASK, system="naïve \u2028 ☃", extra_query={"key": KEY})

    assert reply.content[0].text == REPLY
    [record] = spooled()
    [file] = spool_path().iterdir()
    assert file.read_bytes().startswith(b'{"v":1,')
    assert b'"request":' + upstream.seen[0].body + b"," in file.read_bytes()
    assert record["response"] == message()
    assert record["url"] == f"{upstream.url}/v1/messages"
    assert (record["status"], record["service"], record["scope"]) == (200, "bot", "wrkspc_1")
    assert record["call_site"] == site
    assert before <= record["ts"] <= time.time()
    assert 0 < record["ttft_ms"] <= record["duration_ms"]
    assert KEY not in everything_stored()
    assert [path.stat().st_mode & 0o777 for path in (spool_path(), file)] == [0o700, 0o600]


def test_the_request_is_the_one_an_unwatched_client_sends(client, options, upstream):
    anthropic.Anthropic(**options).messages.create(**ASK)
    client.messages.create(**ASK)
    plain, watched = upstream.seen
    assert watched == plain


def test_each_way_to_stream_is_recorded_once(client, upstream):
    upstream.script += [streamed(sse(message_events())) for _ in range(3)]
    assert len(list(client.messages.create(**ASK, stream=True))) == len(message_events())
    site = next_line()
    with client.messages.stream(**ASK) as stream:
        assert stream.get_final_text() == REPLY
    with client.messages.with_streaming_response.create(**ASK, stream=True) as response:
        assert response.text() == STREAM
    assert [record["response"] for record in spooled()] == [STREAM] * 3
    assert spooled()[1]["call_site"] == site


def test_a_raw_response_is_still_the_callers_to_parse(client):
    assert client.messages.with_raw_response.create(**ASK).parse().id == "msg_1"
    assert [record["response"]["id"] for record in spooled()] == ["msg_1"]


def test_a_response_that_only_the_expression_holds_can_be_read(client):
    raw = client.messages.with_raw_response
    chunks = raw.create(**ASK, stream=True).http_response.iter_bytes()
    assert b"".join(chunks).decode() == spooled()[0]["response"] == STREAM


async def test_async_calls_and_streams(options):
    async with cachetop.watch(anthropic.AsyncAnthropic(**options)) as client:
        first = next_line()
        await client.messages.create(**ASK)
        second = next_line()
        async with client.messages.stream(**ASK) as stream:
            assert await stream.get_final_text() == REPLY
        third = next_line()
        await asyncio.gather(client.messages.create(**ASK))
    assert [record.get("call_site") for record in spooled()] == [first, second, third]
    assert spooled()[1]["response"] == b"".join(sse(message_events("msg_2"))).decode()


def test_time_to_first_token_waits_for_the_first_event(client, upstream):
    first_token = threading.Event()
    upstream.script.append(streamed([first_token, *sse(message_events())]))
    stream = client.messages.create(**ASK, stream=True)
    threading.Timer(0.3, first_token.set).start()
    list(stream)
    assert spooled()[0]["ttft_ms"] >= 300


def test_a_compressed_stream_is_stored_as_text(client, upstream):
    upstream.script.append(streamed([gzip.compress(STREAM.encode())], **{"content-encoding": "gzip"}))
    list(client.messages.create(**ASK, stream=True))
    assert spooled()[0]["response"] == STREAM


@pytest.fixture
def stalling(upstream):
    """A stream that stops in the middle of its second event."""
    first, second, *_ = sse(message_events())
    never = threading.Event()
    upstream.script.append(streamed([first + second[:45], never]))
    yield first.decode()
    never.set()


@pytest.mark.slow
@pytest.mark.parametrize("closed", [True, False])
def test_an_abandoned_stream_keeps_the_events_that_arrived(client, stalling, closed):
    stream = client.messages.create(**ASK, stream=True)
    next(stream)
    if closed:
        stream.close()
    else:
        del stream
        gc.collect()
    [record] = spooled()
    assert record["response"].startswith(stalling)
    assert record["response"].count("data:") == 1


async def test_a_cancelled_stream_keeps_the_events_that_arrived(options, stalling):
    client = cachetop.watch(anthropic.AsyncAnthropic(**options))
    stream = await client.messages.create(**ASK, stream=True)
    await anext(stream)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(stream), 0.05)
    await client.close()
    assert [record["response"].startswith(stalling) for record in spooled()] == [True]


def test_a_stream_that_is_never_read_has_no_usage_and_says_why(client):
    client.messages.create(**ASK, stream=True).close()
    [record] = spooled()
    assert (record["response"], record["error"]) == (None, "closed before any response was read")


def test_a_stream_that_breaks_raises_as_usual_and_keeps_its_usage(client, upstream):
    upstream.script.append(streamed([sse(message_events())[0], None]))
    with pytest.raises(anthropic.APIConnectionError):
        list(client.messages.create(**ASK, stream=True))
    [record] = spooled()
    assert "message_start" in record["response"]
    assert record["error"] == "RemoteProtocolError"


def test_each_attempt_of_a_retry_is_a_record(client, upstream):
    upstream.script.append(whole(OVERLOADED, 529))
    upstream.script[0].headers["retry-after-ms"] = "1"
    client.with_options(max_retries=1).messages.create(**ASK)
    failed, served = spooled()
    assert (failed["error"], failed["response"]) == ("HTTP 529 overloaded_error", None)
    assert (served["status"], served["service"]) == (200, "bot")
    assert failed["request"] == served["request"]
    assert KEY not in everything_stored()


def test_a_refused_stream_raises_as_usual(client, upstream):
    upstream.script.append(whole(OVERLOADED, 529))
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        client.messages.create(**ASK, stream=True)
    assert [record["error"] for record in spooled()] == ["HTTP 529 overloaded_error"]


def test_a_connection_error_is_recorded_without_the_urls_password(client):
    with dead_url() as url, pytest.raises(anthropic.APIConnectionError):
        client.with_options(base_url=url.replace("//", f"//me:{KEY}@")).messages.create(**ASK)
    [record] = spooled()
    assert (record["error"], record["url"]) == ("ConnectError", f"{url}/v1/messages")
    assert record["request"] == ASK


def test_only_generation_is_recorded(client, upstream):
    upstream.script += [whole({"input_tokens": 3}), whole({"data": [], "has_more": False})]
    client.messages.count_tokens(model=ASK["model"], messages=ASK["messages"])
    client.models.list()
    assert (len(upstream.seen), spooled()) == (2, [])


def test_betas_are_listed(client):
    client.beta.messages.create(**ASK, betas=["one-2026-01-01", "two-2026-01-01"])
    assert spooled()[0]["betas"] == ["one-2026-01-01", "two-2026-01-01"]


def test_every_turn_of_a_tool_runner(client, upstream):
    @anthropic.beta_tool
    def weather() -> str:
        """Says what the weather is."""
        return "rain"

    use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
    upstream.script.append(whole(message("msg_0", content=[use], stop_reason="tool_use")))
    site = next_line()
    client.beta.messages.tool_runner(**ASK, tools=[weather]).until_done()
    assert [record["request"] for record in spooled()] == [json.loads(seen.body) for seen in upstream.seen]
    assert [record["call_site"] for record in spooled()] == [site, site]


def test_the_hosts_middleware_runs_first_and_is_not_the_call_site(options):
    def add_system(request, call_next):
        return call_next(request.copy(body={**request.json, "system": "added"}))

    client = cachetop.watch(anthropic.Anthropic(**options, middleware=[add_system]))
    site = next_line()
    client.messages.create(**ASK)
    assert [(record["request"]["system"], record["call_site"]) for record in spooled()] == [("added", site)]


def test_middleware_added_later_is_recorded_as_it_sends(client):
    def twice(request, call_next):
        call_next(request)
        return call_next(request.copy(body={**request.json, "system": "again"}))

    client.with_middleware(twice).messages.create(**ASK)
    assert [record["request"].get("system") for record in spooled()] == [ASK.get("system"), "again"]


def test_watching_again_records_once_and_a_copy_can_have_its_own_service(client):
    assert cachetop.watch(client) is client
    other = cachetop.watch(client.with_options(timeout=30), service="other")
    client.messages.create(**ASK)
    other.messages.create(**ASK)
    assert [record["service"] for record in spooled()] == ["bot", "other"]


def test_a_shallow_copy_sends_with_its_own_settings_and_is_recorded_once(client, upstream):
    twin = copy.copy(copy.copy(client))
    twin.base_url = f"{upstream.url}/twin"
    twin.messages.create(**ASK)
    twin.with_options(timeout=30).messages.create(**ASK)
    client.messages.create(**ASK)
    paths = ["/twin/v1/messages", "/twin/v1/messages", "/v1/messages"]
    assert [seen.path for seen in upstream.seen] == paths
    assert [(record["url"], record["service"]) for record in spooled()] == [(upstream.url + at, "bot") for at in paths]


class Portable(anthropic.Anthropic):
    def __reduce__(self):
        return partial(Portable, base_url=self.base_url, api_key=self.api_key), ()


def test_a_client_pickles_or_refuses_to_as_it_would_unwatched(client, options):
    client.messages.create(**ASK)
    for each in (anthropic.Anthropic(**options), client):
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(each)
    assert pickle.loads(pickle.dumps(cachetop.watch(Portable(**options)))).base_url == client.base_url


CLOUD_KEYS = {
    "Bedrock": {"aws_access_key": "AKIATEST", "aws_secret_key": KEY, "aws_region": "us-east-1"},
    "Vertex": {"access_token": KEY, "project_id": "project", "region": "us-east5"},
}


def events_in(record):
    return [json.loads(line[5:]) for line in record["response"].splitlines() if line.startswith("data:")]


@pytest.mark.parametrize("cloud", CLOUD_KEYS)
def test_cloud_clients(upstream, cloud):
    client = cachetop.watch(getattr(anthropic, f"Anthropic{cloud}")(base_url=upstream.url, **CLOUD_KEYS[cloud]))
    client.messages.create(**ASK)
    with client.messages.stream(**ASK) as stream:
        assert stream.get_final_text() == REPLY
    plain, stream = spooled()
    assert ASK["model"] in plain["url"]
    assert plain["request"] == json.loads(upstream.seen[0].body)
    assert events_in(stream) == message_events("msg_2")
    if cloud == "Vertex":  # Bedrock's frames have no text form to keep.
        assert stream["response"] == b"".join(sse(message_events("msg_2"))).decode()
    assert KEY not in everything_stored()


def test_bedrocks_frames_reach_the_host_as_they_are_and_an_exception_is_recorded(upstream):
    start = message_events()[0]
    frames = [bedrock_frame(start), bedrock_frame({"message": "Slow down"}, b"throttlingException")]
    upstream.script.append(Answer(frames, headers={"content-type": "application/vnd.amazon.eventstream"}))
    client = cachetop.watch(anthropic.AnthropicBedrock(base_url=upstream.url, **CLOUD_KEYS["Bedrock"]))
    with client.messages.with_streaming_response.create(**ASK, stream=True) as response:
        assert response.read() == b"".join(frames)
    assert events_in(*spooled()) == [start, {"type": "error", "error": {"type": "throttlingException"}}]


def test_something_else_than_a_client_comes_back_with_one_warning(capsys):
    thing = object()
    assert cachetop.watch(thing) is cachetop.watch(thing) is thing
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("cachetop: cannot watch this client: object is not a client or a model")
