"""Triggers, and what a source's own details mean for a verdict."""

import json

import pytest
from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Details, Usage
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import MODEL, START, Log, judged, prose, request, text, turns


def call(read, write, body=None, *, model=MODEL, threads=("main",), **details):
    prompt = body and split_request(json.dumps(body).encode(), "anthropic")
    fields = {"provider": "anthropic", "model": model, "threads": threads, "prompt": prompt}
    return Call(id="", usage=Usage(3, read, write, 50), details=Details(**details), **fields)


def verdicts(*calls):
    memory, found = Memory(), []
    for index, each in enumerate(calls):
        placed = replace(each, id=str(index), ts=START + index * 10, order=(index, 0))
        found.append(judge(placed, memory.earlier).verdict)
        memory.file(placed)
    return found


@pytest.mark.parametrize(
    ("details", "write", "trigger"),
    [
        ({}, 31_000, None),
        ({"events": ("user_turn",)}, 31_000, "user_turn"),
        ({"events": ("user_turn",)}, 25_000, "prompt_shrank"),
        ({"events": ("user_turn", "skill"), "resumed": True}, 31_000, "resume"),
        ({"events": ("slash_command",), "client_version": "2"}, 31_000, "client_upgrade"),
        ({"events": ("microcompact",), "client_version": "2"}, 25_000, "microcompact"),
    ],
)
def test_the_most_specific_trigger_is_given_and_is_no_cause(details, write, trigger):
    _, missed = verdicts(call(0, 30_000, client_version="1"), call(0, write, **details))
    assert (missed.outcome, missed.findings[0].cause, missed.trigger) == ("miss", "unexplained", trigger)


def test_a_hit_has_its_trigger_too():
    first, second = verdicts(call(0, 30_000, events=("user_turn",)), call(30_000, 90, events=("interrupt",)))
    assert (first.trigger, second.outcome, second.trigger) == (None, "hit", "interrupt")


CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "read", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "Found."}
FOUND = {**RESULT, "content": [{"type": "tool_reference", "tool_name": "rare"}]}


@pytest.mark.parametrize(
    ("added", "trigger"),
    [
        (turns(2)[1:], "user_turn"),
        ([*turns(2)[1:], {"role": "system", "content": [text("Be brief.")]}], "system_message"),
        ([CALL, {"role": "user", "content": [RESULT, text("A reminder.")]}], None),
        ([CALL, {"role": "user", "content": [FOUND]}], "tool_search"),
    ],
)
def test_what_a_body_shows(added, trigger):
    log = Log()
    log.send(request(turns(1)))
    log.send(request(turns(1) + added))
    assert judged(log)[1].verdict.trigger == trigger


def test_a_cleared_context_a_side_call_and_a_subagent_lose_nothing():
    found = verdicts(
        call(0, 30_000),
        call(0, 29_000, side_call=True, model="claude-haiku-4-5"),
        call(30_000, 900),
        call(9000, 15_000, cleared=True),
        replace(call(0, 24_500, threads=(), subagent="explore"), session="main"),
    )
    assert [each.outcome for each in found] == ["cold", "cold", "hit", "hit", "cold"]


@pytest.mark.parametrize(
    ("agent", "thread", "outcome"),
    [("Claude Code", "other", "cold"), (None, "other", "miss"), ("Claude Code", "main", "miss")],
    ids=["an agent's new session", "a service's new session", "sent again in an agent's session"],
)
def test_a_changed_opening_is_a_miss_unless_it_starts_an_agents_new_session(agent, thread, outcome):
    old, new = (request(turns(1, name), f"Branch: {name}. {prose('system', 3000)}") for name in ("main", "fix"))
    _, second = verdicts(call(0, 4200, old, agent=agent), call(0, 4200, new, threads=(thread,), agent=agent))
    assert second.outcome == outcome


def test_a_setting_that_a_transcript_gives_is_an_inferred_cause():
    _, missed = verdicts(*(call(0, 30_000, settings=(("effort", level),)) for level in ("low", "high")))
    (finding,) = missed.findings
    assert (finding.cause, finding.path, finding.inferred) == ("params_changed", "effort", True)


def test_a_thread_that_returns_to_its_first_model_writes_the_turns_between_again():
    other = "claude-opus-4-8"
    *_, back = verdicts(
        call(0, 30_000), call(0, 31_000, model=other), call(31_000, 9000, model=other), call(30_000, 11_000)
    )
    assert (back.outcome, back.findings[0].cause, back.lost) == ("miss", "model_changed", 10_000)


def test_a_total_over_several_calls_is_not_judged_and_is_no_baseline():
    summed, after = verdicts(call(90_000, 30_000, summed_calls=4), call(0, 31_000))
    assert (summed.unjudged, summed.entry, after.outcome, after.against) == (True, None, "cold", None)


def test_a_call_with_no_body_and_no_thread_is_unjudged_unless_its_counts_link_it():
    counts = ((0, 20_000), (0, 45_000), (20_000, 3000), (8000, 9000), (8000, 90))
    found = verdicts(*(call(read, write, threads=()) for read, write in counts))
    assert [each.unjudged for each in found] == [False, True, False, True, False]


@pytest.mark.parametrize("cached", [3000, 4200], ids=["system prompt", "whole prompt"])
def test_a_reshaped_prompt_shows_a_change_and_blames_no_breakpoint(cached):
    def span(clock, name, read, write):
        body = request(turns(1, name), f"{clock} {prose('system', 3000)}", mark=None, system_mark=None)
        return replace(call(0, 0, body, reshaped=True), usage=Usage(4203 - read - write, read, write, 5))

    found = verdicts(
        span("14:32", "a", 0, cached), span("14:32", "b", 3000, cached - 3000), span("14:33", "c", 0, cached)
    )
    assert [each.outcome for each in found] == ["cold", "hit", "miss"]
    assert [(each.cause, each.kind) for each in found[2].findings] == [("system_changed", "timestamp")]
    assert found[2].lost == pytest.approx(3000, rel=0.03)
