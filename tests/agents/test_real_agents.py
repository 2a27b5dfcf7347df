"""Real coding agents, through a continued session, a tool call, subagents, a model switch and a new session."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cachetop.collectors.follow.follower import Follower
from cachetop.collectors.formats.agents.qwen_code import INFERRED_WRITES
from cachetop.domain.prompts.params import BILLING_LINE
from tests.agents.record import KEY

pytestmark = pytest.mark.slow

OWN_LOGS = {
    "claude": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp/shop/chats",
    "opencode": ".local/share/opencode/opencode.db",
    "pi": ".pi/agent/sessions",
}
"""Of the agents that play the whole script with one miss. The others have tests of their own."""
NAMES = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI", "opencode": "opencode", "pi": "pi"}
THROUGH_RUN = ["claude", "codex", "gemini", "opencode"]
"""pi obeys no variable, so `run` cannot stand in front of it."""
TOKENS = ("uncached", "read", "write", "output")


def cachetop(*arguments, home=None):
    """With `home` and no paths, it finds the agent's logs for itself."""
    variables = dict(os.environ)
    if home:
        variables = {
            name: value for name, value in variables.items() if name not in ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
        }
        variables["HOME"] = str(home)
    command = [Path(sys.executable).with_name("cachetop"), *arguments]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exported(*paths, home=None):
    return [json.loads(line) for line in cachetop("export", *paths, home=home).splitlines()]


def readings(path, keep_text=True):
    follower = Follower([str(path)], [], keep_text=keep_text, live=False)
    try:
        return list(follower.poll())
    finally:
        follower.close()


def tool_results(found):
    """The file or program that each result is of, and its size."""
    texts = {key: text for reading in found for key, text in reading.texts.items()}
    additions = [each for reading in found for call in reading.calls for each in call.details.additions]
    return [(texts.get(each.text, ""), each.size) for each in additions if each.kind == "tool_result"]


def calls_in(path, **options):
    return [call for reading in readings(path, **options) for call in reading.calls]


def line(record):
    return record["model"], *(record[f"{name}_tokens"] for name in TOKENS)


def billed(bill):
    return bill["model"], *(bill[name] for name in TOKENS)


def assert_counted_as_billed(records, bills):
    assert sorted(map(line, records)) == sorted(map(billed, bills))


def turns_of(recording):
    """A call with no tools asks for a title, and no agent logs those."""
    return [bill for bill in recording.bills if bill["has_tools"]]


def assert_agrees_with_the_bill(records, bills):
    assert_counted_as_billed(records, bills)
    (switch,) = (bill for bill in bills if bill["step"] == "switch")
    misses = [(line(record), record["cause"]) for record in records if record["outcome"] == "miss"]
    assert misses == [(billed(switch), "model_changed")]


@pytest.mark.parametrize("agent", OWN_LOGS)
def test_the_script_was_played_in_full(recorded, agent):
    turns = [bill["step"] for bill in recorded(agent).bills if bill["has_tools"]]
    assert [turns.count(step) for step in ("first", "tool", "switch", "new")] == [1, 2, 1, 1]
    assert turns.count("subagents") >= (1 if agent == "pi" else 6)  # pi has no subagents.


@pytest.mark.parametrize("agent", OWN_LOGS)
def test_own_logs_are_found_and_agree_with_the_bill(recorded, agent):
    recording = recorded(agent)
    records = exported(home=recording.home)
    assert_agrees_with_the_bill(records, turns_of(recording))
    assert {record["service"] for record in records} == {"shop"}


@pytest.mark.parametrize("agent", THROUGH_RUN)
def test_run_agrees_with_the_bill(recorded, agent):
    recording = recorded(agent)
    assert_agrees_with_the_bill(exported(recording.run_logs), recording.bills)
    assert not any(KEY in log.read_text() for log in recording.run_logs.iterdir())


@pytest.mark.parametrize("agent", THROUGH_RUN)
def test_a_call_in_both_the_spool_and_the_agents_log_counts_once(recorded, agent):
    recording = recorded(agent)
    shutil.copytree(recording.cachetop_home, os.environ["CACHETOP_HOME"], dirs_exist_ok=True)
    assert_agrees_with_the_bill(exported(home=recording.home), recording.bills)


@pytest.mark.parametrize("agent", OWN_LOGS)
def test_own_logs_say_who_called_and_what_came_before(recorded, agent):
    found = readings(recorded(agent).home / OWN_LOGS[agent])
    assert [(reading.source.skipped, reading.source.warnings) for reading in found] == [(0, ())] * len(found)
    calls = [call for reading in found for call in reading.calls]
    sessions = [names for reading in found for names in reading.sessions]
    assert {call.details.agent for call in calls} == {NAMES[agent]}
    assert {names.session for names in sessions} == {call.session for call in calls}
    assert len({call.id for call in calls if not call.details.subagent and "user_turn" in call.details.events}) == 5
    assert len({call.threads for call in calls if call.details.subagent}) == (0 if agent == "pi" else 2)
    children = {names.session for names in sessions if names.parent}
    assert len(children) == (0 if agent in ("claude", "pi") else 2)  # Claude Code's share their parent's session.
    assert any((name == "cat" or name.endswith("notes.txt")) and size > 9000 for name, size in tool_results(found))


def test_a_database_that_opencode_2_upgraded_and_forked_holds_each_call_once(recorded):
    recording = recorded("opencode-upgraded")
    records = exported(home=recording.home)
    assert [bill["step"] for bill in turns_of(recording)] == ["first", "tool", "tool", "fork"]
    assert_counted_as_billed(records, turns_of(recording))
    *continued, forked = (record["session"] for record in records)
    assert len(set(continued)) == 1
    assert forked not in continued


def test_pis_warming_is_counted_and_renews_the_cache(recorded):
    recording = recorded("pi-warming")
    first, *warmings, last = exported(home=recording.home)
    assert_counted_as_billed([first, last], [bill for bill in recording.bills if not bill["is_warming"]])
    # On a slow machine a further warming may be under way as the turn goes on. pi drops it, and does not log it.
    assert set(map(line, warmings)) == {billed(bill) for bill in recording.bills if bill["is_warming"]} != set()
    assert first["expires_at"] < warmings[0]["expires_at"]
    assert [record["outcome"] for record in (*warmings, last)] == ["hit"] * (len(warmings) + 1)


@pytest.mark.parametrize(("scenario", "calls"), [("cline", 8), ("kimi", 9), ("qwen", 10), ("qwen-chat", 2)])
def test_the_other_agents_are_found_and_counted_as_billed(recorded, scenario, calls):
    recording = recorded(scenario)
    records = exported(home=recording.home)
    assert len(turns_of(recording)) == calls
    assert_counted_as_billed(records, turns_of(recording))
    assert {record["service"] for record in records} == {"shop"}


@pytest.mark.parametrize(
    ("scenario", "folder", "name", "warnings"),
    [
        ("cline", ".cline/data/sessions", "Cline", set()),
        ("kimi", ".kimi-code/sessions", "Kimi Code", set()),
        ("qwen", ".qwen/projects", "Qwen Code", {INFERRED_WRITES}),
    ],
)
def test_the_other_agents_say_who_called_and_what_came_before(recorded, scenario, folder, name, warnings):
    found = readings(recorded(scenario).home / folder)
    assert {warning for reading in found for warning in reading.source.warnings} == warnings
    assert not any(reading.source.skipped for reading in found)
    calls = [call for reading in found for call in reading.calls]
    assert {call.details.agent for call in calls} == {name}
    assert len({call.threads for call in calls if call.details.subagent}) == 2
    assert all(call.duration_ms is not None for call in calls)
    assert [(name, size > 9000) for name, size in tool_results(found)] == [("notes.txt", True)] * 3


def test_qwen_codes_log_shows_the_misses_that_its_requests_do(recorded):
    """It rewrites its last turn, so the model switch is not its only miss."""

    def misses(records):
        return sorted(line(record) for record in records if record["outcome"] == "miss")

    recording = recorded("qwen")
    from_the_log = misses(exported(home=recording.home))
    assert from_the_log == misses(exported(recording.run_logs)) != []
    shutil.copytree(recording.cachetop_home, os.environ["CACHETOP_HOME"], dirs_exist_ok=True)
    assert_counted_as_billed(exported(home=recording.home), recording.bills)


@pytest.mark.parametrize(("scenario", "name"), [("opencode", "opencode"), ("qwen", "Qwen Code")])
def test_run_knows_the_agent_by_its_headers(recorded, scenario, name):
    assert {call.details.agent for call in calls_in(recorded(scenario).run_logs)} == {name}


@pytest.mark.parametrize("keep_text", [True, False])
def test_claude_codes_rebuilt_requests_are_those_that_it_sent(recorded, keep_text):
    def prompts(path):
        found = {call.id: call.prompt for call in calls_in(path, keep_text=keep_text) if call.prompt}
        unlogged = {BILLING_LINE: None}  # A transcript leaves that line out.
        return {name: (each.digests, each.breakpoints, each.params | unlogged) for name, each in found.items()}

    recording = recorded("claude")
    rebuilt = prompts(recording.home / OWN_LOGS["claude"])
    assert len(rebuilt) == len(recording.bills)
    assert rebuilt == prompts(recording.run_logs)


def test_a_switch_on_the_second_turn_is_a_miss_and_the_call_for_a_summary_is_none(recorded):
    recording = recorded("claude-compact")
    assert "compact" in [bill["step"] for bill in recording.bills]
    for records in (exported(recording.run_logs), exported(home=recording.home)):
        assert [(at, each["cause"]) for at, each in enumerate(records) if each["outcome"] == "miss"] == [
            (1, "model_changed")
        ]


def test_a_change_of_effort_is_explained_from_the_transcript_alone(recorded):
    home = recorded("claude-effort").home
    (miss,) = (record for record in exported(home=home) if record["outcome"] == "miss")
    assert (miss["cause"], miss["inferred"]) == ("params_changed", False)
    explained = json.loads(cachetop("why", "--json", home=home))
    words = f"{explained['summary']} {explained['fix']}"
    assert "effort" in words
    assert "output_config" not in words
    assert ("high" in explained["was"], "low" in explained["now"]) == (True, True)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_telemetry_and_printed_totals_beside_the_agents_log_add_nothing(recorded, agent):
    recording = recorded(f"{agent}-telemetry")
    own, telemetry = recording.home / OWN_LOGS[agent], recording.home.with_name("telemetry.jsonl")
    printed, alone = recording.home.with_name("printed"), exported(own)
    assert set(map(line, alone)) <= set(map(line, exported(telemetry)))
    assert exported(printed)
    assert [(each["id"], each["spend_usd"]) for each in exported(printed, own)] == [
        (each["id"], each["spend_usd"]) for each in alone
    ]
    assert sorted(map(line, exported(telemetry, own))) == sorted(map(line, exported(telemetry)))
    everything = exported(printed, telemetry, own, recording.run_logs)
    assert sorted(map(line, everything)) == sorted(map(billed, recording.bills))
