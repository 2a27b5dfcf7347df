"""HTTP loggers, WebSockets, and the short cut through an exchange log."""

import json
import random

import pytest

from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.collectors.formats.search import read_record, read_usual_lines
from tests.formats.logs import (
    NOON,
    REQUEST,
    at,
    completion,
    conversation,
    counts,
    generation,
    har_entry,
    message,
    message_events,
    one,
    read,
    response,
    sse,
    usage,
)

URL = "https://api.anthropic.com/v1/messages"
BILLED = (10, 2000, 300, 4)


def traced(**received):
    headers = {"X-Api-Key": "SECRET", "X-Claude-Code-Session-Id": "s1"}
    return {
        "request": {"timestamp": NOON, "method": "POST", "url": URL, "headers": headers, "body": REQUEST},
        "response": {"timestamp": NOON + 0.5, "status_code": 200} | received,
        "logged_at": at(2),
    }


@pytest.mark.parametrize(
    "received",
    [
        {"body": message()},
        {"body_raw": sse(message_events())},
        {"body": None, "events": [{"event": each["type"], "data": each} for each in message_events()]},
    ],
)
def test_claude_trace(received):
    call = one(traced(**received))
    assert (counts(call), call.ts, call.ttft_ms, call.duration_ms, call.session) == (BILLED, NOON, 500, 2000, "s1")
    assert len(call.prompt.blocks) == 2
    assert "SECRET" not in repr(call)


def test_a_refused_and_an_unanswered_request_are_failures():
    calls = read(traced(status_code=529, body_raw="busy"), traced() | {"response": None})
    assert [call.details.error for call in calls] == ["HTTP 529", "no response"]


def test_a_response_that_cannot_be_read_is_not_passed_over_in_silence():
    with pytest.raises(BrokenRecord, match="compressed"):
        read(traced(body="H4sIAAAA"))


def test_a_cassette():
    sent = {"method": "POST", "uri": URL, "body": json.dumps(REQUEST)}
    call = one({"interactions": [{"request": sent, "response": {"body": {"string": json.dumps(message())}}}]})
    assert (counts(call), call.scope, len(call.prompt.blocks)) == (BILLED, "api.anthropic.com", 2)


def test_helicones_rows_count_with_their_bodies_and_without():
    row = {"request_created_at": at(0), "model": "gpt-5", "prompt_tokens": 9000, "completion_tokens": 7}
    row |= {"prompt_cache_read_tokens": 2000, "request_body": None}
    calls = read({"data": [row | {"response_body": completion()}, row | {"response_body": None}]})
    assert [(counts(call), call.ts) for call in calls] == [(BILLED, NOON), ((9000, 2000, 0, 7), NOON)]
    assert read(row | {"cache_reference_id": "an earlier request"}) == []


def test_claude_taps_archive_of_a_websocket():
    def entry(number):
        body = {"instructions": {"__claude_tap_blob_ref__": {"hash": "h"}}, "input": "Hi"}
        answer = response(id=f"resp_{number}", created_at=NOON + 60 * number)
        exchange = {"request": {"path": "/v1/responses", "body": body}, "response": {"status": 101, "body": answer}}
        timing = {"timestamp": at(60 * number + 2), "duration_ms": 60_000 * number + 2000, "transport": "websocket"}
        return {"record": timing | exchange}

    archive = {"__claude_tap_compact_trace__": {}, "blobs": {"h": {"payload": "Be brief."}}}
    calls = read(archive | {"records": [entry(0), entry(1)]})
    assert [(call.ts, call.duration_ms) for call in calls] == [(NOON, 2000), (NOON + 60, 2000)]
    assert b"Be brief." in calls[1].prompt.blocks[0].data


def test_a_websocket_in_an_archive():
    events = [{"type": "response.create", "input": "Hi"}, {"type": "response.completed", "response": response()}]
    frames = [{"time": NOON + place, "data": json.dumps(event)} for place, event in enumerate(events)]
    call = one(har_entry({}, url="wss://api.openai.com/v1/responses", status=101) | {"_webSocketMessages": frames})
    assert (counts(call), call.ts, call.duration_ms, len(call.prompt.blocks)) == (BILLED, NOON, 1000, 1)


def test_what_the_hook_adds_to_a_line():
    notes = {"agent": "Codex", "subagent": "a1", "thread": "t1", "framework": "langchain", "side_call": True}
    call = one({"v": 1, "ts": NOON, "id": "aws-1", "response": conversation()} | notes)
    details = call.details
    assert (call.id, call.threads) == ("aws-1", ("t1",))
    assert (details.agent, details.subagent, details.framework, details.side_call) == ("Codex", "a1", "langchain", True)


def test_another_programs_thread_is_not_ours():
    call = one({"level": "INFO", "thread": "worker-3", "agent": "curl/8", "id": 7, "response": conversation()})
    assert (call.threads, call.details.agent, call.anonymous) == ((), None, True)


def test_the_short_cut_reads_what_the_long_way_does():
    chance = random.Random(21)
    choices = {
        "v": [1], "ts": [NOON, at(3), 0], "ttft_ms": [5, "x"], "duration_ms": [7.5, -1], "url": [URL, 3],
        "request": [REQUEST, json.dumps(REQUEST), None], "service": ["bot", ""], "session": ["s", 4], "tenant": ["t"],
        "scope": ["w"], "status": [200, 500], "error": ["Timeout"], "betas": [["b"], 1], "batch": [True], "id": ["i"],
        "labels": [{"version": "v2", "tenant": "u"}, {}], "thread": ["t"], "agent": ["Codex"], "host": ["h"],
    }  # fmt: skip
    bodies = [message(), completion(), conversation(), generation(), usage(), sse(message_events())]
    taken = 0
    for _ in range(1500):
        line = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.4}
        data = json.dumps(line | {"response": chance.choice(bodies)}).encode()
        quick = []
        if read_usual_lines(data + b"\n", 0, Context(path="x", memory={"exchange log": True}), quick)[1]:
            assert quick == read_record(data, Context(path="x")), data
            taken += 1
    assert taken > 100
