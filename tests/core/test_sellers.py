"""Whose list prices a call, and the regions, windows and aliases that change them."""

import pytest

from cachetop.domain.pricing.own_prices import ListedPrice
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.prompts.hashed_text import hash_text
from cachetop.history.tables.call_rows import FactRow, Judgement, VerdictRow
from cachetop.history.tables.calls import call_of
from cachetop.ingest.judging import repriced
from tests.core.test_prices import claude, gemini, of_input, priced, sol, written
from tests.formats.logs import one, warned

AZURE = "https://depot.services.ai.azure.com/openai/v1/chat/completions"
VERTEX = "https://{}/v1/projects/p/locations/{}/publishers/google/models/{}:generateContent"
NOW = "2026-12-22T12:00:00Z"


@pytest.mark.parametrize(
    ("model", "url", "dollars"),
    [
        ("DeepSeek-V4-Pro", AZURE, 0.174),
        ("azure_ai/deepseek-v4-pro", None, 0.174),
        ("grok-4-fast-reasoning", AZURE, 0.02),
        ("gpt-5", AZURE, 0.125),
        ("gpt-5", "https://openrouter.ai/api/v1/chat/completions", 0.125),
        ("deepseek-chat", AZURE, None),
        ("gpt-oss-120b", AZURE, None),
        ("deepseek-v4-pro", "https://api.siliconflow.cn/v1/chat/completions", None),
        ("deepseek-chat", "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/chat/completions", None),
        ("groq/deepseek-chat", None, None),
        ("claude-sonnet-4-6", "https://api.quicksilverpro.io/v1/chat/completions", 0.24),
        ("anthropic/claude-sonnet-4-6", "https://api.deepinfra.com/v1/openai/chat/completions", None),
    ],
)
def test_a_hosts_price_is_never_another_sellers(model, url, dollars):
    assert priced(of_input(model), url, NOW) == pytest.approx(dollars)


@pytest.mark.parametrize(("size", "rate"), [(200_000, 2), (200_001, 4)])
def test_azure_has_long_context_rates_for_grok(size, rate):
    body = of_input("grok-4.6") | {"usage": {"prompt_tokens": size, "completion_tokens": 0}}
    assert priced(body, AZURE) == pytest.approx(size * rate / 1e6)


@pytest.mark.parametrize(
    ("model", "host", "location", "ts", "factor"),
    [
        ("gemini-3.8-flash", "aiplatform.eu.rep.googleapis.com", "eu", NOW, 1.1),
        ("gemini-3.8-flash", "aiplatform.googleapis.com", "us-east5", NOW, 1.1),
        ("gemini-3.8-flash", "aiplatform.googleapis.com", "global", NOW, 1),
        ("gemini-3.5-flash", "us-east5-aiplatform.googleapis.com", "us-east5", "2026-07-01T00:00:00Z", 1.1),
        ("gemini-3.5-flash", "us-east5-aiplatform.googleapis.com", "us-east5", "2026-06-30T23:59:59Z", 1),
        ("gemini-3.1-pro-preview", "us-east5-aiplatform.googleapis.com", "us-east5", NOW, 1),
        ("gemini-2.5-pro", "us-east5-aiplatform.googleapis.com", "us-east5", NOW, 1),
    ],
)
def test_released_gemini_3_costs_more_away_from_vertexs_global_endpoint(model, host, location, ts, factor):
    everywhere = priced(gemini(model), VERTEX.format("aiplatform.googleapis.com", "global", model), ts)
    assert priced(gemini(model), VERTEX.format(host, location, model), ts) == pytest.approx(everywhere * factor)


def test_vertexs_default_alias_is_the_model():
    assert priced(claude("claude-sonnet-4-6@default")) == pytest.approx(0.3)


def in_the_background(window):
    options = {"background_options": {"continuation_id": "c", "completion_window": window}} if window else {}
    request = {"model": "gpt-6.2-sol", "input": "Hi", "metadata": {"completion_window": "8h"}} | options
    return {"ts": NOW, "request": request, "response": sol("default") | {"background": True}}


@pytest.mark.parametrize(
    ("window", "dollars"),
    [("8h", 0.12), ("2h", 0.14), (hash_text("2h"), 0.14), ("soonest", 0.2), (None, 0.2), ("24h", None)],
)
def test_a_completion_window_is_a_discount(window, dollars):
    cost = PriceList({}, 0).cost(one(in_the_background(window)))
    assert (cost and cost.spend) == pytest.approx(dollars)


def test_the_request_alone_shows_the_window():
    assert PriceList({}, 0).cost(one(in_the_background("8h") | {"response": sol()})).spend == pytest.approx(0.12)


def test_a_background_response_with_no_request_is_warned_of():
    assert "completion window" in warned({"ts": NOW, "response": sol() | {"background": True}})[1]


def test_the_users_own_price_has_the_usual_rate_for_twelve_hours():
    prices = PriceList({"gpt-6.2-sol": ListedPrice(input=4, read=1, output=0)}, 0)
    assert prices.cost(one(written(ttl_12h_tokens=10**5))).spend == pytest.approx(1)


@pytest.mark.parametrize(
    ("provider", "model", "facts", "counts", "dollars"),
    [
        ("azure", "deepseek-v4-pro", '{"scope":"a.services.ai.azure.com"}', (500, 20_000, 0, 500), 0.00551),
        ("openai", "gpt-5.6-terra", '{"scope":"api.openai.com","write_12h":100000}', (0, 0, 100_000, 0), 0.5),
        ("cursor", "claude-4.5-sonnet", '{"details":{},"split":false}', (900, 1_400_000, 60_000, 4000), 0.7077),
        ("vertex", "claude-sonnet-4-6@default", '{"scope":"aiplatform.googleapis.com"}', (1000, 0, 0, 0), 0.003),
        ("vertex", "gemini-3.8-flash", '{"scope":"aiplatform.eu.rep.googleapis.com"}', (20_000, 0, 0, 0), 0.0165),
    ],
)  # fmt: skip
def test_rows_of_format_2_are_repriced_from_their_facts(provider, model, facts, counts, dollars):
    row = {"id": "a", "position": 1, "tie": 0, "ts": 1_797_940_800, "provider": provider, "model": model}
    row |= {"facts": facts} | dict(zip(("uncached", "read", "write", "output"), counts, strict=True))
    call, _ = call_of(FactRow(**dict.fromkeys(FactRow.__struct_fields__) | row))
    stored = dict.fromkeys(Judgement.__struct_fields__, 9.0) | dict.fromkeys(VerdictRow.__struct_fields__)
    now = repriced(call, Judgement(**stored | {"outcome": "cold", "lost": 0}), PriceList({}, 0))
    assert now.usd_uncached + now.usd_read + now.usd_write + now.usd_output == pytest.approx(dollars)
