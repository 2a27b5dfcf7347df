import json

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cachetop
from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.exchanges.replies import reply_in
from cachetop.collectors.capture.exchanges.scrubbing import scrub
from cachetop.collectors.capture.spool.folder import size_of
from cachetop.domain.prompts.hashed_text import hash_text
from cachetop.settings import settings_path, spool_path
from tests.capture.support import ASK, CHAT, KEY, QUESTION, everything_stored, spooled
from tests.capture.upstream import (
    CHAT_USAGE,
    RESPONSES_USAGE,
    message,
    message_events,
    sse,
    streamed,
    whole,
)


def call_every_api(options):
    claude, gpt = cachetop.watch(anthropic.Anthropic(**options)), cachetop.watch(openai.OpenAI(**options))
    for stream in (False, True):
        list(claude.messages.create(**ASK, stream=stream))
        list(gpt.chat.completions.create(**CHAT, stream=stream))
        list(gpt.responses.create(model="gpt-4o", instructions=QUESTION, input=QUESTION, stream=stream))
    assert [record["response"]["usage"] for record in spooled()] == (
        [message()["usage"], CHAT_USAGE, RESPONSES_USAGE] * 2
    )
    assert all(record["response"]["id"] and record["response"]["model"] for record in spooled())
    assert "confidential" not in everything_stored()


def test_without_text_the_bill_and_the_hashes_remain(options, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "false")
    call_every_api(options)
    plain, _, _, stream, _, _ = spooled()
    assert plain["request"]["messages"] == hash_text(ASK["messages"])
    assert plain["response"]["content"] == stream["response"]["content"] == hash_text(message()["content"])


def test_past_the_cap_the_bill_remains(options, monkeypatch, capsys):
    monkeypatch.setenv("CACHETOP_SPOOL_MEGABYTES", "0")
    call_every_api(options)
    assert not any("request" in record for record in spooled())
    assert capsys.readouterr().err.count("is near its cap") == 1


def test_the_cap_is_reached_by_writing(options, upstream, monkeypatch):
    monkeypatch.setenv("CACHETOP_SPOOL_MEGABYTES", "1")
    client = cachetop.watch(anthropic.Anthropic(**options))
    for _ in range(3):
        client.messages.create(**ASK, system="x" * 400_000)
    upstream.script.append(whole({}, 500))
    with pytest.raises(anthropic.InternalServerError):
        client.messages.create(**ASK, system="x" * 400_000)
    assert ["request" in record for record in spooled()] == [True, True, False, False]
    assert spooled()[-1]["model"] == ASK["model"]


def test_the_spool_never_grows_past_its_cap(options, monkeypatch, capsys):
    monkeypatch.setenv("CACHETOP_SPOOL_MEGABYTES", "1")
    spool_path().mkdir(parents=True)
    (spool_path() / "earlier.jsonl").write_bytes(b"{}".ljust(2**20 - 2000) + b"\n")
    client = cachetop.watch(anthropic.Anthropic(**options))
    assert len({client.messages.create(**ASK).id for _ in range(12)}) == 12
    assert 2**20 - 1000 < size_of(spool_path()) <= 2**20
    assert capsys.readouterr().err.count("it is at its cap of 1 MB") == 1


def test_unreadable_settings_mean_no_text(options, capsys):
    settings_path().parent.mkdir()
    settings_path().write_text("keep_txt = false")
    cachetop.watch(anthropic.Anthropic(**options)).messages.create(**ASK)
    assert len(spooled()) == 1
    assert "confidential" not in everything_stored()
    assert "unknown setting 'keep_txt'" in capsys.readouterr().err


def test_diagnostics_survive_without_text(options, upstream, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    events = message_events()
    diagnostics = events[0]["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    upstream.script.append(streamed(sse(events)))
    list(cachetop.watch(anthropic.Anthropic(**options)).messages.create(**ASK, stream=True))
    assert spooled()[0]["response"]["diagnostics"] == diagnostics


def test_mcp_credentials_are_sent_and_never_stored(client, options, upstream):
    url = f"https://mcp.example/sse?key={KEY}"
    server = {"type": "url", "name": "docs", "url": url, "authorization_token": KEY}
    client.beta.messages.create(**ASK, mcp_servers=[server])
    tool = {"type": "mcp", "server_url": url, "authorization": KEY, "headers": {"X-Key": KEY}}
    gpt = cachetop.watch(openai.OpenAI(**options))
    for stream in (False, True):
        list(gpt.responses.create(model="gpt-4o", input=QUESTION, tools=[tool], stream=stream))

    assert [seen.body.count(KEY.encode()) for seen in upstream.seen] == [2, 3, 3]
    assert KEY not in everything_stored()
    assert spooled()[0]["request"]["mcp_servers"] == [{"type": "url", "name": "docs"}]
    assert json.dumps(RESPONSES_USAGE, separators=(",", ":")) in spooled()[2]["response"]


def test_a_search_index_key_is_not_mistaken_for_a_tools_parameters():
    source = {"type": "azure_search", "parameters": {"authentication": {"key": KEY}}}
    assert KEY.encode() not in scrub(json.dumps(CHAT | {"data_sources": [source]}).encode())


def test_a_tools_own_parameters_are_prompt_whatever_they_are_called():
    tool = {"name": "fetch", "input_schema": {"properties": {"headers": {"type": "object"}}}}
    use = {"type": "tool_use", "input": {"headers": {"accept": "text/html"}}}
    body = json.dumps({"tools": [tool], "messages": [{"content": [use]}]}).encode()
    assert scrub(body) is body


def test_a_streamed_tool_call_is_assembled():
    events = message_events()
    events[1]["content_block"] = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
    for event, piece in zip(events[2:4], ['{"city": "Os', 'lo"}'], strict=True):
        event["delta"] = {"type": "input_json_delta", "partial_json": piece}
    use = events[1]["content_block"] | {"input": {"city": "Oslo"}}
    assert reply_in(b"".join(sse(events))) == message(content=[use])


KEYS = st.sampled_from(["type", "message", "usage", "delta", "index", "content", "response", "error", "headers"])
WORDS = st.sampled_from([event["type"] for event in message_events()] + ["error", "\ud800", "a\nb"])
JSON = st.recursive(
    st.none() | st.integers(-1, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
EVENTS = st.lists(JSON).map(lambda events: "".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())
CUT_SHORT = st.integers(0, 900).map(lambda size: b"".join(sse(message_events()))[:size])


@given(
    st.dictionaries(KEYS, JSON),
    st.binary() | EVENTS | CUT_SHORT | JSON.map(lambda value: json.dumps(value, indent=1).encode()),
    st.sampled_from(["text", "hashes", "usage"]),
    st.sampled_from([200, 400]),
)
def test_whatever_a_server_answers_is_one_line_of_json(request_body, response, detail, status):
    exchange = Exchange(request=json.dumps(request_body, indent=1).encode(), response=response, status=status)
    [line] = b"".join(exchange.line(detail)).splitlines()
    assert json.loads(line)["status"] == status
