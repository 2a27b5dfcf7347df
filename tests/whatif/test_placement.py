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
    blocks = [*body.get("tools", []), *body.get("system", []), *(block for _, block in turns)]
    if name == "the last block before the latest assistant turn":
        before = [turns[at - 1][1] for at in range(1, len(turns)) if turns[at][0] == "assistant" != turns[at - 1][0]]
        return before[-1] if before else {}
    back = {"the last block of the newest message": 1, "the last block but one": 2, "the block 15 before the last": 16}
    if name in back:
        return blocks[-back[name]] if len(blocks) >= back[name] else {}
    found = body
    for step in re.findall(r"\w+", name.partition(",")[0]):
        found = found[int(step) if step.isdigit() else step]
    return found


def following(advice, program):
    plan = re.findall(r"(?:: |; )([^;]+?) \((5m|1h)\)", advice)
    assert 1 <= len(plan) <= 4
    for at, original in program:
        body = copy.deepcopy(original)
        for name, ttl in plan:
            block_named(body, name)["cache_control"] = {"type": "ephemeral", "ttl": ttl}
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
        (shared_system_prompt, "system[0] (5m)"),
        (conversations, "system[0] (5m); the last block of the newest message (5m)"),
        (conversations_far_apart, "system[0] (1h); the last block of the newest message (5m)"),
        (documents_under_one_system_prompt, "system[0] (5m); messages[0].content[0] (5m)"),
        (tools_under_different_system_prompts, "tools[5], the last tool (5m)"),
        (long_turns, "the last block before the latest assistant turn (5m); the last block of the newest message (5m)"),
    ],
)
def test_the_printed_blocks_are_billed_as_predicted(tmp_path, tokenizer, program, blocks):
    predicted = option(whatif(tmp_path, billed(program())), "best_breakpoints")
    assert predicted["advice"].endswith(f"no other: {blocks}.")
    unpinned = tokenizer == "words" and program is tools_under_different_system_prompts
    marked = billed(following(predicted["advice"], program()))
    assert_matches_bill(predicted, marked, UNPINNED_TOLERANCE if unpinned else 0.03)


def test_nothing_is_marked_below_the_minimum(tmp_path):
    program = [(n * 20, question(n, [text(RULES, "5m")], model="claude-haiku-4-5")) for n in range(5)]
    result = whatif(tmp_path, billed(program))
    predicted = option(result, "best_breakpoints")
    assert not any(each["change"].startswith("fix:") for each in result["options"])
    assert (predicted["saving_usd"], predicted["hit_ratio"]) == (0, 0)
    assert predicted["advice"].startswith("Mark nothing")


def test_a_breakpoint_below_the_minimum_moves_to_a_prefix_that_reaches_it(tmp_path):
    def program(ttls):
        system = [text(prose("head", 500), ttls[0]), text(prose("tail", 1000), ttls[1])]
        return [(n * 20, question(n, system, model=MODEL)) for n in range(5)]

    predicted = option(whatif(tmp_path, billed(program(("5m", None)))), "best_breakpoints")
    assert predicted["path"] == "system[1]"
    assert_matches_bill(predicted, billed(program((None, "5m"))))
