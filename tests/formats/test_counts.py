"""Usage objects of any spelling: what is read, what is corrected by evidence, and what is warned of."""

import random

import pytest

from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.formats.common.base import BrokenRecord
from tests.formats.logs import (
    MODEL,
    REQUEST,
    completion,
    counts,
    generation,
    message,
    one,
    response,
    sse,
    usage,
    warned,
)

LOCAL = "http://127.0.0.1:8000/v1/messages"


def chat(model="some-model", **bill):
    return {"response": completion(model=model, usage={"prompt_tokens": 2310, "completion_tokens": 4} | bill)}


@pytest.mark.parametrize(
    "bill",
    [
        {"cached_tokens": 2000},
        {"cachedTokens": 2000},
        {"num_cached_tokens": 2000},
        {"prompt_cache_hit_tokens": 2000, "prompt_cache_miss_tokens": 310},
        {"prompt_token_details": {"cached_tokens": 2000}},
        {"cached_prompt_text_tokens": 2000},  # known to genai-prices alone
        {"prompt_tokens_details": {"cached_tokens": 0, "cache_read_tokens": 2000, "audio_tokens": 0}},
    ],
)
def test_vendors_own_names_for_reads(bill):
    (call,), warnings = warned(chat(**bill))
    assert (counts(call), warnings) == ((310, 2000, 0, 4), "")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (chat(total_tokens=2344, completion_tokens_details={"reasoning_tokens": 30}), (2310, 0, 0, 34)),
        (chat(total_tokens=2314, completion_tokens_details={"reasoning_tokens": 3}), (2310, 0, 0, 4)),
        (chat(reasoning_tokens=30), (2310, 0, 0, 34)),
        (chat("gemini-2.5-pro", total_tokens=2400), (2310, 0, 0, 90)),
        (chat(total_tokens=3314, prompt_tokens_details={"cached_tokens": 1000}), (2310, 1000, 0, 4)),
    ],
)
def test_a_total_shows_where_reasoning_and_cached_tokens_stand(line, expected):
    (call,), warnings = warned(line)
    assert (counts(call), warnings) == (expected, "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (chat(total_tokens=9000), "not the sum"),
        (chat(pricing_tier="turbo"), "`pricing_tier`"),
        (chat(cache_tokens=70), "`cache_tokens`"),
        (chat(cache_refresh_tokens=70), "`cache_refresh_tokens`"),
        (chat(prompt_tokens_details={"tier_two_tokens": 70}), "`prompt_tokens_details.tier_two_tokens`"),
        ({"response": message(usage=usage(cache_eviction_tokens=9))}, "`cache_eviction_tokens`"),
        ({"response": generation(toolUsePromptTokenCount=70)}, "`toolUsePromptTokenCount`"),
        (chat(MODEL, prompt_tokens_details={"cached_tokens": 2000}), "no count of cache writes"),
    ],
)
def test_what_is_not_understood_is_named(line, words):
    assert words in warned(line)[1]


def test_costs_and_timings_beside_the_counts_are_no_cause_for_warning():
    bill = {"cost": 0.1, "cache_discount": 0.02, "prompt_time": 0.3, "cost_details": {"cache_read_cost": 0.5}}
    (call,), warnings = warned(chat(is_byok=False, cache_refresh_tokens=0, **bill))
    assert (counts(call), warnings) == ((2310, 0, 0, 4), "")


def local(*bills, url=LOCAL, model="coder"):
    lines = [{"url": url, "response": message(id=f"msg_{n}", model=model, usage=each)} for n, each in enumerate(bills)]
    calls, warnings = warned(*lines)
    return [call.usage.uncached for call in calls], warnings


def test_a_server_whose_input_includes_the_cache_is_counted_once():
    uncached, warnings = local(usage(3000, 0, 3000), usage(4003, 3000, 1000))
    assert uncached == [0, 3]
    assert "counted once" in warnings


def test_one_smaller_input_proves_that_the_input_is_exclusive():
    assert local(usage(3, 0, 3000), usage(3000, 3000, 0)) == ([3, 3000], "")


def test_anthropics_own_counts_are_never_doubted():
    assert local(usage(3000, 3000, 0), url="https://api.anthropic.com/v1/messages", model=MODEL) == ([3000], "")


def test_an_input_that_is_always_larger_than_the_reads_is_doubted():
    uncached, warnings = local(*(usage(1000 * turn + 500, 1000 * turn, 0) for turn in range(1, 7)))
    assert uncached[-1] == 6500
    assert "may include" in warnings


def test_a_spelling_that_could_mean_either_is_settled_by_the_log_or_warned_of():
    def line(sent):
        return {
            "time": 1796126400,
            "model": MODEL,
            "usage": {"inputTokens": sent, "outputTokens": 4, "cacheRead": 2000, "cacheCreation": 0},
        }

    calls, warnings = warned(line(10), line(5000))
    assert ([call.usage.uncached for call in calls], warnings) == ([10, 5000], "")
    (call,), warnings = warned(line(5000))
    assert call.usage.uncached == 3000
    assert "does not show whether" in warnings


@pytest.mark.parametrize(("model", "sent", "uncached"), [("gpt-5", 2310, 310), (MODEL, 10, 10)])
def test_the_ai_sdks_older_cached_count(model, sent, uncached):
    call = one({"model": model, "usage": {"inputTokens": sent, "cachedInputTokens": 2000, "outputTokens": 4}})
    assert counts(call) == (uncached, 2000, 0, 4)


def marked(*ttls):
    parts = [{"type": "text", "text": "x" * 4000, "cache_control": {"type": "ephemeral", "ttl": ttl}} for ttl in ttls]
    return {"model": MODEL, "messages": [{"role": "user", "content": parts}]}


@pytest.mark.parametrize(("ttls", "hour"), [(["1h", "1h"], 2000), (["5m"], 0), (["1h", "5m"], 1000)])
def test_a_bill_with_no_split_by_ttl_takes_the_requests(ttls, hour):
    line = chat(MODEL, prompt_tokens_details={"cached_tokens": 0, "cache_write_tokens": 2000})
    (call,), warnings = warned(line | {"request": marked(*ttls)})
    assert (call.usage.write_1h, call.usage.split, "estimated" in warnings) == (hour, False, len(set(ttls)) > 1)


def test_a_bills_own_split_beats_the_request():
    bill = usage(cache_creation={"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 0})
    assert one({"request": marked("1h"), "response": message(usage=bill)}).usage.write_1h == 0


INTERACTION = {"id": "v1_a", "object": "interaction", "model": "gemini-3.8-flash", "status": "completed"}
BILL = {"total_input_tokens": 2010, "total_cached_tokens": 2000, "total_output_tokens": 1, "total_thought_tokens": 3}


@pytest.mark.parametrize(
    "body",
    [
        INTERACTION | {"usage": BILL},
        sse(
            [
                {"event_type": "interaction.created", "interaction": INTERACTION | {"status": "in_progress"}},
                {"event_type": "interaction.completed", "interaction": {"status": "completed", "usage": BILL}},
            ]
        ),
    ],
)
def test_geminis_interactions(body):
    call = one({"request": {"model": "gemini-3.8-flash", "input": "Hello"}, "response": body})
    assert (call.id, call.provider, counts(call), len(call.prompt.blocks)) == ("v1_a", "google", (10, 2000, 0, 4), 1)


def test_a_background_response_waits_for_its_bill():
    queued = response(background=True, status="queued", usage=None)
    call = one({"request": REQUEST | {"input": "Hello"}, "response": queued})
    assert (call.id, call.restated, call.usage, call.details.error) == ("resp_1", True, None, None)


@pytest.mark.parametrize("count", [-1, 10**11, 1.5, "many", True, [], {}])
def test_a_bad_count_names_its_member(count):
    with pytest.raises(BrokenRecord, match=r"prompt_tokens_details\.cached_tokens"):
        one(chat(prompt_tokens_details={"cached_tokens": count}))


def test_any_consistent_bill_with_a_total_is_recovered_whatever_its_spelling():
    chance = random.Random(14)
    for _ in range(2000):
        uncached, read, write, said, thought = (chance.choice([0, chance.randrange(1, 9999)]) for _ in range(5))
        uncached += 1
        is_inclusive, is_outside = chance.random() < 0.5, chance.random() < 0.5
        if thought == read + write:  # Then a total can be read in two ways.
            continue
        bill = {
            chance.choice(["input_tokens", "promptTokens", "InputTokenCount"]): uncached
            + is_inclusive * (read + write),
            chance.choice(["cache_read_tokens", "cachedTokens", "input_cache_read"]): read,
            chance.choice(["cacheWrite", "cache_creation_tokens", "input_tokens_cache_write"]): write,
            chance.choice(["output_tokens", "completionTokens"]): said + (not is_outside) * thought,
            chance.choice(["reasoning_tokens", "thinkingTokens"]): thought,
            "total_tokens": uncached + read + write + said + thought,
        }
        found = read_counts(bill).usage
        assert (found.uncached, found.read, found.write, found.output) == (uncached, read, write, said + thought), bill
