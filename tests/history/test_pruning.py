"""Pruning beside collectors: each step leaves a whole history, and nothing that they come to use is lost."""

import copy
import threading
import time
from contextlib import closing, suppress
from itertools import count
from unittest.mock import patch

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.calls.sources import Reading, Source
from cachetop.errors import HistoryUnreachable
from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from cachetop.history.tables import old_calls, rewrites, rollups, steps, sweeping
from cachetop.ingest.writer import Writer
from tests.core.traffic import START, Log, prose, request, turns, write_lines
from tests.history.servers import sql, stored_count, until
from tests.history.test_fleet import Fleet
from tests.history.traffic import collect, contents, fleet_lines

pytestmark = pytest.mark.slow

LINES = fleet_lines(chats=4, usage=40)
MIDDLE = LINES[len(LINES) // 2]["ts"]
LATER = 10**6


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(steps, "FEWEST_ROWS", 2)
    monkeypatch.setattr(steps, "MOST_ROWS", 8)
    monkeypatch.setattr(steps, "_SHORTEST_PAUSE", 0.001)
    for module in (sweeping, old_calls):
        monkeypatch.setattr(module, "PAGE", 10)


@pytest.fixture
def history(db):
    with closing(History(db, writable=True)) as opened:
        yield opened


def engine_of(history):
    return history.queries._engine


def before_each_step(history, action):
    engine, step = engine_of(history), engine_of(history).step

    def preceded():
        action()
        return step()

    return patch.object(engine, "step", preceded)


def again(lines, name):
    """The same requests, as later calls."""
    lines = copy.deepcopy(lines)
    for line in lines:
        line["ts"] += LATER
        line["response"]["id"] += name
    return lines


def assert_whole(db):
    """Each prompt has its links and, unless its text was pruned, its text. The sums are those of the calls."""
    with closing(History(db, writable=True)) as history:
        engine = engine_of(history)
        with_text = {name for (name,) in engine.rows("SELECT id FROM calls WHERE text_since IS NOT NULL")}
        for call in history.queries.calls(Filter()):
            assert call.id not in with_text or all(block.data for block in call.prompt.blocks), call.id
        queries = (
            f"SELECT {', '.join(rollups.COLUMNS)} FROM rollups WHERE span > 60000000",
            "SELECT label, label_value FROM label_values",
        )
        with suppress(ZeroDivisionError), engine.writing(alone=True):
            kept = [sorted(engine.rows(query)) for query in queries]
            rollups.rebuild(engine)
            assert [[pytest.approx(row) for row in sorted(engine.rows(query))] for query in queries] == kept
            raise ZeroDivisionError  # Undoes it.


def row_counts(db):
    with closing(History(db, writable=False)) as history:
        tables = ("calls", "call_keys", "links", "blocks", "label_values", "session_names")
        return {table: engine_of(history).value(f"SELECT count(*) FROM {table}") for table in tables}


def test_each_step_leaves_a_whole_history_and_a_stopped_prune_is_finished_by_the_next(db, history, tmp_path):
    lines = copy.deepcopy(LINES)
    lines[0]["labels"]["release"] = "v0"
    collect(db, write_lines(tmp_path / "all.jsonl", lines))
    records = contents(db)[0]

    def stop_after(taken, most):
        assert_whole(db)
        if next(taken) == most:
            raise KeyboardInterrupt

    for most in count(2, 3):
        taken = count()
        with suppress(KeyboardInterrupt), before_each_step(history, lambda a=taken, b=most: stop_after(a, b)):
            history.store.retention.prune_history(MIDDLE)
            break
    assert most > 5
    assert contents(db)[0] == records[len(LINES) // 2 :]
    assert_whole(db)
    collect(tmp_path / "later.db", write_lines(tmp_path / "later.jsonl", lines[len(LINES) // 2 :]))
    assert row_counts(db) == row_counts(str(tmp_path / "later.db"))


@pytest.mark.parametrize("caught_up", [0, sweeping.CAUGHT_UP])
@pytest.mark.parametrize("job", ["prune_text", "prune_history"])
def test_a_running_collector_keeps_the_text_that_it_sends_again_at_any_step(
    db, history, tmp_path, monkeypatch, job, caught_up
):
    """Each request has a long prompt of its own, in pieces, which only its old call uses."""
    monkeypatch.setattr(sweeping, "CAUGHT_UP", caught_up or 1)
    log = Log()
    for number in range(24):
        log.send(request(turns(2, number, 50), prose(number, 4000)))
    path, waiting = log.write(tmp_path / "log.jsonl"), again(log.lines, "again")
    with open_traffic(Selection((str(path),), db)) as traffic:
        traffic.catch_up()

        def send_some():
            write_lines(path, [waiting.pop() for _ in range(min(2, len(waiting)))], "a")
            traffic.catch_up()

        with before_each_step(history, send_some):
            getattr(history.store.retention, job)(time.time() if job == "prune_text" else log.now + 1)
        write_lines(path, waiting, "a")
        traffic.catch_up()
    assert_whole(db)
    assert engine_of(history).value("SELECT count(*) FROM calls WHERE text_since IS NOT NULL") >= 22


def test_a_stored_call_that_gains_its_body_during_a_sweep_keeps_it(db, history, tmp_path):
    log = Log()
    old = log.send(request(turns(2)))
    (new,) = again([old], "again")
    bare = {name: value for name, value in new.items() if name != "request"}
    collect(db, write_lines(tmp_path / "a.jsonl", [old, bare]))
    engine = engine_of(history)
    assert sum(old_calls.delete_calls(engine, log.now + 1)) == 1
    sweep = sweeping.sweep(engine, links=True, text=True)
    next(sweep)
    collect(db, write_lines(tmp_path / "b.jsonl", [new]))
    list(sweep)
    assert [bool(call.prompt) for call in history.queries.calls(Filter())] == [True]
    assert_whole(db)
    assert engine.rows("SELECT name FROM notes WHERE name LIKE ? OR name LIKE ?", ("sweep%", "rewritten%")) == []


def test_a_title_that_is_given_again_during_a_sweep_is_kept_and_names_go_with_their_last_call(db, history, tmp_path):
    def name(session):
        names = SessionNames(session=session, title="Fix the till")
        reading = Reading(source=Source(key="", path=""), origin="body", calls=[], sessions=[names])
        Writer(history.store, 0, 1).add([reading])

    log = Log()
    log.usage(0, 9000, session="over")
    log.usage(0, 8000, session="going")
    log.usage(0, 7000, session="going")
    collect(db, log.write(tmp_path / "log.jsonl"))
    name("over")
    assert sum(old_calls.delete_calls(engine_of(history), log.now)) == 2
    sweep = sweeping.sweep(engine_of(history), links=False, text=True)
    for _ in range(2):  # Past its look at the titles.
        next(sweep)
    name("going")
    name("coming")
    list(sweep)
    history.store.retention.prune_history(log.now)
    names = history.queries.session_names(["over", "going", "coming"])
    assert {session: each.title for session, each in names.items()} == dict.fromkeys(
        ("going", "coming"), "Fix the till"
    )


@pytest.mark.parametrize(
    ("silence", "goes_on"), [(rewrites.ABANDONED_SECONDS, True), (rewrites.ABANDONED_SECONDS + 1, False)]
)
def test_a_sweep_that_was_taken_for_killed_deletes_nothing_more(db, history, tmp_path, silence, goes_on):
    collect(db, write_lines(tmp_path / "log.jsonl", LINES))
    engine = engine_of(history)
    list(old_calls.delete_calls(engine, MIDDLE))
    with patch("time.time", return_value=START):
        next(sweep := sweeping.sweep(engine, links=True, text=True))
    with patch("time.time", return_value=START + silence), engine.writing():
        rewrites.note_rewritten(engine, [1])
    before = row_counts(db)
    with suppress(HistoryUnreachable):
        list(sweep)
    assert (row_counts(db) != before) == goes_on


def test_a_prune_that_waits_for_a_stuck_collector_lets_the_others_by(url, tmp_path):
    collect(url, write_lines(tmp_path / "old.jsonl", LINES))
    with closing(History(url, writable=True)) as stuck, closing(History(url, writable=True)) as pruner:
        pruning = threading.Thread(target=pruner.store.retention.prune_history, args=(START + LATER,))
        with stuck.store.writing():
            pruning.start()
            until(lambda: sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            collect(url, write_lines(tmp_path / "new.jsonl", again(LINES[:5], "again")))
            assert stored_count(url) == len(LINES) + 5
        pruning.join()
    assert stored_count(url) == 5


def test_real_collectors_go_on_beside_two_prunes_and_lose_nothing(db, tmp_path):
    lines = fleet_lines(chats=8, usage=100)
    new = again(lines, "again")

    def stored(history):
        return engine_of(history).value("SELECT count(*) FROM calls WHERE ts > ?", (START + LATER,))

    collect(db, write_lines(tmp_path / "old.jsonl", lines))
    with Fleet(tmp_path, db) as fleet, closing(History(db, writable=True)) as history:
        fleet.log(new[:8])
        until(lambda: stored(history) == 8)
        sent = [8]

        def send_some():
            """It waits only for the ones before, so that these race with the step."""
            until(lambda: stored(history) >= min(sent[0], len(new)) - 4)
            fleet.log(new[sent[0] : sent[0] + 2])
            sent[0] += 2

        with closing(History(db, writable=True)) as other, before_each_step(history, send_some):
            second = threading.Thread(target=other.store.retention.prune_history, args=(lines[20]["ts"],))
            second.start()
            history.store.retention.prune_history(START + LATER)
            second.join()
        fleet.log(new[sent[0] :])
        until(lambda: stored(history) == len(new))
        assert fleet.said(".err") == [""] * len(fleet.tails)
    assert_whole(db)
    collect(tmp_path / "new.db", write_lines(tmp_path / "new.jsonl", new))
    assert row_counts(db) == row_counts(str(tmp_path / "new.db"))


@pytest.mark.parametrize(
    ("rows", "seconds", "after"),
    [
        (6, steps.STEP_SECONDS, 6),
        (6, 2 * steps.STEP_SECONDS, 3),
        (3, 0, 6),
        (6, 0, 8),
        (2, steps.LONGEST_SECONDS, 2),
        (2, steps.LONGEST_SECONDS + 0.01, 1),
        (6, 99, 1),
    ],
)
def test_a_step_takes_on_what_fits_its_time_and_grows_at_most_twofold(rows, seconds, after):
    assert steps.rows_after(rows, seconds) == after
