"""Dollars."""

import pytest

from cachetop.settings import prices_path
from tests.core.traffic import Log, cachetop, report, timestamped_log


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


@pytest.mark.parametrize("content", ["[model]\ninput = 4\n", "[model]\ninput=-1\nread=1\noutput=1", "not toml"])
def test_a_bad_price_file_is_one_line(content):
    write_prices(content)
    done = cachetop("report")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "prices.toml" in done.stderr
