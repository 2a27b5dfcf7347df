"""`cachetop guard`, as Claude Code runs it."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from cachetop.app.guarding import GRACE_SECONDS, reason_to_hold
from cachetop.collectors.formats.agents.claude_code import ends
from cachetop.settings import home
from tests.core.traffic import START, command
from tests.reports.support import run
from tests.sessions.transcripts import Transcript, usage


def large(now=START, ttl="1h", name="s"):
    """200,100 tokens, which cost $1.60 to write for an hour."""
    return Transcript(name, now).say("Hello").turn(30_000, ttl=ttl).say("Go on").turn(170_000, ttl=ttl)


def sent(log, prompt="Go on", **more):
    facts = {"hook_event_name": "UserPromptSubmit", "session_id": log.session, "transcript_path": str(log.path)}
    return facts | {"prompt": prompt} | more


def reason(log, idle=7200, **more):
    return reason_to_hold(sent(log, **more), log.now + idle)


def test_a_cold_prompt_is_held_once_with_its_price_and_the_choices():
    log = large()
    assert reason(log).splitlines() == [
        "cachetop held this prompt once. After 2h idle the cache is cold, so it would write 200k tokens again: "
        "~$1.60 on claude-opus-5-6.",
        "  /clear first: ~$0.24, without this conversation.",
        "  /compact first: ~$1.42, with a summary of it. That pays at once.",
        "To go on as you are, send it again.",
    ]
    assert reason(log, prompt="Other words") is None
    assert reason(log.wait(7200).say("Go on").turn(200_200, read=0)), "the next break is another matter"


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
def test_the_ttl_is_that_of_the_sessions_own_last_write(ttl, seconds):
    log = large(ttl=ttl).answer(usage(200_000, 0))
    log.line("assistant", isSidechain=True, message={"id": "msg_side", "usage": usage(0, 9000, ttl="5m")})
    assert reason(log, seconds + GRACE_SECONDS) is None
    assert reason(log, seconds + GRACE_SECONDS + 1)


@pytest.mark.parametrize(("setting", "is_held"), [("1.60", True), ("1.61", False)])
def test_the_amount_is_a_setting(setting, is_held):
    home().mkdir()
    (home() / "settings.toml").write_text(f"guard_dollars = {setting}")
    assert bool(reason(large())) == is_held


@pytest.mark.parametrize(("tokens", "is_held"), [(62_400, False), (62_401, True)])
def test_by_default_it_is_fifty_cents(tokens, is_held):
    assert bool(reason(Transcript("s", START).turn(tokens))) == is_held


@pytest.mark.parametrize("prompt", ["<task-notification>\n<task-id>1</task-id>", "/compact keep the plan", "/clear"])
def test_notices_and_cures_go_and_do_not_use_up_the_hold(prompt):
    log = large()
    assert reason(log, prompt=prompt) is None
    assert reason(log, prompt="/review")


@pytest.mark.parametrize(
    "since",
    [
        lambda log: log.compact().close(),
        lambda log: log.command("clear"),
        lambda log: log.line("system", subtype="microcompact_boundary"),
        lambda log: log.turn(100, tool=("Bash", {})),
        lambda log: log.turn(100, model="claude-opus-9-9"),
        lambda log: log.wait(7000).say("It is being answered").wait(-7000),
        lambda log: log.wait(7000).side_call(usage(200_000, 0)).wait(-7000),
        lambda log: log.wait(7000).line("system", subtype="away_summary").wait(-7000),
        lambda log: log.path.unlink(),
    ],
    ids=["compacted", "cleared", "trimmed", "running", "unpriced", "in flight", "kept warm", "recap", "no file"],
)
def test_it_lets_the_prompt_through_on_any_doubt(since):
    since(log := large())
    assert reason(log) is None


def test_a_resumed_session_is_held_though_its_file_is_new():
    log = large().close().wait(7000).command("model").line("system", subtype="informational")
    log.side_call(usage(0, 900)).wait(-7000)
    assert reason(log)


@pytest.mark.parametrize(
    ("name", "value"),
    [("SESSION_ATTENDED", "0"), ("ENTRYPOINT", "sdk-cli"), ("ENTRYPOINT", "sdk-py"), ("ENTRYPOINT", "sdk-ts")],
)
def test_a_script_or_a_program_on_the_sdk_is_not_held(monkeypatch, name, value):
    log = large()
    monkeypatch.setenv(f"CLAUDE_CODE_{name}", value)
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID", raising=False)
    assert reason(log) is None
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    assert reason(log) is None
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "the session that started this one")
    assert reason(log)


def test_the_price_of_compacting_is_learnt_from_the_history():
    large(name="earlier").compact().turn(80_000, read=20_000)
    run("ingest")
    assert "/compact first: ~$1.88" in reason(large())


def test_long_lines_are_read_up_to_a_limit(monkeypatch):
    log = large().raw({"type": "api-request-blob", "message": "x" * 600_000})
    monkeypatch.setattr(ends, "MOST_READ", 500_000)
    assert reason(log) is None
    monkeypatch.setattr(ends, "MOST_READ", 700_000)
    assert reason(log)


def guard(text, *arguments, **variables):
    done = subprocess.run(command("guard", *arguments), input=text, capture_output=True, env=os.environ | variables)
    assert done.returncode == 0
    return done.stdout.decode(), done.stderr.decode()


@pytest.mark.slow
def test_the_command_prints_the_decision_and_keeps_no_text():
    text = json.dumps(sent(large(time.time() - 7200), "a secret " * 200_000)).encode()
    assert json.loads(guard(text)[0])["decision"] == "block"
    assert guard(text) == ("", "")
    assert [path.stat().st_size for path in home().rglob("*") if path.is_file()] == [0]


@pytest.mark.slow
@pytest.mark.parametrize("text", [b"", b"[]", b"\xff{", b'{"transcript_path": "/", "prompt": "a"}', b'{"prompt": 1}'])
def test_bad_input_lets_the_prompt_through(text):
    assert guard(text, "--no-such-option", "extra") == ("", "")


@pytest.mark.slow
def test_a_fault_lets_the_prompt_through_and_says_so(tmp_path):
    log = large(time.time() - 7200)
    text = json.dumps(sent(log)).encode()
    (tmp_path / "file").touch()
    for variables in ({"CACHETOP_HOME": str(tmp_path / "file")}, {"CACHETOP_GUARD_DOLLARS": "much"}):
        printed, said = guard(text, **variables)
        assert (printed, "the prompt was let through" in said) == ("", True)
    with log.path.open("a") as file:
        file.write('{"type": "assistant", "message": {"us')
    assert guard(text)[0] == ""


@pytest.mark.slow
def test_a_delay_lets_the_prompt_through():
    log = large(time.time() - 7200)
    side_calls = Path(log.path.with_suffix(""), "subagents", "model-calls")
    side_calls.mkdir(parents=True)
    os.mkfifo(side_calls / "calls.jsonl.record")  # Opening it never ends, as on a mount that has gone.
    assert guard(json.dumps(sent(log)).encode()) == ("", "")
