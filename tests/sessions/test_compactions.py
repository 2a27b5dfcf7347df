"""What compacting and clearing are predicted to cost, and compaction that thrashes."""

import sqlite3
import time
from contextlib import closing

import pytest

from cachetop.domain.pricing.compacting import BREAK_SECONDS, THRASHING_RUN, THRASHING_TURNS
from cachetop.explain.compactions import LEARNT_FROM, MOST_SHIFT
from cachetop.settings import database_path
from tests.reports.support import run, run_json
from tests.sessions.transcripts import READ, WRITE_1H, Transcript

_BACK_TO_FORMAT_5 = """
DROP INDEX calls_of_agents; DROP INDEX calls_compacted; ALTER TABLE calls DROP turn_kind; DROP TABLE limits;
ALTER TABLE session_names DROP ending; ALTER TABLE session_names DROP ended_after;
ALTER TABLE session_names DROP reread_at;
DELETE FROM _sqlite_migrations WHERE name = 'agents_turns_and_limits'; PRAGMA user_version = 5
"""


def session(name, ago, opening=30_000, project="shop"):
    return Transcript(name, time.time() - ago, project).turn(opening).turn(200_000)


def compacted(name, ago, written, **options):
    return session(name, ago, **options).compact().turn(written, read=20_000)


def after_compacting(**options):
    session("now", 60, **options)
    return run_json("context", "--session", "now")["carry_on"]["after_compacting_usd"]


def costs(read, written):
    return pytest.approx(read * READ + written * WRITE_1H)


def test_with_no_history_it_is_what_public_sessions_wrote():
    assert after_compacting() == costs(18_000, 25_000)
    assert "an assumed size" in run("context")


def test_it_is_the_median_of_the_users_nearest_compactions():
    compacted("long ago", 9000, 90_000)
    for number, written in enumerate((31_000, 33_000, 35_000, 37_000, 80_000)[:LEARNT_FROM]):
        compacted(f"s{number}", 8000 - number, written)
    compacted("elsewhere", 500, 90_000, project="blog")
    assert after_compacting() == costs(20_000, 35_000)
    assert "as after 5 earlier compactions" in " ".join(run("context").split())


@pytest.mark.parametrize(("opening", "more"), [(36_000, 6000), (150_000, 30_000 * MOST_SHIFT)])
def test_a_larger_opening_comes_back_after_compacting(opening, more):
    compacted("earlier", 9000, 30_000)
    assert after_compacting(opening=opening) == costs(20_000, 30_000 + more)


def test_clearing_costs_the_opening_without_the_first_prompt():
    Transcript("s", time.time() - 60).say("word " * 4000).turn(15_000, read=20_000).turn(100_000)
    assert run_json("context")["carry_on"]["after_clearing_usd"] == costs(20_000, 10_000)
    assert "After `/clear`" in run("context")


@pytest.mark.parametrize(
    ("count", "turns", "thrashes"),
    [
        (THRASHING_RUN, THRASHING_TURNS, True),
        (THRASHING_RUN, THRASHING_TURNS + 1, False),
        (THRASHING_RUN - 1, 1, False),
    ],
)
def test_compactions_that_follow_hard_on_each_other_are_flagged(count, turns, thrashes):
    log = session("abcdef12-3456", 900)
    for _ in range(count):
        log.compact().turn(45_000, read=20_000)
        for _ in range(turns - 1):
            log.turn(500)
    warnings = " ".join(run_json("report")["warnings"])
    assert ("thrashes in session abcdef12: Claude Code compacted 3 times in 21 turns" in warnings) == thrashes
    assert ("autoCompactWindow" in warnings) == thrashes
    assert ["thrashes" in run(*line.split()) for line in ("context", "context --all", "whatif")] == [thrashes] * 3


@pytest.mark.parametrize(("pause", "thrashes"), [(BREAK_SECONDS - 5, True), (BREAK_SECONDS, False)])
def test_compacting_before_each_break_is_no_thrashing(pause, thrashes):
    log = session("s", 20_000)
    for _ in range(THRASHING_RUN):
        log.compact().wait(pause).turn(45_000, read=0)
    assert ("thrashes" in run("context")) == thrashes


@pytest.mark.slow
def test_compactions_from_before_the_upgrade_are_learnt_from():
    compacted("earlier", 9000, 60_000)
    run("ingest")
    with closing(sqlite3.connect(database_path())) as db:
        db.executescript(_BACK_TO_FORMAT_5)
    assert after_compacting() == costs(20_000, 60_000)
