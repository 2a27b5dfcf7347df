import json

import pytest

from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.collectors.formats.search import read_record
from tests.formats.logs import (
    MODEL,
    NOON,
    REQUEST,
    at,
    completion,
    counts,
    generation,
    message,
    message_events,
    one,
    read,
    response,
    sse,
    transcript_line,
    usage,
)

URL = "https://api.anthropic.com/v1/messages"


def test_every_member_of_a_spool_line():
    line = {
        "v": 1,
        "ts": NOON,
        "ttft_ms": 300,
        "duration_ms": 900,
        "url": f"{URL}?key=SECRET",
        "scope": "wrk_1",
    }
    line |= {
        "session": "s",
        "service": "bot",
        "tenant": 7,
        "call_site": "bot.py:3",
        "batch": True,
        "betas": ["b1"],
    }
    call = one(line | {"request": REQUEST, "response": message()})
    assert (call.id, call.ts, call.ttft_ms, call.duration_ms) == ("msg_1", NOON, 300, 900)
    assert (call.session, call.service, call.tenant, call.scope) == (
        "s",
        "bot",
        "7",
        "api.anthropic.com wrk_1",
    )
    assert (call.details.call_site, call.details.tier) == ("bot.py:3", "batch")
    assert "b1" in call.prompt.param("betas")
    assert "SECRET" not in repr(call)


@pytest.mark.parametrize(
    "line",
    [
        {"request": json.dumps(REQUEST), "response": message()},
        {"request": {"url": URL, "body": REQUEST}, "response": {"status": 200, "body": message()}},
        {"level": "info", "v": 7, "llm": {"request": REQUEST, "response": message()}},
        {"request": REQUEST, "result": message()},
    ],
)
def test_other_ways_to_log_a_request_give_the_same_prompt(line):
    assert one(line).prompt == one({"request": REQUEST, "response": message()}).prompt


def test_text_is_not_kept_when_asked():
    assert "Be brief" not in repr(one({"request": REQUEST, "response": message()}, keep_text=False))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (
            {"v": 1, "url": URL, "error": "HTTP 429 rate_limit_error", "response": None},
            "HTTP 429 rate_limit_error",
        ),
        ({"url": URL, "error": "AuthenticationError: bad key sk-1"}, "AuthenticationError"),
        ({"url": URL, "error": "bad key sk-1"}, "error"),
        ({"url": URL, "status": 502, "response": "<html>"}, "HTTP 502"),
        ({"response": {"type": "error", "error": {"type": "overloaded_error"}}}, "overloaded_error"),
        ({"request": {"model": "gpt-5", "messages": []}, "response": {"error": {"code": "limit"}}}, "limit"),
        ({"type": "error", "error": {"type": "api_error"}}, "api_error"),
        ({"custom_id": "a", "result": {"type": "expired"}}, "expired"),
    ],
)
def test_a_failure_keeps_only_its_kind(line, error):
    call = one(line)
    assert (call.usage, call.details.error) == (None, error)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"v": 2, "ts": NOON, "response": message()}, "upgrade"),
        ({"ts": "01/02/2026 10:00", "response": message()}, "day or the month"),
        ({"time": "yesterday", "result": message()}, "time cannot be read as a time"),
        ({"ts": NOON, "response": "garbage"}, "response"),
        ({"response": {"usage": "garbage"}}, "response"),
        ({"ts": NOON, "request": REQUEST}, "response"),
        ({"response": message(usage=None)}, "no usage"),
    ],
)
def test_a_broken_line_names_the_cause(line, cause):
    with pytest.raises(BrokenRecord, match=cause):
        read(line)


@pytest.mark.parametrize(
    "line",
    [
        {},
        {"ts": NOON, "url": "/health", "response": "ok"},
        {
            "time": "never",
            "level": "info",
            "request": {"path": "/"},
            "response": {"status": 500},
            "error": "x",
        },
        {"usage": {"cpu": 0.5}, "token": "abc"},
        {"url": f"{URL}/count_tokens", "request": REQUEST, "response": {"input_tokens": 9}},
        {"object": "list", "usage": {"prompt_tokens": 9, "total_tokens": 9}},
        {"messages": [{"role": "user", "content": json.dumps(message())}]},
    ],
)
def test_other_records_are_not_ours(line):
    assert read_record(json.dumps(line).encode(), Context(path="x")) is None


@pytest.mark.parametrize("text", [b"", b"[]", b"3", b'{"a":', b"{} {}", b'{"a":' * 100_000])
def test_text_that_is_no_object_is_not_a_broken_record(text):
    with pytest.raises(ValueError) as raised:
        read_record(text, Context(path="x"))
    assert not isinstance(raised.value, BrokenRecord)


def test_a_failure_counts_though_the_logger_cut_its_request_short():
    call = one({"request": '{"model": "gpt-5", "messages": [{"ro', "response": None, "error": "Timeout"})
    assert (call.details.error, call.usage, call.prompt) == ("Timeout", None, None)


def test_a_lone_surrogate_is_read():
    request = REQUEST | {"system": "cut \ud83d"}
    assert one({"request": request, "response": message(content=[{"text": "\ud83d"}])}).prompt is not None


@pytest.mark.parametrize(
    "inner",
    [
        usage(),
        {"usage": usage()},
        [{"deep": {"er": usage()}}],
        f"got {json.dumps(usage())}",
        sse(message_events()),
    ],
)
def test_a_nested_record_takes_its_labels_from_the_levels_round_it(inner):
    line = {
        "@timestamp": at(0),
        "service": {"name": "bot"},
        "llm": {"session_id": "s", "model": MODEL, "data": inner},
    }
    call = one(line, line_ts=5.0, line_service="pod")
    assert (call.ts, call.service, call.session, call.model) == (NOON, "bot", "s", MODEL)
    assert (call.provider, counts(call)) == ("anthropic", (10, 2000, 300, 4))


def test_a_log_stamp_is_the_end_of_the_call():
    call = one({"usage": usage(), "duration_ms": 2000}, line_ts=NOON, line_service="pod")
    assert (call.ts, call.service) == (NOON - 2, "pod")


@pytest.mark.parametrize(("created", "line_ts", "ts"), [(0, None, None), (NOON, None, NOON), (5, NOON, NOON)])
def test_the_servers_stamp_is_the_last_resort(created, line_ts, ts):
    assert one(completion(created=created), line_ts=line_ts).ts == ts


@pytest.mark.parametrize(
    "line",
    [
        {"usage": usage(), "result": message()},
        {"stats": usage(), "result": message(), "copy": usage()},
        {"session": {"total_usage": usage(99)}, "last": usage(), "again": usage()},
    ],
)
def test_counts_repeated_in_a_line_are_one_call(line):
    assert counts(one(line)) == (10, 2000, 300, 4)


def test_a_call_without_an_id_is_named_by_its_line():
    line = {"id": "user-7", "usage": usage()}
    first, same, later = (one(line, line_ts=ts) for ts in (1.0, 1.0, 2.0))
    assert first.anonymous
    assert first.id == same.id != later.id


def test_a_stream_logged_line_by_line_restates_one_call():
    calls = read(*message_events())
    assert {(call.id, call.restated) for call in calls} == {("msg_1", True)}
    assert counts(calls[-1]) == (10, 2000, 300, 4)


def test_responses_events_logged_line_by_line_count_once():
    begun = {"type": "response.created", "response": response(usage=None)}
    assert one(begun, {"type": "response.completed", "response": response()}).id == "resp_1"


@pytest.mark.parametrize("unfinished", [{}, {"finish_reason": None}, {"content": {"parts": [{"text": "To finish,"}]}}])
def test_gemini_chunks_logged_line_by_line_restate_one_call(unfinished):
    calls = read(generation() | {"candidates": [unfinished]}, generation(), generation())
    assert [call.restated for call in calls] == [True, True, False]


@pytest.mark.parametrize(
    "line",
    [
        {"custom_id": "a", "result": {"type": "succeeded", "message": message()}},
        {"custom_id": "a", "response": {"status_code": 200, "body": completion()}},
    ],
)
def test_batch_results_are_billed_as_a_batch(line):
    call = one(line)
    assert (call.details.tier, counts(call)) == ("batch", (10, 2000, 300, 4))


def test_formats_may_be_mixed_and_each_is_named_once():
    context = Context(path="x")
    answer = transcript_line("assistant", "a", None, 0, message=message())
    assert len(read(answer, {"response": completion()}, message(), message(), context=context)) == 4
    assert context.formats == ["Claude Code", "exchange log", "response"]
