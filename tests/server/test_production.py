"""Logs as servers really write them, end to end."""

import json
import signal
import subprocess

import pytest

from tests.server.support import append, program, run

pytestmark = pytest.mark.slow

STAMP = "2026-09-21T14:13:20.000000001Z"


def _pieces(line):
    return [line[at : at + 4096] for at in range(0, len(line), 4096)]


def kubectl(line):
    return f"[pod/bot-7d9f/bot] {STAMP} INFO exchange {line}Traceback (most recent call last):\n  File {{x}}\n"


def docker(line):
    return "".join(json.dumps({"log": piece, "stream": "stdout", "time": STAMP}) + "\n" for piece in _pieces(line))


def cri(line):
    *parts, last = _pieces(line)
    return (
        "".join(f"{STAMP} stdout P {part}\n{STAMP} stderr F retrying\n" for part in parts) + f"{STAMP} stdout F {last}"
    )


@pytest.mark.parametrize("wrap", [kubectl, docker, cri])
def test_a_pipe_that_breaks_off_anywhere(tail, bot, wrap):
    running = tail("-", "--json")
    following = wrap(bot.ask())
    for count in range(1, 4):
        rest, following = following, wrap(bot.ask(stamped=count == 3))
        running.send(rest + following[: count * 3000])
        following = following[count * 3000 :]
        running.printed(count)
    running.send(following)
    assert (running.finish(), running.warnings, running.ids) == (0, [], bot.ids)
    assert [record["outcome"] for record in running.records] == ["cold", "hit", "hit", "miss"]


@pytest.mark.parametrize("followed", ["file", "folder"])
@pytest.mark.parametrize("directives", ["create", "copytruncate", "create\ncompress"])
def test_logrotate_while_running_and_while_stopped(tail, bot, log, tmp_path, directives, followed):
    config = tmp_path / "logrotate.conf"
    config.write_text(f"{log} {{\nrotate 5\n{directives}\n}}\n")
    config.chmod(0o600), log.parent.chmod(0o700)
    rotate = [program("logrotate"), "--force", "--state", tmp_path / "logrotate.state", config]
    args = (log if followed == "file" else log.parent, "--json", "--db", tmp_path / "kept.db")

    log.write_text(bot.asks(2))
    first = tail(*args)
    first.printed(2)
    append(log, bot.ask())
    subprocess.run(rotate, check=True)
    append(log, bot.ask())
    first.printed(4)
    first.stop()

    append(log, bot.ask())
    subprocess.run(rotate, check=True)
    append(log, bot.ask())
    second = tail(*args)
    second.printed(2)
    second.stop()
    assert sorted(first.ids + second.ids) == sorted(bot.ids)
    assert first.warnings + second.warnings == []


def test_a_replayed_pipe_prints_only_what_is_new(bot, tmp_path):
    earlier = bot.asks(2)
    args = ("tail", "-", "--json", "--db", tmp_path / "kept.db")
    assert len(run(*args, stdin=earlier).stdout.splitlines()) == 2
    assert json.loads(run(*args, stdin=earlier + bot.ask()).stdout)["id"] == bot.ids[2]
    assert len(run(*args, "--since", "2020-01-01").stdout.splitlines()) == 3


def test_what_was_stored_and_never_printed_is_printed_next_time(tail, bot, log, tmp_path):
    database = tmp_path / "kept.db"
    log.write_text(bot.ask())
    first = tail(log, "--json", "--db", database)
    first.printed(1)
    append(log, bot.ask())
    first.printed(2)
    first.stop(signal.SIGKILL)
    append(log, bot.ask())
    run("ingest", log, "--db", database)
    append(log, bot.ask())
    # The kill may have come between printing the second and noting so.
    again = [json.loads(line)["id"] for line in run("tail", "-", "--json", "--db", database).stdout.splitlines()]
    assert again in (bot.ids[1:3], bot.ids[2:3])
