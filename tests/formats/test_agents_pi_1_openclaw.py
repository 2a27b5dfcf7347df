"""What pi 1 bills outside its answers, and OpenClaw's database."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.follow.files import whole_files
from cachetop.collectors.follow.files.compression import ZSTD
from cachetop.collectors.formats.agents import openclaw
from cachetop.collectors.formats.common.base import Context
from tests.formats import logs
from tests.formats.agent_logs import MS, PI_SESSION, Discovered, pi_answer, write
from tests.formats.logs import MODEL, NOON, at, counts, message, read, warned

USAGE = {"input": 3, "output": 1, "cacheRead": 90_000, "cacheWrite": 0, "cost": {"total": 99}}
ASKED = {"type": "message", "message": {"role": "user", "content": "Go on"}}
pack = import_module(ZSTD.module).compress


def warming(timestamp, kind="cache_warm"):
    return {"type": "usage", "id": timestamp, "timestamp": timestamp, "kind": kind, "model": MODEL, "usage": USAGE}


def test_a_warming_repeats_the_last_request_and_leaves_the_news_to_the_next():
    level = {"type": "thinking_level_change", "thinkingLevel": "low"}
    first, warm, last = read(
        PI_SESSION, level, pi_answer(0), ASKED, level | {"thinkingLevel": "high"}, warming(at(270)), pi_answer(280)
    )
    assert (counts(warm), warm.ts, warm.threads, first.duration_ms) == ((3, 90_000, 0, 1), NOON + 270, ("s1",), 9000)
    assert (warm.details, warm.details.billed_usd, last.details.events) == (first.details, None, ("user_turn",))


def test_writes_for_an_hour_are_told_from_the_rest():
    (call,) = read(PI_SESSION, pi_answer(0, usage=USAGE | {"cacheWrite": 5000, "cacheWrite1h": 4000}))
    assert (call.usage.write, call.usage.write_1h) == (5000, 4000)


@pytest.mark.slow
def test_warmings_keep_the_countdown_going_and_cause_no_miss(home):
    def cachetop(*arguments):
        return subprocess.check_output([Path(sys.executable).with_name("cachetop"), *arguments], text=True)

    start = int(time.time()) - 5 * 270
    stamps = [datetime.fromtimestamp(start + 270 * turn, UTC).isoformat() for turn in range(1, 6)]
    log = [PI_SESSION, pi_answer(0, (3, 0, 90_000, 200), timestamp=start * 1000), *map(warming, stamps)]
    write(path := home / ".pi/agent/sessions/shop/s1.jsonl", *log)
    assert datetime.fromisoformat(json.loads(cachetop("status", "--json"))["expires_at"]).timestamp() == start + 1650
    write(path, *log, ASKED, pi_answer(0, (3, 90_000, 600, 9), timestamp=(start + 1351) * 1000))
    assert [json.loads(line)["outcome"] for line in cachetop("export").splitlines()] == ["cold"] + ["hit"] * 6


@pytest.mark.parametrize("kind", ["compaction", "branch_summary"])
@pytest.mark.parametrize(("by_extension", "model"), [(False, MODEL), (True, None)])
def test_a_summary_is_a_side_call_on_the_sessions_model(kind, by_extension, model):
    entry = {"type": kind, "timestamp": at(20), "usage": USAGE, "fromHook": by_extension}
    _, summary, after = read(PI_SESSION, pi_answer(0), entry, pi_answer(30))
    assert (summary.model, summary.ts, summary.details.side_call) == (model, NOON + 20, True)
    assert (summary.details.compacted, after.details.compacted) == (False, True)


def test_what_extensions_and_tools_spent_stays_out_of_the_thread():
    result = {"role": "toolResult", "toolName": "research", "usage": USAGE, "timestamp": MS}
    other, nested = read(PI_SESSION, warming(at(1), "review"), {"type": "message", "message": result})
    assert (other.details.side_call, nested.details.summed_calls, nested.model) == (True, 0, None)


def test_the_events_that_pi_prints_count_once():
    answer, events = pi_answer(0)["message"], ("message_start", "message_end", "turn_end")
    printed = [{"type": kind, "message": answer} for kind in events]
    printed += [{"type": "entry_appended", "entry": warming(at(9))}]
    calls, warnings = warned(PI_SESSION, *printed, {"type": "compaction_end", "result": {"usage": USAGE}})
    assert ([call.details.side_call for call in calls], warnings) == ([False, False, True], "")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([PI_SESSION | {"version": 3}, {"type": "new", "size": 9}], ""),
        ([PI_SESSION | {"version": 4}], "version 4"),
        ([PI_SESSION, {"type": "review", "usage": USAGE}], "`review`"),
        ([PI_SESSION, {"type": "message", "message": {"role": "assistant", "tokens": USAGE}}], "`message`"),
    ],
)
def test_a_new_shape_is_named(lines, words):
    calls, warnings = warned(*lines)
    assert (calls, words in warnings, bool(warnings)) == ([], True, bool(words))


def test_the_warmings_that_the_released_reader_passed_over_are_read_once(home):
    write(path := home / ".pi/agent/sessions/shop/s1.jsonl", PI_SESSION, pi_answer(0), warming(at(270)))
    os.utime(path, (NOON, NOON))
    found = Discovered()
    ids = [call.id for call in found.poll()]
    found.as_if_released(pi={"session": "s1"}, closed=True)
    assert ([call.id for call in found.poll()], found.poll(), len(found.sources)) == (ids, [], 1)


def test_a_log_that_mixes_pi_with_calls_that_have_no_id_is_not_read_again(tmp_path):
    write(path := tmp_path / "mixed.jsonl", message(id=None), PI_SESSION, pi_answer(0))
    found = Discovered(path)
    assert len(found.poll()) == 2
    found.as_if_released(pi={"session": "s1"})
    assert found.poll() == []


TABLE = "CREATE TABLE transcript_events (session_id, seq, event_json, created_at, event_zstd)"


@pytest.fixture
def database(home):
    folder = home / ".openclaw" / "agents" / "main" / "agent"
    write(folder / "auth-profiles.json", {"usage": {"input_tokens": 5, "output_tokens": 5}})
    with closing(sqlite3.connect(folder / "openclaw-agent.sqlite", isolation_level=None)) as connection:
        connection.executescript(f"{TABLE}; CREATE TABLE auth_profile_store (key)")
        yield connection


def append(database, session, *events, packed=False):
    for event in events:
        (seq,) = database.execute("SELECT count(*) FROM transcript_events WHERE session_id = ?", [session]).fetchone()
        text = json.dumps(event)
        row = session, seq, None if packed else text, event.get("timestamp"), pack(text.encode()) if packed else None
        database.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?, ?)", row)


def test_openclaws_rows_are_read_packed_or_not_and_no_other_table_is(database, monkeypatch):
    tables, connect = set(), whole_files._connect

    def watched(path, **options):
        connection = connect(path, **options)
        connection.set_authorizer(lambda action, table, *_: (action == sqlite3.SQLITE_READ and tables.add(table)) or 0)
        return connection

    monkeypatch.setattr(whole_files, "_connect", watched)
    found = Discovered()
    append(database, "s1", PI_SESSION, pi_answer(0))
    (first,) = found.poll()
    append(database, "s1", {"type": "reset"}, pi_answer(1), packed=True)
    (second,) = found.poll()
    assert {(call.details.agent, call.service, call.session) for call in (first, second)} == {
        ("OpenClaw", "shop", "s1")
    }
    assert (second.details.cleared, len(found.sources)) == (True, 1)
    assert tables - {"sqlite_master", "pragma_table_info"} == {"transcript_events"}


def test_a_call_has_one_id_in_the_database_in_the_old_file_and_in_the_archive(database, home):
    events = [PI_SESSION, pi_answer(0)]
    append(database, "s1", *events)
    write(home / ".openclaw/agents/main/sessions/s1.jsonl", *events)
    rows = ({"kind": "event", "row": {"event_json": json.dumps(event)}} for event in events)
    write(home / ".openclaw/agents/main/sessions/cold/ab.jsonl", {"kind": "header"}, *rows)
    calls = Discovered().poll()
    assert calls == [calls[0]] * 3


def test_a_database_from_before_compression_is_read(database):
    append(database, "s1", PI_SESSION, pi_answer(0))
    database.execute("ALTER TABLE transcript_events DROP COLUMN event_zstd")
    assert len(Discovered().poll()) == 1


def test_a_damaged_or_oversized_row_loses_only_itself(database, monkeypatch):
    monkeypatch.setattr(whole_files, "MAX_BYTES", len(json.dumps(pi_answer(1, note="x"))))
    append(database, "s1", PI_SESSION, pi_answer(1, note="x"), pi_answer(2, note="xx"), pi_answer(3), packed=True)
    database.execute("UPDATE transcript_events SET event_zstd = substr(event_zstd, 1, 30) WHERE seq = 3")
    found = Discovered()
    assert [call.ts for call in found.poll()] == [NOON + 1]
    assert found.skips == [f"event {seq} of session s1: its data cannot be read" for seq in (2, 3)]


@given(st.lists(st.tuples(st.sampled_from(["append", "append", "delete", "vacuum", "read"]), st.integers(0, 3))))
def test_no_call_is_missed_when_transcripts_are_deleted_and_their_row_numbers_are_used_again(actions):
    context, seen = Context(path="x"), set()
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database, pytest.MonkeyPatch.context() as patch:
        for name in ("_PAGE", "_RECENT_SESSIONS", "_LANDMARKS"):
            patch.setattr(openclaw, name, 2)
        database.execute(TABLE)
        database.create_function("unzstd", 1, lambda packed: None)
        held = {}
        for seconds, (action, number) in enumerate([*actions, ("read", 0)]):
            session = f"s{number}"
            if action == "append":
                header = [] if session in held else [PI_SESSION | {"cwd": f"/{session}", "timestamp": seconds}]
                append(database, session, *header, pi_answer(seconds))
                held.setdefault(session, set()).add((session, session, NOON + seconds))
            elif action == "delete":
                database.execute("DELETE FROM transcript_events WHERE session_id = ?", [session])
                held.pop(session, None)
            elif action == "vacuum":
                database.execute("VACUUM")
            else:
                for page in openclaw.read(lambda sql, values: database.execute(sql, values).fetchall(), context):
                    seen |= {(call.session, call.service, call.ts) for call in page}
                context.memory = json.loads(json.dumps(context.memory))
                assert seen >= set().union(*held.values())


@pytest.mark.parametrize(("provider", "vendor"), [("groq", "groq"), ("anthropic", None), ("my-proxy", None)])
def test_the_seller_that_an_agent_names_has_its_own_prices(provider, vendor):
    said = {"role": "assistant", "provider": provider, "model": "m", "usage": {"input": 3, "cacheRead": 9}}
    assert logs.one({"type": "message", "message": said}).details.vendor == vendor
