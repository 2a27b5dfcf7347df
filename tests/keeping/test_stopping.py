"""A signal ends `tail` once what came before it is stored, or says what is left."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from cachetop.collectors.scratch import scratch_folder
from tests.core.traffic import cachetop, command, export
from tests.history.servers import until
from tests.keeping.support import lines
from tests.server.support import append

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_lines_written_just_before_a_signal_are_stored_and_printed(tail, log, db, number):
    append(log, lines("early", 1))
    running = tail(log.parent, "--db", db, "--json")
    running.printed(1)
    running.process.send_signal(signal.SIGSTOP)
    append(log, lines("late", 2500))
    append(log.with_name("new.log"), lines("new", 2500))
    running.process.send_signal(number)
    assert (running.stop(signal.SIGCONT), len(export("--db", db)), len(running.lines)) == (0, 5001, 5001)


def test_a_pipe_that_stays_open_is_drained(tail, db):
    running = tail("-", "--db", db)
    running.send(lines("early", 1))
    running.printed(1)
    running.send(lines("late", 5000))
    running.process.terminate()
    assert (running.process.wait(60), len(export("--db", db))) == (0, 5001)


def test_without_a_database_the_last_lines_are_still_printed(tail, log):
    append(log, lines("early", 1))
    running = tail(log)
    running.printed(1)
    append(log, lines("late", 500))
    assert (running.stop(), len(running.lines)) == (0, 501)


def test_when_the_time_is_up_it_says_what_is_left_and_the_next_start_stores_it(tail, log, tmp_path):
    append(log, lines("early", 1))
    running = tail(log, "--db", db := tmp_path / "busy.db")
    running.printed(1)
    with closing(sqlite3.connect(db)) as other:
        other.execute("BEGIN IMMEDIATE")
        append(log, late := lines("late", 5))
        assert running.stop() == 1
    assert f"stopped with up to {len(late)}B of the logs unread" in running.warnings[-1]
    assert len(export(log, "--db", db)) == 6


def test_a_killed_command_leaves_no_throwaway_database(log, scratch_temp):
    append(log, lines("a", 1))
    with subprocess.Popen(command("tail", log), stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        assert any(scratch_temp.glob("*/throwaway.db"))
        running.kill()
    until(lambda: not any(scratch_temp.iterdir()))


def test_after_a_power_cut_the_next_command_removes_it_and_no_other(scratch_temp):
    (left := scratch_temp / "cachetop-run-0123").mkdir()
    (left / "throwaway.db").touch()
    (others := scratch_temp / "cachetop-notes").mkdir()
    with scratch_folder(scratch_temp) as in_use:
        left.mkdir()
        cachetop("report")
        assert set(scratch_temp.iterdir()) == {in_use, others}
