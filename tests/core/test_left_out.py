"""What was billed and not logged is estimated apart, and a log whose counts give no call says so."""

import json
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest

from cachetop.app.text.run_summary import summarise_run
from cachetop.collectors.formats.common.unfinished import MOST_OPENING_TOKENS
from tests.core.traffic import cachetop, export, report, write_lines
from tests.formats.logs import (
    MODEL,
    NOON,
    at,
    completion,
    generation,
    message,
    message_events,
    rollout_line,
    sse,
    token_count,
    transcript_line,
    usage,
)

pytestmark = pytest.mark.slow

CHAT, MESSAGES = "https://api.openai.com/v1/chat/completions", "https://api.anthropic.com/v1/messages"
REQUEST = {"model": "gpt-5", "messages": [{"role": "user", "content": "word " * 80_000}]}
ANSWER = "word " * 800
"""A prompt of about 100,000 tokens and an answer of 1,000, which cost $0.125 and $0.01 on gpt-5."""


def chat_stream(name, finish_reason="stop", **more):
    chunk = {"id": name, "object": "chat.completion.chunk", "model": "gpt-5"}
    choices = [{"delta": {"content": ANSWER}}, {"delta": {}, "finish_reason": finish_reason}]
    events = [chunk | {"choices": [choice]} for choice in choices]
    return {"ts": NOON, "url": CHAT, "request": REQUEST, "response": sse(events)} | more


def left_out(path):
    return [warning for warning in report(path)["warnings"] if warning.startswith("Spend leaves out")]


def test_a_stream_that_succeeds_with_no_usage_is_an_unpriced_request(tmp_path):
    path = write_lines(tmp_path / "log.jsonl", [chat_stream("a"), {"ts": NOON + 9, "response": completion()}])
    record, _ = export(path)
    assert (record["outcome"], record["uncached_tokens"], record["spend_usd"]) == ("unreported", None, None)
    found = report(path)
    assert (found["totals"]["requests"], found["totals"]["unpriced_requests"]) == (2, 1)
    (warning,) = (each for each in found["warnings"] if not each.startswith("Misses cannot"))
    assert warning.startswith("Spend leaves out an estimated $0.14: 1 request that succeeded with no usage")
    assert "include_usage" in warning

    checked = cachetop("check", path)
    assert (checked.returncode, "a miss could hide in 1 request" in checked.stderr) == (3, True)
    assert "no usage" in cachetop("tail", "-", input=path.read_text()).stdout


def test_with_no_request_the_amount_is_unknown(tmp_path):
    lines = [chat_stream("a", request=None)]
    assert "leaves out an unknown amount: 1 request" in left_out(write_lines(tmp_path / "a.jsonl", lines))[0]
    (both,) = left_out(write_lines(tmp_path / "b.jsonl", [*lines, chat_stream("b")]))
    assert "an estimated $0.14, and an unknown amount for 1 of these: 2 requests" in both


def test_a_stream_that_is_cut_short_failed_and_was_billed_all_the_same(tmp_path):
    refused = {"ts": NOON, "url": CHAT, "request": REQUEST, "status": 422, "response": {"detail": [{"input": ANSWER}]}}
    path = write_lines(tmp_path / "log.jsonl", [chat_stream("a", None), refused])
    assert [each["outcome"] for each in export(path)] == ["failed"] * 2
    assert left_out(path) == ["Spend leaves out an estimated $0.14: 1 stream cut short before any usage."]
    assert "$0.14" in cachetop("report", path).stdout
    assert summarise_run([path], None) == [
        "cachetop: no request could be counted.",
        "  Spend leaves out an estimated $0.14: 1 stream cut short before any usage.",
    ]


@pytest.mark.parametrize(
    ("output", "ending", "expected"),
    [(MOST_OPENING_TOKENS, [], 1), (MOST_OPENING_TOKENS + 1, [], 0), (1, [{"type": "message_delta", "delta": {}}], 0)],
)
def test_claudes_aborted_stream_has_only_its_opening_count(tmp_path, output, ending, expected):
    events = [
        {"type": "message_start", "message": message(usage=usage(output=output), stop_reason=None)},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER * 10}},
    ]
    path = write_lines(tmp_path / "log.jsonl", [{"ts": NOON, "url": MESSAGES, "response": sse(events + ending)}])
    sentence = "Spend leaves out an estimated $0.15: 1 request whose output had not been counted."
    assert left_out(path) == [sentence] * expected


def test_a_stream_that_bedrock_wrapped_has_ended_all_the_same(tmp_path):
    events = [{"chunk": {"bytes": b64encode(json.dumps(event).encode()).decode()}} for event in message_events()]
    assert left_out(write_lines(tmp_path / "log.jsonl", [{"ts": NOON, "response": events}])) == []


def answer(name, output, stop_reason=None):
    content = [{"type": "text", "text": "abc" * 10_000}]
    said = message(id=name, usage=usage(output=output), content=content, stop_reason=stop_reason)
    return transcript_line("assistant", name, None, 0, message=said)


def test_claude_codes_placeholders_are_one_line_with_no_file_in_it(tmp_path):
    for name in "ab":
        write_lines(tmp_path / f"{name}.jsonl", [answer(name, 2), answer(name, 2)])
    write_lines(tmp_path / "c.jsonl", [answer("c", 2), answer("c", 9000, "end_turn")])
    sentence = "Spend leaves out an estimated $0.60: 2 requests whose output had not been counted."
    assert report(tmp_path)["warnings"] == [sentence]
    assert cachetop("report", tmp_path, "--json", "--model", "gpt").stdout.count("leaves out") == 0


def test_a_stream_that_was_stored_as_failed_becomes_a_request(tmp_path):
    db = tmp_path / "old.db"
    cachetop("ingest", write_lines(tmp_path / "log.jsonl", [chat_stream("a")]), "--db", db)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(
            "UPDATE calls SET outcome = 'failed', uncounted = NULL; DELETE FROM rollups;"
            "UPDATE notes SET value = 3 WHERE name = 'rules'"
        )
    assert "holds 1." in cachetop("ingest", "--db", db).stdout


def test_claude_codes_unbilled_refusal_costs_nothing(tmp_path):
    said = message(usage=usage(output=0), stop_reason="refusal", stop_details={"category": "cyber"})
    found = report(write_lines(tmp_path / "s.jsonl", [transcript_line("assistant", "a", None, 0, message=said)]))
    assert (found["totals"]["requests"], found["totals"]["spend_usd"], found["warnings"]) == (1, 0, [])


def test_making_a_gemini_cache_is_billed_once_as_input_and_its_readers_have_its_end(tmp_path):
    made = {"name": "cachedContents/c1", "model": "models/gemini-2.5-flash", "createTime": at(0), "expireTime": at(60)}
    made |= {"usageMetadata": {"totalTokenCount": 100_000}}
    bill = {"promptTokenCount": 100_020, "cachedContentTokenCount": 100_000}
    used = {"request": {"cachedContent": "cachedContents/c1"}, "response": generation(**bill)}
    lines = [{"response": made}, {"ts": at(5), "response": made | {"expireTime": at(600)}}, {"ts": at(9)} | used]
    path = write_lines(tmp_path / "log.jsonl", lines)
    making, reading = export(path)
    assert (making["write_tokens"], making["spend_usd"]) == (100_000, pytest.approx(0.03))
    assert reading["expires_at"].startswith("2026-12-01T12:10:00")
    assert any("storage" in each for each in report(path)["warnings"])


SESSION = [rollout_line("session_meta", 0, id="t1"), rollout_line("turn_context", 0, model=MODEL)]
RENAMED = json.loads(json.dumps(token_count(5, 2000, 2000)).replace("token_count", "tokens_used"))


def test_a_log_whose_counts_yield_no_call_says_so_until_one_comes(tmp_path):
    path, db = write_lines(tmp_path / "rollout.jsonl", [*SESSION, RENAMED]), tmp_path / "one.db"
    done = cachetop("report", path)
    assert "No requests yet" not in done.stdout
    said = "rollout.jsonl: it holds counts of tokens, and no call could be read from them"
    assert (said in done.stdout, said in done.stderr, said in cachetop("export", path).stderr) == (True, True, True)
    assert cachetop("status", path).stderr == ""
    assert report(path, "--db", db)["warnings"] == [said]
    assert report(write_lines(path, [token_count(9, 2000, 2000)], "a"), "--db", db)["warnings"] == []


def test_a_session_with_no_call_yet_is_no_fault(tmp_path):
    asked = rollout_line("response_item", 1, type="message", role="user", content='{"input_tokens": 5}')
    fork = [rollout_line("session_meta", 0, id="t2", forked_from_id="t1"), token_count(0, 2000, 2000)]
    for name, lines in (("new", [*SESSION, asked]), ("fork", fork)):
        done = cachetop("report", write_lines(tmp_path / f"{name}.jsonl", lines))
        assert (done.returncode, done.stderr, "No requests yet" in done.stdout) == (0, "", True)
