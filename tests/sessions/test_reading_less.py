"""`report --since` leaves the sessions that were over, and `status` looks only at the files that changed."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from cachetop.collectors.follow import follower
from cachetop.collectors.follow.files import changes
from cachetop.durations import DAY, HOUR
from cachetop.explain.wording import iso_time
from cachetop.history.tables import sources
from cachetop.settings import database_path, spool_path
from tests.core.rollouts import Rollout
from tests.core.traffic import timestamped_log, write_lines
from tests.reports.support import run, run_json
from tests.sessions.test_limits import at, saved
from tests.sessions.transcripts import Transcript

NOW = time.time() // 1
SINCE = NOW - 3 * DAY
WINDOW = ("--since", iso_time(SINCE))


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    monkeypatch.setattr("cachetop.app.commands.status.sent_on_stdin", lambda _: {})
    monkeypatch.setattr("cachetop.app.traffic._GLANCE_SECONDS", 60)
    monkeypatch.setattr(follower, "WORTH_LEAVING_BYTES", 1)
    monkeypatch.setattr(changes, "SETTLING_NS", 0)


def session(name, start, turns=3):
    """Its last turn misses, after a pause."""
    transcript = Transcript(name, start).say("Go.").turn(30_000, ttl="5m")
    for _ in range(turns - 2):
        transcript.turn(500, ttl="5m")
    return dated(transcript.wait(900).turn(40_000, read=0, ttl="5m"))


def dated(transcript, modified=None):
    os.utime(transcript.path, (modified or transcript.now,) * 2)
    return transcript


def stored():
    with closing(sqlite3.connect(database_path())) as db:
        return {name for (name,) in db.execute("SELECT session FROM calls")}


def answers(*arguments):
    report = run_json("report", *WINDOW, *arguments)
    return report["totals"], report["groups"], report["waste"], run("export", *WINDOW, *arguments)


def is_partial(*arguments):
    return any("were not read" in each for each in run_json("report", *WINDOW, *arguments)["warnings"])


def test_the_window_has_the_same_totals_and_verdicts_before_and_after_the_rest_is_read():
    session("old", NOW - 9 * DAY).subagent().say("Look.").turn(9000)
    session("new", NOW - DAY)
    session("across", SINCE - 60)
    resumed = session("resumed", NOW - 20 * DAY)
    dated(resumed.subagent().say("Look.").turn(9000))
    dated(resumed.wait(19 * DAY).turn(50_000, read=0))
    saved(old=Rollout("codex-old", start=NOW - 5 * DAY).call(), new=Rollout("codex-new", start=NOW - DAY).call())
    first = answers()
    assert (first[0]["requests"], first[0]["misses"]) == (6, 2)
    assert stored() == {"new", "across", "resumed", "codex-new"}
    assert is_partial()
    run("report")
    assert stored() > {"old", "codex-old"}
    assert (answers(), is_partial()) == (first, False)


@pytest.mark.parametrize(("last_line", "is_read"), [(-1, False), (-0.5, True), (0, True)])
def test_a_session_is_left_only_if_it_was_over_a_second_before(last_line, is_read):
    dated(Transcript("edge", SINCE + last_line - 1).say("Go.").turn(9000))
    run("report", *WINDOW)
    assert stored() == ({"edge"} if is_read else set())


def test_a_files_time_of_change_is_not_taken_at_its_word():
    dated(session("copied", NOW - 9 * DAY), NOW)
    dated(session("unpacked", NOW - DAY), 1)
    muddled = session("muddled", NOW - DAY).wait(-8 * DAY)
    dated(muddled.say("An old line, written again. " * 2000).say("And another."), NOW)
    assert answers()[0]["requests"] == 6
    assert stored() == {"unpacked", "muddled"}


def test_times_that_are_not_in_utc_and_other_logs_are_read(tmp_path):
    dated(session("local", NOW - 9 * DAY).line("user", timestamp="2020-01-01T00:00:00-08:00"))
    spool_path().mkdir(parents=True)
    os.utime(
        timestamped_log(session="hooked", timestamp="2020-01-01T00:00:00Z").write(spool_path() / "1.jsonl"), (1, 1)
    )
    assert not is_partial()
    assert stored() == {"local", "hooked"}


def test_a_small_backlog_is_read_whole(monkeypatch):
    size = session("old", NOW - 9 * DAY).path.stat().st_size
    monkeypatch.setattr(follower, "WORTH_LEAVING_BYTES", size)
    assert is_partial()
    monkeypatch.setattr(follower, "WORTH_LEAVING_BYTES", size + 1)
    assert (is_partial(), stored()) == (False, {"old"})


def test_a_named_folder_is_read_in_part_unless_it_goes_into_a_database(tmp_path):
    folder = str(session("old", NOW - 9 * DAY).folder)
    assert (is_partial(folder), answers(folder)[0]["requests"]) == (True, 0)
    assert not is_partial(folder, "--db", str(tmp_path / "kept.db"))
    assert run_json("report", "--db", str(tmp_path / "kept.db"))["totals"]["requests"] == 3


def test_a_rate_does_not_rest_on_the_few_old_calls_that_came_with_a_long_session():
    for number in range(30):
        session(f"new{number}", SINCE + number * 2 * HOUR)
    expected = run_json("report", *WINDOW, os.environ["CLAUDE_CONFIG_DIR"])["problems"][0]["usd_per_month"]
    dated(session("long", NOW - 25 * DAY).wait(24 * DAY).say("Hello again."))
    session("old", SINCE - HOUR)
    assert run_json("report", *WINDOW)["problems"][0]["usd_per_month"] == expected


def test_the_day_before_is_read_where_requests_have_bodies():
    session("yesterday", SINCE - DAY + 60), session("old", SINCE - 2 * DAY)
    spool_path().mkdir(parents=True)
    timestamped_log(session="hooked").write(spool_path() / "1.jsonl")
    assert is_partial()
    assert stored() == {"yesterday", "hooked"}


def test_a_limits_whole_window_is_read():
    def weekly(name, start, percent):
        limit = {"used_percent": percent, "window_minutes": 10_080, "resets_at": NOW + DAY}
        return at(Rollout(name, start=start).call(), 1.0, resets_at=start + HOUR, secondary=limit)

    old = Rollout("old", start=NOW - 9 * DAY).call()
    saved(old=old, early=weekly("early", NOW - 5 * DAY, 10.0), late=weekly("late", NOW - DAY, 30.0))
    first = run_json("report", *WINDOW)["limits"]
    assert stored() == {"early", "late"}
    run("ingest")
    assert first == run_json("report", *WINDOW)["limits"] != []


def status():
    found = run_json("status")
    time.sleep(0.02)  # So that the next change comes in a later tick of the file system's clock.
    return found["session"]


def test_status_loads_only_the_sources_of_files_that_changed(monkeypatch):
    old, _ = session("old", NOW - 9 * DAY), session("new", NOW - HOUR)
    assert status() == "new"
    loaded, load = [], sources.Sources.all
    monkeypatch.setattr(sources.Sources, "all", lambda *given: loaded.append(found := load(*given)) or found)
    assert (status(), loaded) == ("new", [])
    old.now = NOW - 60
    dated(old.turn(9000), 1)
    assert status() == "old"
    assert {source.path for found in loaded for source in found.values()} == {str(old.path)}


def test_status_sees_a_new_project_a_subagent_another_folder_and_the_spool(tmp_path, monkeypatch):
    elsewhere = Transcript("elsewhere", NOW - 500, folder=tmp_path / "other").turn(9000)
    first = session("first", NOW - HOUR)
    assert status() == "first"
    Transcript("project", NOW - 900, project="blog").turn(9000)
    assert status() == "project"
    first.now = NOW - 700
    first.subagent("Explore").turn(9000)
    assert status() == "first"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(elsewhere.folder))
    assert status() == "elsewhere"
    spool_path().mkdir()
    write_lines(spool_path() / "1.jsonl", [timestamped_log(session="hooked").lines[0] | {"ts": NOW}])
    assert status() == "hooked"


def test_status_is_not_partial_where_another_process_has_read_all_and_is_writing():
    session("new", NOW - HOUR)
    run("ingest")
    with closing(sqlite3.connect(database_path(), isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert run_json("status")["partial"] is False


def test_status_knows_a_transcript_that_has_moved():
    folder = saved(a=Rollout("a", start=NOW - 60).call())
    assert status() == "a"
    folder.with_name("archived_sessions").mkdir()
    moved = (folder / "rollout-a.jsonl").rename(folder.with_name("archived_sessions") / "rollout-a.jsonl")
    status()
    with closing(sqlite3.connect(database_path())) as db:
        assert [json.loads(state)["path"] for (state,) in db.execute("SELECT state FROM sources")] == [str(moved)]


@pytest.mark.parametrize(("beyond", "is_seen"), [(0, True), (1, False)])
def test_the_folder_of_a_session_that_has_long_been_idle_is_not_listed(tmp_path, monkeypatch, beyond, is_seen):
    transcript = Transcript("s", NOW, folder=tmp_path).turn(9000)
    time.sleep(0.02)
    helper = transcript.subagent().turn(9000)
    monkeypatch.setattr(changes, "IDLE_SESSION_NS", 1000)
    mark = transcript.path.stat().st_ctime_ns + 1000 + beyond
    found = changes.changes_under([str(tmp_path)], {str(tmp_path): mark})
    assert found.files == [str(helper.path)] * is_seen


def test_a_database_changes_with_its_log_and_a_loop_of_links_ends(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (database := tmp_path / "a" / "opencode.db").touch()
    roots = [str(tmp_path), str(tmp_path / "*" / "opencode.db")]
    marks = changes.changes_under(roots, {}).marks
    assert changes.changes_under(roots, marks) == ([], [], {})
    time.sleep(0.02)
    Path(f"{database}-wal").touch()
    assert changes.changes_under(roots, marks)[:2] == ([str(database)], [str(database)])
