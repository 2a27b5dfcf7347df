"""Identity, sums, countdowns and retention."""

import json
import math
import os
import sqlite3
import stat
import time
from contextlib import closing
from unittest.mock import patch

import pytest
import sqlite_utils
from hypothesis import given, settings
from hypothesis import strategies as st

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.domain.prompts.blocks import text_of
from cachetop.history.engine import FORMAT_VERSION
from cachetop.history.engines.sqlite_schema import migrations
from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from cachetop.history.tables import rollups
from cachetop.history.tables.texts import unpacked
from cachetop.settings import database_path, home, spool_path
from tests.core.traffic import (
    HOUR_MARK,
    START,
    Log,
    cachetop,
    export,
    prose,
    records_of,
    report,
    request,
    timestamped_log,
    turns,
    write_lines,
)


def stored_text(path):
    with sqlite3.connect(path) as db:
        rows = db.execute("SELECT data FROM blocks WHERE data NOT NULL")
        return b"".join(unpacked(data) for (data,) in rows).decode(errors="replace")


def test_the_format_version_counts_the_migrations():
    assert len(migrations.pending(sqlite_utils.Database(memory=True))) == FORMAT_VERSION


@pytest.mark.slow
def test_history_is_private_counts_nothing_twice_and_outlives_its_log(tmp_path):
    path = timestamped_log().write(tmp_path / "log.jsonl")
    copy = tmp_path / "copy.jsonl"
    copy.write_bytes(path.read_bytes())
    assert "Added 4 requests" in cachetop("ingest", path).stdout
    assert "Added 0 requests" in cachetop("ingest", path, copy).stdout
    path.unlink()
    assert report()["totals"]["requests"] == 4
    assert "14:32:" in json.loads(cachetop("why", "--json").stdout)["now"]
    assert (stat.S_IMODE(home().stat().st_mode), stat.S_IMODE(database_path().stat().st_mode)) == (0o700, 0o600)


@pytest.mark.slow
def test_an_old_spool_file_is_forgotten_once_it_is_gone():
    spool_path().mkdir(parents=True)
    for name, days in (("old", 8), ("recent", 6)):
        log = Log()
        log.usage(5000, 0, response={"id": name})
        os.utime(log.write(spool_path() / f"{name}.jsonl"), (time.time() - days * 86_400,) * 2)
    cachetop("ingest")
    listed = cachetop("doctor").stdout
    assert ("old.jsonl" in listed, "recent.jsonl" in listed, len(export())) == (False, True, 2)


@pytest.mark.slow
def test_paths_alone_keep_nothing(tmp_path):
    assert report(timestamped_log().write(tmp_path / "log.jsonl"))["totals"]["misses"] == 3
    assert not home().exists()


@pytest.mark.slow
def test_equal_lines_with_no_id_or_time_each_count_once(tmp_path):
    line = Log().usage(5000, 0)
    del line["ts"], line["response"]["id"]
    path = write_lines(tmp_path / "log.jsonl", [line] * 2)
    db = tmp_path / "history.db"
    first = export(path, "--db", db)
    write_lines(path, [line], "a")
    again = export(path, "--db", db)
    assert (len({record["id"] for record in again}), again[:2]) == (3, first)
    assert [group["key"] for group in report("--db", db)["groups"]] == [None]


def test_a_reused_id_stays_with_the_earliest_call():
    log = timestamped_log(3)
    for line in log.lines:
        line["response"]["id"] = "msg_mock"
    ids = [record["id"] for record in records_of(log.lines[::-1], log.lines)]
    assert (ids[0], len(set(ids))) == ("msg_mock", 3)
    assert all(name.startswith("msg_mock") for name in ids)


@pytest.mark.slow
def test_a_late_line_corrects_a_verdict_and_the_totals(tmp_path):
    log = Log()
    for count, gap in ((1, 0), (2, 200), (3, 200)):
        log.send(request(turns(count)), after=gap)
    log.lines[2]["response"]["usage"].update(cache_read_input_tokens=0, cache_creation_input_tokens=6600)
    db = tmp_path / "history.db"
    before = report(write_lines(tmp_path / "a.jsonl", log.lines[::2]), "--db", db)
    after = report(write_lines(tmp_path / "b.jsonl", log.lines[1:2]), "--db", db)
    assert [[problem["cause"] for problem in each["problems"]] for each in (before, after)] == [
        ["ttl_expired"],
        ["unexplained"],
    ]
    assert after == report(log.write(tmp_path / "all.jsonl"))


@pytest.mark.parametrize("transcript_first", [True, False])
def test_a_call_in_a_transcript_and_a_capture_is_one_record(transcript_first):
    log = timestamped_log(2, ttft=0.5)
    transcript = [
        {
            "type": "assistant",
            "parentUuid": None,
            "sessionId": "s1",
            "cwd": "/home/dev/shop",
            "timestamp": "2026-12-01T09:05:00Z",
            "message": line["response"],
        }
        for line in log.lines
    ]
    _, second = records_of(*((transcript, log.lines) if transcript_first else (log.lines, transcript)))
    assert (second["service"], second["kind"], second["ts"]) == ("shop", "timestamp", "2026-12-01T09:00:20.000Z")


@pytest.mark.slow
@settings(max_examples=60)
@given(
    arrivals=st.lists(
        st.lists(st.tuples(st.integers(0, 11), st.integers(0, 3 * 3600)), min_size=1), min_size=1, max_size=3
    ),
    since=st.integers(0, 7200),
    length=st.integers(0, 7200),
    busy=st.integers(0, 4),
    rebuilt=st.booleans(),
)
def test_any_window_sums_exactly_its_requests(tmp_path_factory, arrivals, since, length, busy, rebuilt):
    """Hours turn busy on the way, and a call that comes again with an earlier time moves to that."""
    folder, starts = tmp_path_factory.mktemp("log"), {}
    window = Filter(since=START + since, until=START + since + length)
    with patch.object(rollups, "BUSY", busy):
        for index, calls in enumerate(arrivals):
            log = Log()
            for number, offset in calls:
                log.usage(2**number, 0, response={"id": f"msg_{number}"})["ts"] = START + offset
                starts[number] = min(START + offset, starts.get(number, math.inf))
            inside = {2**number: ts for number, ts in starts.items() if window.since <= ts < window.until}
            with read_traffic(Selection((str(log.write(folder / f"{index}.jsonl")),), folder / "a.db")) as traffic:
                if rebuilt:
                    rollups.rebuild(traffic.queries._engine)
                assert traffic.queries.totals(window).read == sum(inside)
                steps = traffic.queries.series(window, 120)
            assert {start: totals.read for start, totals in steps.items()} == {
                ts // 120 * 120: sum(read for read in inside if inside[read] // 120 == ts // 120)
                for ts in inside.values()
            }


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("BOT", {"bot_1", "bot-1", "Bot!"}),
        ("bot_1", {"bot_1"}),
        ("%", {"100%"}),
        ("t!", {"Bot!"}),
        ("\\", {"a\\b"}),
        ("sonnet cold -1", {"bot-1"}),
        ("bot miss", set()),
        ("üBER", {"Über[1]", "über*"}),
        ("ÜBER*", {"über*"}),
        ("über[1]", {"Über[1]"}),
        ("üb?r", set()),
        ("ПОИСК", {"поиск"}),
    ],
)
def test_each_word_of_a_search_is_taken_literally_in_any_letter_case(tmp_path, words, found):
    log = Log()
    for service in ("bot_1", "bot-1", "Bot!", "100%", "a\\b", "Über[1]", "über*", "поиск"):
        log.usage(0, 2000, service=service)
    with read_traffic(Selection((str(log.write(tmp_path / "log.jsonl")),))) as traffic:
        assert {record.service for record in traffic.queries.in_order(Filter(text=words))} == found


def test_part_of_a_models_name_finds_it_in_any_letter_case(tmp_path):
    log = Log()
    for model in ("Modèle_7B", "modèle-7b"):
        log.usage(0, 2000, model=model)
    with read_traffic(Selection((str(log.write(tmp_path / "log.jsonl")),))) as traffic:
        assert [traffic.queries.totals(Filter(model=part)).requests for part in ("MODÈLE", "_7b", "%")] == [2, 1, 0]


def test_only_a_busy_hour_is_summed_by_the_minute(tmp_path):
    log = Log()
    for _ in range(2 * rollups.BUSY + 1):
        log.usage(5000, 0)["ts"] = START + 3600 * (len(log.lines) % 2)
    with read_traffic(Selection((str(log.write(tmp_path / "log.jsonl")),))) as traffic:
        assert rollups.detailed_hours(traffic.queries._engine, *Filter().positions) == [START * 10**6]


def warm(log, tmp_path, after):
    with read_traffic(Selection((str(log.write(tmp_path / "log.jsonl")),))) as traffic:
        return traffic.queries.warm(Filter(), log.now + after)


def test_one_countdown_for_each_live_prefix(tmp_path):
    log = Log()
    for count in (1, 2, 3):
        log.send(request(turns(count), mark=HOUR_MARK, system_mark=HOUR_MARK), service="parent")
    for count in (1, 2):
        log.send(request(turns(count, "errand"), prose("subagent", 2000)), service="subagent")
    for question in "abc":
        log.send(request(question, prose("faq", 2000), mark=None), service="faq")
    rows = warm(log, tmp_path, 0)
    assert [(row.service, row.expires_at - START) for row in rows] == [
        ("subagent", 350),
        ("faq", 380),
        ("parent", 3630),
    ]
    assert rows[-1].at_risk == pytest.approx((rows[-1].read + rows[-1].write) * (6 - 0.3) / 1e6)
    assert [row.service for row in warm(log, tmp_path, 301)] == ["parent"]


def test_prefixes_that_a_timestamp_orphans_are_folded_away(tmp_path):
    assert len(warm(timestamped_log(5), tmp_path, 0)) == 1


def test_a_time_in_the_future_counts_and_has_no_countdown(tmp_path):
    log = timestamped_log(1)
    assert warm(log, tmp_path, -86_400) == []
    log.lines[0]["ts"] = time.time() + 86_400 * 400
    assert len(log.records()) == 1


@pytest.mark.slow
def test_a_growing_chat_stores_each_block_once(tmp_path):
    log = Log()
    for count in range(1, 20):
        log.send(request(turns(count, tokens=200)))
    cachetop("ingest", log.write(tmp_path / "log.jsonl"))
    assert stored_text(database_path()).count(prose(("chat", 0), 200)) == 1


@pytest.mark.slow
def test_prune_drops_text_and_keeps_usage_and_verdicts(tmp_path):
    cachetop("ingest", timestamped_log().write(tmp_path / "log.jsonl"))
    before = export()
    assert "of 0 requests" in cachetop("prune").stdout
    assert "14:32" in stored_text(database_path())
    assert "of 4 requests" in cachetop("prune", "--older-than", "0s").stdout
    assert (stored_text(database_path()), export()) == ("", before)
    assert "pruned" in cachetop("why").stdout


@pytest.mark.slow
def test_text_expires_counted_from_ingestion_unless_a_newer_call_uses_it(tmp_path):
    log = Log()
    log.send(request("old question"))
    cachetop("ingest", log.write(tmp_path / "old.jsonl"))
    with sqlite3.connect(database_path()) as db:
        db.execute("UPDATE calls SET text_until = text_until - 31 * 86400")
        db.execute("UPDATE blocks SET kept_until = kept_until - 31 * 86400")
    log.send(request("new question"))
    cachetop("ingest", log.write(tmp_path / "new.jsonl"))
    text = stored_text(database_path())
    assert ("old question" in text, "new question" in text, prose("system", 3000) in text) == (False, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("line_end", ["\n", " "])
def test_a_long_prompt_that_varies_at_its_top_is_stored_about_once(tmp_path, line_end):
    rules = line_end.join(f"Rule {number}: café {number**3:x}." for number in range(6000))
    for name in ("early", "later"):
        log = Log()
        for number in range(5):
            log.send(request("Hello", f"Caller: {name}-{number}\n{rules}"))["response"]["id"] = f"{name}{number}"
        cachetop("ingest", log.write(tmp_path / f"{name}.jsonl"))
    assert len(rules) < len(stored_text(database_path())) < 2 * len(rules)

    with sqlite3.connect(database_path()) as db:
        db.execute("UPDATE calls SET text_since = 1 WHERE id LIKE 'early%'")
    with closing(History(str(database_path()), writable=True)) as history:
        assert history.store.retention.prune_text(1) == 5
        systems = {call.id: text_of(call.prompt.blocks[0]) for call in history.queries.calls(Filter())}
    assert (systems["early3"], systems["later3"]) == ("", f"Caller: later-3\n{rules}")
    assert "early" not in stored_text(database_path())


@pytest.mark.slow
def test_repricing_pruned_history_changes_no_verdict(tmp_path):
    cachetop("ingest", timestamped_log().write(tmp_path / "log.jsonl"))
    before = export()
    cachetop("prune", "--older-than", "0s")
    (home() / "prices.toml").write_text('["claude-sonnet-4-6"]\ninput = 6\nread = 0.6\noutput = 30\n')
    for was, now in zip(before, export(), strict=True):
        assert now == was | {name: pytest.approx(was[name] * 2) for name in ("spend_usd", "wasted_usd")}


@pytest.mark.slow
def test_pruned_history_does_not_come_back(tmp_path):
    path = timestamped_log().write(tmp_path / "log.jsonl")
    cachetop("ingest", path)
    cachetop("prune", "--history-before", "2026-12-01T09:00:25Z")
    cachetop("ingest", path)
    assert report()["totals"]["requests"] == 2
    assert cachetop("why").returncode == 0


@pytest.mark.slow
def test_with_no_text_kept_causes_and_paths_still_work(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    cachetop("ingest", timestamped_log().write(tmp_path / "log.jsonl"))
    assert not any(word in stored_text(database_path()) for word in ("14:32", "lantern"))
    last = export()[-1]
    assert (last["cause"], last["path"], last["kind"], last["offset"]) == (
        "system_changed",
        "system[0].text",
        None,
        None,
    )
    assert last["lost_tokens"] == pytest.approx(3000, rel=0.02)
    assert "text not kept" in cachetop("why").stdout


@pytest.mark.slow
def test_a_long_load_that_is_read_ahead_gives_the_same_records(tmp_path):
    usage = Log()
    for index in range(60):
        usage.usage(1000 * index, 1000, session="s", padding="x" * 200_000)
    parts = [usage.lines[:30], usage.lines[30:50], timestamped_log().lines, usage.lines[50:]]
    for index, lines in enumerate(parts):
        write_lines(tmp_path / f"{index}.jsonl", lines)
    piped = "".join(json.dumps(line) + "\n" for lines in parts for line in lines)
    assert cachetop("export", tmp_path).stdout == cachetop("export", "-", input=piped).stdout
    assert len(export(tmp_path)) == 64
