"""Whole requests, rebuilt from a transcript's `api-request` lines."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.follow.framing.reader import Reader
from cachetop.collectors.formats.agents.claude_code import requests as claude_requests
from cachetop.collectors.formats.agents.claude_code import transcript as claude_code
from cachetop.domain.calls.sources import Source
from cachetop.domain.prompts.split import split_request
from tests.formats.logs import MODEL, NOON, at, message
from tests.formats.test_claude_code import answer, ask

MARK = {"type": "ephemeral", "ttl": "1h"}
SHAPE = {
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{"name": "look", "input_schema": {"b": 1, "a": 2}}],
}
OPENING = {"role": "user", "content": [{"type": "text", "text": "A reminder"}, {"type": "text", "text": "Héllo"}]}
CALLS = [{"type": "tool_use", "id": name, "name": "look", "input": {"z": 1, "a": 2}} for name in "xy"]
RESULTS = [{"type": "tool_result", "tool_use_id": name, "content": "Seen"} for name in "xy"]


def hashed(piece):
    return hashlib.sha256(
        json.dumps(piece, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    ).hexdigest()


def request(name, seconds, messages, last, **more):
    marks = [{"path": path, "value": MARK} for path in (["system", 0], ["messages", last, "content", 1])]
    line = {"type": "api-request", "id": name, "timestamp": at(seconds), "shapeHash": hashed(SHAPE), "keep": 0}
    return line | {"params": {"model": MODEL}, "tail": list(map(hashed, messages)), "cacheControl": marks} | more


def transcript():
    """The second request's new messages have no blobs: they stand in the conversation, a line for each block."""
    new = [{"role": "assistant", "content": CALLS}, {"role": "user", "content": RESULTS}]
    return [
        ask("u", None, 0, "Héllo"),
        {"type": "api-request-shape", "shapeHash": hashed(SHAPE), "shape": SHAPE},
        {"type": "api-request-blob", "hash": hashed(OPENING), "message": OPENING},
        request("r1", 1, [OPENING], 0),
        answer("a", "u", 2, message=message(content=CALLS[:1]), requestRef="r1"),
        ask("x", "a", 3, RESULTS[:1]),
        answer("b", "a", 4, message=message(content=CALLS[1:]), requestRef="r1"),
        ask("y", "b", 5, RESULTS[1:]),
        request("r2", 6, new, 2, base="r1", keep=1),
        answer("c", "y", 7, 2, requestRef="r2"),
    ]


def follow(path, lines, source=None, keep_text=True):
    """Appends the lines, and reads on as a new process would."""
    claude_requests._transcripts.clear()
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    with path.open("ab") as file:
        file.write(data)
    reader = Reader(source or Source(key="k", path=str(path)), keep_text=keep_text)
    reader.feed(data)
    return reader.reading(0, [])


@pytest.mark.parametrize("stop", range(10))
def test_a_request_is_rebuilt_wherever_reading_resumed(tmp_path, stop):
    first = follow(tmp_path / "s.jsonl", transcript()[:stop])
    second = follow(tmp_path / "s.jsonl", transcript()[stop:], first.source)
    messages = [
        OPENING,
        {"role": "assistant", "content": CALLS},
        {"role": "user", "content": [RESULTS[0], RESULTS[1] | {"cache_control": MARK}]},
    ]
    sent = SHAPE | {"model": MODEL, "system": [SHAPE["system"][0] | {"cache_control": MARK}], "messages": messages}
    assert second.calls[-1].prompt == split_request(json.dumps(sent).encode(), "anthropic")
    assert (second.calls[-1].ts, second.source.warnings) == (NOON + 6, ())
    assert b"brief" not in second.source.cursor


def test_without_keep_text_no_word_of_it_is_kept(tmp_path):
    prompt = follow(tmp_path / "s.jsonl", transcript(), keep_text=False).calls[-1].prompt
    assert len(prompt.blocks) == 8
    assert not any(word in block.data for block in prompt.blocks for word in (b"brief", b"reminder", b"Seen"))


@pytest.mark.parametrize(
    ("line", "change"),
    [
        (1, {"shape": SHAPE | {"tools": []}}),
        (2, {"message": {"role": "user", "content": "Not what was hashed"}}),
        (7, {"message": {"role": "user", "content": "Not what was sent"}}),
        (8, {"base": "gone"}),
        (8, {"base": "r2"}),
        (8, {"keep": 2}),
        (8, {"cacheControl": [{"path": ["messages", 9, "content", 0], "value": MARK}]}),
        (8, {"thread": {"type": "continue"}}),
    ],
)
def test_lines_that_do_not_fit_leave_the_usage_and_a_warning(tmp_path, line, change):
    lines = transcript()
    lines[line] |= change
    reading = follow(tmp_path / "s.jsonl", lines)
    assert (reading.calls[-1].id, reading.calls[-1].prompt, reading.skips) == ("msg_2", None, [])
    assert reading.source.warnings == (claude_code.NOT_REBUILT,)


def test_a_forks_copies_have_no_request_lines_and_need_no_warning(tmp_path):
    reading = follow(tmp_path / "s.jsonl", [line for line in transcript() if "uuid" in line])
    assert ([call.prompt for call in reading.calls], reading.source.warnings) == ([None, None], ())


def test_a_piped_transcript_gives_usage_and_a_warning():
    reader = Reader(Source(key="k", path="stdin"), keep_text=True)
    reader.feed("".join(json.dumps(line) + "\n" for line in transcript()).encode())
    reading = reader.reading(0, [])
    assert (len(reading.calls), reading.has_bodies, reading.source.warnings) == (2, False, (claude_code.NOT_REBUILT,))


_JSON = st.recursive(
    st.none() | st.integers(-2, 3) | st.sampled_from(["messages", "system", "content", "r1", "r2"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["path", "value", "content"]), inner),
)


@pytest.mark.slow
@given(st.sampled_from([1, 2, 3, 8]), st.sampled_from([*request("", 0, [], 0), "base", "shape", "message"][1:]), _JSON)
def test_no_damage_to_a_request_line_costs_a_call(tmp_path_factory, line, member, value):
    lines = transcript()
    lines[line][member] = value
    reading = follow(tmp_path_factory.mktemp("damaged") / "s.jsonl", lines)
    assert [call.id for call in reading.calls] == ["msg_1", "msg_2"]
