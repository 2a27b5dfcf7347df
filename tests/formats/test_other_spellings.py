"""Usage in shapes that no API has is read right, or named in a warning."""

import pytest

from cachetop.collectors.follow.framing.unreadable import refusal_of_heading
from tests.formats.logs import MODEL, NOON, completion, counts, generation, message, one, otlp, span, usage, warned

STAMPED = {"time": NOON, "model": MODEL}
PLAIN = {"input_tokens": 10, "output_tokens": 4}
CACHE = {"cache_read_tokens": 2000, "cache_write_tokens": 300}
CHAT = {"prompt_tokens": 100, "completion_tokens": 10}


def event(name, **attributes):
    pairs = [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()]
    record = {"timeUnixNano": f"{NOON:.0f}000000000", "eventName": name, "attributes": pairs}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


@pytest.mark.parametrize(
    "line",
    [
        {"token_usage": {"input_other": 10, "input_cache_read": 2000, "input_cache_creation": 300, "output": 4}},
        {"Usage": {"InputTokens": 10, "CacheReadTokens": 2000, "CacheWriteTokens": 300, "OutputTokens": 4}},
        {"usage": {"input": 10, "cacheRead": 2000, "cacheWrite": 300, "output": 4}},
        {"tokens_in": 10, "tokens_out": 4} | CACHE,
        {"usage": PLAIN} | CACHE,
        {"billed_units": PLAIN} | CACHE,
    ],
)
def test_counts_are_found_by_their_words_and_beside_their_object(line):
    call = one(STAMPED | line)
    assert (counts(call), call.model, call.ts) == ((10, 2000, 300, 4), MODEL, NOON)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ({"promptTokens": 10, "generatedTokens": 4}, "`promptTokens`"),
        ({"tokenUsage": {"prompt": 10, "completion": 4, "cached": 0}}, "`tokenUsage.prompt`"),
        ({"messages": [{"role": "assistant", "extra": {"response": completion()}}]}, "inside `messages`"),
        ({"starting_at": NOON, "results": [usage()]}, "totals"),
        ({"usage": usage(read=40_000_000)}, "totals"),
    ],
)
def test_counts_that_are_left_out_are_named(line, named):
    calls, warnings = warned(STAMPED | line)
    assert calls == []
    assert named in warnings


@pytest.mark.parametrize(
    "line",
    [
        {"cost_per_million_tokens": {"input": 3, "output": 15, "cache_read": 1}},
        {"max_input_tokens": 200000, "max_output_tokens": 8000, "cache_read_tokens": 1},
        {"usage": {"prompt_tokens": 8, "total_tokens": 8}},
        {"network_usage": {"bytes_in": 800, "bytes_out": 80, "packets": 3}},
    ],
)
def test_prices_limits_and_embeddings_are_neither_calls_nor_warnings(line):
    assert warned(STAMPED | line) == ([], "")


def test_rows_of_totals_are_named_even_beside_a_row_of_one_request():
    calls, warnings = warned({"data": [STAMPED | CHAT | {"requests": number} for number in (1, 5)]})
    assert len(calls) == 1
    assert "totals over several requests" in warnings


@pytest.mark.parametrize(
    "line",
    [
        {"tokenUsage": usage()},
        STAMPED | usage(task="Fix it", totalCost=0.2),
        {"type": "result", "time": NOON, "stats": usage()},
    ],
)
def test_what_may_be_a_whole_sessions_usage_is_qualified(line):
    assert "may sum several" in warned(line)[1]


def test_events_that_repeat_an_answer_as_it_grows_are_one_call():
    kinds = ("message_start", "message_update", "message_update", "message_end", "turn_end")
    calls, _ = warned(*({"type": kind, "message": STAMPED | {"usage": usage()}} for kind in kinds))
    assert [counts(call) for call in calls] == [(10, 2000, 300, 4)]


def test_a_state_that_is_logged_again_is_one_call():
    calls, _ = warned(
        *({"time": NOON + 9 * at, "current_usage": usage(output=out)} for at, out in enumerate((4, 4, 5)))
    )
    assert [call.usage.output for call in calls] == [4, 5]


@pytest.mark.parametrize("spell", [str, float])
def test_respelled_counts_may_be_text_or_have_a_point(spell):
    bill = {"input": 10, "cacheRead": 2000, "cacheWrite": 300, "output": 4}
    assert counts(one({"usage": {name: spell(count) for name, count in bill.items()}})) == (10, 2000, 300, 4)


@pytest.mark.parametrize("tier", ["flex", "priority"])
def test_langchain_names_its_details_after_the_tier(tier):
    details = {"input_token_details": {tier: 10, f"{tier}_cache_read": 2000}, "output_token_details": {tier: 1}}
    call = one({"usage_metadata": {"input_tokens": 2010, "output_tokens": 4} | details})
    assert (counts(call), call.details.tier) == ((10, 2000, 0, 4), tier)


def test_langfuses_usage_may_be_text_leaves_reasoning_out_of_the_output_and_must_be_in_tokens():
    observation = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": NOON}
    details = '{"input": 10, "input_cached_tokens": 2000, "output": 3, "output_reasoning_tokens": 1}'
    assert counts(one(observation | {"usageDetails": details})) == (10, 2000, 0, 4)
    calls, warnings = warned(observation | {"usage": {"input": 10, "output": 4, "unit": "CHARACTERS"}})
    assert calls == []
    assert "other than tokens" in warnings


def test_a_response_with_no_time_is_warned_of():
    assert "no time" in warned(message())[1]


def test_the_tier_the_vendor_and_the_requested_model_come_from_the_levels_round_usage():
    line = {"occurred_at": NOON, "service_tier": "flex", "provider": "groq", "request": {"model": "m"}}
    call = one(line | {"llm": {"usage": CHAT}})
    assert (call.ts, call.details.tier, call.details.vendor, call.model) == (NOON, "flex", "groq", "m")


def test_geminis_chunks_with_no_id_share_one_until_the_answer_is_finished():
    def chunk(output, **end):
        return generation(candidatesTokenCount=output) | {"responseId": None, "candidates": [{"content": {}} | end]}

    calls, _ = warned(chunk(1), chunk(2), chunk(3, finishReason="STOP"), chunk(4, finishReason="STOP"))
    assert [call.id == calls[0].id and call.restated for call in calls] == [True, True, True, False]


def test_a_ttl_spelled_in_two_words_is_understood():
    bill = completion()["usage"] | {"claude_cache_creation_1_h_tokens": 300}
    assert one(completion(usage=bill)).usage.write_1h == 300


def test_reasoning_larger_than_the_output_is_added_and_citations_are_unpriced():
    call = one(completion(usage=CHAT | {"total_tokens": 110, "reasoning_tokens": 50}))
    assert call.usage.output == 60
    assert "citation_tokens" in one(completion(usage=CHAT | {"citation_tokens": 5})).details.unpriced


def test_xais_reasoning_with_no_total_is_warned_of():
    assert "reasoning" in warned(completion(model="grok-4", usage=CHAT | {"reasoning_tokens": 5}))[1]


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.cache.read_tokens": 2000},
        {"ai.response.providerMetadata": '{"openai": {"cachedPromptTokens": 2000}}'},
    ],
)
def test_a_spans_cache_counts_are_found_outside_its_usage(attributes):
    assert counts(one(otlp(span("a", prompt=2010, **attributes)))) == (10, 2000, 0, 4)


def test_a_spans_tier_is_the_one_served_before_the_one_asked_for():
    asked = {"openai.request.service_tier": "priority"}
    assert one(otlp(span("a", prompt=9, **asked))).details.tier == "priority"
    assert one(otlp(span("a", prompt=9, **asked, **{"gen_ai.response.service_tier": "default"}))).details.tier is None


@pytest.mark.parametrize("member", ["scopeSpans", "instrumentationLibrarySpans"])
def test_tempo(member):
    call = one({"batches": [{member: [{"spans": [span("a", prompt=2010, **{"gen_ai.usage.cached_tokens": 2000})]}]}]})
    assert (counts(call), call.ts) == ((10, 2000, 0, 4), NOON)


def test_codexs_telemetry():
    bill = {"input_token_count": 2010, "cached_token_count": 2000, "output_token_count": 4, "reasoning_token_count": 3}
    (call,), warnings = warned(event("codex.sse_event", model="gpt-5", tool_token_count=2014, **bill))
    assert (counts(call), call.model, call.ts, call.details.agent) == ((10, 2000, 0, 4), "gpt-5", NOON, "Codex")
    assert warnings == ""


@pytest.mark.parametrize(
    ("line", "reason"),
    [("interactions:", "YAML"), ("created_at,tokens_prompt,model", "table"), ("INFO: one, two, three tokens", None)],
)
def test_a_heading_shows_why_a_text_is_not_read(line, reason):
    found = refusal_of_heading(line)
    assert reason in found if reason else found is None
