"""Another program's database, and a document that is rewritten whole, through formats made for the test."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from cachetop.collectors.follow.files import whole_files
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, DocumentFormat
from cachetop.domain.calls.records import Call, SessionNames, Usage
from tests.follow.logs import NOON, Tail


def call(number):
    return Call(id=str(number), usage=Usage(output=number), ts=NOON, restated=True)


def read_rows(query, context):
    while rows := query("SELECT n FROM answers WHERE n > ? ORDER BY n LIMIT 2", [context.memory.get("last", 0)]):
        context.memory["last"] = rows[-1][0]
        context.warn("no model is named")
        context.sessions.append(SessionNames(session="s", title=f"up to {rows[-1][0]}"))
        yield [call(number) for (number,) in rows]


@pytest.fixture(autouse=True)
def formats(monkeypatch):
    document = DocumentFormat("Toy", "task.json", lambda data, context: list(map(call, json.loads(data))))
    monkeypatch.setattr(whole_files, "DOCUMENTS", [document])
    monkeypatch.setattr(whole_files, "DATABASES", [DatabaseFormat("Toy", frozenset({"answers"}), read_rows, "toy*.db")])


@pytest.fixture
def program(tmp_path):
    with closing(sqlite3.connect(tmp_path / "toy.db", isolation_level=None, timeout=0)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE answers (n); INSERT INTO answers VALUES (1), (2), (3);"
        )
        yield connection


@pytest.mark.parametrize("given", ["toy.db", "."])
def test_a_database_in_use_is_followed_through_its_write_ahead_log(tmp_path, program, restarts, given):
    tail = Tail(tmp_path / given, restarts=restarts)
    assert tail.poll() == [1, 2, 3]
    program.executescript("BEGIN; INSERT INTO answers VALUES (4); COMMIT; BEGIN; INSERT INTO answers VALUES (5)")
    assert (tail.poll(), tail.poll(), tail.handed_over) == ([4], [], 4)
    (source,) = tail.sources.values()
    assert (source.formats, source.warnings, source.skipped) == (("Toy",), ("no model is named",), 0)


def test_the_program_is_not_held_up_between_pages(tmp_path, program):
    readings = Tail(tmp_path).follower.poll()
    assert next(readings).sessions == [SessionNames(session="s", title="up to 2")]
    assert program.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0


def test_a_closed_database_is_left_as_it_was_and_not_opened_again(tmp_path, program, monkeypatch):
    program.close()
    path = (tmp_path / "toy.db").rename(tmp_path / "any name?")
    os.utime(path, (NOON, NOON))
    before, tail = path.read_bytes(), Tail(optional=[path], restarts=True)
    assert tail.poll() == [1, 2, 3]
    assert (list(tmp_path.glob("any*")), path.read_bytes()) == ([path], before)
    monkeypatch.delattr(whole_files, "_connect")
    assert (tail.poll(), tail.follower.pending_bytes()) == ([], 0)


def test_a_locked_database_is_a_skip_until_it_is_free(tmp_path, program):
    program.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE")
    tail = Tail(tmp_path, live=False, restarts=True)
    assert (tail.poll(), [skip.reason for skip in tail.skips]) == (
        [],
        ["the database cannot be read: database is locked"],
    )
    program.execute("ROLLBACK")
    assert (tail.poll(), tail.skips) == ([1, 2, 3], [])


def test_a_rewritten_document_is_read_whole_each_time(tmp_path, restarts):
    path = tmp_path / "task.json"
    path.write_text("[1, 2]")
    tail = Tail(tmp_path, restarts=restarts, live=False)
    assert tail.poll() == [1, 2]
    path.write_text("[1, 2, 3")
    assert (tail.poll(), [skip.reason for skip in tail.skips]) == ([], [whole_files.HALF_WRITTEN])
    path.write_text("[1, 2, 3]")
    assert (tail.poll(), tail.skips) == ([3], [])
    assert [source.records for source in tail.sources.values()] == [3]


def test_a_change_that_leaves_the_stamp_as_it_was_is_still_seen(tmp_path):
    path = tmp_path / "task.json"
    path.write_text("[1]")
    tail, stamp = Tail(tmp_path, restarts=True, live=False), path.stat().st_mtime_ns
    tail.poll()
    path.write_text("[2]")
    os.utime(path, ns=(stamp, stamp))
    assert tail.poll() == [2]
