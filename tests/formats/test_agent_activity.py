"""What Claude Code's and Codex's logs show between calls, and what they call their sessions and projects."""

import json
import subprocess

import pytest

from cachetop.collectors.formats.agents import codex
from cachetop.collectors.formats.agents.common.folders import project_name
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.registry import agent_log_roots
from cachetop.domain.calls.records import SessionNames
from tests.formats.logs import (
    NOON,
    addition,
    codex_usage,
    message,
    one,
    read,
    rollout_line,
    token_count,
    transcript_line,
    usage,
)
from tests.formats.test_agents import item, rollout
from tests.formats.test_claude_code import answer, ask

SESSION = "0b5a1574-4353-4d6e-9d6e-73b9ef57d9b4"


def system(subtype):
    return transcript_line("system", "e", "a", 1, subtype=subtype)


def using(tool, **arguments):
    block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": arguments}
    return answer("a", None, 0, message=message(content=[block]))


def result(content):
    return ask("r", "a", 1, [{"type": "tool_result", "tool_use_id": "toolu_1", "content": content}])


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("kind", ["cost-state", "next-months-kind"])
def test_only_a_transcripts_answers_are_calls(kind, is_first):
    other = {"type": kind, "sessionId": SESSION, "usage": usage(), "response": message(id="msg_9")}
    context = Context(path=f"projects/shop/{SESSION}.jsonl")
    assert one(*[answer("a", None, 0), other][:: -1 if is_first else 1], context=context).id == "msg_1"
    assert [kind in warning for warning in context.warnings] == ([] if kind == "cost-state" else [True])


@pytest.mark.parametrize(
    ("line", "events"),
    [
        (system("microcompact_boundary"), ("microcompact",)),
        (system("api_error"), ("api_error",)),
        (answer("e", "a", 1, message=message(model="<synthetic>"), isApiErrorMessage=True), ("api_error",)),
        (system("local_command"), ("slash_command",)),
        (ask("e", "a", 1, "<command-message>x</command-message>\n<command-name>/x</command-name>"), ("slash_command",)),
        (ask("e", "a", 1, [{"type": "text", "text": "Base directory for this skill: /s/pdf\n\n# PDF"}]), ("skill",)),
        (ask("e", "a", 1, [{"type": "text", "text": "[Request interrupted by user]"}]), ("interrupt",)),
        (ask("e", "a", 1, "<task-notification>"), ("system_message",)),
        (ask("e", "a", 1, "Why does <command-name> stand in my log?"), ("user_turn",)),
        (result("[Request interrupted, said the file]"), ()),
        (system("turn_duration"), ()),
    ],
)
def test_claude_codes_events_go_to_the_next_call_alone(line, events):
    calls = read(answer("a", None, 0), line, answer("b", "e", 2, 2), answer("c", "b", 3, 3))
    assert [call.details.events for call in calls] == [(), events, ()]


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (ask("e", None, 1, "Implement the following plan:\n\n# Plan"), "cleared"),
        (ask("e", "a", 1, "<command-name>/clear</command-name>"), "cleared"),
        (ask("e", "a", 1, "<command-name>/exit</command-name>"), "resumed"),
        ({"type": "cost-state", "sessionId": "s1"}, "resumed"),
    ],
)
def test_a_cleared_or_resumed_session_says_so(line, flag):
    calls = read(answer("a", None, 0), line, answer("b", "e", 2, 2))
    assert [getattr(call.details, flag) for call in calls] == [False, True]


def test_a_forks_copy_of_an_earlier_call_does_not_take_the_compaction():
    boundary = transcript_line("system", "e", None, 30, subtype="compact_boundary")
    calls = read(boundary, answer("a", "u", 20), answer("b", "e", 40, 2))
    assert [call.details.compacted for call in calls] == [False, True]


@pytest.mark.parametrize(
    ("call", "with_text", "without"),
    [
        (using("Read", file_path="/home/a/shop/src/app.py"), ("tool_result", "Read src/app.py"), "Read"),
        (using("Bash", command="cd /x && curl -u me:SECRET x"), ("tool_result", "Bash curl"), "Bash"),
        (using("Bash", command="TOKEN=SECRET make"), ("tool_result", "Bash"), "Bash"),
        (using("mcp__notes__find", command=[1]), ("tool_result", "mcp__notes__find"), "mcp__notes__find"),
        (using("Agent", subagent_type="Explore"), ("subagent", "Explore"), "Explore"),
    ],
)
def test_a_tools_result_is_named_and_measured(call, with_text, without):
    for keep_text, name in ((True, with_text[1]), (False, without)):
        context = Context(path="x", keep_text=keep_text)
        _, second = read(call, result("x" * 998), answer("b", "r", 2, 2), context=context)
        assert second.details.additions == (addition(with_text[0], name, 1000),)
        assert "SECRET" not in json.dumps(context.memory)


def test_an_image_is_not_measured_by_its_bytes():
    image = [{"type": "image", "source": {"data": "A" * 10**6}}]
    _, second = read(using("Read"), result(image), answer("b", "r", 2, 2))
    assert second.details.additions[0].size == 6000


def test_past_the_limit_additions_are_summed():
    additions = one(*(ask(f"u{n}", None, 0, "x" * 10) for n in range(100)), answer("a", None, 1)).details.additions
    assert (len(additions), sum(each.size for each in additions)) == (33, 1000)


@pytest.mark.parametrize(
    ("outputs", "stop_reason", "is_marked"),
    [([3], None, True), ([3, 400], None, False), ([3], "end_turn", False)],
)
def test_placeholder_output_counts_are_marked(outputs, stop_reason, is_marked):
    text = [{"type": "text", "text": "word " * 300}]
    bodies = (message(content=text, stop_reason=stop_reason, usage=usage(output=output)) for output in outputs)
    calls = read(*(answer("a", None, 0, message=body) for body in bodies), answer("b", "a", 1, 2))
    assert calls[-2].details.placeholder_output == is_marked


def test_a_claude_code_call_says_who_made_it(tmp_path):
    (tmp_path / "agent-ag.meta.json").write_text('{"agentType": "Explore"}')
    call = one(answer("a", None, 0, agentId="ag", effort="low"), path=str(tmp_path / "agent-ag.jsonl"))
    details = call.details
    assert (details.agent, details.subagent, details.settings) == ("Claude Code", "Explore", (("effort", "low"),))
    assert (call.labels, details.side_call) == ({"release": "2.1.1"}, False)
    assert one(answer("a", None, 0, agentId="aprompt_suggestion-1")).details.side_call


@pytest.mark.parametrize(("size", "name"), [(2**16 - 1, "Explore"), (2**16, "ag")])
def test_a_subagents_meta_file_is_read_only_while_it_is_small(tmp_path, size, name):
    (tmp_path / "agent-ag.meta.json").write_text('{"agentType": "Explore"}'.ljust(size))
    call = one(answer("a", None, 0, agentId="ag"), path=str(tmp_path / "agent-ag.jsonl"))
    assert call.details.subagent == name


@pytest.mark.parametrize("keep_text", [True, False])
def test_the_users_title_outranks_claudes_and_titles_obey_keep_text(keep_text):
    own, given = ({"type": f"{by}-title", f"{by}Title": f"By {by}", "sessionId": "s1"} for by in ("ai", "custom"))
    context = Context(path="x", keep_text=keep_text)
    read(own, own, given, own, answer("a", None, 0, gitBranch="fix"), context=context)
    sessions, _ = context.take_names()
    assert [names.title for names in sessions if names.title] == ["By ai", "By custom"] * keep_text
    assert sessions[-1] == SessionNames(session="s1", agent="Claude Code", branch="fix" if keep_text else None)
    assert "By" not in json.dumps(context.memory)


def test_a_worktree_belongs_to_its_repository(tmp_path):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-C", tmp_path / "shop"]
    (tmp_path / "shop" / "src").mkdir(parents=True)
    for words in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", "../fix-7"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    folders = [
        tmp_path / "fix-7",
        tmp_path / "fix-7" / "src",
        "/gone/shop/.worktrees/a",
        "C:\\shop\\.claude\\worktrees\\a",
    ]
    assert {project_name(str(folder)) for folder in folders} == {"shop"}
    assert project_name(str(tmp_path / "shop" / "src")) == "src"


@pytest.mark.parametrize(
    ("variable", "places"),
    {
        "GEMINI_CLI_HOME": [".gemini/tmp/*/chats"],
        "PI_CODING_AGENT_DIR": ["sessions"],
        "OPENCLAW_STATE_DIR": ["agents/*/agent/openclaw-agent.sqlite", "agents/*/sessions"],
        "COPILOT_HOME": ["session-state/*/events.jsonl"],
        "CLINE_DIR": ["data/sessions", "data/tasks"],
        "CLINE_DATA_DIR": ["sessions"],
        "XDG_DATA_HOME": ["amp/threads", "opencode/opencode*.db"],
        "QWEN_HOME": ["projects/*/chats", "tmp/*/chats"],
        "KIMI_CODE_HOME": ["sessions"],
        "MSWEA_GLOBAL_CONFIG_DIR": ["last_mini_run.traj.json"],
    }.items(),
)
def test_a_variable_moves_an_agents_logs_and_its_credentials_stay_outside_them(variable, places, monkeypatch):
    monkeypatch.setenv(variable, "/moved")
    assert sorted(root.removeprefix("/moved/") for root in agent_log_roots() if root.startswith("/moved/")) == places


def test_codex_ids_are_those_that_released_versions_stored():
    assert one(*rollout(), token_count(2, 3000, 3000)).id == "codex-a99cb7b4c35fafb4"


def test_codexs_tier_and_settings_hold_until_they_change():
    def applied(**settings):
        return rollout_line("event_msg", 1, type="thread_settings_applied", thread_settings=settings)

    turn = rollout_line("turn_context", 1, model="gpt-5.4", effort="low")
    fast = [applied(service_tier="priority"), turn, token_count(2, 3000, 3000), token_count(3, 3000, 6000)]
    calls = read(*rollout(cli_version="0.177.3"), *fast, applied(), token_count(4, 3000, 9000))
    assert [call.details.tier for call in calls] == ["priority", "priority", None]
    assert calls[0].details.settings == (("effort", "low"), ("service_tier", "priority"))
    assert calls[0].labels == {"release": "0.177.3"}


def test_a_result_that_codex_logs_before_the_counts_goes_to_the_next_call():
    first, second = read(
        *rollout(),
        item(1, role="user", content=[{"text": "Go"}]),
        item(2, type="function_call", name="exec_command", call_id="c", arguments='{"cmd": "ls -l"}'),
        item(3, type="function_call_output", call_id="c", output="x" * 98),
        token_count(3, 3000, 3000),
        rollout_line("event_msg", 4, type="turn_aborted"),
        token_count(5, 3100, 6100),
    )
    assert (first.details.events, second.details.events) == (("user_turn",), ("interrupt",))
    assert second.details.additions == (addition("tool_result", "exec_command ls", 100),)


def test_a_codex_fork_is_told_from_its_copies_by_the_times_in_their_ids():
    old_turn, fork, new_turn = (f"01a2b799-{time}-7000-8000-000000000000" for time in ("1000", "2000", "2001"))
    record = rollout_line("token_usage_record", 90, thread_id="s1", response_id="resp_1", usage=codex_usage(2000))
    copied = [rollout_line("turn_context", 90, turn_id=old_turn), token_count(90, 3000, 3000), record]
    own = [rollout_line("turn_context", 60, turn_id=new_turn), token_count(60.1, 3500, 6500)]
    assert one(rollout(fork, 60, forked_from_id="s1")[0], *copied, *own).usage.prompt == 3500


def test_codex_exec_gives_totals_and_says_so():
    context = Context(path="x")
    lines = [{"type": "thread.started", "thread_id": "t"}, {"type": "turn.completed", "usage": codex_usage(3000)}]
    call = one(*lines, context=context)
    assert (call.usage.read, call.session, call.details.summed_calls) == (1000, "t", 0)
    assert context.warnings == [codex.ONLY_TOTALS]
    resumed = one(lines[0], {"type": "turn.completed", "usage": codex_usage(7000)})
    assert (resumed.id, resumed.restated) == (call.id, True)


def test_the_call_that_compacts_is_a_side_call():
    def part(uuid, parent, seconds, **members):
        return transcript_line("attachment", uuid, parent, seconds, attachment={"type": "model_call", **members})

    call = one(part("s", None, 1, sent={"model": "claude-opus-5-5"}), part("c", "s", 9, came={"usage": usage()}))
    assert (call.model, call.usage.read, call.ts, call.details.side_call) == ("claude-opus-5-5", 2000, NOON + 1, True)
