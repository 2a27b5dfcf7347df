"""opencode 2, alone and in a database that it upgraded. tests/agents also reads what the real one writes."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from cachetop.collectors.formats.agents.opencode import tables as opencode
from cachetop.collectors.formats.agents.opencode import version_1 as opencode_1
from cachetop.collectors.formats.agents.opencode import version_2 as opencode_2
from cachetop.domain.calls.records import Addition, SessionNames
from tests.formats.agent_logs import MS, Discovered
from tests.formats.logs import MODEL, NOON, addition, counts

OLD_TABLES = """
    CREATE TABLE session (id, parent_id, title, directory, version, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE part (id, message_id, session_id, data);
"""
TOKENS = {"input": 10, "output": 4, "reasoning": 2, "cache": {"read": 2000, "write": 300}}


@pytest.fixture
def path(home):
    return home / ".local" / "share" / "opencode" / "opencode.db"


@pytest.fixture
def database(path):
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            """CREATE TABLE session_v2 (id, parent_id, title, directory, version, time_updated);
            CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
            INSERT INTO session_v2 VALUES ('s1', NULL, 'Fix the cart', '/home/a/shop', '2.2.5', 1);"""
        )
        yield connection


def put(database, kind, seconds, session="s1", updated=None, **data):
    times = MS + seconds * 1000, MS + (updated or seconds) * 1000
    row = f"{session}-{seconds}", session, kind, seconds, *times, json.dumps(data)
    database.execute("REPLACE INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def answer(database, seconds, tokens=TOKENS, **more):
    model = {"id": MODEL, "providerID": "anthropic", "variant": "high"}
    put(database, "assistant", seconds, model=model, tokens=tokens, agent="general", **more)


def old_answer(database, seconds, tokens=TOKENS):
    data = {"role": "assistant", "modelID": MODEL, "tokens": tokens}
    row = f"s1-{seconds}", "s1", MS + seconds * 1000, MS + seconds * 1000, json.dumps(data)
    database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", row)


def test_a_call_comes_once_when_its_answer_ends(database):
    found = Discovered()
    answer(database, 1, None)
    assert (found.poll(), found.warnings) == ([], [])
    assert found.sessions == [SessionNames(session="s1", title="Fix the cart", agent="opencode")]
    answer(database, 1, updated=60, time={"streamed": MS + 3500, "completed": MS + 60_000})
    (call,) = found.poll()
    assert (counts(call), call.ts, call.duration_ms, call.service) == ((10, 2000, 300, 6), NOON + 1, 2500, "shop")
    assert (call.details.settings, call.labels, found.poll()) == ((("effort", "high"),), {"release": "2.2.5"}, [])


@pytest.mark.parametrize(("keep_text", "name"), [(True, "read a.py"), (False, "read")])
def test_what_came_before_a_call(database, keep_text, name):
    state = {"input": {"path": "/home/a/shop/a.py"}, "content": "x" * 70}
    answer(database, 1, content=[{"type": "tool", "id": "t", "name": "read", "state": state}])
    answer(database, 2, None, error={"type": "aborted"})
    put(database, "user", 3, text="Go on")
    answer(database, 4)
    found = Discovered(keep_text=keep_text)
    details = found.poll()[1].details
    assert details.additions == (Addition("user", "prompts", 5), addition("tool_result", name, 70))
    assert (details.events, bool(found.sessions[0].title)) == (("user_turn", "interrupt"), keep_text)


@pytest.mark.parametrize(("between", "seen"), [(0, True), (1, False)])
def test_the_search_for_the_previous_call_is_bounded(database, between, seen):
    put(database, "user", 0, text="Hi")
    for seconds in range(1, opencode_2._MOST_MESSAGES_BETWEEN + between):
        put(database, "idle", seconds)
    answer(database, 100)
    assert ["user_turn" in call.details.events for call in Discovered().poll()] == [seen]


def test_a_compaction_is_a_side_call_even_if_it_failed(database):
    answer(database, 1)
    put(database, "compaction", 2, status="failed", tokens=TOKENS)
    put(database, "compaction", 3, status="completed", tokens=TOKENS, model={"id": "gpt-5.4"})
    answer(database, 4)
    seen = [(call.model, call.details.side_call, call.details.compacted) for call in Discovered().poll()[1:]]
    assert seen == [(MODEL, True, False), ("gpt-5.4", True, False), (MODEL, False, True)]


def test_a_subagent_and_a_fork(database, monkeypatch):
    monkeypatch.setattr(opencode, "_PAGE", 1)
    database.execute("INSERT INTO session_v2 VALUES ('child', 's1', NULL, '/home/a/shop', '2.2.5', 2)")
    answer(database, 1)
    answer(database, 1, session="fork", updated=2)
    answer(database, 3, session="child")
    first, copy, helper = Discovered().poll()
    assert (copy.id, copy.session, copy.threads) == (first.id, "s1", ("fork",))
    assert (helper.details.subagent, helper.session) == ("general", "child")


def test_an_upgrade_copies_old_calls_and_they_keep_their_ids_and_counts(database):
    database.executescript(OLD_TABLES)
    old_answer(database, 1, TOKENS | {"total": 2314})  # Its reasoning is within its output.
    answer(database, 1)
    answer(database, 1, session="fork")
    answer(database, 2)
    old, new = Discovered().poll()
    assert (old.id, old.usage.output, new.usage.output) == ("opencode-fca4534725048a9f", 4, 6)


def test_the_calls_that_the_released_reader_passed_over_are_read_without_a_change_to_the_file(database, path):
    database.executescript(OLD_TABLES)
    old_answer(database, 1)
    answer(database, 100)
    os.utime(path, (NOON, NOON))
    found = Discovered()
    found.poll()
    found.as_if_released(opencode={"named": 7, "updated": MS + 1000, "recent": {"s1-1": MS + 1000}})
    assert [call.ts for call in found.poll()] == [NOON + 100]
    assert found.poll() == []


@pytest.mark.parametrize(
    ("table", "is_newer"), [("session_v3", True), ("session_message_v2", True), ("session_v1", False), ("kv2", False)]
)
def test_a_newer_table_is_named(database, table, is_newer):
    database.execute(f"CREATE TABLE {table} (id)")
    answer(database, 1)
    found = Discovered()
    assert len(found.poll()) == 1
    assert [f"`{table}`" in warning for warning in found.warnings] == [True] * is_newer


def test_a_renamed_column_is_named(database):
    database.execute("ALTER TABLE session_message RENAME COLUMN data TO body")
    found = Discovered()
    assert (found.poll(), found.skips) == ([], ["the database cannot be read: no such column: m.data"])


def test_counts_in_an_unknown_kind_or_member_are_named_and_a_broken_row_loses_only_itself(database):
    put(database, "review", 1, tokens=TOKENS)
    put(database, "assistant", 2, usage=TOKENS)
    put(database, "model-switched", 3)
    answer(database, 4, {"input": -1})
    answer(database, 5)
    found = Discovered()
    assert len(found.poll()) == len(found.skips) == 1
    assert [warning.split("`")[1] for warning in found.warnings] == ["review", "assistant"]


def test_sessions_of_a_preview_are_said_to_be_missing(database):
    database.executescript(f"DROP TABLE session_v2; {OLD_TABLES}")
    old_answer(database, 1)
    answer(database, 1)
    found = Discovered()
    assert (len(found.poll()), found.warnings) == (1, [])
    answer(database, 2, session="other")
    assert (found.poll(), found.warnings) == ([], [opencode_1.UNREAD_SESSIONS])
