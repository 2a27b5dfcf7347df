"""Whatever stands anywhere in a record, reading it gives sound calls or a `ValueError`."""

import json
from copy import deepcopy

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.search import read_record
from tests.formats.logs import (
    NOON,
    REQUEST,
    at,
    codex_usage,
    completion,
    conversation,
    counts,
    generation,
    har_entry,
    invocation,
    message,
    message_events,
    otlp,
    response,
    rollout_line,
    token_count,
    transcript_line,
    usage,
)
from tests.formats.test_agents import HEADER, MESSAGES, item, rollout
from tests.formats.test_http_logs import traced
from tests.formats.test_not_calls import step
from tests.formats.test_production import FAMILY, sample
from tests.formats.test_traces import CALL, CLAUDE_CODE, CONTAINERS, PROMPTS, events, spans

pytestmark = pytest.mark.slow

ANSWER = transcript_line("assistant", "a", "u", 1, message=message(usage=usage(iterations=[usage(), usage()])))
LOGS = {
    "exchange": [
        {"v": 1, "ts": NOON, "url": "https://a/v1/messages", "betas": ["b"], "status": 200, "error": None}
        | {"duration_ms": 1, "request": REQUEST, "response": body}
        for body in (
            message(),
            message_events(),
            completion(timings={}),
            response(),
            generation(),
            conversation(),
        )
    ],
    "bare": [
        *message_events(),
        generation(),
        {"time": at(0), "service": "a", "x": [{"model": "m", "usage": usage()}]},
    ],
    "batch": [{"custom_id": "a", "result": {"type": "errored", "error": {"type": "x"}, "message": message()}}],
    "claude code": [
        transcript_line("user", "u", None, 0, isSidechain=True, message={"content": []}),
        ANSWER,
        transcript_line("progress", "p", "a", 2, data={"agentId": "ag", "message": ANSWER}),
    ],
    "bodies": [{"timestamp": at(0), "request_file": "a", "response_file": "b"}],
    "codex": [
        *rollout(forked_from_id="s0"),
        item(1, role="user"),
        token_count(2, 3000, 3000),
        rollout_line("token_usage_record", 3, response_id="r", usage=codex_usage(4000)),
    ],
    "gemini": [HEADER, *MESSAGES, {"$set": {"sessionId": "s1", "messages": MESSAGES}}],
    "har": [{"log": {"entries": [har_entry({"text": json.dumps(message()), "encoding": None})]}}],
    "bedrock": [invocation({"inputBodyJson": REQUEST}, {"outputBodyJson": conversation()})],
    "litellm": sample("litellm")[2:],
    "spans": [otlp(*FAMILY), *sample("openinference.console"), *sample("anthropic-sdk.otlp")],
    "other spans": [*CONTAINERS.values(), *(spans(CALL | content) for content in PROMPTS.values())],
    "events": [events(CALL, CLAUDE_CODE), events({}, body={"model": "m", "usage": usage()})],
    "platforms": [
        {"observations": [{"id": "a", "traceId": "t", "type": "GENERATION", "startTime": at(0), "usage": usage()}]},
        {"id": "b", "run_type": "llm", "start_time": at(0), "outputs": {"usage_metadata": usage()}, "child_runs": []},
        {"event": "model", "model": "a/b", "timestamp": at(0), "output": {"usage": usage(), "time": 1}},
    ],
    "http": [traced(body=message()), traced(events=[{"event": "e", "data": each} for each in message_events()])],
    "loose": [{"time": NOON, "labels": {"a": "b"}, "usage": usage(), "steps": [step(5), step(7)], "one": step(9)}],
}
ODD = [
    None,
    True,
    -1,
    0,
    10**30,
    1e308,
    "",
    "x",
    "\0",
    "\ud800",
    "{",
    "[",
    at(0),
    [],
    [[]],
    [{}],
    {},
    {"type": []},
]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def assert_sound(lines):
    context = Context(path="missing/index.jsonl")
    for line in lines:
        try:
            calls = read_record(memoryview(line), context) or []
        except ValueError as error:
            assert "internal error" not in str(error)
            continue
        assert "internal error" not in str(context.faults)
        msgspec.json.encode(context.memory)
        for call in calls:
            assert call.id
            assert call.usage is None or min(counts(call)) >= 0
            assert call.ts is None or 0 <= call.ts < 7.3e9
            msgspec.json.decode(msgspec.json.encode(call), type=type(call))


@pytest.mark.parametrize("log", LOGS.values(), ids=list(LOGS))
@given(data=st.data())
def test_odd_values(log, data):
    log = deepcopy(log)
    spots = list(places(log))
    for index, value in data.draw(
        st.lists(st.tuples(st.integers(0, len(spots) - 1), st.sampled_from(ODD)), max_size=6)
    ):
        holder, key = spots[index]
        holder[key] = value
    assert_sound(json.dumps(record).encode() for record in log)


@pytest.mark.parametrize("log", LOGS.values(), ids=list(LOGS))
@given(where=st.floats(0, 1), noise=st.binary(max_size=3))
def test_damaged_bytes(log, where, noise):
    lines = [json.dumps(record).encode() for record in log]
    cuts = [int(len(line) * where) for line in lines]
    assert_sound(line[:cut] + noise + line[cut + 1 :] for line, cut in zip(lines, cuts, strict=True))
