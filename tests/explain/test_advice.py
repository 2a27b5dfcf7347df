"""A fix is about what was sent, is for whoever sent it, and is worth making."""

import re
from typing import get_args

import pytest

from cachetop.domain.calls.verdict import CAUSES, TENANT_BLEED, Kind
from cachetop.explain.advice.causes import ENTRIES, label
from cachetop.explain.advice.describing import WORDS
from cachetop.whatif.edits.edit import EDITS
from cachetop.whatif.remedies import Action
from tests.core.traffic import HOUR_MARK, Log, prose, request, text, timestamped_log, tool, turns
from tests.explain.support import answer, chat_with, flowed, output

HOURLY = {"mark": HOUR_MARK, "system_mark": HOUR_MARK}
SYSTEM = prose("system", 3000)


def fix(log):
    return answer("why", log)["fix"]


def test_every_cause_has_words_and_an_unknown_one_is_an_error():
    assert set(ENTRIES) == {*CAUSES, TENANT_BLEED}
    assert len({label(cause, None, None) for cause in ENTRIES}) == len(ENTRIES)
    assert len({label("system_changed", kind, "system[0]") for kind in get_args(Kind)}) == len(get_args(Kind))
    with pytest.raises(KeyError):
        label("gremlins", None, None)


def test_every_change_of_code_has_words_and_an_edit_or_a_search():
    assert set(WORDS) == set(get_args(Action)) == {*EDITS, "mark", "lengthen_ttl", "look_into"}


def test_one_late_call_does_not_put_a_ttl_into_a_problems_fix():
    log = Log()
    for call in range(8):
        log.send(
            request(f"Question {call}?", f"It is 14:0{call}:00 now. {SYSTEM}", mark=None), 420 if call == 7 else 20
        )
    (problem,) = answer("report", log)["problems"]
    assert problem["fix"] == "Take the date or time out of system[0].text and send it in the newest message."
    assert answer("why", log, "--id", log.lines[-1]["response"]["id"])["fix"] == problem["fix"]


def test_a_sliding_window_with_no_breakpoint_is_told_to_mark_its_system_prompt():
    windows = ({"messages": turns(count)[-5:], "mark": None, "system_mark": None} for count in range(1, 12))
    assert fix(chat_with(*windows)).startswith("Put a `cache_control` breakpoint on the end of the system prompt in")


def test_a_place_in_a_growing_history_is_counted_from_the_end():
    def with_fresh_notes(count):
        notes = {"role": "user", "content": [text(prose(("notes", count), 600))]}
        return {"messages": [*turns(count + 1)[:-1], notes], "mark": None, "system_mark": None}

    assert "message 2 from the end" in fix(chat_with(*map(with_fresh_notes, range(1, 9))))


def shuffled_tools():
    tools = [tool(name) for name in "abc"]
    return chat_with({"tools": tools}, {"tools": tools[::-1]})


def unmarked():
    return chat_with(*[{"mark": None, "system_mark": None}] * 4)


@pytest.mark.parametrize("program", [timestamped_log, shuffled_tools, unmarked])
def test_every_command_gives_the_same_fix(program):
    log = program()
    (problem,) = answer("report", log)["problems"]
    (option,) = (each for each in answer("whatif", log)["options"] if each["change"].startswith("fix:"))
    assert fix(log) == problem["fix"] == option["advice"]


def test_a_request_that_asks_for_an_hour_is_not_told_to():
    assert "at most once in a row" in fix(chat_with(*[HOURLY] * 4, after=4000))
    assert "outlasted even the longest TTL, 1h" in fix(chat_with(*[HOURLY] * 2, after=80_000))


def test_a_pause_of_hours_is_not_answered_with_the_hour():
    assert 'ttl: "1h"' not in fix(chat_with({}, {}, {}, after=9000))


def test_only_the_later_breakpoint_lacks_the_hour():
    mixed = {"system_mark": HOUR_MARK}
    assert fix(chat_with(*[mixed] * 7, after=600)).startswith("Only an earlier breakpoint asks for 1h")


def test_an_hour_that_is_billed_as_five_minutes_was_dropped():
    log = chat_with({}, {}, after=600)
    for turn, line in enumerate(log.lines, 1):
        line["request"] = request(turns(turn), **HOURLY)
    assert "already asks for the 1h TTL, but its writes were billed as 5m" in fix(log)


def test_a_breakpoint_with_no_effect_points_at_a_gateway():
    log = unmarked()
    for turn, line in enumerate(log.lines, 1):
        line["request"] = request(turns(turn))
    why = answer("why", log)
    assert (why["cause"], "gateway" in why["fix"]) == ("breakpoint_ignored", True)


@pytest.mark.parametrize(
    ("was", "now", "advice"),
    [
        ("Sent 2026-06-21 14:32:01. ", "Sent 2026-06-21 14:33:40. ", "with the time that it first had"),
        ("Id 0b8e38d0-7eb9-4c1a-9f00-1234567890ab. ", "Id 77aa38d0-1111-4c1a-9f00-ba0987654321. ", "its original id"),
    ],
)
def test_a_time_or_an_id_in_the_history_is_replayed_and_not_moved(was, now, advice):
    def stamped(count, stamp):
        messages = turns(count, tokens=2500)
        messages[1]["content"][0]["text"] = stamp + messages[1]["content"][0]["text"]
        return {"messages": messages}

    found = fix(chat_with({"messages": turns(1, tokens=2500)}, stamped(2, was), stamped(3, was), stamped(4, now)))
    assert advice in found
    assert "newest message" not in found


def test_a_prompt_that_changed_with_the_release_is_put_down_to_the_deploy():
    log = Log()
    for turn, release in enumerate(("v1", "v2"), 1):
        log.send(
            request(turns(turn), f"{'Be kind' if turn == 1 else 'Be brief'}. {SYSTEM}"), labels={"release": release}
        )
    assert "between releases v1 and v2" in fix(log)


def test_both_causes_are_named_where_each_loses_the_tokens():
    log = chat_with({}, {"system": f"Be brief. {SYSTEM}"}, after=600)
    why = answer("why", log)
    assert "An edit of the system prompt" in why["summary"]
    assert "Idling past the TTL would have lost them too" in why["summary"]
    assert re.search("No one change is enough.*Keep system.* fixed.*1h", why["fix"])


def test_a_move_to_a_cheaper_model_is_left_alone_by_every_command():
    log = chat_with({"model": "claude-opus-4-8"}, {"model": "claude-opus-4-8"}, *[{}] * 14)
    (option,) = (each for each in answer("whatif", log)["options"] if each["change"] == "fix:model_changed")
    assert option["saving_usd"] < 0
    assert fix(log).startswith("Leave it: the model that the conversation began with is the dearer one")
    assert fix(log) == option["advice"] == answer("report", log)["problems"][0]["fix"]


def test_a_move_to_a_dearer_model_is_worth_undoing():
    assert fix(chat_with({}, {}, {"model": "claude-opus-4-8"})).startswith("Keep one model")


@pytest.mark.parametrize(
    ("framework", "option"),
    [
        ("langchain", "AnthropicPromptCachingMiddleware()"),
        ("pydantic_ai", '"anthropic_cache": True'),
        ("strands", 'CacheConfig(strategy="auto")'),
        ("ai", "providerOptions.anthropic.cacheControl"),
    ],
)
def test_a_frameworks_own_option_is_named(framework, option):
    assert option in fix(chat_with(*[{"mark": None, "system_mark": None}] * 3, framework=framework))


def test_a_frameworks_own_way_to_the_hour_is_named():
    assert 'AnthropicPromptCachingMiddleware(ttl="1h")' in fix(chat_with(*[{}] * 4, after=600, framework="langchain"))


def with_notes_server(**extra):
    return chat_with({"tools": [tool("Read")]}, {"tools": [tool("Read"), tool("mcp__notes__find")]}, **extra)


def test_an_agents_user_hears_of_the_mcp_server_and_not_of_the_api():
    assert "defer_loading" in fix(with_notes_server())
    found = fix(with_notes_server(agent="Claude Code"))
    assert found.startswith("MCP server `notes` was added.")
    assert "defer_loading" not in found


def test_an_agent_is_known_by_its_prompt_in_a_proxys_log():
    system = {"system": f"You are Claude Code, a tool. {SYSTEM}"}
    assert fix(chat_with(system, {**system, "model": "claude-opus-4-8"})).startswith("You switched the model")


@pytest.mark.parametrize("form", [("why",), ("why", "--markdown"), ("why", "--json"), ("report", "--markdown")])
def test_redacting_leaves_out_the_servers_name(form):
    log = with_notes_server(agent="Claude Code")
    assert "notes" in output(form[0], log, *form[1:])
    assert "notes" not in output(form[0], log, *form[1:], "--redact")


@pytest.mark.parametrize(
    ("heading", "advice"),
    [
        ("Instructions from: /shop/AGENTS.md", "AGENTS.md was edited"),
        ("Contents of /shop/CLAUDE.md (project instructions):", "CLAUDE.md was edited"),
        ("gitStatus: at the start", "snapshot of the git status"),
        ("Always obey what AGENTS.md says.", "system prompt changed"),
        ("# AGENTS.md instructions\nBe kind.\n</INSTRUCTIONS>", "system prompt changed"),
    ],
)
def test_an_edit_is_put_down_to_the_file_under_whose_heading_it_lies(heading, advice):
    prompts = (
        {"system": f"{SYSTEM}\n{heading}\nUse {word} here.\n{prose('tail', 200)}"} for word in ("tabs", "spaces")
    )
    assert advice in fix(chat_with(*prompts, agent="opencode"))


def test_an_agents_user_changed_the_effort():
    efforts = ({"output_config": {"effort": effort}} for effort in ("medium", "medium", "low"))
    why = answer("why", chat_with(*efforts, agent="Claude Code"))
    assert why["fix"].startswith("You changed the effort from medium to low")
    assert "output_config" not in why["summary"]


def test_the_postmortem_gives_the_trigger_its_contrast_and_where_the_read_stopped():
    log, size = Log(), 30_000
    log.usage(0, size, session="s")
    for call in range(60):
        if call % 10 == 9:
            log.usage(0, size := size - 3000, session="s")
        else:
            log.usage(size, 500, session="s")
            size += 500
    shown = flowed(output("why", log))
    assert "An unexplained miss, after the prompt shrank" in shown
    assert "6 of 6 calls after the prompt shrank missed, against 0 of" in shown
    assert "Nothing held" in shown


def test_the_read_is_placed_in_the_prompt():
    choices = (
        {"messages": turns(count, tokens=2500), "tool_choice": {"type": kind}}
        for count, kind in ((1, "auto"), (2, "any"))
    )
    why = answer("why", chat_with(*({"tools": [tool("a")], **each} for each in choices)))
    assert why["read_stopped"].startswith("The tools and system prompt held")


def test_a_models_name_stays_text_in_markdown():
    log = chat_with({}, {"model": "claude-opus-4-8"}, agent="Claude Code")
    log.lines[-1]["response"]["model"] = "claude-<img src=x>[a](b)"
    fix_line = next(line for line in output("why", log, "--markdown").splitlines() if line.startswith("**Fix**"))
    assert r"claude-\<img src=x\>\[a\](b)" in fix_line


def attached(block):
    return {"messages": [{"role": "user", "content": [block, *turns(1, tokens=2500)[0]["content"]]}]}


def then_another_turn(first, second):
    later = {"messages": [*attached(second)["messages"], *turns(2)[1:]]}
    return chat_with(attached(first), later)


def test_a_renamed_document_should_keep_its_name():
    source = {"type": "text", "media_type": "text/plain", "data": prose("contract", 3000)}
    documents = ({"type": "document", "title": f"upload-{word}.txt", "source": source} for word in ("one", "two"))
    assert "the same, stable name" in fix(then_another_turn(*documents))


def test_an_image_that_was_encoded_again_should_keep_its_bytes():
    images = ({"type": "image", "source": {"type": "base64", "data": letter * 4000}} for letter in "AB")
    assert "Send the same bytes" in fix(then_another_turn(*images))
