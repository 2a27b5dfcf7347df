"""Misses whose cause is a changed byte or parameter."""

import json
import unicodedata

import pytest

from tests.core.traffic import HOUR_MARK, MARK, Log, prose, request, text, tool, turns, verdict

SYSTEM = prose("system", 3000)


def two_questions(first_system, second_system, **fields):
    log = Log()
    log.send(request("One?", first_system, mark=None, **fields))
    log.send(request("Two?", second_system, mark=None, **fields))
    return log.last()


def third_turn(change, **fields):
    """The verdict on turn four, sent with `change` applied to its body."""
    log = Log()
    for count in (1, 2, 3):
        log.send(request(turns(count), **fields))
    body = request(turns(4), **json.loads(json.dumps(fields)))
    change(body)
    log.send(body)
    assert log.outcomes()[:3] == ["cold", "hit", "hit"]
    return log.last()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("was", "now", "kind"),
    [
        ("2026-06-21T14:32:07.123456+00:00", "2026-06-21T14:32:07.923456+00:00", "timestamp"),
        ("Sunday, June 21, 2026", "Monday, June 22, 2026", "timestamp"),
        ("Sun, 21 Jun 2026 14:32:07 GMT", "Mon, 22 Jun 2026 09:00:00 GMT", "timestamp"),
        ("Sun Jun 21 14:32:07 2026", "Mon Jun 22 14:32:07 2026", "timestamp"),
        ("21.06.2026", "22.06.2026", "timestamp"),
        ("6/9/26", "6/10/26", "timestamp"),
        ("21 de junho de 2026", "22 de junho de 2026", "timestamp"),
        ("Sonntag, den 21. Juni 2026", "Montag, den 22. Juni 2026", "timestamp"),
        ("niedziela, 21 czerwca 2026", "poniedziałek, 22 czerwca 2026", "timestamp"),
        ("21 июня 2026 г.", "22 июня 2026 г.", "timestamp"),
        ("2026年6月21日", "2026年6月22日", "timestamp"),
        ("2026년 6월 21일", "2026년 6월 22일", "timestamp"),
        ("2:32 PM", "2:33 PM", "timestamp"),
        ("14h32", "14h33", "timestamp"),
        ("May 2026", "June 2026", "timestamp"),
        ("1782052327", "1782052391", "timestamp"),
        ("1782052327.123", "1782052327.991", "timestamp"),
        ("20260621T143207Z", "20260621T143241Z", "timestamp"),
        ("12:21", "21:12", "timestamp"),
        ("fe6a2795-400d-4ef7-ba56-a49e94b5af8b", "2048def9-b83d-4994-81eb-80cae2e37557", "identifier"),
        ("req_011CcndqnSdw", "req_011CcndrTJUp", "identifier"),
        ("20261201-400d-4ef7-ba56-a49e94b5af8b", "20261202-b83d-4994-81eb-80cae2e37557", "identifier"),
        ("cch=a91f3", "cch=07be2", "identifier"),
        ("user_id=41", "user_id=42", "identifier"),
        ("ana@example.com", "rui@example.com", "identifier"),
        ("one two", "one  two", "whitespace"),
        ("one\ntwo\nthree", "one\r\ntwo\r\nthree", "whitespace"),
        ("caf\u00e9", "cafe\u0301", "unicode"),
        ("zero width", "zero\u200b width", "unicode"),
        ('{"plan": "pro", "region": "eu"}', '{"region": "eu", "plan": "pro"}', "key_order"),
        ("roles: admin, billing, support", "roles: support, admin, billing", "reordered"),
        ("Speak to Ana", "Speak to Rui", "edited"),
        ("at most 3 tries", "at most 5 tries", "edited"),
        ("you may refund", "you must refund", "edited"),
        ("Ana, since 2026-06-21", "Rui, since 2026-06-21", "edited"),
    ],
)
@pytest.mark.parametrize("layout", ["Léo {}.\n" + SYSTEM, SYSTEM + "\n{}"], ids=["top", "bottom"])
def test_a_changed_span_is_named_and_located(was, now, kind, layout):
    old, new = layout.replace("{}", was), layout.replace("{}", now)
    record = two_questions(old, new)
    offset = next(at for at, pair in enumerate(zip(old.encode(), new.encode(), strict=False)) if pair[0] != pair[1])
    assert verdict(record) == ("miss", "system_changed", kind)
    assert (record["path"], record["offset"]) == ("system[0].text", offset)
    assert record["lost_tokens"] == pytest.approx(3000, rel=0.02)


def test_changes_at_both_ends_still_find_the_baseline_and_name_the_first():
    record = two_questions(f"At 14:32:07. {SYSTEM} Trace 9f8e7d6c5b", f"At 14:32:41. {SYSTEM} Trace 1a2b3c4d5e")
    assert verdict(record) == ("miss", "system_changed", "timestamp")


def test_a_system_prompt_with_no_punctuation_is_still_recognised():
    flat = SYSTEM.replace(".", "")
    assert two_questions(f"14:32:07 {flat}", f"14:32:41 {flat}")["kind"] == "timestamp"


def test_a_short_system_prompt_after_large_tools_loses_the_tools_too():
    record = two_questions("Be brief. It is 14:32.", "Be brief. It is 14:33.", tools=[tool("a", 1500), tool("b", 1500)])
    assert verdict(record) == ("miss", "system_changed", "timestamp")
    assert record["lost_tokens"] > 3000


def test_a_timestamp_block_before_a_cached_document():
    log = Log()
    for index, clock in enumerate(("14:32:07", "14:32:41")):
        content = [text(f"It is {clock}."), text(prose("doc", 5000), MARK), text(prose(index, 20))]
        log.send(request([{"role": "user", "content": content}], "", mark=None))
    assert verdict(log.last()) == ("miss", "messages_changed", "timestamp")
    assert log.last()["path"] == "messages[0].content[0].text"


def test_the_path_counts_the_billing_header():
    systems = [[text(f"x-anthropic-billing-header: cch={n}"), text(f"14:32:0{n} {SYSTEM}", MARK)] for n in (1, 2)]
    assert two_questions(*systems)["path"] == "system[1].text"


TOOLS = [tool("alpha"), tool("beta"), tool("gamma")]


@pytest.mark.parametrize(
    ("change", "kind", "path"),
    [
        (lambda tools: tools.insert(1, tool("delta")), "added", "tools[1]"),
        (lambda tools: tools.pop(1), "removed", "tools[1]"),
        (lambda tools: tools.pop(), "removed", "tools[2]"),
        (lambda tools: tools.clear(), "removed", "tools[0]"),
        (lambda tools: tools.insert(1, tools.pop()), "reordered", "tools[1]"),
        (lambda tools: tools[2].update(description="Other."), "edited", "tools[2].description"),
        (lambda tools: tools[0].update(name="omega"), "edited", "tools[0].name"),
        (
            lambda tools: tools[1]["input_schema"]["properties"].update(unit={"type": "string"}),
            "edited",
            "tools[1].input_schema.properties.unit",
        ),
        (
            lambda tools: tools[1].update(input_schema=dict(reversed(tools[1]["input_schema"].items()))),
            "key_order",
            "tools[1].input_schema",
        ),
    ],
)
def test_changes_of_tools(change, kind, path):
    record = third_turn(lambda body: change(body["tools"]), tools=TOOLS)
    assert (*verdict(record), record["path"]) == ("miss", "tools_changed", kind, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda body: body["system"].insert(0, text("Be kind.")), ("system_changed", "added", "system[0]")),
        (lambda body: body["system"].append(text("Be kind.")), ("system_changed", "added", "system[1]")),
        (lambda body: body.pop("system"), ("system_changed", "removed", "system[0]")),
        (
            lambda body: body["messages"][0]["content"].insert(0, text("Reminder.")),
            ("messages_changed", "added", "messages[0].content[0]"),
        ),
        (
            lambda body: body["messages"].__delitem__(slice(1, 3)),
            ("messages_changed", "removed", "messages[1].content[0]"),
        ),
        (
            lambda body: body["messages"][1].update(content="Shortened."),
            ("messages_changed", "edited", "messages[1].content[0].text"),
        ),
        (
            lambda body: body["messages"][0].update(content="[cleared]"),
            ("messages_changed", "edited", "messages[0].content[0].text"),
        ),
        (lambda body: body.update(model="claude-opus-4-8"), ("model_changed", None, "model")),
        (lambda body: body.update(speed="fast"), ("params_changed", None, "speed")),
        (lambda body: body.update(thinking={"type": "adaptive"}), ("params_changed", None, "thinking")),
        (lambda body: body.update(output_config={"effort": "low"}), ("params_changed", None, "output_config")),
        (
            lambda body: body["messages"][-1]["content"].insert(
                0, {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 200}}
            ),
            ("params_changed", None, "images"),
        ),
    ],
)
def test_changes_in_mid_conversation(change, expected):
    record = third_turn(change)
    assert (record["outcome"], record["cause"], record["kind"], record["path"]) == ("miss", *expected)


def test_context_stripped_from_the_previous_question_is_an_edit():
    log = Log()
    for count in (1, 2, 3):
        messages = turns(count, tokens=2500)
        messages[-1]["content"][0]["text"] += f" [open file: notes{count}.md]"
        log.send(request(messages))
    assert [record["cause"] for record in log.records()] == [None, "messages_changed", "messages_changed"]


def test_a_conversation_kept_in_one_growing_block():
    log = Log()
    for count in (1, 2):
        log.send(request(" ".join(prose(turn, 2500) for turn in range(count)), ""))
    assert verdict(log.last())[:2] == ("miss", "messages_changed")
    assert log.last()["offset"] == len(prose(0, 2500).encode())


def test_the_order_of_keys_in_a_tool_call_is_keyed():
    def conversation(count, arguments):
        messages = turns(count)
        messages[1]["content"] = [{"type": "tool_use", "id": "t1", "name": "alpha", "input": arguments}]
        return request(messages)

    log = Log()
    log.send(conversation(3, {"city": "Faro", "days": 2}))
    log.send(conversation(4, {"days": 2, "city": "Faro"}))
    assert (*verdict(log.last()), log.last()["path"]) == (
        "miss",
        "messages_changed",
        "key_order",
        "messages[1].content[0].input",
    )


def test_a_change_of_workspace():
    log = Log()
    log.send(request(turns(1)), scope="one")
    log.send(request(turns(2)), scope="two")
    assert verdict(log.last()) == ("miss", "scope_changed", None)


def test_the_model_comes_before_the_bytes_and_the_bytes_before_the_clock():
    log = Log()
    log.send(request(turns(1)))
    log.send(request(turns(2), f"New. {SYSTEM}"), after=900)
    log.send(request(turns(3), f"Newer. {SYSTEM}", model="claude-opus-4-8"), after=900)
    assert [record["cause"] for record in log.records()] == [None, "system_changed", "model_changed"]


def test_a_later_one_hour_breakpoint_discards_a_five_minute_entry():
    log = Log()
    log.send(request(turns(1), system_mark=None))
    log.send(request(turns(2), system_mark=None, mark=HOUR_MARK))
    assert (log.last()["cause"], log.last()["path"]) == ("params_changed", "cache_control.ttl")


def test_thinking_that_an_older_model_drops():
    thought = {"type": "thinking", "thinking": prose("thought", 100), "signature": "s"}
    call = {"type": "tool_use", "id": "t1", "name": "alpha", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": prose("result", 4000)}
    loop = [*turns(1), {"role": "assistant", "content": [thought, call]}, {"role": "user", "content": [result]}]
    log = Log()
    for messages in (loop[:1], loop, loop + turns(2)[1:]):
        log.send(request(messages, model="claude-sonnet-4-5"))
    assert (*verdict(log.last()), log.last()["path"]) == (
        "miss",
        "messages_changed",
        "removed",
        "messages[1].content[0]",
    )


def test_a_small_loss_keeps_its_cause_and_is_no_miss():
    log = Log()
    log.send(request(turns(2, tokens=100)))
    edited = turns(3, tokens=100)
    edited[0]["content"][0]["text"] += " "
    log.send(request(edited))
    assert (*verdict(log.last()), log.last()["wasted_usd"]) == ("hit", "messages_changed", "whitespace", 0)


def test_waste_is_the_write_premium_over_a_read():
    record = two_questions(f"14:32:07 {SYSTEM}", f"14:32:41 {SYSTEM}")
    assert record["wasted_usd"] == pytest.approx(record["lost_tokens"] * (3.75 - 0.30) / 1e6)


def test_a_summary_in_place_of_history_is_compaction():
    log = Log()
    log.send(request(turns(7)))
    summary = [{"role": "user", "content": [text("Summary: " + prose("summary", 200))]}]
    log.send(request(summary + turns(8)[-4:]))
    assert (*verdict(log.last()), log.last()["wasted_usd"]) == ("cold", "compaction", None, 0)


def test_a_message_thread_is_rebuilt_and_judged():
    log = Log()
    line = log.send(request(turns(1), mark=None, system_mark=None, cache_control=MARK, thread={"type": "create"}))
    for index, gap in enumerate((10, 400)):
        thread = {"type": "continue", "previous_message_id": line["response"]["id"]}
        line = log.send(request(prose(index, 900), "", mark=None, cache_control=MARK, thread=thread), after=gap)
    assert [verdict(record)[:2] for record in log.records()] == [("cold", None), ("hit", None), ("miss", "ttl_expired")]


def tool_loop(count, result, prefix="toolu_a1"):
    messages = turns(1)
    for step in range(count):
        call = {"type": "tool_use", "id": f"{prefix}{step}", "name": "read", "input": {"page": step}}
        answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result(step)}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    return messages


def page(step):
    return prose(("page", step), 1500)


@pytest.mark.parametrize(
    ("rewritten", "kind"),
    [
        (tool_loop(4, lambda step: "[cleared]" if step < 3 else prose("last", 6000)), "edited"),
        (tool_loop(4, page, prefix="toolu_b2"), "identifier"),
        (tool_loop(4, lambda step: page(step).replace(". ", ".\n")), "whitespace"),
        (tool_loop(4, lambda step: unicodedata.normalize("NFD", page(step))), "unicode"),
    ],
)
def test_all_old_turns_rewritten_at_once(rewritten, kind):
    log = Log()
    for count in range(4):
        log.send(request(tool_loop(count, page)))
    log.send(request(rewritten))
    record = log.last()
    assert (*verdict(record), record["against"]) == ("miss", "messages_changed", kind, log.lines[3]["response"]["id"])


def test_a_marked_reminder_that_history_drops():
    log = Log()
    for count in (1, 2, 3):
        messages = turns(count, tokens=3000)
        messages[-1]["content"].append(text("<reminder>Be brief.</reminder>"))
        log.send(request(messages))
    assert (*verdict(log.last()), log.last()["path"]) == (
        "miss",
        "messages_changed",
        "removed",
        "messages[2].content[1]",
    )
    assert log.last()["lost_tokens"] == pytest.approx(6000, rel=0.03)


@pytest.mark.parametrize(
    ("respell", "kind"),
    [
        (lambda words: unicodedata.normalize("NFD", words), "unicode"),
        (lambda words: words.replace(". ", ".\n  "), "whitespace"),
    ],
)
def test_a_whole_system_prompt_respelled_in_a_new_chat(respell, kind):
    assert verdict(two_questions(SYSTEM, respell(SYSTEM))) == ("miss", "system_changed", kind)


def test_a_window_of_three_messages_slides():
    log = Log()
    for count in (2, 3):
        log.send(request(turns(count, tokens=2500)[-3:]))
    assert (*verdict(log.last()), log.last()["path"]) == (
        "miss",
        "messages_changed",
        "removed",
        "messages[0].content[0]",
    )


def test_the_baseline_is_the_same_conversation_and_not_one_that_ends_alike():
    ending = [{"role": "assistant", "content": [text(prose("stock", 60))]}, {"role": "user", "content": [text("yes")]}]
    log = Log()
    own = log.send(request(turns(5), tools=TOOLS))
    log.send(request(turns(1, "other") + ending, tools=TOOLS))
    log.send(request(turns(5) + ending, tools=[*TOOLS, tool("delta")]))
    assert (log.last()["cause"], log.last()["against"]) == ("tools_changed", own["response"]["id"])
