"""In a log of no known format, totals, request bodies, tool results and copies are not calls."""

import json

import pytest

from tests.formats.logs import MODEL, NOON, completion, counts, message, stored, transcript_line, usage, warned

STAMPED = {"time": NOON, "model": MODEL}


@pytest.mark.parametrize(
    "line",
    [
        {"type": "session.summary", "usage": usage()},
        {"cumulative_usage": usage()},
        {"sessionUsage": usage()},
        {"state": {MODEL: usage()}},
        {"usage": usage(), "num_requests": 12},
        {"usage": usage(requests=12)},
        {"usage": usage(), "span_count": 12},
        {"trace_id": "t", "span_data": {"type": "task", "usage": usage()}},
        {"daily": [{"date": "2026-12-01", "inputTokens": 5, "outputTokens": 5}]},
    ],
)
def test_totals_are_left_out_with_a_warning(line):
    calls, warnings = warned(STAMPED | line)
    assert calls == []
    assert "totals over several requests" in warnings


@pytest.mark.parametrize(
    "line",
    [
        {"role": "tool", "content": json.dumps(message())},
        {"type": "tool_result", "usage": usage()},
        {"type": "function_call_output", "output": json.dumps({"usage": usage()})},
        {"toolCalls": [{"result": completion()}]},
        {"request": {"url": "https://example.com/analytics", "body": {"events": [usage()]}}, "response": {"body": {}}},
        {"request_body": {"usage": usage()}},
        {"input": {"earlier": completion()}},
        {"previous_response": completion()},
    ],
)
def test_what_was_sent_and_what_tools_answered_are_no_calls(line):
    assert warned(STAMPED | line)[0] == []


@pytest.mark.parametrize(
    "line",
    [
        {"event": "llm_call_with_tools", "usage": usage()},
        {"type": "tool_use", "usage": usage()},
        {"request": {"id": 7, "usage": usage()}},
        {"usage": usage(requests=1), "total_cost": 0.1},
        {"last_turn_usage": usage(), "total_usage": usage(99)},
        {"msg": "summary written", "llm": {"usage": usage()}},
        {"summary": message()},
        {"timestamp": NOON, "name": "app.llm", "trace_id": "t", "duration": 2, "tags": {"a": "b"}, "usage": usage()},
        {"type": "function", "record": {"usage": usage()}},
        {"tool_call_metadata": {"model_response": message()}},
        usage() | {"total_input_tokens": 99_000, "total": {"output_tokens": 900}, "output": "42000"},
        usage() | {"cache_ttl": 3600, "cache_hits": 7000, "cached": True},
    ],
)
def test_a_line_about_one_call_still_counts(line):
    calls, warnings = warned(STAMPED | line)
    assert ([counts(call) for call in calls], warnings) == ([(10, 2000, 300, 4)], "")


def test_a_turn_is_a_call_only_where_no_single_call_is_logged():
    turn, single = STAMPED | {"event": "turn.finished", "usage": usage(99)}, STAMPED | {"usage": usage()}
    calls, warnings = warned(turn, turn)
    assert (len(calls), "may sum several" in warnings) == (2, True)
    calls, warnings = warned(single, turn)
    assert (len(calls), "are not counted" in warnings) == (1, True)


def test_an_agents_lines_inside_a_structured_log_do_not_close_it():
    answers = [transcript_line("assistant", name, None, 0, message=message(id=name)) for name in "ab"]
    assert len(warned(*({"level": "info", "msg": line} for line in answers))[0]) == 2


def step(output):
    return {"model": MODEL, "usage": usage(output=output)}


@pytest.mark.parametrize(
    "line",
    [
        {"usage": usage(20, 4000, 600, 12), "steps": [step(5), step(7)]},
        {"usage": usage(output=7), "steps": [step(5), step(7)]},
        {"usage": usage(20, 4000, 600, 12), "router": step(5), "answer": step(7)},
        {"spent": usage(20, 4000, 600, 12), "router": step(5), "answer": step(7)},
        {"usage": usage(20, 4000, 600, 12), "messages": [step(5), step(7)]},
        {"steps": [step(5), step(7)], "again": [step(5), step(7)]},
    ],
)
def test_the_parts_of_a_record_count_and_their_sum_does_not(line):
    calls, warnings = warned({"time": NOON} | line)
    assert (sorted(call.usage.output for call in calls), warnings) == ([5, 7], "")


def test_langchains_two_spellings_in_one_message_are_one_call_with_the_cache_counts():
    line = {
        "id": "run-1",
        "time": NOON,
        "response_metadata": {"model_name": "gpt-5", "token_usage": {"prompt_tokens": 2010, "completion_tokens": 4}},
        "usage_metadata": {"input_tokens": 2010, "output_tokens": 4, "input_token_details": {"cache_read": 2000}},
    }
    (call,), warnings = warned(line)
    assert (counts(call), call.model, warnings) == ((10, 2000, 0, 4), "gpt-5", "")


def test_listed_counts_with_no_model_time_or_id_are_not_calls():
    calls, warnings = warned({"rows": [usage(), usage(20)]})
    assert calls == []
    assert "no model, time or id" in warnings


@pytest.mark.parametrize("order", [1, -1])
def test_a_call_logged_as_a_response_and_as_usage_counts_once(order):
    lines = [{"time": NOON, "event": "answer", "body": message()}, {"time": NOON, "event": "bill", "usage": usage()}]
    assert len(stored(*lines[::order])) == 1


@pytest.mark.parametrize("second", [{"time": NOON, "event": "a"}, {"time": NOON + 60, "event": "b"}])
def test_equal_counts_in_one_shape_or_at_another_time_are_two_calls(second):
    assert len(stored({"time": NOON, "event": "a", "usage": usage()}, second | {"usage": usage()})) == 2


def test_in_a_known_format_an_unknown_record_is_no_call():
    answer = transcript_line("assistant", "a", None, 0, message=message())
    calls, warnings = warned(answer, {"kind": "ledger", "model": MODEL, "usage": usage(77)})
    assert len(calls) == 1
    assert "`ledger`" in warnings


@pytest.mark.parametrize(
    ("members", "ts"),
    [
        ({"createdAt": "2026-12-01T12:00:00Z"}, NOON),
        ({"StartTime": NOON, "timestamp": NOON + 9}, NOON),
        ({"logged_at": NOON, "latencyMs": 2000}, NOON - 2),
        ({"time": 1.5}, None),
        ({"start_time": 8123.5, "ts": NOON}, NOON),
    ],
)
def test_times_under_other_names(members, ts):
    assert warned(members | {"usage": usage()})[0][0].ts == ts
