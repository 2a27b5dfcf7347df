"""Healthy traffic that looks like a miss, and misses that look healthy or seem to have another cause."""

import base64
import random

import pytest

from cachetop.domain.diff.spans import classify
from cachetop.domain.prompts.hashed_text import hash_text
from tests.core.traffic import MARK, Log, chat, prose, report, request, text, turns, verdict

SYSTEM = prose("system", 3000)


def passages(seed, pool=6):
    return [prose(("passage", each), 800) for each in random.Random(seed).sample(range(pool), 4)]


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def reply(words):
    return {"role": "assistant", "content": [text(words)]}


def encoded(seed):
    return base64.b64encode(prose(seed, 2500).encode()).decode()


def unjudged(log, tmp_path):
    totals = report(log.write(tmp_path / "log.jsonl"))["totals"]
    return totals["misses"], totals["unjudged_requests"]


def with_file(name, seed):
    return chat(SYSTEM, [{"type": "file", "file": {"filename": name, "file_data": encoded(seed)}}, text("Summarise.")])


def test_a_long_file_does_not_inflate_the_head_before_it():
    log = Log()
    for seed in range(3):
        log.openai(with_file("report.pdf", seed), 23_000, 2944 if seed else 0)
    assert "miss" not in log.outcomes()


def test_a_renamed_file_is_the_cause_on_a_longest_prefix_cache():
    log = Log()
    log.openai(with_file("first.pdf", 0), 23_000, 0)
    log.openai(with_file("second.pdf", 0), 23_000, 2944)
    assert verdict(log.last())[:2] == ("miss", "messages_changed")


def test_dense_data_after_an_edit_does_not_clear_the_edit():
    log, head, data = Log(), prose("head", 30_000), prose("data", 30_000)
    log.openai(chat(head, "Hello", "Hi", data), 90_000, 0)
    log.openai(chat(head, "Hello there", "Hi", data, "Done.", "More"), 90_020, 29_952)
    assert verdict(log.last())[:2] == ("miss", "messages_changed")


def test_a_renamed_document_before_a_set_reply_and_a_new_question():
    log = Log()
    for name in ("first", "second"):
        source = {"type": "base64", "media_type": "application/pdf", "data": encoded(0)}
        document = {"type": "document", "title": name, "source": source, "cache_control": MARK}
        log.send(request([user(document), reply("I have read it."), user(text(prose(name, 20)))], mark=None))
    assert verdict(log.last())[:2] == ("miss", "messages_changed")


@pytest.mark.parametrize("layout", ["system", "blocks", "examples"])
def test_the_same_passages_by_chance_lose_nothing(layout):
    log = Log()
    for turn, seed in enumerate([0, 1, 2, 3, 1]):
        chosen, question = passages(seed), text(prose(turn, 20))
        if layout == "system":
            log.send(request([user(question)], [text(SYSTEM, MARK), text("\n".join(chosen))]))
        elif layout == "blocks":
            log.send(request([user(*map(text, chosen), question)]))
        else:
            examples = [message for each in chosen for message in (user(text(each)), reply(each[:30]))]
            log.send(request([*examples, user(question)]))
    assert "miss" not in log.outcomes()


def hashed_outcomes(second_blocks):
    log = Log()
    for turn, block in enumerate(second_blocks):
        line = log.send(request(prose(turn, 20), [text(SYSTEM, MARK), text(block, MARK)], mark=None))
        line["request"] = hash_text(line["request"])
    return log.outcomes()


def test_hashed_passages_in_another_order_lose_nothing():
    chosen = passages(1)
    blocks = [[*chosen[:2], prose("other", 1600)], chosen, chosen[::-1]]
    assert "miss" not in hashed_outcomes(map("\n".join, blocks))


def test_a_hashed_clock_after_a_head_is_still_a_miss():
    assert hashed_outcomes(f"It is 09:0{n}. {prose('rules', 3000)}" for n in range(3)) == ["cold", "miss", "miss"]


def test_a_redrawn_id_need_not_look_like_one():
    log = Log()
    for count, name in enumerate(["abcdefghi", "rstuvwxyz"], 1):
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": "look", "input": {}}]}
        result = user({"type": "tool_result", "tool_use_id": name, "content": prose("result", 3000)})
        log.send(request([user(text("Go")), call, result, *turns(count)[1:]]))
    assert verdict(log.last()) == ("miss", "messages_changed", "identifier")


def test_an_inserted_line_with_a_random_id():
    assert classify(SYSTEM, f"Request: req_9f3c2a71b04d55e8\n{SYSTEM}") == "identifier"
    assert classify(SYSTEM, f"Mind internationalisation.\n{SYSTEM}") == "edited"


@pytest.mark.parametrize(("thinking", "cause"), [("adaptive", "unexplained"), ("disabled", "params_changed")])
def test_defaults_are_known_where_the_url_names_the_model(thinking, cause):
    log = Log()
    url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-opus-5/converse"
    messages = [{"role": "user", "content": [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}]}]
    usage = {"inputTokens": 3, "cacheReadInputTokens": 0, "cacheWriteInputTokens": 3000, "outputTokens": 5}
    stated = {"additionalModelRequestFields": {"thinking": {"type": thinking}}}
    for at, fields in enumerate([{}, stated | {"performanceConfig": {"latency": "standard"}}]):
        response = {"output": {}, "stopReason": "end_turn", "usage": usage}
        body = {"messages": messages, **fields}
        log.lines.append({"ts": log.now + at * 10, "url": url, "request": body, "response": response})
    assert verdict(log.last())[:2] == ("miss", cause)


@pytest.mark.slow
def test_sessions_of_one_call_that_never_read_are_unjudged(tmp_path):
    log = Log()
    for session in range(4):
        log.usage(0, 5000 + session, session=str(session))
    log.usage(0, 5000, 3600, session="after they have expired")
    assert unjudged(log, tmp_path) == (0, 3)


@pytest.mark.parametrize(
    "counts",
    [
        pytest.param([(0, 5000), (0, 6100), (5000, 900), (6100, 900)], id="two prompts"),
        pytest.param([(0, 3400), (0, 4900), (0, 6400), (3400, 900)], id="three prompts"),
        pytest.param([(0, 6000), (6000, 1500), (0, 5200), (7500, 1500)], id="a side call"),
        pytest.param([(0, 27_000), (27_000, 6000), (18_000, 4000), (22_000, 900)], id="a summary"),
    ],
)
def test_counts_that_fit_a_deliberate_change_are_no_miss(counts):
    log = Log()
    for read, write in counts:
        log.usage(read, write, session="one")
    assert "miss" not in log.outcomes()


@pytest.mark.parametrize(
    ("tails", "last"),
    [
        ([2500, 5000, 7500, 10_000, 12_500], ("miss", "breakpoint_stuck")),
        ([2500, 5000, 4000, 6000, 7000], ("hit", None)),
    ],
)
def test_flat_reads_are_a_miss_only_under_a_growing_conversation(tails, last):
    log = Log()
    for tail in tails:
        log.usage(3000, 0, uncached=tail, session="one")
    assert verdict(log.last())[:2] == last
