"""The printed blocks are marked as a reader would mark them, and the traffic is sent again."""

import copy
import re

import pytest

from tests.whatif.support import (
    MODEL,
    UNPINNED_TOLERANCE,
    assert_matches_bill,
    billed,
    chat,
    option,
    prose,
    question,
    text,
    tool,
    whatif,
)

RULES = prose("rules", 3000)


def block_named(body, name):
    turns = [(message["role"], block) for message in body["messages"] for block in message["content"]]
    if name == "the message before the latest reply":
        before = [turns[at - 1][1] for at in range(1, len(turns)) if turns[at][0] == "assistant" != turns[at - 1][0]]
        return before[-1] if before else {}
    return {
        "the end of the tools": body.get("tools", [{}])[-1],
        "block 1 of the system prompt": body["system"][0],
        "the end of the system prompt": body["system"][-1],
        "block 1 of the messages": turns[0][1],
        "the newest message": turns[-1][1],
    }[name]


def following(advice, program):
    places = re.findall(r'on (.+?)( \(`ttl: "1h"`\))?(?:,| and| in every)', advice)
    assert 1 <= len(places) <= 4
    for at, original in program:
        body = copy.deepcopy(original)
        for name, hourly in places:
            block_named(body, name)["cache_control"] = {"type": "ephemeral", "ttl": "1h" if hourly else "5m"}
        yield at, body


def shared_system_prompt():
    return [(n * 20, question(n, [text(RULES), text(prose(f"passage {n}", 800))])) for n in range(8)]


def conversations():
    return [(who * 70 + n * 20, chat(who, n, None)) for who in range(4) for n in range(5)]


def conversations_far_apart():
    return [(who * 1500 + n * 20, chat(who, n, None)) for who in range(8) for n in range(3)]


def documents_under_one_system_prompt():
    def ask(n):
        content = [text(prose(f"document {n // 3}", 4000)), text(prose(n, 60))]
        return {**question(n, [text(RULES)]), "messages": [{"role": "user", "content": content}]}

    return [(n * 20, ask(n)) for n in range(12)]


def tools_under_different_system_prompts():
    tools = [tool(name) for name in "abcdef"]
    return [(n * 20, question(n, [text(prose(f"persona {n}", 1500))], tools=tools)) for n in range(6)]


def long_turns():
    def turn(n):
        body = chat("a", n, None)
        for index in range(1, 2 * n, 2):
            body["messages"][index]["content"] = [text(prose(f"{index} {part}", 20)) for part in range(40)]
        return body

    return [(n * 20, turn(n)) for n in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "blocks"),
    [
        (shared_system_prompt, "block 1 of the system prompt"),
        (conversations, "the end of the system prompt and on the newest message"),
        (conversations_far_apart, 'the end of the system prompt (`ttl: "1h"`) and on the newest message'),
        (documents_under_one_system_prompt, "the end of the system prompt and on block 1 of the messages"),
        (tools_under_different_system_prompts, "the end of the tools"),
        (long_turns, "the end of the system prompt, on the message before the latest reply and on the newest message"),
    ],
)
def test_the_printed_blocks_are_billed_as_predicted(tmp_path, tokenizer, program, blocks):
    predicted = option(whatif(tmp_path, billed(program())), "best_breakpoints")
    assert predicted["advice"] == f"Put a `cache_control` breakpoint on {blocks} in every request."
    unpinned = tokenizer == "words" and program is tools_under_different_system_prompts
    marked = billed(following(predicted["advice"], program()))
    assert_matches_bill(predicted, marked, UNPINNED_TOLERANCE if unpinned else 0.03)


def test_nothing_is_marked_below_the_minimum(tmp_path):
    program = [(n * 20, question(n, [text(RULES, "5m")], model="claude-haiku-4-5")) for n in range(5)]
    result = whatif(tmp_path, billed(program))
    predicted = option(result, "best_breakpoints")
    assert not any(each["change"].startswith("fix:") for each in result["options"])
    assert (predicted["saving_usd"], predicted["hit_ratio"]) == (0, 0)
    assert predicted["advice"].startswith("No change")


def test_a_breakpoint_below_the_minimum_moves_to_a_prefix_that_reaches_it(tmp_path):
    def program(ttls):
        system = [text(prose("head", 500), ttls[0]), text(prose("tail", 1000), ttls[1])]
        return [(n * 20, question(n, system, model=MODEL)) for n in range(5)]

    predicted = option(whatif(tmp_path, billed(program(("5m", None)))), "best_breakpoints")
    assert predicted["path"] == "system[1]"
    assert_matches_bill(predicted, billed(program((None, "5m"))))
