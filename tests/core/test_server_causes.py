"""Misses of an unchanged prompt: expiry, dropped reasoning, caches that take turns, and routes that never read."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.rollouts import Rollout
from tests.core.traffic import MARK, Log, chat, prose, records_of, request, text, turns, verdict, write_lines
from tests.provider import Provider
from tests.reports.support import run, run_json

DAY = 86_400
SYSTEM = prose("system", 6000)
VLLM = {"model": "qwen3-32b", "url": "http://10.0.0.7:8000/v1/chat/completions"}
QWEN = {"model": "qwen/qwen3.6-plus", "url": "https://openrouter.ai/api/v1/chat/completions"}
MISTRAL = {"model": "mistral-medium-3-5", "url": "https://api.mistral.ai/v1/chat/completions"}
GEMINI = {"model": "gemini-2.5-pro", "url": "https://generativelanguage.googleapis.com/v1/chat/completions"}
DEEPSEEK = {"model": "deepseek-chat", "url": "https://api.deepseek.com/chat/completions"}


def growing(reads, *, bodies=True, after=10, **where):
    """A chat that starts at 9,000 tokens and grows by 3,000 a turn."""
    log = Log()
    for turn, read in enumerate(reads):
        said = [prose(at, 2990 if at % 2 == 0 else 5) for at in range(2 * turn + 1)]
        log.openai(chat(SYSTEM, *said), 9000 + 3000 * turn, read, after, **where)
        if not bodies:
            log.lines[-1] |= {"request": None, "thread": "chat"}
    return log


def causes(records):
    return [record["path"] or record["cause"] for record in records]


def why(log, folder):
    return run_json("why", write_lines(folder / "log.jsonl", log.lines))


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(
    ("where", "pause", "read", "cause"),
    [
        ({}, 600, 0, "unexplained"),
        ({}, 601, 0, "ttl_expired"),
        ({}, 601, 5999, "ttl_expired"),
        ({}, 601, 6000, "unexplained"),
        ({}, DAY, 0, "ttl_expired"),
        ({}, DAY + 1, 0, None),
        (GEMINI, 900, 0, "ttl_expired"),
        (DEEPSEEK, 9000, 0, "ttl_expired"),
        (VLLM, 9000, 0, "unexplained"),
    ],
)
def test_every_hosted_cache_expires(where, pause, read, cause, bodies):
    log = growing([0, 8960, read], bodies=bodies, **where)
    log.lines[2]["ts"] = log.lines[1]["ts"] + pause
    last = log.last()
    assert (last["cause"], last["inferred"]) == (cause, cause == "ttl_expired")


def test_a_long_pause_also_settles_the_loss_of_a_short_session():
    lines = [line | {"request": None, "session": "chat"} for line in growing([0, 0], after=3600).lines]
    assert causes(records_of(lines)) == [None, "ttl_expired"]


@pytest.mark.parametrize(("pause", "outcome"), [(DAY, "miss"), (DAY + 1, "cold")])
def test_after_a_day_not_even_a_change_loses_anything(pause, outcome):
    log = Log()
    log.send(request(turns(1)))
    log.send(request(turns(2), model="claude-opus-4-8"), after=pause)
    assert log.last()["outcome"] == outcome


@pytest.mark.parametrize("has_it", [False, True])
def test_longer_retention_is_advised_only_to_a_request_that_lacks_it(has_it, tmp_path):
    log = growing([0, 0], after=3600, fields={"prompt_cache_retention": "24h"} if has_it else {})
    assert ("prompt_cache_retention" in why(log, tmp_path)["fix"]) != has_it


def after_a_turn_of_reasoning(prompt, read, after=10):
    """A turn from 20,000 to 40,000 tokens, whose reasoning starts with its second call. Then the user speaks."""
    rollout = Rollout().call(18_000).call(20_000, reasoning=1000)
    for size in (25_000, 30_000, 35_000, 40_000):
        rollout.call(size, reasoning=1000)
    return rollout.ask().call(prompt, read, after)


@pytest.mark.parametrize(
    ("prompt", "read", "after", "cause"),
    [
        (36_200, 19_968, 10, "reasoning"),
        (36_200, 19_968, 3600, "reasoning"),
        (36_200, 20_512, 10, "reasoning"),
        (36_200, 20_513, 10, "unexplained"),
        # A long question makes up for the reasoning, so only the place of the read can show it.
        (50_000, 19_488, 10, "reasoning"),
        (50_000, 19_487, 10, "unexplained"),
        # The prompt has shrunk, and the read stopped earlier: most of the loss must still be the reasoning's.
        (36_200, 3801, 10, "reasoning"),
        (36_200, 3800, 10, "unexplained"),
        (36_200, 3801, 3600, "ttl_expired"),
        (38_600, 10_000, 10, "reasoning"),
        (38_601, 10_000, 10, "unexplained"),
    ],
)
def test_codex_loses_what_followed_the_last_turns_first_reasoning(prompt, read, after, cause):
    assert causes(records_of(after_a_turn_of_reasoning(prompt, read, after).lines))[-1] == cause


def test_a_rollout_that_an_earlier_reader_stored_is_read_again_for_its_reasoning(tmp_path):
    path, db = write_lines(tmp_path / "a.jsonl", after_a_turn_of_reasoning(36_200, 19_968).lines), tmp_path / "a.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cachetop.collectors.formats.agents.codex._earlier_reasoning", lambda *_: None)
        patch.setattr("cachetop.collectors.formats.common.base.REVISION", 2)
        before = run_json("report", path, "--db", db)
    after = run_json("report", path, "--db", db)
    assert [report["problems"][0]["path"] for report in (before, after)] == [None, "reasoning"]
    assert before["totals"] == after["totals"]


@pytest.mark.parametrize("spelling", [1000.0, "1000"])
def test_a_count_of_reasoning_is_read_like_any_other(spelling):
    lines = after_a_turn_of_reasoning(36_200, 19_968).lines
    for bill in (line["payload"]["info"]["last_token_usage"] for line in lines if "info" in line["payload"]):
        bill["reasoning_output_tokens"] = bill["reasoning_output_tokens"] and spelling
    assert causes(records_of(lines)) == [None] * 6 + ["reasoning"]


def test_with_no_reasoning_none_is_blamed():
    rollout = Rollout().call(20_000).call(30_000).call(40_000).ask().call(40_200, 19_968)
    assert causes(records_of(rollout.lines))[-1] == "unexplained"


def test_dropped_reasoning_is_the_providers_and_is_named_beside_an_expiry(tmp_path):
    report = run_json("report", write_lines(tmp_path / "a.jsonl", after_a_turn_of_reasoning(36_200, 19_968).lines))
    assert [(each["cause"], each["whose"]) for each in report["problems"]] == [("messages_changed", "provider")]
    expired = write_lines(tmp_path / "b.jsonl", after_a_turn_of_reasoning(36_200, 0, 3600).lines)
    assert "Also, inferred: reasoning dropped" in run("why", expired)


@pytest.mark.parametrize(("read", "cause"), [(6016, "reasoning"), (0, "unexplained"), (9500, "unexplained")])
def test_bodies_show_dropped_reasoning_too(read, cause):
    items, lines = [{"role": "user", "content": "Mend it."}], []
    for step in "ab":
        items += [
            {"type": "reasoning", "encrypted_content": prose(("thought", step), 4000)},
            {"type": "function_call", "call_id": step, "name": "run", "arguments": "{}"},
            {"type": "function_call_output", "call_id": step, "output": prose(step, 3000)},
        ]
    asked_again = [*items, {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]
    for at, (sent, prompt, cached) in enumerate(((items, 12_500, 0), (asked_again, 12_600, read))):
        usage = {"input_tokens": prompt, "input_tokens_details": {"cached_tokens": cached}, "output_tokens": 9}
        answer = {"id": f"resp_{at}", "object": "response", "model": "gpt-5.5", "usage": usage}
        lines.append({"ts": 1.8e9 + at, "request": {"instructions": SYSTEM, "input": sent}, "response": answer})
    assert causes(records_of(lines))[-1] == cause


def round_robin(ranks, count):
    return [0 if turn < ranks else (9000 + 3000 * (turn - ranks)) // 16 * 16 for turn in range(count)]


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize("where", [{}, VLLM], ids=["OpenAI", "vLLM"])
@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_ranks_that_take_turns_are_seen_once_the_chat_comes_back(ranks, where, bodies):
    records = growing(round_robin(ranks, ranks + 3), bodies=bodies, **where).records()
    assert causes(records)[ranks + 1 :] == ["routing"] * 2
    assert "routing" not in causes(records)[:ranks]


@pytest.mark.parametrize(
    ("where", "read", "cause"),
    [
        ({}, 12_000 - 512, "routing"),
        ({}, 12_000 - 513, "unexplained"),
        (VLLM, 12_000 - 32, "routing"),
        (VLLM, 12_000 - 33, "unexplained"),
    ],
)
def test_a_read_must_end_where_the_older_turn_did(where, read, cause):
    assert causes(growing([0, 8992, 0, 14_992, read], **where).records())[-1] == cause


def test_a_lone_read_that_ends_with_an_earlier_prompt_is_no_block():
    assert causes(growing([0, 0, 8992], **VLLM).records())[-1] == "routing"


def test_a_short_read_alone_shows_no_second_cache():
    assert causes(growing([0, 8992, 11_984, 14_992, 11_984], **VLLM).records())[-1] == "unexplained"


def pooled(accounts, count, *, bodies):
    log, pool = Log(), [Provider() for _ in range(accounts)]
    for turn in range(count):
        log.provider = pool[turn % accounts]
        line = log.send(request(turns(turn + 1, tokens=3000)), thread="chat")
        line["response"]["id"] = f"msg_{turn}"
        line["request"] = line["request"] if bodies else None
    return log


@pytest.mark.parametrize(("bodies", "third"), [(True, "routing"), (False, "unexplained")])
def test_accounts_that_take_turns_must_do_so_twice_where_there_are_no_bodies(bodies, third, tmp_path):
    log = pooled(2, 5, bodies=bodies)
    assert causes(log.records()) == [None, "unexplained", third, "routing", "routing"]
    assert any("rotates accounts" in each["fix"] for each in run_json("report", log.write(tmp_path / "a"))["problems"])


def test_a_larger_pool_of_accounts_is_a_pattern(tmp_path):
    assert "several accounts or replicas take turns" in why(pooled(6, 12, bodies=False), tmp_path)["fix"]


@pytest.mark.slow
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.booleans())
def test_the_order_of_arrival_changes_none_of_these_verdicts(seed, bodies):
    chooser, last_seen, reads = random.Random(seed), {}, []
    for turn in range(14):
        rank = chooser.choice("aaabc")
        reads.append(last_seen.get(rank, 0))
        last_seen[rank] = 9000 + 3000 * turn
    log = growing(reads, bodies=bodies)
    for at, line in enumerate(log.lines):
        line["ts"] += 900 * (at // 5) + DAY * (at // 12)
    shuffled = chooser.sample(log.lines, len(log.lines))
    assert records_of(shuffled[:4], shuffled[4:9], shuffled[9:]) == log.records()


@pytest.mark.parametrize(("where", "needed"), [(QWEN, "cache_control"), (MISTRAL, "prompt_cache_key")])
def test_a_route_that_must_be_asked_to_cache_is_one_finding(where, needed, tmp_path):
    (problem,) = run_json("report", growing([0] * 4, **where).write(tmp_path / "a.jsonl"))["problems"]
    assert (problem["cause"], problem["misses"], needed in problem["fix"]) == ("no_breakpoint", 3, True)
    without_bodies = run_json("report", growing([0] * 4, bodies=False, **where).write(tmp_path / "b.jsonl"))
    assert (without_bodies["problems"], needed in without_bodies["warnings"][-1]) == ([], True)


def test_a_key_is_not_asked_for_where_one_is_sent_or_the_route_reads_without():
    assert causes(growing([0, 0], fields={"prompt_cache_key": "k"}, **MISTRAL).records())[-1] == "unexplained"
    assert causes(growing([0, 8960, 0], **MISTRAL).records())[-1] == "unexplained"


def test_a_local_model_that_never_reads_has_no_miss_and_one_warning(tmp_path):
    rollout = Rollout().call().call()
    rollout.model = "qwen3-32b"
    rollout.ask().call(read=0).call(read=0).call(read=0, after=3600)
    report = run_json("report", write_lines(tmp_path / "a.jsonl", rollout.lines))
    assert report["totals"]["misses"] == 0
    assert [each for each in report["warnings"] if "unpriced" not in each] == [
        "None of 3 requests to qwen3-32b read from a cache, so none counts as a miss. Its caching is off, needs a "
        "marker or a key, or is not reported."
    ]


def test_models_that_never_read_are_still_counted_beyond_those_that_are_named(tmp_path):
    for at in range(6):
        rollout = Rollout(f"s{at}", model=f"local-{at}").call(read=0).call(read=0).call(read=0)
        write_lines(tmp_path / f"{at}.jsonl", rollout.lines)
    warnings = run_json("report", tmp_path)["warnings"]
    assert sum(each.startswith("None of 3 requests") for each in warnings) == 5
    assert any(each.startswith("Misses cannot be seen in 2 of 18") for each in warnings)


def test_a_local_model_that_has_read_can_miss():
    assert growing([0, 8992, 0], bodies=False, **VLLM).outcomes() == ["cold", "hit", "miss"]


def gpt_5_6(bills, mode="explicit", marks=lambda turn, at: at == turn, after=20, model="gpt-5.6-terra", **extra):
    """Tool results of 4,000 tokens, of which those that `marks` chooses are sent as a marked text part."""
    lines = []
    for turn, (read, write) in enumerate(bills):
        items = [{"role": "user", "content": "Go."}]
        for at in range(turn + 1):
            part = {"type": "input_text", "text": prose(at, 4000), "prompt_cache_breakpoint": {"mode": "explicit"}}
            output = [part] if marks(turn, at) else part["text"]
            items += [
                {"type": "function_call", "call_id": f"c{at}"},
                {"type": "function_call_output", "output": output},
            ]
        details = {"cached_tokens": read, "cache_write_tokens": write}
        usage = {"input_tokens": 4000 * turn + 4003, "input_tokens_details": details, "output_tokens": 5}
        body = {"model": model, "input": items, "prompt_cache_options": {"mode": mode}}
        answer = {"id": f"resp_{turn}", "object": "response", "model": model, "usage": usage}
        lines.append({"ts": 1.8e9 + after * turn, "request": body, "response": answer, **extra})
    return lines


def test_explicit_mode_looks_up_only_the_breakpoints_that_a_request_still_has(tmp_path):
    moved = gpt_5_6([(0, 4000), (0, 8000)])
    longer = run_json("report", write_lines(tmp_path / "b", gpt_5_6([(0, 4000), (0, 8000), (0, 12_000)])))
    assert [(each["path"], each["misses"]) for each in longer["problems"]] == [("input[*]", 2)]
    assert [(each["cause"], each["path"]) for each in records_of(moved)] == [
        (None, None),
        ("no_breakpoint", "input[2]"),
    ]
    assert "keep the earlier breakpoint when you add" in run_json("why", write_lines(tmp_path / "a", moved))["fix"]
    assert records_of(gpt_5_6([(0, 4000), (0, 8000)], "implicit"))[1]["cause"] == "unexplained"
    assert records_of(gpt_5_6([(0, 4000), (0, 8000)], marks=lambda *_: True))[1]["cause"] == "unexplained"


@pytest.mark.parametrize(("after", "cause"), [(1800, "unexplained"), (1801, "ttl_expired")])
def test_gpt_keeps_its_half_hour_on_bedrock_and_a_marker_in_a_result_is_no_change(after, cause):
    where = {"url": "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/responses", "after": after}
    lines = gpt_5_6([(0, 4000), (0, 8000)], "implicit", model="us.openai.gpt-5.6-terra", **where)
    assert verdict(records_of(lines)[1]) == ("miss", cause, None)


def test_a_breakpoint_on_new_content_that_writes_nothing_was_ignored():
    log = Log()
    for count in (1, 2):
        read = 3000 * (count - 1)
        log.usage(read, 3000 - read, uncached=2500 * count, request=request(turns(count, tokens=2500), mark=None))
    log.lines[1]["request"]["messages"][1]["content"] = [text(turns(2)[1]["content"][0]["text"], MARK)]
    assert (log.last()["cause"], log.last()["lost_tokens"]) == ("breakpoint_ignored", 2500)


@pytest.mark.parametrize(("effort", "cause"), [("medium", "ttl_expired"), ("high", "params_changed")])
def test_sonnet_5_6_thinks_at_medium_effort_by_default(effort, cause):
    log, model = Log(), "claude-sonnet-5-6"
    log.usage(0, 4200, model=model, request=request(turns(1), model=model))
    log.usage(0, 5400, 400, model=model, request=request(turns(2), model=model, output_config={"effort": effort}))
    assert log.last()["cause"] == cause
