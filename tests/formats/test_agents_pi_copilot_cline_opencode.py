"""pi, Copilot CLI, Cline and opencode. tests/agents also reads what the real pi and opencode write."""

import json
import sqlite3
from contextlib import closing

import pytest

from cachetop.collectors.formats.agents import copilot
from cachetop.collectors.formats.agents.cline import tasks as cline
from cachetop.collectors.formats.agents.opencode import tables as opencode
from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.domain.calls.records import SessionNames
from tests.formats.agent_logs import MS, PI_SESSION, Discovered, pi_answer, write
from tests.formats.logs import MODEL, NOON, addition, at, counts, one, read


def test_a_pi_call_and_what_came_before_it():
    failed = pi_answer(0, (0, 0, 0, 0), stopReason="error")
    level = {"type": "thinking_level_change", "thinkingLevel": "low"}
    call = one(PI_SESSION, failed, level, {"type": "compaction", "tokensBefore": 9}, pi_answer(5))
    assert (counts(call), call.ts, call.service, call.provider) == ((10, 2000, 300, 4), NOON + 5, "shop", "anthropic")
    details = call.details
    assert (details.events, details.compacted, details.settings) == (("api_error",), True, (("thinking", "low"),))


def test_a_pi_fork_repeats_its_parents_calls_under_the_same_ids():
    calls = read(PI_SESSION, pi_answer(0), pi_answer(1), PI_SESSION | {"id": "fork"}, pi_answer(0))
    assert calls[0].id == calls[2].id != calls[1].id


def test_a_bad_count_in_pi_is_a_broken_record():
    with pytest.raises(BrokenRecord, match="cacheRead"):
        read(PI_SESSION, pi_answer(0, (1, -2, 3, 4)))


def test_openclaw_is_found_and_its_index_is_no_call(home):
    folder = home / ".openclaw" / "agents" / "main" / "sessions"
    write(folder / "s1.jsonl", PI_SESSION, pi_answer(0))
    write(folder / "sessions.json", {"main": {"model": MODEL, "inputTokens": 5, "outputTokens": 4}})
    found = Discovered()
    assert [call.details.agent for call in found.poll()] == ["OpenClaw"]
    assert len(found.sources) == 1


COPILOT_START = {"type": "session.start", "data": {"sessionId": "s1", "copilotVersion": "1.0.78"}}


def copilot_run(seconds, answers, requests):
    tokens = {"inputTokens": 1000 * requests, "cacheReadTokens": 700 * requests, "outputTokens": 5 * requests}
    metrics = {"gpt-5-mini": {"requests": {"count": requests}, "usage": tokens}}
    shutdown = {"type": "session.shutdown", "timestamp": at(seconds), "data": {"modelMetrics": metrics}}
    return [*[{"type": "assistant.message", "data": {"outputTokens": 5}}] * answers, shutdown]


def test_copilots_totals_are_marked_as_such(home):
    write(home / ".copilot" / "session-state" / "s1" / "events.jsonl", COPILOT_START, *copilot_run(9, 3, 3))
    found = Discovered()
    (call,) = found.poll()
    assert (counts(call), call.details.summed_calls, call.model) == ((900, 2100, 0, 15), 3, "gpt-5-mini")
    assert found.warnings == [copilot.ONLY_TOTALS]


@pytest.mark.parametrize(
    ("answers", "logged"), [(5, 5), (5, 8), (1, 1), (3, 3), (0, 3)], ids=["reset", "carried", "fewer", "equal", "idle"]
)
def test_a_resumed_copilot_session_adds_only_its_new_requests(answers, logged):
    calls = read(COPILOT_START, *copilot_run(1, 3, 3), *copilot_run(2, answers, logged))
    assert sum(call.usage.prompt for call in calls) == 1000 * (3 + answers)


def test_where_copilot_logs_each_call_its_totals_add_only_what_is_missing():
    bill = {"model": "gpt-5-mini", "inputTokens": 1000, "cacheReadTokens": 700, "outputTokens": 5, "duration": 2000}

    def recorded(name, **more):
        return {
            "type": "session.usage_record",
            "timestamp": at(5),
            "data": {"usage": bill | {"apiCallId": name}},
        } | more

    asked = {"type": "user.message", "data": {"content": "Hi"}}
    context = Context(path="x")
    lines = [COPILOT_START, asked, recorded("a", agentId="ag"), recorded("b"), *copilot_run(6, 2, 2)]
    helper, main = read(*lines, context=context)
    assert (main.id, main.ts, counts(main), main.details.events) == ("b", NOON + 3, (300, 700, 0, 5), ("user_turn",))
    assert (helper.threads, main.threads, context.warnings) == (("s1/ag",), ("s1",), [])
    _, rest = read(recorded("c"), *copilot_run(9, 3, 5), context=context)
    assert (rest.details.summed_calls, rest.usage.prompt, context.warnings) == (2, 2000, [copilot.ONLY_TOTALS])


def cline_request(seconds, tokens=(), **more):
    text = dict(zip(("tokensIn", "cacheReads", "cacheWrites", "tokensOut"), tokens, strict=False))
    return {"ts": MS + seconds * 1000, "type": "say", "say": "api_req_started", "text": json.dumps(text)} | more


def task_file(home, extension="saoudrizwan.claude-dev"):
    return home / ".vscode-server/data/User/globalStorage" / extension / "tasks/17/ui_messages.json"


def test_a_cline_task_is_followed_as_it_is_rewritten(home):
    named = {"modelInfo": {"modelId": MODEL, "providerId": "openrouter"}}
    opening = [
        {"ts": MS, "say": "task", "text": "Fix the cart\nIt is broken"},
        cline_request(1, (3, 0, 2000, 4), **named),
    ]
    found = Discovered()
    write(task_file(home), [*opening, cline_request(2, **named)])
    (first,) = found.poll()
    assert (counts(first), first.ts, first.provider, first.session) == ((3, 0, 2000, 4), NOON + 1, "openrouter", "17")
    assert found.sessions == [SessionNames(session="17", title="Fix the cart", agent="Cline")]
    task_file(home).write_text('[{"ts": 1, "sa')
    assert found.poll() == []
    write(task_file(home), [*opening, {"say": "user_feedback"}, cline_request(2, (2500, 2000, 100, 4), **named)])
    (second,) = found.poll()
    assert (counts(second), second.details.events, found.skips) == ((2500, 2000, 100, 4), ("user_turn",), [])


def test_roos_input_includes_the_cache_and_its_model_is_in_the_history(home):
    file = task_file(home, "rooveterinaryinc.roo-cline")
    write(file, [cline_request(1, (2003, 0, 2000, 4)), cline_request(2, (2103, 2000, 100, 4))])
    details = f"<model>{MODEL}</model>\n# Current Workspace Directory (/home/a/shop) Files"
    write(file.with_name("api_conversation_history.json"), [{"content": details, "usage": {"input_tokens": 5}}])
    calls = Discovered().poll()
    assert [counts(call) for call in calls] == [(3, 0, 2000, 4), (3, 2000, 100, 4)]
    assert {(call.model, call.service, call.details.agent) for call in calls} == {(MODEL, "shop", "Roo Code")}


def test_each_request_of_a_roo_task_has_the_model_that_its_own_message_names(home):
    def sent(seconds, model, before=""):
        text = f"{before}<environment_details><model>{model}</model></environment_details>"
        return {"role": "user", "ts": MS + seconds * 1000, "content": [{"type": "text", "text": text}]}

    file = task_file(home, "rooveterinaryinc.roo-cline")
    write(file, [cline_request(seconds, (9, 0, 0, 4)) for seconds in (1, 10, 20, 30)])
    history = [sent(2, "a", before="A file says <model>c</model>."), sent(21, "b"), sent(30, "a")]
    write(file.with_name("api_conversation_history.json"), history)
    assert [call.model for call in Discovered().poll()] == ["a", "a", "b", "a"]  # The second is a retry.


def test_a_task_is_known_under_another_name(tmp_path):
    (path := tmp_path / "copy.json").write_text(json.dumps([cline_request(1, (3, 0, 2000, 4))], indent=2))
    assert [counts(call) for call in Discovered(path).poll()] == [(3, 0, 2000, 4)]


def test_an_older_cline_task_takes_its_models_from_its_metadata_or_says_that_it_has_none(home):
    write(task_file(home), [cline_request(seconds, (3, 0, 9, 4)) for seconds in (1, 3, 5)] + [cline_request(6, (-1,))])
    switches = [{"ts": MS + 2000, "model_id": "a"}, {"ts": MS + 4000, "model_id": "b"}]
    write(task_file(home).with_name("task_metadata.json"), {"model_usage": switches})
    found = Discovered()
    assert [call.model for call in found.poll()] == [None, "a", "b"]
    assert found.warnings == [cline.NO_MODEL]
    assert ["tokensIn" in reason for reason in found.skips] == [True]


@pytest.fixture
def database(home):
    """opencode's own connection, which stays open while it is read."""
    folder = home / ".local" / "share" / "opencode"
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db", isolation_level=None)) as connection:
        connection.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, title, directory, version, time_updated);
            CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
            CREATE TABLE part (id, message_id, session_id, data);
            INSERT INTO session VALUES ('s1', NULL, 'Fix the cart', '/home/a/shop', '1.19.5', 1);"""
        )
        yield connection


def put(database, name, seconds, tokens=None, session="s1", updated=None, **more):
    data = {"role": "assistant", "modelID": MODEL, "tokens": tokens or {"input": 0, "output": 0}} | more
    row = name, session, MS + seconds * 1000, MS + (updated or seconds) * 1000, json.dumps(data)
    database.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)


TOKENS = {"input": 10, "output": 4, "reasoning": 0, "cache": {"read": 2000, "write": 300}}


def test_opencode_is_read_while_in_use_and_each_call_comes_once(database):
    found = Discovered()
    put(database, "m1", 0, TOKENS)
    put(database, "m2", 20)
    (first,) = found.poll()
    assert (counts(first), first.ts, first.service, first.labels) == (
        (10, 2000, 300, 4),
        NOON,
        "shop",
        {"release": "1.19.5"},
    )
    assert found.sessions == [SessionNames(session="s1", title="Fix the cart", agent="opencode")]
    state = {"input": {"filePath": "/home/a/shop/a.py"}, "output": "x" * 70, "time": {"compacted": MS + 5}}
    database.execute(
        "INSERT INTO part VALUES ('p', 'm1', 's1', ?)", [json.dumps({"type": "tool", "tool": "read", "state": state})]
    )
    put(database, "m2", 20, TOKENS, updated=60)
    database.execute("BEGIN IMMEDIATE")
    (second,) = found.poll()
    database.execute("COMMIT")
    assert (second.details.additions, second.details.events) == (
        (addition("tool_result", "read a.py", 70),),
        ("microcompact",),
    )
    put(database, "late", 30, TOKENS, session="s2", updated=59)
    assert [call.ts for call in found.poll()] == [NOON + 30]


def test_opencodes_pages_forks_and_broken_rows(database, monkeypatch):
    monkeypatch.setattr(opencode, "_PAGE", 2)
    for number in range(5):
        put(database, f"m{number}", number, TOKENS, updated=9)
    put(database, "copy", 0, TOKENS, session="fork", updated=9)
    put(database, "broken", 7, {"input": -1})
    found = Discovered()
    calls = found.poll()
    assert (len(calls), len({call.id for call in calls})) == (6, 5)
    assert ["broken" in reason and "input" in reason for reason in found.skips] == [True]


@pytest.mark.parametrize(
    ("model", "total", "output"),
    [("gpt-5", 70, 60), ("gpt-5", 50, 40), ("gpt-5", None, 40), ("gemini-2.5-pro", None, 60)],
)
def test_opencodes_reasoning_is_counted_once(database, model, total, output):
    put(database, "m", 0, {"input": 10, "output": 40, "reasoning": 20, "total": total}, modelID=model)
    assert [call.usage.output for call in Discovered().poll()] == [output]


def test_opencodes_summary_is_a_side_call_and_compacts_the_next(database):
    put(database, "m1", 0, TOKENS, summary=True)
    put(database, "m2", 9, TOKENS)
    assert [(call.details.side_call, call.details.compacted) for call in Discovered().poll()] == [
        (True, False),
        (False, True),
    ]
