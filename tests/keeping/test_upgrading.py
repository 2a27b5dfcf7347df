"""Format 4 gathers the text that earlier formats scattered. Another's database is merged without being touched.

`3-text.sql` is what format 3 stored of `transcript`, and of two turns of `with_parameters`: pruned, hashed and kept.
"""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from cachetop.history.engines.postgres_schema import MIGRATIONS
from tests.core.test_released import RELEASED, exported_then
from tests.core.traffic import Log, cachetop, export, prose, write_lines
from tests.history.servers import sql
from tests.keeping.markers import everything_in, readable
from tests.keeping.records import LOGS

pytestmark = pytest.mark.slow

THEN = exported_then("3-text.jsonl")
WORDS = ("compacting", "keptvariable", "cachekey", "src/a.py", "fix-ann", "Fix the cart", "./secret")


def with_parameters(name, start):
    """Three turns. The second changes the cache key, and the third is a hit."""
    log = Log()
    log.now += start
    for key in "122":
        edits = {"edits": [{"type": "compact_20260112", "instructions": f"{name} compacting"}]}
        fields = {"context_management": edits, "prompt": {"variables": {"name": f"{name}variable"}}}
        said = [("system", prose(name, 4000)), ("user", "Hi")]
        cached = 3968 * (len(log.lines) == 2)
        log.openai(said, 4010, cached, fields=fields | {"prompt_cache_key": f"{name} cachekey {key}"}, service=name)
        log.lines[-1]["response"]["id"] = f"{name}{len(log.lines)}"
    return log.lines


def transcript():
    return LOGS["claude code at work"]


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(path := tmp_path / "old/old.db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL;" + (RELEASED / "3-text.sql").read_text())
    return path


@pytest.fixture
def old_server(old, url):
    with closing(sqlite3.connect(old)) as dump, psycopg.connect(url) as server:
        server.execute(f"SET search_path = cachetop; {MIGRATIONS[2]}; {MIGRATIONS[3]}")
        for table in ("calls", "call_keys", "links", "blocks", "rollups", "notes", "sources", "session_names"):
            rows = dump.execute(f"SELECT * FROM {table}")
            names = ", ".join(f'"{column[0]}"' for column in rows.description)
            with server.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        server.execute("ANALYZE")
    return url


def words_in(data):
    return [word for word in WORDS if word.encode() in data]


def outside_blocks(db):
    tables = ("calls", "sources", "session_names", "links")
    if "://" in str(db):
        rows = [row for table in tables for row in sql(db, f"TABLE cachetop.{table}")]
        rows += sql(db, "SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats")
    else:
        with closing(sqlite3.connect(db)) as connection:
            rows = [row for table in tables for row in connection.execute(f"SELECT * FROM {table}")]
    return b"\n".join(readable(value) for row in rows for value in row)


@pytest.mark.parametrize("fixture", ["old", "old_server"])
def test_the_text_moves_to_one_place_and_everything_else_stays(fixture, request):
    db = request.getfixturevalue(fixture)
    assert words_in(outside_blocks(db)) == list(WORDS)
    assert (export("--db", db), words_in(outside_blocks(db))) == (THEN, [])
    for _ in ("as a reader finds it", "once a collector has judged it again"):
        context = cachetop("context", "--session", "s1", "--db", db).stdout
        assert [words in context for words in ("Fix the cart", "Read src/a.py")] == [True, True]
        assert "kept cachekey 2" in cachetop("why", "--id", "kept2", "--db", db).stdout
        assert "cachekey" not in cachetop("why", "--id", "pruned2", "--db", db).stdout
        cachetop("ingest", "--db", db)
        assert export("--db", db) == THEN


def test_what_had_been_pruned_or_was_never_to_be_kept_is_in_no_file(old):
    export("--db", old)
    stored = everything_in(old.parent)
    assert [word in stored for word in (b"kept compacting", b"pruned compacting", b"hashedvariable")] == [
        True,
        False,
        False,
    ]
    cachetop("prune", "--older-than", "0s", "--db", old)
    assert words_in(everything_in(old.parent)) == []


def test_moved_text_expires(old, monkeypatch):
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "1")
    cachetop("ingest", "--db", old)
    with closing(sqlite3.connect(old)) as connection:
        assert connection.execute("SELECT count(*) FROM blocks WHERE kept_until IS NULL").fetchall() == [(0,)]


@pytest.mark.parametrize(("name", "start", "keep_text"), [("kept", 10_000, "1"), ("hashed", 5000, "0")])
def test_a_parameter_is_equal_to_itself_across_the_upgrade(old, tmp_path, monkeypatch, name, start, keep_text):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    cachetop("ingest", write_lines(tmp_path / "next.jsonl", with_parameters(name, start)[2:]), "--db", old)
    with closing(sqlite3.connect(old)) as connection:
        query = "SELECT json_extract(facts, '$.prompt.params'), against FROM calls WHERE id IN (?, ?) ORDER BY id"
        before, after = connection.execute(query, (f"{name}2", f"{name}3")).fetchall()
    assert after == (before[0], f"{name}2")


@pytest.mark.parametrize("is_in_use", [False, True])
def test_merging_leaves_the_other_database_as_it_was(old, db, is_in_use):
    with closing(sqlite3.connect(old)) as owner:
        owner.execute("SELECT count(*) FROM calls") if is_in_use else owner.close()
        before = old.read_bytes(), sorted(old.parent.iterdir())
        assert f"Added {len(THEN)} requests" in cachetop("ingest", old, "--db", db).stdout
        assert (old.read_bytes(), sorted(old.parent.iterdir())) == before
    assert "kept cachekey 2" in cachetop("why", "--id", "kept2", "--db", db).stdout


@pytest.mark.parametrize("keep_text", "10")
def test_merging_obeys_keep_text(old, home, monkeypatch, keep_text):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    cachetop("ingest", old)
    stored = everything_in(home / "cachetop")
    assert [word in stored for word in (b"lantern", b"cachekey", b"src/a.py", b"Fix the cart")] == [
        keep_text == "1"
    ] * 4
    assert [record["cause"] for record in export()] == [record["cause"] for record in THEN]
