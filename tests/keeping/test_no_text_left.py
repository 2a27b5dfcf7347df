"""A marker in any string of any record, names apart, goes wherever text goes."""

import json
import shutil
from functools import cache
from itertools import product

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from cachetop.app.cli import cachetop
from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.settings import home
from tests.core.traffic import write_lines
from tests.history.servers import sql
from tests.keeping.markers import everything_in, harmless, markers_in, planted, readable, strings_of
from tests.keeping.records import EXCHANGES, LOGS

SPACES = st.sampled_from(["", " "])


def run(*arguments):
    done = CliRunner().invoke(cachetop, list(map(str, arguments)))
    assert "internal error" not in done.output
    return done


@cache
def choices(name):
    paths = list(strings_of(LOGS[name]))
    return harmless(LOGS[name], paths), paths


def marked(name, data):
    """Every string that can bear a marker has one, and so have some of those that make a record unreadable."""
    safe, every = choices(name)
    paths = list(dict.fromkeys([*safe, *(data.draw(st.lists(st.sampled_from(every), max_size=2)) if every else ())]))
    return planted(LOGS[name], paths, data.draw(SPACES)), paths


def left(paths, stored):
    return [paths[number] for number in sorted(markers_in(stored))]


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
@settings(max_examples=6)
@given(data=st.data())
def test_none_is_left_after_pruning_and_none_is_stored_without_text(name, data, tmp_path, monkeypatch):
    log, paths = marked(name, data)
    for keep_text in "10":
        shutil.rmtree(home(), ignore_errors=True)
        monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
        run("ingest", write_lines(tmp_path / "log.jsonl", log))
        if keep_text == "1":
            assert run("prune", "--older-than", "0s").exit_code == 0
        assert left(paths, everything_in(home())) == []


@pytest.mark.parametrize("name", ["bodies of each API", "claude code at work", "codex at work"])
def test_the_search_finds_what_is_kept(name, tmp_path):
    paths = choices(name)[0]
    run("ingest", write_lines(tmp_path / "log.jsonl", planted(LOGS[name], paths, " ")))
    assert len(left(paths, everything_in(home()))) >= 2


@pytest.mark.parametrize("keep_text", "10")
@pytest.mark.parametrize("space", ["", " "])
def test_none_is_left_by_the_hook(keep_text, space, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    of_the_bill = ("type", "object", "stopReason")  # The server's own words.
    paths = [path for path in choices("bodies of each API")[0] if path[1:] not in product(["response"], of_the_bill)]
    recorder = Recorder.of_host()
    for line in planted(EXCHANGES, paths, space):
        bodies = {name: json.dumps(line[name]).encode() for name in ("request", "response")}
        recorder.record(Exchange(url=line["url"], status=200, **bodies))
    if keep_text == "1":
        assert left(paths, everything_in(home()))
        assert "of 5 requests" in run("prune", "--older-than", "0s").output
    assert left(paths, everything_in(home())) == []


@pytest.mark.slow
@pytest.mark.parametrize("space", ["", " "])
def test_a_viewer_finds_none_even_where_agents_share_their_text(url, space, tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_SHARE_AGENT_TEXT", "1")
    for number, name in enumerate(LOGS):
        write_lines(tmp_path / f"{number}.jsonl", planted(LOGS[name], choices(name)[0], space))
    run("ingest", *tmp_path.glob("*.jsonl"), "--db", url)
    role = f"viewer_{url.rpartition('/')[2]}"
    sql(url, f"CREATE ROLE {role} LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA cachetop TO {role}; ANALYZE")
    sql(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA cachetop TO {role}; REVOKE SELECT ON cachetop.blocks FROM {role}")
    viewer = url.replace("admin@", f"{role}:x@")

    def seen_by(user):
        tables = sql(user, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'cachetop'")
        rows = [row for (table,) in tables for row in sql(user, f"SELECT * FROM cachetop.{table}")]
        rows += sql(user, "SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats")
        commands = ("report --by session", "context --session s1", "why", "doctor", "export")
        printed = [run(*command.split(), "--db", user).output for command in commands]
        return markers_in(b"\n".join(map(readable, [*printed, *(value for row in rows for value in row)])))

    assert (seen_by(viewer), bool(seen_by(url))) == (set(), True)
    assert "zqx" in run("report", "--by", "session", "--db", url).output


@pytest.mark.slow
def test_an_agents_file_names_reach_no_server_by_default(url, tmp_path):
    for number, name in enumerate(name for name in LOGS if name.endswith("at work")):
        write_lines(tmp_path / f"{number}.jsonl", planted(LOGS[name], choices(name)[0], ""))
    assert run("ingest", *tmp_path.glob("*.jsonl"), "--db", url).exit_code == 0
    rows = [row for table in ("calls", "sources", "session_names") for row in sql(url, f"TABLE cachetop.{table}")]
    assert len(rows) >= 20
    assert not markers_in(b"\n".join(readable(value) for row in rows for value in row))
    assert not sql(url, "TABLE cachetop.blocks")
