"""Each program is sent as it is and again with its fix. The second bill must be what the first predicted."""

import json
import random
import uuid
from datetime import UTC, datetime

import pytest

from cachetop.domain.prompts.hashed_text import hash_text
from cachetop.whatif.edits import steady_blocks
from tests.whatif.support import (
    MODEL,
    START,
    UNPINNED_TOLERANCE,
    assert_calibrated,
    assert_matches_bill,
    billed,
    chat,
    option,
    prose,
    question,
    text,
    tool,
    usage_only,
    whatif,
)

RULES = prose("rules", 3000)
PROGRAMS = {}


def fixes(cause):
    def register(program):
        PROGRAMS[program.__name__] = cause, program
        return program

    return register


def clock(at, spelling="%Y-%m-%d %H:%M:%S"):
    return datetime.fromtimestamp(START + at, UTC).strftime(spelling)


def with_span(make, span, fixed, *, before="", after=RULES):
    """The span in the system prompt or, once fixed, after the last breakpoint."""
    body = make(system=[text(before + ("" if fixed else span) + after, "5m")])
    if fixed:
        body["messages"][-1]["content"].append(text(span))
    return body


def asking(seed):
    return lambda system: question(seed, system)


@fixes("system_changed")
def timestamp_on_top(fixed):
    return [(n * 20, with_span(asking(n), f"Current time: {clock(n * 20)}\n", fixed)) for n in range(30)]


@fixes("system_changed")
def timestamp_on_a_short_prompt(fixed):
    short = prose("short", 1700)
    return [(n * 9, with_span(asking(n), f"Time: {clock(n * 9)}\n", fixed, after=short)) for n in range(40)]


@fixes("system_changed")
def spelled_date_at_the_end_across_midnight(fixed):
    times = [53_700 + n * 70 for n in range(10)]
    spans = {at: f"\nToday is {clock(at, '%A, %B %d, %Y and it is %H:%M')}." for at in times}
    return [(at, with_span(asking(at), span, fixed, before=RULES, after="")) for at, span in spans.items()]


@fixes("system_changed")
def timestamp_over_conversations_with_idle_gaps(fixed):
    times = [0, 30, 60, 700, 730, 760]
    return [
        (at + who, with_span(lambda system, w=who, t=turn: chat(w, t, system=system), f"{clock(at + who)}\n", fixed))
        for who in (0, 5, 10)
        for turn, at in enumerate(times)
    ]


@fixes("system_changed")
def timestamp_beside_a_tenant_name(fixed):
    """Moving the time leaves one prefix for each tenant, not one for all."""
    names = ("Acme Freight", "Blue Harbour", "Cedar Foods")
    return [
        (n * 10, with_span(asking(n), f"{clock(n * 10)}\n", fixed, after=f"You serve {names[n % 3]}.\n{RULES}"))
        for n in range(18)
    ]


@fixes("system_changed")
def request_id(fixed):
    ids = [uuid.UUID(int=random.Random(n).getrandbits(128)) for n in range(40)]
    return [(n * 5, with_span(asking(n), f"Request {name}\n", fixed)) for n, name in enumerate(ids)]


@fixes("system_changed")
def user_name(fixed):
    names = ("Ana from Porto", "Bo from Lund", "Chidi from Enugu", "Dara from Cork", "Eli from Haifa")
    return [(n * 20, with_span(asking(n), f"Customer: {name}\n", fixed)) for n, name in enumerate(names)]


@fixes("system_changed")
def user_details_at_both_ends(fixed):
    def ask(name, plan):
        top, bottom = f"Customer: {name}\n", f"\nPlan: {plan}"
        body = question(name, [text(RULES if fixed else top + RULES + bottom, "5m")])
        body["messages"][0]["content"] += [text(top + bottom)] if fixed else []
        return body

    return [(n * 20, ask(*user)) for n, user in enumerate([("Ana", "gold"), ("Bo", "trial"), ("Chidi", "family")])]


@fixes("system_changed")
def system_block_that_comes_and_goes(fixed):
    def turn(n):
        note = [text("The user is away, so decide alone.")] if n in (2, 5) else []
        body = chat("a", n, system=[*([] if fixed else note), text(RULES, "5m")])
        body["messages"][-1]["content"] += note if fixed else []
        return body

    return [(n * 20, turn(n)) for n in range(7)]


@fixes("system_changed")
def trailing_whitespace(fixed):
    return [(n * 20, chat("a", n, system=[text(RULES + " " * (0 if fixed else n // 2), "5m")])) for n in range(6)]


@fixes("tools_changed")
def tools_shuffled(fixed):
    tools = [tool(name) for name in "abcde"]
    return [(n * 20, chat("a", n, tools=tools if fixed else random.Random(n).sample(tools, 5))) for n in range(10)]


@fixes("tools_changed")
def schema_keys_shuffled(fixed):
    def tools(n):
        return [tool(name, "wxyz" if fixed else random.Random(f"{name}{n}").sample("wxyz", 4)) for name in "abc"]

    return [(n * 20, chat("a", n, tools=tools(n))) for n in range(8)]


@fixes("tools_changed")
def tools_added_and_removed(fixed):
    names = ["abc", "abc", "abcd", "abcd", "abd", "abde"]
    return [(n * 20, chat("a", n, tools=[tool(x) for x in ("abcde" if fixed else names[n])])) for n in range(6)]


@fixes("tools_changed")
def time_in_a_tool(fixed):
    def tools(at):
        return [{**tool("a"), "description": prose("a", 300) + ("" if fixed else f" As of {clock(at)}.")}, tool("b")]

    return [(n * 20, chat("a", n, tools=tools(n * 20))) for n in range(6)]


@fixes("messages_changed")
def window_slides(fixed):
    bodies = [chat("a", n) for n in range(10)]
    return [(n * 20, body if fixed else {**body, "messages": body["messages"][-7:]}) for n, body in enumerate(bodies)]


@fixes("messages_changed")
def old_turns_shortened(fixed):
    def turn(who, n):
        body = chat(who, n)
        for index in (2, 6)[: 0 if fixed else (n >= 4) + (n >= 7)]:
            body["messages"][index]["content"] = [text("[cleared]")]
        return body

    return [(n * 20 + who, turn(who, n)) for n in range(10) for who in (0, 5)]


@fixes("messages_changed")
def reply_edited_where_the_user_always_says_the_same(fixed):
    def turn(n):
        messages = [{"role": "user", "content": [text("Hi")]}]
        for each in range(n):
            reply = "Well, " * (each == 0 and n >= 4 and not fixed) + prose(f"reply {each}", 1200)
            messages += [{"role": "assistant", "content": [text(reply)]}, {"role": "user", "content": [text("Go on")]}]
        messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
        return {"model": MODEL, "max_tokens": 64, "system": [text(RULES, "5m")], "messages": messages}

    return [(n * 20, turn(n)) for n in range(5)]


@fixes("messages_changed")
def timestamp_above_a_document(fixed):
    def ask(n):
        document = text(("" if fixed else f"{clock(n * 20)}\n") + RULES, "5m")
        content = [document, text(prose(n, 60) + (clock(n * 20) if fixed else ""))]
        return {"model": MODEL, "max_tokens": 64, "messages": [{"role": "user", "content": content}]}

    return [(n * 20, ask(n)) for n in range(6)]


@fixes("model_changed")
def model_switched(fixed):
    return [(n * 20, chat("a", n, model=MODEL if fixed or n < 3 else "claude-opus-4-8")) for n in range(6)]


@fixes("params_changed")
def tool_choice_forced(fixed):
    def choice(n):
        return {} if fixed or n not in (4, 5) else {"tool_choice": {"type": "any"}}

    return [(n * 20, chat("a", n, tools=[tool("a")], **choice(n))) for n in range(8)]


@fixes("scope_changed")
def workspace_changed(fixed):
    return [(n * 20, chat("a", n), {"scope": "one" if fixed or n < 3 else "two"}) for n in range(6)]


@fixes("concurrent_write")
def fan_out(fixed):
    def start(burst, n):
        return burst * 900 + n * 0.01 + (1.1 if fixed and n else 0)

    return [(start(burst, n), question(f"{burst} {n}", [text(RULES, "5m")])) for burst in range(2) for n in range(6)]


@fixes("no_breakpoint")
def questions_with_no_breakpoint(fixed):
    return [(n * 20, question(n, [text(RULES, "5m" if fixed else None)])) for n in range(8)]


@fixes("no_breakpoint")
def conversation_with_no_breakpoint(fixed):
    return [(n * 20, chat("a", n, "5m" if fixed else None, system=[text(RULES)])) for n in range(8)]


@fixes("breakpoint_too_late")
def breakpoint_after_the_question(fixed):
    def ask(n):
        body = question(n, [text(RULES, "5m" if fixed else None)])
        return body if fixed else {**body, "cache_control": {"type": "ephemeral"}}

    return [(n * 20, ask(n)) for n in range(8)]


@fixes("breakpoint_too_late")
def question_in_the_documents_block(fixed):
    def ask(n):
        asked = f"{n} {prose(n, 40)}"
        content = [text(RULES, "5m"), text(asked)] if fixed else [text(RULES + asked, "5m")]
        return {"model": MODEL, "max_tokens": 64, "messages": [{"role": "user", "content": content}]}

    return [(n * 20, ask(n)) for n in range(8)]


@fixes("breakpoint_stuck")
def breakpoint_only_on_the_system_prompt(fixed):
    return [(n * 20, chat("a", n, "5m" if fixed else None, system=[text(RULES, "5m")])) for n in range(9)]


@fixes("below_minimum")
def breakpoint_on_a_short_opening(fixed):
    system = [text(prose("opening", 300), "5m"), text(RULES, "5m" if fixed else None)]
    return [(n * 20, question(n, system)) for n in range(6)]


@fixes("lookback_exceeded")
def turn_of_many_blocks(fixed):
    def turn(n):
        body = chat("a", n)
        if n >= 4:
            body["messages"][7]["content"] = [text(prose(f"part {part}", 20)) for part in range(25)]
        if fixed and n:
            body["messages"][-3]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return body

    return [(n * 20, turn(n)) for n in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize(("cause", "program"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_fix_is_billed_as_predicted(tmp_path, tokenizer, cause, program):
    result = whatif(tmp_path, billed(program(fixed=False)))
    predicted = option(result, f"fix:{cause}")
    assert_calibrated(result)
    unpinned = tokenizer == "words" and program in (request_id, timestamp_on_a_short_prompt)
    assert_matches_bill(predicted, billed(program(fixed=True)), UNPINNED_TOLERANCE if unpinned else 0.03)
    assert predicted["saving_usd"] > 0
    assert "estimate" not in predicted["advice"]


def test_a_shuffle_that_shows_at_many_places_is_one_option(tmp_path):
    result = whatif(tmp_path, billed(tools_shuffled(fixed=False)))
    assert [each["change"] for each in result["options"]].count("fix:tools_changed") == 1


def test_a_fix_that_uncovers_a_second_change_promises_nothing_and_says_so(tmp_path):
    def program(fixed):
        def system(n):
            name = uuid.UUID(int=random.Random(n).getrandbits(128))
            return [text("" if fixed else clock(n * 20) + " is the time."), text(f"Request {name}\n{RULES}", "5m")]

        return [(n * 20, question(n, system(n))) for n in range(5)]

    predicted = option(whatif(tmp_path, billed(program(fixed=False))), "fix:system_changed")
    assert_matches_bill(predicted, billed(program(fixed=True)))
    assert "something else breaks the same prefix" in predicted["advice"]


def test_without_bodies_a_fix_is_an_estimate_and_says_so(tmp_path):
    lines = usage_only(billed((at, body, {"session": "s"}) for at, body in tools_added_and_removed(fixed=False)[:4]))
    lines[2]["response"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    lost = sum(lines[1]["response"]["usage"][f"cache_{name}_input_tokens"] for name in ("read", "creation"))
    predicted = option(whatif(tmp_path, lines), "fix:tools_changed")
    assert predicted["saving_usd"] == pytest.approx(lost * (3.75 - 0.3) / 1e6)
    assert "estimate from lost tokens" in predicted["advice"]


def test_with_hashed_text_a_changed_span_is_an_estimate(tmp_path):
    lines = [{**line, "request": hash_text(line["request"])} for line in billed(timestamp_on_top(fixed=False))]
    result = whatif(tmp_path, lines)
    predicted = option(result, "fix:system_changed")
    assert_calibrated(result)
    assert "estimate from lost tokens" in predicted["advice"]
    assert predicted["hit_ratio"] > 0.9


def test_a_longest_prefix_cache_gets_fixes_and_no_other_option(tmp_path):
    def exchange(n, read):
        messages = [
            {"role": "system", "content": f"{clock(n * 20)}\n{RULES}"},
            {"role": "user", "content": prose(n, 60)},
        ]
        tokens = len(json.dumps(messages, ensure_ascii=False).encode()) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": read}}
        response = {"id": f"chatcmpl-{n}", "object": "chat.completion", "model": "gpt-4o", "usage": usage}
        return {"ts": START + n * 20, "url": "https://api.openai.com/v1/chat/completions",
                "request": {"model": "gpt-4o", "messages": messages}, "response": response}  # fmt: skip

    result = whatif(tmp_path, [exchange(n, 0) for n in range(5)])
    (predicted,) = result["options"]
    whole_units = len(RULES.encode()) // 4 // 128 * 128
    assert predicted["change"] == "fix:system_changed"
    assert predicted["saving_usd"] == pytest.approx(4 * whole_units * (2.5 - 1.25) / 1e6, rel=0.01)


def test_a_clock_is_moved_out_of_more_templates_than_are_kept_at_hand(tmp_path):
    tenants = steady_blocks._TEMPLATES_TRIED + 8

    def program(*, fixed):
        for n in range(tenants * 3):
            clock, rules = f"Now: 2026-06-21 14:{n // 60:02}:{n % 60:02}\n", prose(f"tenant {n % tenants}", 1500)
            body = question(n, [text(rules if fixed else clock + rules, "5m")])
            body["messages"][0]["content"] += [text(clock)] * fixed
            yield n, body, {"session": f"s{n % tenants}"}

    predicted = option(whatif(tmp_path, billed(program(fixed=False))), "fix:system_changed")
    assert_matches_bill(predicted, billed(program(fixed=True)))


@pytest.mark.parametrize("clock", ["Now: 2026-06-21 14:00:{:02}\n", "It is Sunday, 21 June 2026, 02:00:{:02} PM. "])
def test_a_plan_moves_a_clock_and_then_the_passages_that_it_hides(tmp_path, clock):
    def program(*, fixed):
        for n in range(20):
            now, rules, passages = clock.format(n * 3), prose("rules", 3000), f"\n{n} {prose(f'found {n}', 200)}"
            body = question(n, [text(rules if fixed else now + rules + passages, "5m")])
            body["messages"][0]["content"] += [text(now + passages)] * fixed
            yield n * 3, body

    plan = whatif(tmp_path, billed(program(fixed=False)))["plan"]
    assert [step["change"] for step in plan["steps"]].count("fix:system_changed") == 2
    assert_matches_bill(plan, billed(program(fixed=True)), UNPINNED_TOLERANCE)
