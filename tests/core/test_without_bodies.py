"""Verdicts from usage, timing and what the API said."""

import pytest

from tests.core.traffic import Log, records_of, verdict


def said(reason):
    return {"diagnostics": {"cache_miss_reason": {"type": reason}}}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"after": 400}, "ttl_expired"),
        ({"model": "claude-opus-4-8", "after": 400}, "model_changed"),
        ({"response": said("tools_changed"), "after": 400}, "tools_changed"),
        ({"response": said("previous_message_not_found")}, "unexplained"),
        ({"response": {"context_management": {"applied_edits": [{"type": "clear_tool_uses"}]}}}, "messages_changed"),
        ({}, "unexplained"),
    ],
)
def test_causes_in_their_order(second, cause):
    log = Log()
    log.usage(10_000, 30_000, session="s")
    log.usage(10_000, 31_000, session="s", **second)
    record = log.last()
    assert (*verdict(record)[:2], record["lost_tokens"], record["against"]) == ("miss", cause, 30_000, "msg_0")
    assert record["inferred"] == (cause not in ("model_changed", "unexplained"))


@pytest.mark.parametrize(
    ("left", "read", "outcome"), [(30_000, 28_001, "hit"), (30_000, 28_000, "miss"), (200_000, 191_000, "hit")]
)
def test_a_loss_needs_two_thousand_tokens_and_five_percent(left, read, outcome):
    log = Log()
    log.usage(0, left, session="s")
    log.usage(read, 12_000, session="s")
    assert log.last()["outcome"] == outcome


def test_the_ttl_is_the_one_that_the_thread_wrote():
    log = Log()
    log.usage(0, 30_000, write_1h=30_000, session="s")
    log.usage(30_000, 0, session="s")
    log.usage(0, 31_000, after=900, session="s")
    assert log.last()["cause"] == "unexplained"


def test_sessions_are_followed_apart():
    log = Log()
    log.usage(0, 50_000, session="a")
    log.usage(0, 9_000, session="b")
    log.usage(50_000, 500, session="a")
    log.usage(9_000, 500, session="b")
    assert log.outcomes() == ["cold", "cold", "hit", "hit"]


def test_going_back_to_an_earlier_turn_loses_nothing():
    log = Log()
    for read, write in ((0, 20_000), (20_000, 9_000), (29_000, 9_000), (20_000, 5_000)):
        log.usage(read, write, session="s")
    assert log.outcomes() == ["cold", "hit", "hit", "hit"]


def test_with_no_session_strangers_raise_no_alarm():
    log = Log()
    for read, write in (
        (0, 20_000),
        (0, 45_000),
        (20_000, 700),
        (45_000, 700),
        (0, 80_000),
        (8_000, 900),
        (8_000, 900),
    ):
        log.usage(read, write)
    assert "miss" not in log.outcomes()


def test_with_no_session_a_chain_of_counts_is_a_thread():
    log = Log()
    log.usage(0, 20_000)
    log.usage(20_000, 700)
    log.usage(0, 21_400, after=600)
    assert (log.last()["cause"], log.last()["lost_tokens"]) == ("ttl_expired", 20_700)


def test_a_source_with_no_cache_fields_is_unreported_and_an_error_is_failed():
    log = Log()
    log.usage(0, 0)["response"] = {"object": "chat.completion", "usage": {"prompt_tokens": 900, "completion_tokens": 5}}
    log.usage(0, 0)["response"] = {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}
    unreported, failed = log.records()
    assert (unreported["outcome"], unreported["read_tokens"]) == ("unreported", None)
    assert (failed["outcome"], failed["spend_usd"]) == ("failed", None)


@pytest.mark.parametrize(
    "line",
    [
        {
            "usage_metadata": {
                "input_tokens": 3210,
                "output_tokens": 5,
                "input_token_details": {"cache_read": 3000, "cache_creation": 200},
            }
        },
        {
            "id": "x",
            "startTime": 1796115600,
            "endTime": 1796115602,
            "custom_llm_provider": "anthropic",
            "prompt_tokens": 3210,
            "hidden_params": {"usage_object": {"cache_read_input_tokens": 3000, "cache_creation_input_tokens": 200}},
        },
    ],
    ids=["langchain", "litellm"],
)
def test_a_frameworks_inclusive_counts_are_made_disjoint(line):
    (record,) = records_of([{"model": "claude-sonnet-4-6", **line}])
    assert (record["uncached_tokens"], record["read_tokens"], record["write_tokens"]) == (10, 3000, 200)
