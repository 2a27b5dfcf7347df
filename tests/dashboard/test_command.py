import json
import os
import signal
import subprocess
import time

import pytest

from tests.dashboard.support import append, call
from tests.dashboard.terminal import CACHETOP, Terminal
from tests.server.engine import serve_page


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def piped(*arguments):
    return subprocess.run([*CACHETOP, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_pipe_is_followed_while_the_keyboard_works(scratch):
    source, sink = os.pipe()
    with Terminal([*CACHETOP, "-"], stdin=source) as terminal:
        os.close(source)
        terminal.wait_for("standard input", "not kept")
        os.write(sink, json.dumps(call(0, service="piped") | {"ts": time.time()}).encode() + b"\n")
        terminal.wait_for("piped")
        os.close(sink)
        terminal.wait_for("ended")
        terminal.press("?")
        terminal.wait_for("Help")
        terminal.press("\x1b")
        terminal.wait_for("piped")
        terminal.press("?")
        terminal.wait_for("Help")
        terminal.press("\x03")
        assert terminal.finish() == 0
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_throwaway_database_and_restores_the_terminal(log, scratch, number):
    append(log, call(0, service="seen"))
    with Terminal([*CACHETOP, str(log)]) as terminal:
        terminal.wait_for("seen")
        assert list(scratch.iterdir())
        terminal.process.send_signal(number)
        assert terminal.finish() == 128 + number
        assert "\x1b[?1049l" in terminal.raw
    assert not list(scratch.iterdir())


def test_closing_the_terminal_ends_it_and_leaves_nothing(log, scratch):
    append(log, call(0, service="seen"))
    with Terminal([*CACHETOP, str(log)]) as terminal:
        terminal.wait_for("seen")
        terminal.hang_up()
        terminal.process.send_signal(signal.SIGHUP)
        terminal.finish()
    assert not list(scratch.iterdir())


def test_the_demo_is_labelled_shows_a_miss_and_leaves_no_trace(home, scratch):
    with Terminal([*CACHETOP, "demo"], env={"PYTHONPROFILEIMPORTTIME": "1"}) as terminal:
        terminal.wait_for("simulated", "MISS", "timestamp in system[0]")
        assert " anthropic\r" not in terminal.raw
        terminal.press("q")
        assert terminal.finish() == 0
    assert not [*scratch.iterdir(), *home.iterdir()]


def test_with_no_terminal_it_prints_the_report(log):
    append(log, call(5, read=900, uncached=100))
    with serve_page("sglang:cached_tokens_total 1\nsglang:prompt_tokens_total 4\n") as engine:
        shown = piped(str(log), "--scrape", engine.url)
    assert shown.stdout.startswith(piped("report", str(log)).stdout)
    assert "Hit ratio 90.0%" in shown.stdout
    assert "sglang  hit ratio 25.0%" in shown.stdout
    assert piped("demo").stdout.startswith("Simulated traffic")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["absent.log"], "cannot read"), (["-"], "reads a pipe"), (["--scrape", "nonsense://"], "http or https")],
)
def test_a_wrong_call_is_one_line_and_no_screen(scratch, arguments, said):
    with Terminal([*CACHETOP, *arguments]) as terminal:
        assert terminal.finish() == 2
        assert said in terminal.raw
        assert terminal.raw.count("\n") == 1
    assert not list(scratch.iterdir())


def test_a_filter_typed_in_one_burst_loses_no_key(log):
    append(log, call(0, service="sc/4"), call(0, service="other"))
    with Terminal([*CACHETOP, str(log)]) as terminal:
        terminal.wait_for("2 requests")
        terminal.press("/service:sc/4\r")
        terminal.wait_for("service:sc/4", "1 request")


def test_two_dashboards_and_an_ingest_share_one_database(log, tmp_path):
    def lines(start, service):
        return [call(start + index, service=service) | {"ts": time.time()} for index in range(200)]

    db = str(tmp_path / "shared.db")
    append(log, *lines(0, "early"))
    command = [*CACHETOP, str(log), "--db", db]
    with Terminal(command) as first, Terminal(command) as second:
        first.wait_for("early")
        second.wait_for("early")
        ingest = subprocess.Popen([*CACHETOP, "ingest", str(log), "--db", db], stdout=subprocess.DEVNULL)
        append(log, *lines(200, "late"))
        first.wait_for("late")
        second.wait_for("late")
        assert ingest.wait() == 0
    assert piped("export", str(log), "--db", db).stdout == piped("export", str(log)).stdout
    assert len(piped("export", "--db", db).stdout.splitlines()) == 400
