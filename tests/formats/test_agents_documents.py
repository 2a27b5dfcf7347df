"""The agents that keep a session as one document: Cline 3, Amp and mini-swe-agent."""

import json

import pytest

from cachetop.collectors.formats.agents import mini_swe_agent
from cachetop.collectors.formats.agents.cline import sessions as cline_sessions
from cachetop.domain.calls.records import SessionNames
from tests.formats.agent_logs import MS, Discovered, write
from tests.formats.logs import MODEL, NOON, addition, at, completion, counts, one, read, response, warned

USE = {"type": "tool_use", "id": "t", "name": "read_files", "input": {"files": [{"path": "/home/a/shop/a.py"}]}}
METRICS = {"inputTokens": 2310, "outputTokens": 4, "cacheReadTokens": 2000, "cacheWriteTokens": 300, "cost": 9}


def cline_user(seconds, content="Go on", **more):
    return {"role": "user", "ts": MS + seconds * 1000, "content": content} | more


def cline_answer(seconds, *content, **more):
    info = {"id": MODEL, "provider": "cline"}
    message = {"id": f"msg_{seconds}", "role": "assistant", "ts": MS + seconds * 1000, "content": content}
    return message | {"modelInfo": info, "metrics": METRICS} | more


def cline_session(*messages, **more):
    return {"version": 1, "updated_at": at(0), "sessionId": "s1", "messages": messages} | more


@pytest.mark.parametrize("keep_text", [True, False])
def test_a_cline_session_is_found_with_its_subagent_and_its_totals_are_no_calls(home, keep_text):
    folder = home / ".cline/data/sessions/s1"
    result = cline_user(5, [{"type": "tool_result", "tool_use_id": "t", "content": "x" * 70}])
    write(folder / "s1.messages.json", cline_session(cline_user(0), cline_answer(4, USE), result, cline_answer(6)))
    write(folder / "z.messages.json", cline_session(cline_answer(9), sessionId="s1__z", agent="subagent"))
    write(folder / "s1.json", {"cwd": "/home/a/shop", "metadata": {"title": "Fix the cart", "usage": METRICS}})
    write(folder / "s1.compaction.json", {"source_message_count": 3, "messages": [cline_answer(4)]})
    found = Discovered(keep_text=keep_text)
    first, second, helper = found.poll()
    assert (counts(first), first.ts, first.duration_ms, first.details.billed_usd) == (
        (10, 2000, 300, 4),
        NOON,
        4000,
        None,
    )
    assert second.details.additions == (addition("tool_result", "read_files a.py" if keep_text else "read_files", 70),)
    assert (first.details.compacted, second.details.compacted) == (False, True)
    assert (helper.details.subagent, helper.service, helper.ts) == ("subagent", "shop", NOON + 9)
    assert found.sessions == [
        SessionNames(session="s1", title="Fix the cart" if keep_text else None, agent="Cline"),
        SessionNames(session="s1__z", agent="Cline", parent="s1"),
    ]
    assert (len(found.sources), found.warnings) == (2, [])


def test_clines_manifest_is_no_call_and_no_fault_wherever_it_lies(tmp_path):
    write(tmp_path / "s1.json", {"session_id": "s1", "messages_path": "x", "metadata": {"usage": METRICS}})
    found = Discovered(tmp_path)
    assert (found.poll(), found.warnings, found.skips) == ([], [], [])


def test_an_older_clines_total_for_a_turn_is_marked_and_an_aborted_answer_is_not():
    unbilled = {name: value for name, value in cline_answer(1).items() if name != "metrics"}
    calls, warnings = warned(
        cline_session(unbilled, unbilled, cline_answer(2), unbilled, cline_user(3), cline_answer(4))
    )
    assert ([call.details.summed_calls for call in calls], warnings) == ([3, None], cline_sessions.TURN_TOTALS)


def test_what_cline_imported_is_left_to_the_agent_that_made_the_calls():
    messages = cline_answer(1, id="V1StGXR8_Z5jdHi6B-myT"), cline_answer(2)
    calls, warnings = warned(cline_session(*messages, origin={"mode": "import"}))
    assert ([call.ts for call in calls], warnings) == ([NOON + 2], cline_sessions.IMPORTED)
    assert len(read(cline_session(*messages))) == 2


def test_cline_says_that_reasoning_may_be_missing():
    assert (
        warned(cline_session(cline_answer(1, {"type": "thinking", "thinking": "Hm"})))[1] == cline_sessions.NO_REASONING
    )


AMP_USAGE = {"inputTokens": 10, "outputTokens": 4, "cacheReadInputTokens": 2000, "cacheCreationInputTokens": 300}


def amp_user(seconds):
    return {"role": "user", "content": [{"type": "text", "text": "Go on"}], "meta": {"sentAt": MS + seconds * 1000}}


def amp_answer(seconds, **more):
    usage = AMP_USAGE | {"model": MODEL, "timestamp": at(seconds), "totalInputTokens": 2310}
    return {"role": "assistant", "messageId": seconds, "usage": usage} | more


def amp_thread(*messages, **more):
    tree = {"uri": "file:///home/a/my%20shop", "repository": {"ref": "refs/heads/trunk"}}
    start = {"trees": [tree], "tags": ["model:claude-opus-4-8"]}
    return {"v": 9, "id": "T-1", "created": MS, "messages": messages, "env": {"initial": start}} | more


def test_an_amp_thread_is_found_and_its_calls_start_when_they_were_sent(home):
    summary = {"role": "info", "content": [{"type": "summary"}]}
    traces = [{"name": "inference", "startTime": at(end - 3), "endTime": at(end)} for end in (11, 21.1)]
    messages = amp_user(1), amp_answer(5, state={"type": "cancelled"}), amp_answer(10), summary, amp_answer(20)
    thread = amp_thread(*messages, title="Fix the cart", meta={"traces": traces}) | {"~debug": {"last": AMP_USAGE}}
    write(home / ".local/share/amp/threads/T-1.json", thread)
    found = Discovered()
    first, second, third = calls = found.poll()
    assert [(call.ts - NOON, call.duration_ms) for call in calls] == [(1, 4000), (8, 2000), (20, None)]
    assert (counts(first), first.service, first.details.placeholder_output) == ((10, 2000, 300, 4), "my shop", True)
    assert (second.details.events, third.details.compacted) == (("interrupt",), True)
    assert found.sessions == [SessionNames(session="T-1", title="Fix the cart", agent="Amp", branch="trunk")]


def test_an_older_amp_thread_takes_what_its_messages_lack_from_its_ledger_and_its_start():
    events = [
        {"toMessageId": 5, "timestamp": at(5), "model": MODEL, "tokens": {"input": 2310, "output": 4}},
        {"timestamp": at(9), "tokens": {"input": 10, "output": 4}},
        {"toMessageId": 5, "operationType": "title", "model": "gpt-5.4", "tokens": {"input": 90, "output": 7}},
    ]
    messages = (amp_answer(seconds, usage=AMP_USAGE) for seconds in (5, 9))
    first, second, title = read(amp_thread(*messages, usageLedger={"events": events}))
    assert [(call.model, call.ts) for call in (first, second)] == [(MODEL, NOON + 5), ("claude-opus-4-8", NOON + 5)]
    assert (counts(title), title.usage.reported, title.details.side_call) == ((90, 0, 0, 7), False, True)


def test_amps_input_includes_the_cache_where_it_equals_the_total():
    usage = AMP_USAGE | {"inputTokens": 2310, "totalInputTokens": 2310}
    assert counts(one(amp_thread(amp_answer(1, usage=usage)))) == (10, 2000, 300, 4)


def test_a_fork_repeats_its_parents_calls_under_the_same_ids():
    amp, cline = (amp_user(0), amp_answer(1)), (cline_answer(1),)
    assert one(amp_thread(*amp)).id == one(amp_thread(*amp, id="T-2")).id
    assert one(cline_session(*cline)).id == one(cline_session(*cline, sessionId="s2")).id


def trajectory(*messages, calls=None, model="gpt-5.6-sol", **more):
    config = {"model": {"model_name": model}, "environment": {"cwd": "/home/a/shop"}}
    info = {"config": config, "model_stats": {"api_calls": calls}, "exit_status": "Submitted"}
    return {"info": info, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"} | more


def mini_answer(seconds, **more):
    extra = {"response": completion(id=f"chatcmpl-{seconds}"), "timestamp": NOON + seconds, "cost": 9}
    return {"role": "assistant", "extra": extra | {"actions": [{"command": "ls -l secret"}]}} | more


def test_a_trajectory_has_a_call_for_each_response_wherever_it_stands(home):
    result = {"role": "tool", "content": "x" * 70, "extra": {"timestamp": NOON + 2}}
    unparsed = mini_answer(5, role="user")
    messages = {"role": "user", "content": "Fix it"}, mini_answer(1), result, unparsed, response()
    write(home / ".config/mini-swe-agent/last_mini_run.traj.json", trajectory(*messages, calls=3, model="azure/gpt"))
    write(home / ".config/mini-swe-agent/.env", completion())
    found = Discovered()
    _, second, _ = calls = found.poll()
    assert {(counts(call), call.service, call.provider) for call in calls} == {((10, 2000, 300, 4), "shop", "azure")}
    assert (second.ts, second.duration_ms, second.details.billed_usd, found.warnings) == (NOON + 2, 3000, None, [])
    assert second.details.additions == (addition("tool_result", "bash ls", 70),)


def test_two_runs_of_one_task_are_two_sessions():
    first, second = (one(trajectory(mini_answer(seconds), instance_id="task")) for seconds in (1, 2))
    assert first.session != second.session


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (cline_session(), ""),
        (cline_session(version=2), "version 2"),
        (cline_session(cline_answer(1, metrics=None, usage=METRICS)), "`assistant`"),
        (amp_thread(amp_user(0)), ""),
        (amp_thread(amp_answer(1, usage=None, bill=AMP_USAGE)), "`assistant`"),
        (amp_thread({"content": [{"type": "tool_result", "run": {"~debug": AMP_USAGE}}]}), "`tool_result`"),
        (trajectory(calls=0), ""),
        (trajectory({"role": "assistant"}, calls=1), mini_swe_agent.MISSING_RESPONSES),
        (trajectory(trajectory_format="mini-swe-agent-2"), "version 2"),
    ],
)
def test_a_new_shape_is_named_and_a_session_with_no_call_is_no_fault(document, words):
    calls, warnings = warned(document)
    assert (calls, words in warnings, bool(warnings)) == ([], True, bool(words))


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize(
    ("document", "answer"), [(cline_session, cline_answer), (amp_thread, amp_answer), (trajectory, mini_answer)]
)
def test_a_document_under_any_name_is_followed_as_it_is_rewritten(tmp_path, document, answer, indent):
    path, ids = tmp_path / "copy.txt", []
    found = Discovered(path)
    for answers in (1, 2, 3):
        text = json.dumps(document(*map(answer, range(answers))), indent=indent)
        path.write_text(text[:-40])
        assert found.poll() == []
        path.write_text(text)
        ids += [call.id for call in found.poll()]
        assert len(set(ids)) == answers
    assert [source.skipped for source in found.sources.values()] == [0]


@pytest.mark.parametrize(
    "document",
    [
        cline_session(cline_answer(1, metrics={"inputTokens": -1}), cline_answer(2)),
        amp_thread(amp_answer(1, usage={"inputTokens": -1}), amp_answer(2)),
        trajectory(completion(usage={"prompt_tokens": -1}), mini_answer(2)),
    ],
)
def test_a_broken_message_loses_only_itself(tmp_path, document):
    write(tmp_path / "log.json", document)
    found = Discovered(tmp_path)
    assert [call.ts for call in found.poll()] == [NOON + 2]
    assert [reason.startswith("message 1: ") for reason in found.skips] == [True]
