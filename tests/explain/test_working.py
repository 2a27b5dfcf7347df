"""A post-mortem shows the judge's own working, whatever else the history holds and however it is indexed."""

import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from cachetop.app.cli import cachetop
from tests.core.traffic import Log, prose, request, turns
from tests.explain.support import flowed, output


def why(log, tmp_path, *statements):
    """The post-mortem of the log's last call, from a database that is only read after these statements."""
    db = tmp_path / "history.db"
    output("ingest", log, "--db", db)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(";".join(statements))
    return flowed(CliRunner().invoke(cachetop, ["why", "--db", db, "--id", log.lines[-1]["response"]["id"]]).stdout)


OF_ANOTHER_RELEASE = ("UPDATE call_keys SET key = ~key", "UPDATE notes SET value = 1 WHERE name = 'rules'")


def test_the_idle_time_is_that_of_the_thread_and_not_of_a_stranger_with_the_same_system_prompt(tmp_path):
    log = Log()
    del log.send(request(turns(1, tokens=9000)), session="ours")["request"]
    log.send(request("Hello"), after=405, session="theirs")
    log.send(request(turns(2, tokens=9000)), after=15, session="ours")
    shown = why(log, tmp_path)
    assert "Idling past the TTL" in shown
    assert "7m" in shown
    assert "15s" not in shown


def test_the_ttl_is_that_of_the_prompt_which_the_call_continues(tmp_path):
    log = Log()
    log.usage(0, 30_000, session="s")
    log.usage(30_000, 1000, session="s")
    log.usage(0, 4000, write_1h=4000, session="s")
    log.usage(0, 32_000, session="s", after=400)
    shown = why(log, tmp_path)
    assert "Idling past the TTL" in shown
    assert " 5m " in shown.partition("idle since last use")[2].partition("Fix")[0]


@pytest.mark.parametrize("statements", [(), OF_ANOTHER_RELEASE])
def test_a_ttl_that_was_written_some_turns_before_needs_no_index(statements, tmp_path):
    log = Log()
    log.usage(0, 30_000, write_1h=30_000, session="s")
    log.usage(30_000, 0, session="s")
    log.usage(0, 30_000, write_1h=30_000, session="s", after=9000)
    assert " 1h " in why(log, tmp_path, *statements).partition("idle since last use")[2].partition("Fix")[0]


@pytest.mark.parametrize("statements", [("DELETE FROM call_keys",), OF_ANOTHER_RELEASE])
def test_the_diff_starts_from_the_stored_baseline(statements, tmp_path):
    log = Log()
    for turn, tone in enumerate(("kind", "kind", "brief"), 1):
        log.send(request(turns(turn), f"Be {tone}. {prose('system', 3000)}"))
    (tmp_path / "sound").mkdir()
    shown = why(log, tmp_path, *statements)
    assert "was Be kind." in shown
    assert shown == why(log, tmp_path / "sound")


def test_a_change_that_an_earlier_release_blamed_is_shown_though_the_requests_are_strangers_today(tmp_path):
    log = Log()
    first = log.send(request("Hello", f"Sell. {prose('one', 3000)}"))["response"]["id"]
    log.send(request("Hi", f"Teach. {prose('another', 3000)}"))
    blamed = f"outcome = 'miss', cause = 'system_changed', path = 'system[0].text', lost = 3000, against = '{first}'"
    assert "was Sell." in why(log, tmp_path, f"UPDATE calls SET {blamed} WHERE id != '{first}'", *OF_ANOTHER_RELEASE)
