"""Only collecting writes, and no collector undoes another."""

import hashlib
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import glance_at_traffic
from cachetop.history.reading.filters import Filter
from cachetop.settings import database_path, spool_path
from tests.core.traffic import Log, cachetop, command, export, report, timestamped_log, write_lines
from tests.history.traffic import collect, contents

pytestmark = pytest.mark.slow

DOUBLE = '["claude-sonnet-4-6"]\ninput = 6\nread = 0.6\noutput = 30\n'


@pytest.fixture
def move_home(tmp_path, monkeypatch):
    def move(name, prices=None):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / name))
        if prices is not None:
            (tmp_path / name / "prices.toml").write_text(prices)

    return move


def test_a_reader_with_other_settings_changes_no_byte(tmp_path, move_home, monkeypatch):
    db = tmp_path / "shared.db"
    collect(db, timestamped_log().write(tmp_path / "log.jsonl"))
    before, totals = hashlib.sha256(db.read_bytes()).digest(), report("--db", db)["totals"]
    move_home("reader", DOUBLE)
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "0")
    for name in ("top", "export", "whatif", "check", "doctor"):
        assert cachetop(name, "--db", db).stdout
    assert "14:32" in cachetop("why", "--db", db).stdout
    assert (report("--db", db)["totals"], hashlib.sha256(db.read_bytes()).digest()) == (totals, before)


def test_each_call_keeps_the_prices_of_its_collector(db, tmp_path, move_home):
    log = Log()
    for read in (0, 20_000, 0, 0):
        log.usage(read, 20_000 - read, session="s")
    listed = [record["spend_usd"] for record in log.records()]
    paths = [write_lines(tmp_path / f"{index}.jsonl", [line]) for index, line in enumerate(log.lines)]

    def factors():
        return [round(record["spend_usd"] / usd, 6) for record, usd in zip(contents(db)[0], listed, strict=True)]

    # The late lines make each collector judge the other's calls again.
    for index in (3, 2, 1, 0, 1, 0):
        move_home(*(("dear", DOUBLE) if index % 2 else ("plain",)))
        collect(db, paths[index])
    assert factors() == [1, 2, 1, 2]
    move_home("dear", DOUBLE.replace("6\nread = 0.6\noutput = 30", "9\nread = 0.9\noutput = 45"))
    collect(db, paths[1])
    assert factors() == [1, 3, 1, 3]
    assert report("--db", db)["totals"]["spend_usd"] == pytest.approx(sum(listed) + 2 * sum(listed[1::2]))


def test_a_collector_with_a_shorter_retention_leaves_earlier_text(db, tmp_path, monkeypatch):
    lines = timestamped_log().lines
    collect(db, write_lines(tmp_path / "a.jsonl", lines[:3]))
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "0")
    monkeypatch.setattr("time.time", lambda now=time.time: now() + 7200)
    collect(db, write_lines(tmp_path / "b.jsonl", lines[3:]))
    assert "14:32:11" in cachetop("why", "--db", db, "--id", lines[1]["response"]["id"]).stdout


def test_a_database_given_as_a_path_or_twice_is_refused(tmp_path):
    first, second = tmp_path / "a.db", tmp_path / "b.db"
    collect(first, timestamped_log().write(tmp_path / "log.jsonl"))
    for arguments, words in (([first], "read it with --db"), (["--db", first, "--db", second], "one database")):
        done = cachetop("report", *arguments)
        assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)


def test_the_variable_names_a_database_as_the_option_does(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_DB", str(tmp_path / "my history.db"))
    cachetop("ingest", timestamped_log().write(tmp_path / "log.jsonl"))
    assert (len(export()), database_path().exists()) == (4, False)


def test_labels_come_from_the_option_and_the_environment_and_a_lines_own_win(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=v%202,host.name=a,team=otel")
    monkeypatch.setenv("CACHETOP_LABELS", "team=env,zone=env")
    log = Log()
    log.usage(0, 5000, labels={"host": "own"})
    done = cachetop("ingest", log.write(tmp_path / "log"), "--label", "zone=flag", "--label", f"long={'x' * 101}")
    assert "'long' was dropped" in done.stderr
    (record,) = export("--where", "zone=flag", "--where", "service=shop")
    assert record["labels"] == {"host": "own", "release": "v 2", "team": "env", "zone": "flag"}
    assert export("--where", "zone=env") == []


def test_today_and_yesterday_are_local_midnights(tmp_path):
    log = Log()
    for days in (0, 1, 2):
        log.usage(0, 2000 + days)["ts"] = time.mktime(
            (*time.localtime()[:2], time.localtime()[2] - days, 0, 0, 1, 0, 0, -1)
        )
    path = log.write(tmp_path / "log.jsonl")
    assert [each["write_tokens"] for each in export(path, "--since", "yesterday", "--until", "Today")] == [2001]


def test_a_glance_never_waits_for_a_writer():
    cachetop("ingest")
    spool_path().mkdir()
    timestamped_log().write(spool_path() / "1.jsonl")
    with closing(sqlite3.connect(database_path(), isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with glance_at_traffic(Selection()) as traffic:
            assert (traffic.is_partial, traffic.queries.totals(Filter()).requests) == (True, 0)
    with glance_at_traffic(Selection()) as traffic:
        assert (traffic.is_partial, traffic.queries.totals(Filter()).requests) == (False, 4)


def test_a_reader_that_leaves_early_is_no_failure(tmp_path):
    log = Log()
    for _ in range(2000):
        log.usage(0, 2000)
    arguments = command("export", log.write(tmp_path / "log.jsonl"))
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)
