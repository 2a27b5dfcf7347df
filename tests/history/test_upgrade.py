"""What earlier releases stored opens whole, loses its credentials, and is judged by today's rules."""

import re
import shutil
import sqlite3
import time
from contextlib import closing
from unittest.mock import patch

import psycopg
import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import glance_at_traffic, open_traffic
from cachetop.collectors.follow.framing.cursor import with_cursor
from cachetop.history.engines.postgres_schema import MIGRATIONS
from cachetop.history.opening import History
from cachetop.history.tables.texts import unpacked
from cachetop.ingest import rejudging
from cachetop.settings import spool_path
from tests.core.test_released import RELEASED, exported_then
from tests.core.traffic import cachetop, export, report, write_lines
from tests.formats.agent_logs import PI_SESSION, pi_answer
from tests.formats.logs import NOON
from tests.history.traffic import collect, contents, fleet_lines

pytestmark = pytest.mark.slow


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A transcript with three lines of totals, two Gemini calls with keys in their tools, and two pruned calls."""
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "99999")
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as connection:
        connection.executescript((RELEASED / "1-faults.sql").read_text())
    return path


def stored_texts(path):
    with closing(sqlite3.connect(path)) as connection:
        return [data for (data,) in connection.execute("SELECT data FROM blocks WHERE data IS NOT NULL")]


def test_the_migration_clears_credentials_and_keeps_the_rest(old, monkeypatch):
    secrets = [data for data in stored_texts(old) if b"SECRET" in unpacked(data)]
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "0")
    assert len(export("--db", old)) == 10
    texts = b"".join(map(unpacked, stored_texts(old)))
    assert (len(secrets), b"SECRET" in texts, b"lantern" in texts, b'"notes"' in texts) == (2, False, True, True)
    assert not any(data in old.read_bytes() for data in secrets)
    assert "14:32:01" in cachetop("why", "--db", old, "--id", "gem1", "--markdown").stdout
    assert [group["key"] for group in report("--db", old, "--by", "tenant")["groups"]] == [None, "acme"]


def test_the_next_collector_drops_phantoms_and_judges_again(old):
    before = {record["id"]: record for record in export("--db", old)}
    with glance_at_traffic(Selection((str(RELEASED / "spool-1.jsonl"),), old)) as traffic:
        assert traffic.is_partial
    assert "Added 0 requests" in cachetop("ingest", "--db", old).stdout
    after = {record["id"]: record for record in export("--db", old)}
    assert [record["model"] for name, record in before.items() if name not in after] == [None] * 3
    assert (before["msg_agent2"]["cause"], after["msg_agent2"]["cause"]) == ("model_changed", "unexplained")
    assert (after["gem1"]["against"], after["msg_pruned1"]) == ("gem0", before["msg_pruned1"])
    assert report("--db", old)["totals"]["read_tokens"] == 30_000


@pytest.mark.parametrize("pruned", [False, True])
def test_agents_logs_are_read_again_unless_requests_were_deleted(old, tmp_path, pruned):
    usage = {"input_tokens": 3, "cache_creation_input_tokens": 30_000, "output_tokens": 50}
    line = {"type": "assistant", "parentUuid": None, "sessionId": "s1", "cwd": "/dev/store", "version": "2.1.358"}
    lines = [
        line | {"timestamp": "2026-12-01T09:00:00Z", "message": {"id": name, "usage": usage}}
        for name in ("msg_agent0", "msg_passed_over")
    ]
    transcript = write_lines(tmp_path / "s1.jsonl", lines)
    cachetop("ingest", transcript, "--db", tmp_path / "read.db")
    with closing(sqlite3.connect(old)) as connection, connection:
        connection.execute("ATTACH ? AS other", (str(tmp_path / "read.db"),))
        connection.execute("INSERT INTO sources SELECT key, state, position FROM other.sources")
        connection.execute("DELETE FROM calls WHERE id = 'gem0' AND ?", (pruned,))
    after = {record["id"]: record for record in export(transcript, "--db", old)}
    assert (len(after), "msg_passed_over" in after) == ((6, False) if pruned else (8, True))
    known = after["msg_agent0"]["service"], after["msg_agent0"]["labels"]
    assert known == (("shop", {}) if pruned else ("store", {"release": "2.1.358"}))


def test_a_session_that_is_read_again_does_not_bring_deleted_requests_back(db, tmp_path):
    path = write_lines(tmp_path / "s1.jsonl", [PI_SESSION, pi_answer(0), pi_answer(600)])
    collect(db, path)
    with closing(History(db, writable=True)) as history:
        history.store.retention.prune_history(NOON + 300)
        with history.store.writing():
            history.store.write_note("rules", 3)
            (source,) = history.store.sources.all().values()
            history.store.sources.save([(with_cursor(source, memory={"pi": {}}), None)])
    collect(db, write_lines(path, [pi_answer(900)], "a"))
    assert [each["ts"][11:16] for each in export("--db", db)] == ["12:10", "12:15"]


def test_a_log_that_gave_no_call_is_read_again_by_the_new_readers(db, tmp_path):
    known, unknown = (
        write_lines(tmp_path / f"{name}.jsonl", [PI_SESSION, pi_answer(at)]) for at, name in enumerate("ab")
    )
    collect(db, known)
    with patch("cachetop.collectors.follow.framing.extractor.read_record", return_value=None):
        collect(db, known, unknown)
    with closing(History(db, writable=True)) as history, history.store.writing():
        history.store.write_note("rules", 3)
    assert len(export("--db", db)) == 1
    assert len(export(known, unknown, "--db", db)) == 2


def test_the_first_collector_fixes_how_long_old_text_is_kept(old, monkeypatch):
    cachetop("ingest", "--db", old)
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "0")
    cachetop("ingest", "--db", old)
    assert stored_texts(old)
    with closing(History(str(old), writable=True)) as history:
        history.store.retention.expire_text(time.time() + 100_001 * 86_400)
    assert stored_texts(old) == []


def test_merging_an_old_database_leaves_its_phantoms_behind(old, db):
    assert "Added 7 requests" in cachetop("ingest", old, "--db", db).stdout


def test_judging_again_shows_its_progress_and_resumes_with_the_logs_gone(db, tmp_path):
    collect(db, path := write_lines(tmp_path / "log.jsonl", fleet_lines()))
    path.unlink()
    right = contents(db)
    with closing(History(db, writable=True)) as history, history.store.writing():
        history.store.write_note("rules", 1)
        history.queries._engine.change("UPDATE calls SET against = 'nobody', entry = 0")
    progress = []
    with patch.object(rejudging, "PAGE", 50):
        with open_traffic(Selection(db=db), keep=True) as traffic:
            progress.append(next(traffic.collector.collect()).rejudged)
        assert contents(db) != right
        with open_traffic(Selection(db=db), keep=True) as traffic:
            progress += [commit.rejudged for commit in traffic.collector.collect()]
    assert (progress, contents(db)) == ([(50, 156), (50, 106), (100, 106), (106, 106)], right)


def test_format_2_in_postgresql_is_migrated_by_its_owner_and_opens_whole(url, monkeypatch):
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "99999")
    with closing(sqlite3.connect(":memory:")) as dump, psycopg.connect(url) as server:
        dump.executescript((RELEASED / "2.sql").read_text())
        server.execute(f"SET search_path = cachetop; {MIGRATIONS[2]}")
        for table in ("calls", "call_keys", "links", "blocks", "rollups", "notes"):
            rows = dump.execute(f"SELECT * FROM {table}")
            names = ", ".join(f'"{column[0]}"' for column in rows.description)
            with server.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        server.execute("CREATE ROLE early_reader LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA cachetop TO early_reader")
        server.execute("GRANT SELECT ON ALL TABLES IN SCHEMA cachetop TO early_reader")
    as_reader = re.sub("//[^@/]*@", "//early_reader:x@", url)
    assert "has yet to be brought up to date" in cachetop("export", "--db", as_reader).stderr
    then = exported_then("2.jsonl")
    assert export("--db", url) == export("--db", as_reader) == then
    assert "holds 4." in cachetop("ingest", "--db", url).stdout
    assert "14:32:41" in cachetop("why", "--db", as_reader, "--id", "msg_turn2").stdout


@pytest.mark.parametrize(("name", "kind"), [("spool-1.jsonl", "timestamp"), ("spool-1-no-text.jsonl", None)])
def test_a_released_spool_opens_whole(name, kind):
    spool_path().mkdir(parents=True)
    shutil.copy(RELEASED / name, spool_path())
    first, second = export()
    assert (first["service"], first["outcome"], first["write_tokens"]) == ("bot", "cold", second["write_tokens"])
    assert (second["cause"], second["kind"], second["path"]) == ("system_changed", kind, "system[0].text")
