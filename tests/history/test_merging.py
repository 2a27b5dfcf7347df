"""`ingest other.db`."""

import pytest

from tests.core.traffic import Log, cachetop, export, timestamped_log, write_lines
from tests.history.traffic import collect, contents, contents_of_one_file, fleet_lines, of_host

pytestmark = pytest.mark.slow


def test_databases_that_overlap_merge_into_what_one_would_hold(db, tmp_path):
    lines = fleet_lines()
    for name, part in (("a", lines[::2] + of_host(lines, "b-3")), ("b", lines[1::2])):
        collect(tmp_path / f"{name}.db", write_lines(tmp_path / f"{name}.jsonl", part))
    before = (tmp_path / "a.db").read_bytes()
    done = cachetop("ingest", tmp_path / "a.db", tmp_path / "b.db", "--db", db)
    assert f"Added {len(lines)} requests" in done.stdout
    assert "Added 0 requests" in cachetop("ingest", tmp_path / "a.db", tmp_path / "b.jsonl", "--db", db).stdout
    assert contents(db) == contents_of_one_file(tmp_path, lines)
    assert "Now: 14:" in cachetop("why", "--db", db, "--service", "bot", "--where", "host=b-3").stdout
    assert (tmp_path / "a.db").read_bytes() == before


def test_verdicts_whose_text_was_pruned_and_calls_with_no_id_or_time_survive(db, tmp_path):
    line = Log().usage(5000, 0)
    del line["ts"], line["response"]["id"]
    other = tmp_path / "other.db"
    collect(other, write_lines(tmp_path / "log.jsonl", [line, line, *timestamped_log().lines]))
    cachetop("prune", "--db", other, "--older-than", "0s")
    cachetop("ingest", other, "--db", db)
    assert export("--db", db) == export("--db", other)
    assert [record["kind"] for record in export("--db", db)] == [None] * 3 + ["timestamp"] * 3


def test_with_no_db_it_merges_into_the_own_history_but_never_into_itself(tmp_path):
    other = tmp_path / "other.db"
    collect(other, timestamped_log().write(tmp_path / "log.jsonl"))
    cachetop("ingest", other, "--label", "host=laptop")
    assert len(export("--where", "host=laptop")) == 4
    assert "into itself" in cachetop("ingest", other, "--db", other).stderr
