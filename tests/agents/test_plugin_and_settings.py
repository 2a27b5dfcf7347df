"""The real Claude Code, with cachetop's plugin and with the settings that a plan names."""

import json

import pytest

from cachetop.explain.advice.callers import agent_named
from tests.agents.test_real_agents import cachetop, calls_in, turns_of

pytestmark = pytest.mark.slow


def printed(recording, step):
    return (recording.home.parent / "printed" / f"{step}.jsonl").read_text()


def test_the_plugin_holds_a_cold_prompt_once_with_nothing_sent_and_then_lets_it_through(recorded):
    recording = recorded("claude-plugin")
    assert [bill["step"] for bill in turns_of(recording)] == ["first", "warm", "script", "again", "skill"]
    assert [bill for bill in recording.bills if bill["step"] == "held"] == []
    last = next(bill for bill in turns_of(recording) if bill["step"] == "script")
    price = (last["uncached"] + last["read"] + last["write"] + last["output"]) * 10e-6
    held = printed(recording, "held")
    assert all(
        words in held for words in ("held this prompt once", f"~${price:.2f} on claude-opus-4-8", "/clear first")
    )
    assert printed(recording, "again").rpartition("Go on.")[2].count("Done.") == 1


def test_a_script_is_not_held_since_nobody_would_send_its_prompt_again(recorded):
    assert printed(recorded("claude-plugin"), "script").strip() == "Done."


def test_the_skill_names_its_own_session_and_only_commands_that_run(recorded):
    recording = recorded("claude-plugin")
    sent = json.dumps([json.loads(line) for line in (recording.run_logs / "skill.jsonl").read_text().splitlines()])
    commands = [part.split()[1:] for part in sent.split("`") if part.startswith("cachetop ") and "--s" in part]
    (transcript,) = recording.home.glob(".claude/projects/*/*.jsonl")
    assert ["context", "--session", transcript.stem] in commands
    assert all(cachetop(*command, home=recording.home) for command in commands if command[0] != "why")


def test_the_settings_of_a_plan_do_what_it_says(recorded):
    recording, agent = recorded("claude-advised"), agent_named("Claude Code")
    calls = [call for call in calls_in(recording.home / ".claude" / "projects") if not call.details.side_call]
    assert {call.model for call in calls if call.details.subagent} == {agent.subagent_models[0]}
    assert all(call.usage.write_1h == call.usage.write for call in calls)
    *before, last = sorted((call for call in calls if not call.details.subagent), key=lambda call: call.ts)
    assert last.details.compacted
    assert not any(call.details.compacted for call in before)
    assert before[-1].usage.prompt < min(agent.windows.values()) < before[-1].usage.prompt + 31_000
