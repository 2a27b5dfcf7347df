import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.follow.framing.reader import Reader
from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.collectors.formats.registry import is_companion
from cachetop.domain.calls.identity import without_repeats
from cachetop.domain.calls.sources import Source
from tests.formats.logs import (
    NOON,
    REQUEST,
    at,
    counts,
    message,
    message_events,
    one,
    read,
    transcript_line,
    usage,
)


def ask(uuid, parent, seconds, content="Hello", **more):
    return transcript_line("user", uuid, parent, seconds, message={"role": "user", "content": content}, **more)


def answer(uuid, parent, seconds, number=1, output=4, **more):
    body = message(id=f"msg_{number}", usage=usage(output=output))
    return transcript_line("assistant", uuid, parent, seconds, **{"message": body} | more)


def test_a_call_starts_at_its_parent_line():
    call = one(ask("u", None, 0), {"type": "ai-title"}, answer("a", "u", 9))
    assert (call.ts, call.service, call.session, call.threads) == (NOON, "shop", "s1", ("s1",))
    assert (call.id, call.restated, counts(call)) == ("msg_1", True, (10, 2000, 300, 4))


def test_each_stamp_is_read_as_a_time_however_much_it_looks_like_one():
    with pytest.raises(BrokenRecord, match="timestamp"):
        read(ask("u", None, 0), answer("a", "u", 9, timestamp="2026-13-45T12:00:00.000Z"))
    assert one(ask("u", None, 0, timestamp="1970-01-01T00:00:00.000Z"), answer("a", "u", 9)).ts == NOON + 9


def test_a_repeat_is_passed_on_only_when_it_says_more():
    lines = [answer("a", "u", 5, output=1), answer("b", "a", 6, output=1), answer("c", "b", 7, output=80)]
    calls = read(ask("u", None, 0), *lines)
    assert [(call.ts, call.usage.output) for call in calls] == [(NOON, 1), (NOON, 80)]


def test_a_repeat_with_the_same_counts_can_still_change_the_price():
    searched = message(usage=usage() | {"server_tool_use": {"web_search_requests": 2}})
    calls = read(answer("a", None, 5, message=message()), answer("b", "a", 6, message=searched))
    assert [call.details.web_searches for call in calls] == [0, 2]


def test_synthetic_lines_and_roll_ups_are_no_calls():
    synthetic = answer("a", None, 0, message=message(model="<synthetic>"))
    assert read(synthetic, ask("u", "a", 1, toolUseResult={"usage": usage()})) == []


def test_another_logs_mode_record_is_not_taken_for_housekeeping():
    assert one({"type": "mode", "response": message()}).id == "msg_1"


def test_a_relayed_call_is_in_its_subagents_thread():
    def relay(seconds, line):
        inner = {"type": line["type"], "timestamp": line["timestamp"], "message": line["message"]}
        return transcript_line("progress", "p", None, seconds, data={"agentId": "ag", "message": inner})

    call = one(relay(1, ask("u", None, 1)), relay(8, answer("a", "u", 8)))
    own = one(answer("a", None, 8, agentId="ag", isSidechain=True))
    assert (call.id, call.threads, call.ts) == (own.id, own.threads, NOON + 1)


def test_sidechains_without_ids_are_told_apart_by_their_parents():
    asks = [ask(uuid, None, 0, isSidechain=True) for uuid in "xy"]
    answers = [answer(f"{parent}1", parent, 1, n, isSidechain=True) for n, parent in enumerate(["x", "y", "x1"])]
    first, second, third, main = (call.threads for call in read(*asks, *answers, answer("m", None, 2, 9)))
    assert first == third
    assert len({first, second, main}) == 3


@pytest.mark.parametrize(
    ("event", "mark"),
    [
        (transcript_line("system", "e", None, 1, subtype="compact_boundary"), "compacted"),
        (ask("e", "a", 1, [{"type": "tool_result", "content": [{"type": "tool_reference"}]}]), "tool_search"),
        (
            transcript_line("attachment", "e", "a", 1, attachment={"hookName": "SessionStart:resume"}),
            "resumed",
        ),
    ],
)
def test_an_event_marks_the_next_call_of_its_own_thread_alone(event, mark):
    subagent = answer("s", None, 2, 5, agentId="ag")
    calls = read(event, subagent, answer("b", "e", 3, 2), answer("c", "b", 3, 2, output=9), answer("d", "c", 4, 3))
    assert [getattr(call.details, mark) for call in calls] == [False, True, True, False]


def test_each_call_names_its_client_version():
    versions = ["2.1.1", "2.1.2", "2.1.2"]
    calls = read(*(answer("a", None, n, n, version=version) for n, version in enumerate(versions)))
    assert [call.details.client_version for call in calls] == versions


@pytest.mark.parametrize("cwd", ["/home/a/my.shop/src", "/home/a/my.shop/.claude/worktrees/7", "C:\\a\\my.shop"])
def test_the_service_is_the_projects_folder(cwd):
    assert one(answer("a", None, 0, cwd=cwd), path="projects/-home-a-my-shop/s1.jsonl").service == "my.shop"


def test_streamed_output_counts_each_call_once():
    line = {"type": "assistant", "message": message(), "session_id": "s1"}
    event = {"type": "stream_event", "event": message_events()[-2], "session_id": "s1"}
    assert one(line, event, {"type": "result", "total_cost_usd": 1, "usage": usage()}).session == "s1"


def test_a_bad_count_is_a_broken_record():
    with pytest.raises(BrokenRecord, match="output_tokens"):
        read(ask("u", None, 0), answer("a", "u", 1, output=-1))


def test_memory_is_bounded():
    context = Context(path="x")
    read(*(answer(f"a{n}", None, 0, n, agentId=f"ag{n}") for n in range(300)), context=context)
    assert len(json.dumps(context.memory)) < 6000


@pytest.fixture
def bodies(tmp_path):
    folder = tmp_path / "bodies"
    folder.mkdir()
    for name, body, written in (("u.request.json", REQUEST, NOON), ("r.response.json", message(), NOON + 9)):
        (folder / name).write_text(json.dumps(body))
        os.utime(folder / name, (written, written))
    return folder


def indexed(folder, **more):
    line = {
        "timestamp": at(9),
        "session_id": "s1",
        "request_file": "u.request.json",
        "response_file": "r.response.json",
    }
    (folder / "index.jsonl").write_text(json.dumps(line | more) + "\n")
    return one(line | more, path=str(folder / "index.jsonl"))


def test_an_index_pairs_bodies(bodies):
    call = indexed(bodies, request_file="/moved/from/u.request.json")
    assert (call.id, call.session, call.ts, len(call.prompt.blocks)) == ("msg_1", "s1", NOON, 2)
    assert [path.name for path in bodies.iterdir() if not is_companion(path)] == ["index.jsonl"]
    assert not is_companion(bodies / "older.response.json")


def test_copied_bodies_take_the_time_in_the_index(bodies):
    assert indexed(bodies, timestamp=at(70)).ts == NOON + 70


def test_an_index_cannot_lead_outside_its_folder(bodies):
    outside = (bodies / "u.request.json").rename(bodies.parent / "outside.json")
    (bodies / "link.json").symlink_to(outside)
    for name in ("../outside.json", str(outside), "link.json", "..", "\0"):
        assert indexed(bodies, request_file=name).prompt is None
    with pytest.raises(BrokenRecord, match="response_file"):
        indexed(bodies, response_file="../outside.json")


def test_responses_without_an_index_give_usage(bodies):
    path = bodies / "r.response.json"
    assert not is_companion(path)
    assert one(message(), path=str(path)).ts == NOON + 9


_UUIDS = st.sampled_from(["a", "b", "c", None])
_SECONDS = st.integers(0, 99)
_LINES = st.one_of(
    st.builds(ask, _UUIDS, _UUIDS, _SECONDS, isSidechain=st.booleans()),
    st.builds(answer, _UUIDS, _UUIDS, _SECONDS, st.integers(1, 2), st.integers(-1, 2), isSidechain=st.booleans()),
    st.builds(answer, _UUIDS, _UUIDS, _SECONDS, timestamp=st.sampled_from(["soon", NOON, None, "2026-12-01 12:00"])),
    st.builds(answer, _UUIDS, _UUIDS, _SECONDS, message=st.just(message(usage={"output_tokens": 1}))),
    st.builds(transcript_line, st.just("system"), _UUIDS, _UUIDS, _SECONDS, subtype=st.just("compact_boundary")),
    st.sampled_from([{"type": "ai-title"}, {"type": "mode"}, ask("a", None, 0, "\ud83d"), ask("b", None, 0, cwd=7)]),
)


@given(st.lists(_LINES, max_size=12))
def test_the_short_cut_reads_what_the_general_path_does(lines):
    def reading(prefix):
        reader = Reader(Source(key="k", path="test.jsonl"), keep_text=True)
        reader.feed("".join(f"{prefix}{json.dumps(line)}\n" for line in lines).encode())
        found = reader.reading(0, [])
        return without_repeats(found.calls), found.skips, found.source.lines

    assert reading("") == reading("INFO ")
