"""The setting that keeps requests for so many days."""

import math
import time
from contextlib import closing
from unittest.mock import patch

import pytest

from cachetop.app.options import Selection
from cachetop.app.tailing.lasting_sums import LastingSums
from cachetop.app.traffic import glance_at_traffic
from cachetop.durations import DAY, HOUR
from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from cachetop.history.tables import steps
from tests.core.traffic import Log, cachetop, export, request, turns, write_lines
from tests.history.test_pruning import assert_whole, engine_of, row_counts
from tests.history.traffic import collect

pytestmark = pytest.mark.slow

NOW = time.time()
AGES = (40, 20, 5, 0)


def aged(name, ages=AGES):
    """A request for each age in days."""
    log = Log()
    for age in ages:
        log.now = NOW - age * DAY
        log.send(request(turns(2, (name, age), 50)), 0, service=name)["response"]["id"] = f"{name} {age}"
    return log.lines


def ids(db):
    with closing(History(str(db), writable=False)) as history:
        return {name for (name,) in engine_of(history).rows("SELECT id FROM calls")}


@pytest.fixture
def host(tmp_path, monkeypatch):
    def collecting(name, days, db, lines=(), later=0):
        monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / name))
        monkeypatch.setenv("CACHETOP_HISTORY_DAYS", str(days))
        with patch("time.time", return_value=NOW + later):
            collect(db, write_lines(tmp_path / f"{name}.jsonl", lines, "a"))

    return collecting


def test_each_hosts_setting_deletes_only_its_own_requests(db, host, tmp_path):
    for name in "abc":
        host(name, "", db, aged(name))
    assert len(ids(db)) == 12
    host("a", 10, db)
    host("b", 30, db, later=DAY)
    assert ids(db) == {"a 5", "a 0", "b 20", "b 5", "b 0", "c 40", "c 20", "c 5", "c 0"}
    assert_whole(db)
    host("c", "", tmp_path / "rest.db", [*aged("a", AGES[2:]), *aged("b", AGES[1:]), *aged("c")])
    assert row_counts(db) | {"blocks": 0} == row_counts(str(tmp_path / "rest.db")) | {"blocks": 0}


def test_a_gone_hosts_setting_is_applied_by_those_that_have_one_until_it_is_withdrawn(db, host):
    for name in ("gone", "sorry"):
        host(name, 10, db, aged(name, (5, 0)))
    host("sorry", 0, db)
    host("without", 0, db, later=6 * DAY)
    assert len(ids(db)) == 4
    host("with", 365, db, later=6 * DAY)
    assert ids(db) == {"gone 0", "sorry 5", "sorry 0"}


@pytest.mark.parametrize(("later", "is_kept"), [(-1, True), (1, False)])
@pytest.mark.parametrize("is_stored_first", [True, False])
def test_a_request_is_kept_for_just_so_many_days_and_one_with_no_time_for_ever(
    host, tmp_path, later, is_kept, is_stored_first
):
    db, lines = tmp_path / "a.db", aged("a", (5, 0))
    del lines[1]["ts"]
    if is_stored_first:
        host("a", 0, db, lines)
    host("a", 5, db, [] if is_stored_first else lines, later)
    assert ids(db) == ({"a 5", "a 0"} if is_kept else {"a 0"})


def test_older_requests_stay_away_and_a_throwaway_shows_them(tmp_path, monkeypatch):
    log, other, db = write_lines(tmp_path / "log.jsonl", aged("a")), tmp_path / "other.db", tmp_path / "a.db"
    cachetop("ingest", log, "--db", other)
    assert "kept until you prune them" in cachetop("doctor").stdout
    monkeypatch.setenv("CACHETOP_HISTORY_DAYS", "10")
    for path in (log, write_lines(tmp_path / "copy.jsonl", aged("a")[:2]), other):
        assert cachetop("ingest", path, "--db", db).stderr.count("history_days = 10 were read, and not stored") == 1
        assert ids(db) == {"a 5", "a 0"}
    assert len(export(log)) == len(export("--db", other)) == 4
    said = cachetop("doctor").stdout
    assert ("is kept 10 days" in said, "are kept for 10 days" in said) == (True, True)


def test_status_deletes_nothing_and_a_collector_deletes_a_step_at_a_time(tmp_path, monkeypatch):
    log, db = write_lines(tmp_path / "log.jsonl", aged("a", range(20, 10, -1))), tmp_path / "a.db"
    collect(db, log)
    monkeypatch.setenv("CACHETOP_HISTORY_DAYS", "10")
    with glance_at_traffic(Selection((str(log),), db)):
        assert len(ids(db)) == 10
    for name in ("FEWEST_ROWS", "MOST_ROWS"):
        monkeypatch.setattr(steps, name, 4)
    with closing(History(str(db), writable=True)) as history:
        days, left = history.store.retention.history_days(history.collector, 10), []
        for _ in range(3):
            days.apply(0)
            left.append(len(ids(db)))
        days.apply(math.inf)
    assert (left, row_counts(str(db))["links"]) == ([6, 2, 0], 0)


def test_the_metrics_keep_what_is_deleted(db, host):
    lines = aged("a", (1, 9.99, 9.9, 5, 0))
    del lines[0]["ts"]
    host("a", 10, db, lines)
    with closing(History(db, writable=False)) as history:
        sums = [LastingSums(history.queries, chosen, 10) for chosen in (Filter(), Filter(since=NOW - 6 * DAY))]
        for later in range(0, 5 * HOUR, HOUR):
            host("a", 10, db, later=later)
            assert [sum(totals.requests for _, totals in each.at(NOW + later)) for each in sums] == [5, 2]
    assert len(ids(db)) == 3
