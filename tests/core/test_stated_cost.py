"""A cost that the biller states, and calls that it does not bill."""

import json
import random
from contextlib import closing

import pytest

from cachetop.domain.pricing.price_list import PriceList
from cachetop.history.opening import History
from cachetop.settings import prices_path
from tests.core.traffic import Log, cachetop, chat, prose, report, request, turns, write_lines
from tests.formats.logs import at, completion, message, one, read, response, sse, usage, warned

ROUTER = "https://openrouter.ai/api/v1/chat/completions"
NO_READ_RATE, UNLISTED = "moonshotai/kimi-k2", "acme/unlisted-1"
INPUT, READ, OUTPUT = 1e-6, 0.5e-6, 3e-6
"""The upstream's rates, which no list has."""


def stated(*, shape=completion, url=ROUTER, **cost):
    body = shape()
    return one({"ts": at(0), "url": url, "response": body | {"usage": body["usage"] | cost}})


def router_log(model, *prompts, itemised, factor=lambda turn: 1, fee=lambda turn: 0):
    """One conversation. Each of `prompts` is a size and how much of it was read."""
    log = Log()
    for turn, (size, cached) in enumerate(prompts):
        said = [prose((each, "said"), 30) for each in range(2 * turn + 1)]
        log.openai(chat(prose("system", 9000), *said), size, cached, model=model, url=ROUTER)
        bill = log.lines[-1]["response"]["usage"]
        bill["completion_tokens"] = 100 + 37 * turn * turn
        prompt = ((size - cached) * INPUT + cached * READ) * factor(turn)
        output = bill["completion_tokens"] * OUTPUT * factor(turn)
        bill["cost"] = round(prompt + output + fee(turn), 10)
        if itemised:
            parts = {"upstream_inference_prompt_cost": prompt, "upstream_inference_completions_cost": output}
            bill |= {"is_byok": False, "cost_details": parts}
    return log


def billed(log):
    return sum(line["response"]["usage"]["cost"] for line in log.lines)


HITS_THEN_A_MISS = ((10_000, 0), (10_240, 9984), (10_500, 10_240), (10_800, 0))


@pytest.mark.parametrize("shape", [completion, response, message])
def test_openrouters_cost_is_read_in_each_api(shape):
    assert stated(shape=shape, cost=0.25).details.billed_usd == 0.25


def test_and_in_each_apis_stream():
    chunk = completion(object="chat.completion.chunk", choices=[])
    done = response()
    done["usage"]["cost"] = 0.25
    streams = (
        [chunk | {"usage": None}, chunk | {"usage": chunk["usage"] | {"cost": 0.25}}],
        [{"type": "response.completed", "response": done}],
        [{"type": "message_start", "message": message()}, {"type": "message_delta", "usage": {"cost": 0.25}}],
    )
    calls = [one({"ts": at(0), "url": ROUTER, "response": sse(events)}) for events in streams]
    assert [call.details.billed_usd for call in calls] == [0.25] * 3


@pytest.mark.parametrize(
    ("cost", "dollars"),
    [
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.05),
        ({"cost": 0, "isByok": True, "costDetails": {"upstreamInferenceCost": 1}}, 1),
        ({"cost": 1, "is_byok": False, "cost_details": {"upstream_inference_cost": 1}}, 1),
        ({"cost": 0.49, "cost_details": {"upstream_inference_cost": 1}}, 1.49),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 1}}, 0.5),
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost_in_usd_ticks": 37_756_000}, 0.0037756),
        ({"cost": {"input_tokens_cost": 0.001, "request_cost": 0.006, "total_cost": 0.007}}, 0.007),
        ({"cost": 100_000, "is_byok": False}, 100_000),
        *(({"cost": bad, "is_byok": False}, None) for bad in (100_001, -1, True, "free", None, [1])),
    ],
)
def test_a_billers_own_spelling_counts_wherever_it_is_logged(cost, dollars):
    assert stated(url=None, **cost).details.billed_usd == pytest.approx(dollars)


@pytest.mark.parametrize(
    "estimate", [{"cost": 9.0}, {"cost": {"input": 4, "output": 5, "total": 9}}, {"cost": {"total_cost": 9}}]
)
@pytest.mark.parametrize("url", [None, "http://litellm:4000/v1/chat/completions"])
def test_an_estimate_never_wins(estimate, url):
    assert stated(url=url, **estimate).details.billed_usd is None


@pytest.mark.parametrize("itemised", [True, False])
@pytest.mark.parametrize("model", [NO_READ_RATE, UNLISTED, "deepseek/deepseek-v4-pro"])
def test_waste_is_at_the_rates_that_the_bills_show(model, itemised):
    log = router_log(model, *HITS_THEN_A_MISS, itemised=itemised)
    records = log.records()
    assert sum(each["spend_usd"] for each in records) == pytest.approx(billed(log))
    assert (records[-1]["outcome"], records[-1]["lost_tokens"]) == ("miss", 10_500)
    assert records[-1]["wasted_usd"] == pytest.approx(10_500 * (INPUT - READ))


@pytest.mark.slow
def test_the_commands_agree_with_the_bill(tmp_path):
    log = router_log(UNLISTED, *HITS_THEN_A_MISS, (11_000, 10_752), itemised=True)
    for line in log.lines:
        line["session"] = "s"
    path = log.write(tmp_path / "log.jsonl")
    result = report(path)
    totals, saving = result["totals"], (9984 + 10_240 + 10_752) * (INPUT - READ)
    assert (totals["spend_usd"], totals["saved_usd"]) == pytest.approx((billed(log), saving))
    assert (totals["unpriced_requests"], result["warnings"]) == (0, [])
    parts = json.loads(cachetop("context", path, "--json").stdout)["parts"]
    assert sum(part["usd"] for part in parts) == pytest.approx(billed(log), abs=1e-5)


def test_the_split_by_class_is_the_billers():
    *_, call = read(*router_log(UNLISTED, *HITS_THEN_A_MISS[:2], itemised=True, fee=lambda _: 0.02).lines)
    cost = PriceList({}, 0).cost(call)
    assert (cost.uncached, cost.read, cost.output) == pytest.approx((256 * INPUT, 9984 * READ, 137 * OUTPUT + 0.02))


def test_waste_that_nothing_shows_is_unknown_until_the_user_gives_a_read_rate():
    log = router_log(NO_READ_RATE, (10_000, 0), (10_240, 0), itemised=True)
    assert (log.last()["outcome"], log.last()["wasted_usd"]) == ("miss", None)
    assert log.last()["spend_usd"] == pytest.approx(log.lines[-1]["response"]["usage"]["cost"])

    prices_path().parent.mkdir(exist_ok=True)
    prices_path().write_text(f'["{NO_READ_RATE}"]\ninput = 2\nread = 0.5\noutput = 9\n')
    assert log.last()["wasted_usd"] == pytest.approx(10_000 * INPUT * 0.75)
    assert log.last()["spend_usd"] == pytest.approx(log.lines[-1]["response"]["usage"]["cost"])


@pytest.mark.slow
def test_totals_do_not_show_an_unknown_saving_or_waste_as_zero(tmp_path):
    def dollars(log):
        found = report(log.write(tmp_path / "log.jsonl"))
        assert any("are unknown and left out" in each for each in found["warnings"])
        return [found["totals"][name] for name in ("misses", "saved_usd", "wasted_usd")]

    assert dollars(router_log(UNLISTED, (10_000, 9000), itemised=True)) == [0, None, 0]
    assert dollars(router_log(NO_READ_RATE, (10_000, 0), (10_240, 0), itemised=True)) == [1, None, None]
    assert cachetop("check", tmp_path / "log.jsonl", "--max-wasted", 1).returncode == 3


def test_a_change_of_price_is_learnt_afresh():
    prompts = (*HITS_THEN_A_MISS, (11_000, 10_752), (11_500, 0), (11_900, 11_264))
    calls = read(*router_log(UNLISTED, *prompts, itemised=True, factor=lambda turn: 1 + (turn > 3)).lines)
    reads = [call.details.shown_rates and call.details.shown_rates.read for call in calls]
    assert reads == pytest.approx([None, READ, READ, READ, None, 2 * READ, 2 * READ])


def test_fees_hidden_in_totals_give_no_rates():
    chooser = random.Random(1)
    prompts = [(size, chooser.randrange(size)) for size in range(10_000, 16_000, 150)]
    calls = read(*router_log(UNLISTED, *prompts, itemised=False, fee=lambda _: chooser.random() / 500).lines)
    assert [call.details.shown_rates for call in calls] == [None] * len(prompts)


def test_a_few_tokens_show_no_rate_through_a_rounded_cost():
    def shown(tokens):
        parts = {"upstream_inference_prompt_cost": tokens * INPUT}
        bill = {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 0}, "cost_details": parts}
        return stated(cost=1, is_byok=False, **bill).details.shown_rates

    assert (shown(24), shown(26).input) == (None, pytest.approx(INPUT))


def test_the_fee_for_a_servers_tools_does_not_raise_the_tokens_rates():
    plain, prices = stated(url=None), PriceList({}, 0)
    searched = stated(url=None, cost_in_usd_ticks=10**10, num_sources_used=4)
    assert (prices.rates(searched), prices.cost(searched).spend) == (prices.rates(plain), pytest.approx(1))


def test_a_routers_read_with_no_rate_and_no_stated_cost_is_unpriced():
    assert PriceList({}, 0).cost(one({"url": ROUTER, "response": completion(model=NO_READ_RATE)})) is None


def refusal(category, output=0, **more):
    bill = usage(40_000, 0, 0, output)
    stop = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": category}}
    return message(model="claude-opus-5-5", usage=bill, **stop) | more


def spend(body):
    return PriceList({}, 0).cost(one({"ts": at(0), "response": body})).spend


@pytest.mark.parametrize(
    ("category", "output", "dollars"),
    [("cyber", 0, 0), ("general_harms", 0, 0), (None, 0, 0), ("bio", 0, 0.16), ("cyber", 1, 0.16002)],
)
def test_a_refusal_before_any_output_is_free_in_some_categories(category, output, dollars):
    body = refusal(category, output)
    stop = {name: body[name] for name in ("stop_reason", "stop_details")}
    events = [
        {"type": "message_start", "message": message(model=body["model"], usage=body["usage"] | {"output_tokens": 1})},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}},
    ]
    assert (spend(body), spend(sse(events))) == pytest.approx((dollars, dollars))


@pytest.mark.parametrize(("category", "dollars"), [("cyber", 0.2075), ("bio", 0.3675)])
def test_so_is_the_declined_pass_of_a_fallback(category, dollars):
    answer = usage(40_000, 0, 0, 300)
    passes = [
        usage(40_000, 0, 0, 0, type="message", model="claude-opus-5-5"),
        answer | {"type": "fallback_message", "model": "claude-opus-4-8"},
    ]
    block = {"type": "fallback", "from": {"model": "claude-opus-5-5"}, "trigger": {"category": category}}
    body = message(model="claude-opus-4-8", content=[block], usage=answer | {"iterations": passes})
    assert spend(body) == pytest.approx(dollars)


def test_a_refusal_that_is_logged_without_its_category_is_warned_of():
    body = refusal("bio")
    del body["stop_details"]
    assert "without their category" in warned(body)[1]


def refusal_events(**stop):
    opening = message(stop_reason=None, content=[], usage=usage(40_000, 0, 0, 0))
    ending = {"delta": {"stop_reason": "refusal"} | stop, "usage": {"output_tokens": 0}}
    return [{"type": "message_start", "message": opening}, {"type": "message_delta"} | ending]


@pytest.mark.slow
def test_so_is_one_that_is_logged_event_by_event(tmp_path):
    path = write_lines(tmp_path / "events.jsonl", refusal_events())
    assert any("without their category" in each for each in report(path)["warnings"])


@pytest.mark.slow
def test_the_explanation_of_a_refusal_is_not_stored_with_the_place_in_its_log(tmp_path):
    events = refusal_events(stop_details={"category": "bio", "explanation": "It asks for the secret recipe."})
    database = tmp_path / "history.db"
    cachetop("ingest", write_lines(tmp_path / "events.jsonl", events), "--db", database, check=True)
    assert report("--db", database)["totals"]["spend_usd"] > 0
    with closing(History(str(database), writable=True)) as history:
        (source,) = history.store.sources.all().values()
    assert b'"stop_details":{"category":"bio"}' in source.cursor
    assert b"secret recipe" not in source.cursor


def test_the_call_after_a_refusal_is_judged_against_the_last_answer():
    log = Log()
    first = log.send(request(turns(1)))
    log.send(request(turns(2)))["response"] = refusal("cyber", id="msg_refused", usage=usage(3, 0, 9000, 0))
    log.send(request(turns(2), model="claude-opus-4-8"))
    _, refused, retry = log.records()
    assert (refused["spend_usd"], refused["wasted_usd"], refused["lost_tokens"]) == (0, 0, 0)
    assert (retry["cause"], retry["against"]) == ("model_changed", first["response"]["id"])


def test_a_retry_of_a_first_call_that_was_refused_loses_nothing():
    log = Log()
    log.send(request(turns(1)))["response"] = refusal("cyber", id="msg_refused", usage=usage(3, 0, 4200, 0))
    log.send(request(turns(1), model="claude-opus-4-8"))
    assert log.last()["outcome"] == "cold"
