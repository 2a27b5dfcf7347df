"""Codex and Gemini CLI."""

import pytest

from tests.formats.logs import (
    NOON,
    at,
    codex_usage,
    counts,
    gemini_message,
    one,
    read,
    rollout_line,
    token_count,
)


def rollout(session="s1", seconds=0, turn="t1", **meta):
    return [
        rollout_line("session_meta", seconds, id=session, cwd="/home/a/shop", **meta),
        rollout_line("turn_context", seconds, model="gpt-5.4", turn_id=turn),
    ]


def item(seconds, **payload):
    return rollout_line("response_item", seconds, **payload)


def test_codex_counts_each_change_of_the_total_once():
    empty = rollout_line("event_msg", 1, type="token_count", info=None)
    calls = read(*rollout(), empty, token_count(2, 3000, 3000), token_count(3, 3000, 3000), token_count(4, 3000, 6000))
    assert [counts(call) for call in calls] == [(2000, 1000, 0, 5)] * 2
    assert calls[0].id != calls[1].id
    assert (calls[0].model, calls[0].service, calls[0].threads) == ("gpt-5.4", "shop", ("s1",))


def test_a_codex_call_starts_with_its_last_input():
    first = [item(1, role="user"), item(5, type="function_call"), item(20, type="function_call_output")]
    calls = read(
        *rollout(),
        *first,
        token_count(20, 3000, 3000),
        item(29, role="assistant"),
        token_count(30, 3100, 6100),
    )
    assert [call.ts for call in calls] == [NOON + 1, NOON + 20]


@pytest.mark.parametrize("order", [1, -1])
def test_codex_usage_records_and_counts_are_the_same_calls(order):
    def reports(n):
        record = rollout_line("token_usage_record", n, response_id=f"resp_{n}", usage=codex_usage(3000))
        return [record, token_count(n, 3000, 3000 * n)][::order]

    assert len({call.id for call in read(*rollout(), *reports(1), *reports(2))}) == 2


def test_codex_compaction_marks_the_next_call():
    calls = read(*rollout(), rollout_line("compacted", 1), token_count(2, 3000, 3000), token_count(3, 3000, 6000))
    assert [call.details.compacted for call in calls] == [True, False]


@pytest.mark.parametrize("replayed_at", [2, 60, 60.2, 65])
def test_a_codex_fork_adds_only_its_own_calls(replayed_at):
    parent = one(*rollout(), token_count(2, 3000, 3000))
    ids = {parent.id}
    for fork in ("f1", "f2"):
        own = [rollout_line("turn_context", 70, turn_id=fork), token_count(75, 3500, 6500)]
        lines = [
            rollout(fork, 60, forked_from_id="s1")[0],
            *rollout(),
            token_count(replayed_at, 3000, 3000),
            *own,
        ]
        calls = read(*lines)
        assert calls[-1].session == fork
        ids |= {call.id for call in calls}
    assert len(ids) == 3


def test_equal_calls_in_two_codex_sessions_stay_apart():
    lines = [line for session in "ab" for line in (*rollout(session), token_count(2, 3000, 3000))]
    assert len({call.id for call in read(*lines)}) == 2


HEADER = {"sessionId": "s1", "projectHash": "f" * 64, "startTime": at(0)}
MESSAGES = [
    {"id": "u", "timestamp": at(1), "type": "user", "content": "Hello"},
    gemini_message("a", 5, toolCalls=[{"timestamp": at(20)}]),
    gemini_message("b", 30),
]


@pytest.mark.parametrize(
    "records",
    [[HEADER, *MESSAGES], [HEADER | {"messages": MESSAGES}], [HEADER, {"$set": {"messages": MESSAGES}}]],
    ids=["lines", "document", "restated"],
)
def test_gemini_layouts(records):
    first, second = read(*records, path=".gemini/tmp/shop/chats/session-1.jsonl")
    assert (first.ts, second.ts, counts(first)) == (NOON + 1, NOON + 20, (10, 2000, 0, 4))
    assert (first.id, first.restated, first.service, first.threads) == ("s1:a", True, "shop", ("s1",))


def test_gemini_compaction_marks_the_next_new_call():
    summary = {"id": "c", "timestamp": at(40), "type": "user", "content": [{"text": "<state_snapshot>"}]}
    restated = {"$set": {"messages": [summary, MESSAGES[2]]}}
    calls = read(HEADER, MESSAGES[2], restated, gemini_message("d", 50), restated, gemini_message("e", 59))
    assert [call.id for call in calls if call.details.compacted] == ["s1:d"]
