"""Dollars."""

import pytest

from cachetop.domain.pricing.price_list import PriceList
from cachetop.settings import prices_path
from tests.core.traffic import Log, cachetop, report, timestamped_log
from tests.formats.logs import MODEL, completion, conversation, generation, message, one, response, usage


def spend(model, *, read=0, write=0, write_1h=0, uncached=0, url=None, **usage):
    log = Log()
    line = log.usage(read, write, uncached=uncached, write_1h=write_1h, model=model, **({"url": url} if url else {}))
    line["response"]["usage"].update(output_tokens=0, **usage)
    return log.last()["spend_usd"]


@pytest.mark.parametrize(
    ("model", "input_rate", "read_rate"),
    [
        ("claude-fable-5-2", 8, 0.20),
        ("claude-fable-5-1", 10, 0.25),
        ("claude-mythos-5-1", 10, 0.25),
        ("claude-mythos-5", 10, 1),
        ("claude-opus-5-6", 4, 0.20),
        ("claude-opus-5-5", 4, 0.20),
        ("claude-opus-5", 5, 0.50),
        ("claude-opus-4-1-20250805", 15, 1.50),
        ("claude-opus-4-20250514", 15, 1.50),
        ("claude-sonnet-5-6", 2, 0.10),
        ("claude-sonnet-5-5", 2, 0.10),
        ("claude-sonnet-4-5@20250929", 3, 0.30),
        ("claude-3-7-sonnet-20250219", 3, 0.30),
        ("anthropic/claude-4.6-sonnet-20260217", 3, 0.30),
        ("claude-haiku-5-5", 0.10, 0.01),
    ],
)
def test_list_prices(model, input_rate, read_rate):
    expected = (1000 * input_rate + 2000 * read_rate + 3000 * 1.25 * input_rate + 4000 * 2 * input_rate) / 1e6
    assert spend(model, uncached=1000, read=2000, write=7000, write_1h=4000) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", ["claude-opus-5-99", "claude-sonnet-5-99", "claude-opus-4-10", "claude-sonnet-4-5-mini"]
)
def test_a_model_is_never_priced_by_its_family(model):
    """None of these will be released, so no later price list can know them."""
    assert spend(model, uncached=1000) is None


def test_factors_stack():
    stacked = spend("claude-opus-5-5", uncached=10**6, service_tier="batch", speed="fast", inference_geo="us")
    assert stacked == pytest.approx(4 * 0.5 * 2 * 1.1)


@pytest.mark.parametrize(("profile", "rate"), [("global", 3), ("eu", 3.3)])
def test_regional_bedrock_costs_a_tenth_more(profile, rate):
    url = f"https://bedrock-runtime.eu-west-1.amazonaws.com/model/{profile}.anthropic.claude-sonnet-4-6/invoke"
    assert spend("claude-sonnet-4-6", uncached=10**6, url=url) == pytest.approx(rate)


@pytest.mark.parametrize(("read", "factor"), [(99_000, 1), (99_001, 5)])
def test_the_whole_prompt_chooses_the_long_context_tier(read, factor):
    assert spend("claude-haiku-5-5", uncached=1000, read=read) == pytest.approx(factor * (100 + read * 0.01) / 1e6)


def test_each_iteration_is_priced_at_its_own_model():
    counts = {"input_tokens": 10**5, "output_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    passes = [{"type": "advisor_message", "model": "claude-opus-5-5", **counts}, {"type": "message", **counts}]
    assert spend("claude-sonnet-4-6", uncached=10**5, iterations=passes) == pytest.approx(0.4 + 0.3)


@pytest.mark.slow
def test_savings_count_the_write_premium(tmp_path):
    log = timestamped_log()
    result = report(log.write(tmp_path / "log.jsonl"))
    assert result["totals"]["saved_usd"] == pytest.approx(-result["totals"]["write_tokens"] * 0.75 / 1e6)
    assert result["totals"]["spend_usd"] == pytest.approx(
        sum(log.provider.cost(line["response"]) for line in log.lines)
    )
    assert "caching costs" in result["warnings"][0]


def write_prices(content):
    prices_path().parent.mkdir(exist_ok=True)
    prices_path().write_text(content)


@pytest.mark.slow
def test_editing_a_price_reprices_history(tmp_path):
    log = Log()
    log.usage(0, 100_000, uncached=0, model="claude-opus-5-99", session="s")
    log.usage(0, 100_000, uncached=0, model="claude-opus-5-99", session="s", after=600)
    cachetop("ingest", log.write(tmp_path / "log.jsonl"))
    (tmp_path / "log.jsonl").unlink()
    totals = report()["totals"]
    assert (totals["spend_usd"], totals["wasted_usd"], totals["unpriced_requests"]) == (None, None, 2)

    write_prices('["claude-opus-5-99"]\ninput = 4\nread = 1\noutput = 0\n')
    totals = report()["totals"]
    assert (totals["spend_usd"], totals["wasted_usd"], totals["unpriced_requests"]) == (1.0, 0.4, 0)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["[model]\ninput = 4\n", "[model]\ninput=-1\nread=1\noutput=1", "not toml"])
def test_a_bad_price_file_is_one_line(content):
    write_prices(content)
    done = cachetop("report")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "prices.toml" in done.stderr


def priced(body, url=None, ts="2026-11-20T09:00:00Z"):
    call = one({"ts": ts, "url": url, "response": body})
    cost = PriceList({}, 0).cost(call)
    return cost and cost.spend


def sol(tier=None, **details):
    bill = {"input_tokens": 10**5, "output_tokens": 0, "input_tokens_details": {"cached_tokens": 0} | details}
    return response(model="gpt-6.2-sol", service_tier=tier, usage=bill)


def of_input(model, **more):
    return completion(model=model, usage={"prompt_tokens": 10**5, "completion_tokens": 0}, **more)


def gemini(model="gemini-2.5-pro", **bill):
    return generation(promptTokenCount=10**5, candidatesTokenCount=0, thoughtsTokenCount=0, **bill) | {
        "modelVersion": model
    }


def claude(model, **bill):
    return message(model=model, usage=usage(10**5, 0, 0, 0, **bill))


def written(**by_ttl):
    return sol(cache_write_tokens=10**5, cache_write_tokens_details=by_ttl)


BEDROCK = "https://bedrock-runtime.{}.amazonaws.com/model/{}/converse"
NOVA_WRITE = conversation(inputTokens=0, cacheReadInputTokens=0, cacheWriteInputTokens=10**5, outputTokens=0)


@pytest.mark.parametrize(
    ("body", "url", "dollars"),
    [
        (sol("default"), None, 0.2),
        (sol("fast"), None, 0.4),
        (sol("ultrafast"), None, 0.6),
        (sol(), "https://eu.api.openai.com/v1/responses", 0.22),
        (of_input("gpt-5"), "https://eu.api.openai.com/v1/chat/completions", 0.125),
        (written(ttl_12h_tokens=60_000, ttl_30m_tokens=40_000), None, 0.3 + 0.1),
        (gemini(serviceTier="flex"), None, 0.0625),
        (gemini(trafficType="ON_DEMAND_PRIORITY"), None, 0.225),
        (claude("claude-opus-4-6", speed="fast"), None, 3),
        (claude(MODEL), BEDROCK.format("us-gov-west-1", f"us-gov.anthropic.{MODEL}"), 0.36),
        (NOVA_WRITE, BEDROCK.format("us-east-1", "amazon.nova-pro-v1:0"), 0),
        (of_input("openai/gpt-oss-120b"), "https://api.groq.com/openai/v1/chat/completions", 0.015),
    ],
)
def test_tiers_regions_and_ttls(body, url, dollars):
    assert priced(body, url) == pytest.approx(dollars)


def test_a_tier_keeps_its_factor_before_the_day_on_which_the_list_checked_it():
    assert priced(of_input("gpt-5", service_tier="flex"), ts="2026-01-05T09:00:00Z") == pytest.approx(0.0625)


@pytest.mark.parametrize(
    ("body", "url"),
    [
        (sol("glacial"), None),
        (claude(MODEL, service_tier="priority"), None),
        (gemini(trafficType="PROVISIONED_THROUGHPUT"), None),
        (written(ttl_24h_tokens=10**5), None),
        (claude(MODEL, cache_creation={"ephemeral_24h_input_tokens": 9}), None),
        (sol(audio_tokens=50), None),
        (of_input("deepseek-chat"), "https://api.groq.com/openai/v1/chat/completions"),
    ],
)
def test_what_has_no_known_rate_is_unpriced(body, url):
    assert priced(body, url) is None


def test_audio_has_rates_of_its_own():
    sent = {"audio_tokens": 10_000, "cached_tokens": 9000, "cached_tokens_details": {"audio_tokens": 8000}}
    bill = {"input_tokens": 12_000, "output_tokens": 600, "input_token_details": sent}
    body = response(model="gpt-realtime", usage=bill | {"output_token_details": {"audio_tokens": 500}})
    assert priced(body) == pytest.approx((1000 * 4 + 2000 * 32 + 9000 * 0.4 + 100 * 16 + 500 * 64) / 1e6)


@pytest.mark.parametrize(("bill", "rate"), [({}, 0.75), ({"trafficType": "ON_DEMAND"}, 1.25)])
def test_vertex_keeps_the_rates_of_a_model_that_the_gemini_api_reroutes(bill, rate):
    call = one({"ts": "2026-12-02T09:00:00Z", "response": generation(**bill) | {"modelVersion": "gemini-2.5-pro"}})
    assert PriceList({}, 0).rates(call).input == pytest.approx(rate / 1e6)
