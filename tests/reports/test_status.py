"""`cachetop status`, on Claude Code's transcripts."""

import json
import os
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.explain.status import status
from cachetop.history.reading.filters import Filter
from cachetop.settings import database_path
from tests.core.traffic import START, Log, cachetop, command, write_lines

pytestmark = pytest.mark.slow


def session(name, now, *turns, title=None, agent=None):
    """Each turn is how long ago it was, what it read and wrote, and its model if that is not the usual one."""
    lines = []
    for ago, read, write, *model in turns:
        answer = Log().usage(read, write, model=model[0] if model else "claude-opus-5-5")["response"]
        stamp = datetime.fromtimestamp(now - ago, UTC).isoformat()
        line = {"type": "assistant", "parentUuid": None, "timestamp": stamp, "cwd": f"/src/{name}"}
        subagent = {"isSidechain": True, "agentId": agent} if agent else {}
        lines.append(line | subagent | {"message": answer | {"id": f"msg_{name}_{agent}_{ago}"}})
    lines += [{"type": "ai-title", "aiTitle": title}] if title else []
    folder = Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", name, *([name, "subagents"] if agent else []))
    folder.mkdir(parents=True, exist_ok=True)
    write_lines(
        folder / (f"agent-{agent}.jsonl" if agent else f"{name}.jsonl"), [each | {"sessionId": name} for each in lines]
    )


def status_at(now, **chosen):
    with read_traffic(Selection()) as traffic:
        return status(traffic.queries, Filter(**chosen), now)


def test_the_countdown_is_that_of_the_sessions_own_latest_turn():
    session("api", START, (100, 0, 50_000), (40, 50_000, 1000))
    session("api", START, (5, 0, 9000), agent="explore")
    found = status_at(START).session
    assert (found.seconds_left, found.turn.read) == (260, 50_000)
    assert status_at(START + 400).session.seconds_left == 0


def test_only_other_sessions_that_are_about_to_go_cold_are_named():
    for name, ago in (("mine", 290), ("soon", 270), ("later", 200), ("warm", 60), ("cold", 400)):
        session(name, START, (ago, 0, 50_000), title=name.capitalize())
    session("warm", START, (280, 0, 9000), agent="explore")
    found = status_at(START, session="mine")
    assert [(each.title, each.seconds_left) for each in found.going_cold] == [("Soon", 30), ("Later", 100)]


@pytest.fixture
def two_sessions():
    now = time.time()
    session("api", now, (60, 0, 50_000), (30, 0, 51_000, "claude-sonnet-4-6"), title="Fix \x1b[2J it")
    session("docs", now, (4000, 0, 80_000))


def test_one_line(two_sessions):
    shown = cachetop("status", input="").stdout
    assert re.fullmatch(r"warm \d:\d\d, \$0\.18 at risk · miss \d+[sm] ago: model changed \(\$0\.17\)\n", shown)


def test_claude_codes_json_picks_the_session(two_sessions):
    sent = json.dumps({"session_id": "docs", "cwd": "/src/docs"}, indent=2)
    assert re.fullmatch(r"cold for 1h, ~\$0\.\d\d to rewarm\n", cachetop("status", input=sent).stdout)
    result = json.loads(cachetop("status", "--json", input=sent).stdout)
    assert (result["session"], result["seconds_left"], result["last_miss"], result["partial"]) == (
        "docs",
        0,
        None,
        False,
    )
    assert cachetop("status", input='{"session_id": "new"}').stdout == "no requests yet\n"


@pytest.mark.parametrize("sent", ["[1]", "not json", '{"session_id": 7}', "[" * 50_000], ids=range(4))
def test_other_input_is_ignored(two_sessions, sent):
    assert cachetop("status", input=sent).stdout.startswith("warm ")


def test_it_waits_for_neither_an_open_pipe_nor_a_lock(two_sessions):
    cachetop("ingest")
    session("new", time.time(), (1, 0, 9000))
    with closing(sqlite3.connect(database_path(), isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with subprocess.Popen(command("status", "--json"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            result = json.loads(process.stdout.read())
    assert (result["session"], result["partial"]) == ("api", True)
    assert result["line"].endswith(" · still reading")
