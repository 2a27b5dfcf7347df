"""Misses that hide behind unlike bytes, and calls that only look like misses."""

import base64
import json
import random

import pytest

from tests.core.traffic import MARK, Log, chat, prose, records_of, request, text, tool, turns, verdict
from tests.reports.support import run_json

OPUS = "claude-opus-4-8"
TOOLS = [tool(name) for name in ("read", "write", "search", "mcp__notes__find")]
SUMMARISE = "Respond with text only.\n\nYour task is to create a detailed summary of the conversation so far."
CLAUDE_CODE = {"agent": "Claude Code", "thread": "main", "session": "main"}


def laid_out_anew(**who):
    """The second turn goes to another model, with another system prompt and another first message."""
    log = Log()
    log.send(request(turns(1, "as one block"), prose("for opus", 3000), tools=TOOLS, model=OPUS), **who)
    log.send(request(turns(2, "as notes"), prose("for sonnet", 3000), tools=TOOLS[:2]), **who)
    return log.records()


def test_two_calls_of_a_named_thread_are_related_however_unlike():
    first, second = laid_out_anew(**CLAUDE_CODE)
    assert (verdict(second), second["against"]) == (("miss", "model_changed", None), first["id"])
    assert second["lost_tokens"] == min(first["write_tokens"], second["write_tokens"])


def test_a_mere_session_may_hold_anything():
    assert verdict(laid_out_anew(session="main")[1]) == ("cold", None, None)


def test_going_back_in_a_named_thread_loses_nothing():
    log = Log()
    for count in (1, 2, 3):
        log.send(request(turns(count), tools=TOOLS), **CLAUDE_CODE)
    for count in (0, 2):
        log.send(request(turns(2)[:2] + turns(2, "anew", 3000)[: count + 1], tools=TOOLS), **CLAUDE_CODE)
    assert log.outcomes() == ["cold", "hit", "hit", "hit", "hit"]


def with_keys_reversed(definition):
    return definition | {"input_schema": dict(reversed(definition["input_schema"].items()))}


@pytest.mark.parametrize("system_tokens", [0, 3000])
@pytest.mark.parametrize(
    ("tools", "kind"),
    [(TOOLS[::-1], "reordered"), (list(map(with_keys_reversed, TOOLS)), "key_order")],
    ids=["tools", "keys"],
)
def test_a_new_order_and_a_clock_are_found_together(tools, kind, system_tokens, tmp_path):
    log = Log()
    for sent, clock in ((TOOLS, "14:32:07"), (tools, "14:32:41")):
        system = f"You help the shop. It is {clock}. {prose('system', system_tokens)}"
        log.send(request(prose(clock, 30), system, mark=None, tools=sent))
    assert verdict(log.last()) == ("miss", "tools_changed", kind)
    fix = run_json("why", log.write(tmp_path / "log.jsonl"))["fix"]
    assert fix.startswith("No one change is enough.")
    # After a system prompt of a few words, to mark the tools does as well, and needs no change of code.
    assert ("Take the date or time out of system[0]" if system_tokens else "on the end of the tools") in fix


def test_a_clock_does_not_hide_a_new_tool():
    log = Log()
    for sent, clock in ((TOOLS[:3], "14:32:07"), (TOOLS, "14:32:41")):
        log.send(request(prose(clock, 30), f"It is {clock}. {prose('system', 3000)}", mark=None, tools=sent))
    assert verdict(log.last()) == ("miss", "tools_changed", "added")


@pytest.mark.parametrize(
    ("fields", "who"),
    [
        ({"tools": TOOLS[:1]}, CLAUDE_CODE),
        ({"tools": TOOLS[:1]}, {}),
        ({"tools": TOOLS[:1], "system": "You summarise."}, CLAUDE_CODE),
        ({"tools": TOOLS, "mark": None}, CLAUDE_CODE),
    ],
    ids=["fewer tools", "no agent named", "its own prompt", "left unmarked"],
)
def test_the_call_that_asks_for_a_summary_loses_nothing(fields, who):
    log, history = Log(), turns(4, tokens=3000)
    log.send(request(history[:5], tools=TOOLS), **who)
    log.send(request([*history[:6], {"role": "user", "content": [text(SUMMARISE)]}], **fields), **who)
    assert (log.last()["cause"], log.last()["lost_tokens"]) == (None, 0)


def test_a_summary_that_was_asked_for_earlier_hides_no_miss_in_the_tool_loop_after_it():
    log, history = Log(), [*turns(2)[:2], {"role": "user", "content": [text(SUMMARISE)]}]
    use = {"type": "tool_use", "id": "t1", "name": "write", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "Saved."}
    log.send(request(history, tools=TOOLS), **CLAUDE_CODE)
    history += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    log.send(request(history, tools=TOOLS), after=400, **CLAUDE_CODE)
    assert verdict(log.last()) == ("miss", "ttl_expired", None)


def test_a_user_who_asks_for_a_summary_can_still_miss():
    log = Log()
    log.send(request(turns(1)))
    log.send(request([*turns(2)[:2], {"role": "user", "content": [text(SUMMARISE)]}]), after=400)
    assert verdict(log.last()) == ("miss", "ttl_expired", None)


@pytest.mark.parametrize("who", [{}, CLAUDE_CODE])
def test_a_helper_with_its_own_prompt_and_some_of_the_tools_loses_nothing(who):
    log = Log()
    log.send(request(turns(1), tools=TOOLS), **who)
    log.send(request(turns(2), prose("keep notes", 2000), tools=TOOLS[:2]), **who)
    assert log.outcomes() == ["cold", "cold"]


def test_a_file_is_known_under_a_new_name():
    data, lines = base64.b64encode(random.Random(1).randbytes(9000)).decode(), []
    for at, name in enumerate(
        ("upload_34bfd2f6-0fa4-4d07-8dcb-032824a9861f", "upload_41fbcddf-d10d-423f-a337-a97f2728")
    ):
        document = {"document": {"source": {"bytes": data}, "format": "pdf", "name": name}}
        content = [document, {"cachePoint": {"type": "default"}}, {"text": prose(at, 20)}]
        usage = {"inputTokens": 20, "cacheReadInputTokens": 0, "cacheWriteInputTokens": 9000, "outputTokens": 9}
        url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-sonnet-4-6/converse"
        body = {"messages": [{"role": "user", "content": content}]}
        lines.append({"ts": 1.8e9 + at, "url": url, "request": body, "response": {"output": {}, "usage": usage}})
    last = records_of(lines)[1]
    assert (last["outcome"], last["path"]) == ("miss", "messages[0].content[0].document.name")


@pytest.mark.parametrize(("system_tokens", "outcome"), [(10, "cold"), (4000, "miss")])
def test_what_a_servers_tools_found_is_no_part_of_the_prefix(system_tokens, outcome):
    body = {"model": "gpt-5.2", "instructions": prose("system", system_tokens), "input": "How high is it?"}
    usage = {"input_tokens": 9000 + system_tokens, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 9}
    answer = {"object": "response", "model": "gpt-5.2", "output": [{"type": "web_search_call"}], "usage": usage}
    last = records_of(
        [{"ts": 1.8e9 + at, "request": body, "response": answer | {"id": f"resp_{at}"}} for at in (0, 9)]
    )[1]
    assert last["outcome"] == outcome
    assert system_tokens * 0.7 < last["lost_tokens"] <= system_tokens or outcome == "cold"


@pytest.mark.parametrize(("read_before", "outcome"), [(1023, "cold"), (1024, "miss")])
def test_a_read_shows_that_less_than_a_unit_can_be_lost(read_before, outcome):
    log, where = (
        Log(),
        {"model": "gemini-2.5-flash", "url": "https://generativelanguage.googleapis.com/v1/chat/completions"},
    )
    log.openai(chat(prose("system", 3700), "One?"), 3800, read_before, **where)
    log.openai(chat(prose("system", 3700), "One?", "Yes.", "Two?"), 3900, 0, **where)
    assert log.last()["outcome"] == outcome


def with_unkeyed(first, second, url="https://api.anthropic.com/v1/messages", *, hits=False):
    """Two turns, each with this billing line or these deferred tools. Unless it `hits`, the second reads nothing."""
    log = Log()
    for count, part in enumerate((first, second), 1):
        line, deferred = ([text(f"x-anthropic-billing-header: {part}")], []) if isinstance(part, str) else ([], part)
        tools = TOOLS + [definition | {"defer_loading": True} for definition in deferred]
        body = request(turns(count), [*line, text(prose("system", 3000), MARK)], tools=tools)
        read = 5000 * (count - 1) * hits
        log.usage(read, 4000 + 1000 * count - read, request=json.loads(json.dumps(body)), url=url)
    return log.last()["cause"], log.last()["path"]


def test_a_part_that_should_be_unkeyed_is_the_suspect_when_nothing_else_explains_a_loss():
    usual, later, blank = (f"cc_version=2.1.180.{a}; cch={b};" for a, b in (("f8e", "4e081"), ("043", "7f6cf"), "__"))
    assert with_unkeyed(usual, blank) == ("system_changed", "system[0]")
    assert with_unkeyed(usual, blank, hits=True) == (None, None)
    assert with_unkeyed(usual, later) == ("unexplained", None)
    assert with_unkeyed(usual, later, "https://gateway.example/v1/messages") == ("system_changed", "system[0]")
    assert with_unkeyed([tool("a")], [tool("a"), tool("b")]) == ("tools_changed", "tools")
    assert with_unkeyed([tool("a")], [tool("a")]) == ("unexplained", None)
