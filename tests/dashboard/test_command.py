import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.core.traffic import BOUND_BY_MODES, cachetop
from tests.dashboard.support import append, call
from tests.dashboard.terminal import CACHETOP, Terminal
from tests.server.engine import serve_page

pytestmark = pytest.mark.slow


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def piped(*arguments):
    return subprocess.run([*CACHETOP, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_copy_of_a_read_only_database_is_not_called_live(scratch, tmp_path):
    (folder := tmp_path / "backup").mkdir()
    line = json.dumps(call(0, service="saved") | {"ts": time.time()})
    cachetop("ingest", "-", "--db", folder / "old.db", input=f"{line}\n")
    folder.chmod(0o555)
    with Terminal([*BOUND_BY_MODES, *CACHETOP, "--db", str(folder / "old.db")]) as terminal:
        terminal.wait_for("saved", "ended")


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


CRASH = """
import os

from cachetop.app.cli import main
from cachetop.app.dashboard.screens.postmortem import PostmortemScreen

def crash(self):
    prompt = repr(self.post.steps)
    message = "a bug" if os.environ["CACHETOP_DEBUG"] else prompt
    raise RuntimeError(message) if "Current time" in prompt else ValueError("the test has no prompt to show")

PostmortemScreen.action_hex = crash
main()
"""


@pytest.mark.parametrize("debug", ["", "1"])
def test_a_crash_prints_no_prompt_text(demo_db, debug):
    command = [sys.executable, "-c", CRASH, "--db", str(demo_db), "--service", "support-bot"]
    with Terminal(command, env={"CACHETOP_DEBUG": debug}) as terminal:
        terminal.wait_for("Time▾")
        terminal.press("3")
        terminal.wait_for("timestamp in system[0]  support-bot")
        terminal.press("\r")
        terminal.wait_for("Post-mortem", "Current time")
        terminal.press("x")
        assert terminal.finish() == (1 if debug else 2)
    printed = terminal.raw.rpartition("\x1b[?1049l")[2]
    assert ("RuntimeError: a bug" if debug else "internal error (RuntimeError at <string>:") in printed
    assert not any(words in printed for words in ("Current time", "support assistant", "Step(", "locals"))


FAILING_QUERY = """
import threading

from cachetop.app.cli import main
from cachetop.history.reading.queries import Queries

def totals(*arguments, real=Queries.totals):
    if threading.current_thread() is threading.main_thread():  # The first frame.
        return real(*arguments)
    raise KeyError("words of a prompt")

Queries.totals = totals
main()
"""


@pytest.mark.parametrize(("debug", "more"), [("", "CACHETOP_DEBUG=1 shows more"), ("1", "words of a prompt")])
def test_a_bug_in_a_query_is_a_notice_with_its_message_only_on_request(demo_db, debug, more):
    command = [sys.executable, "-c", FAILING_QUERY, "--db", str(demo_db)]
    with Terminal(command, env={"CACHETOP_DEBUG": debug}) as terminal:
        terminal.wait_for("Time▾")
        terminal.press("w")
        terminal.wait_for("! internal error (KeyError at <string>:", more)
        assert ("words of a prompt" in terminal.raw) == bool(debug)
        terminal.press("q")
        assert terminal.finish() == 0
    assert debug or "words of a prompt" not in terminal.raw


def test_a_prefix_about_to_expire_notifies_the_desktop_in_plain_text(log):
    append(log, call(0, write=150_000, session="long\x1b]0;read") | {"ts": time.time() - 275})
    with Terminal([*CACHETOP, str(log)], env={"TMUX": "", "TERM": "xterm-kitty"}) as terminal:
        terminal.wait_for("at risk")
        terminal.press("B")
        terminal.wait_for("\x1b]99;;cachetop: Desktop notifications are on.\x1b\\", "$0.36 at risk.\x1b\\")
        assert "\x1b]0;" not in terminal.raw
