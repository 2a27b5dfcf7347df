"""A replay bills what the report does."""

import pytest

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import FREE
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.whatif.simulator.cache import Cache
from cachetop.whatif.simulator.replay import Replay
from cachetop.whatif.simulator.requests import Breakpoint, BriefVerdict, Prefix, request_of
from tests.core.test_stated_cost import HITS_THEN_A_MISS, UNLISTED, refusal, router_log
from tests.core.traffic import prose
from tests.formats.logs import at, read, response


def replay(*lines):
    calls = read(*lines)
    return calls, Replay([(call, BriefVerdict(), None) for call in calls], PriceList({}, 0))


def test_a_stated_cost_sets_the_rates():
    calls, result = replay(*router_log(UNLISTED, *HITS_THEN_A_MISS, itemised=True).lines)
    (service,) = result.services.values()
    assert result.unpriced == {}
    replayed = [each.unchanged.dollars for each in service.requests]
    assert replayed == pytest.approx([call.details.billed_usd for call in calls], rel=0.01)


def test_a_route_whose_bills_never_show_a_read_rate_is_left_out():
    _, result = replay(*router_log(UNLISTED, (10_000, 0), (10_240, 0), itemised=True).lines)
    assert (result.services, result.unpriced) == ({}, {UNLISTED: 2})


def test_a_write_for_twelve_hours_has_its_own_rate():
    request = {"model": "gpt-6.2-sol", "input": prose("a", 5000), "prompt_cache_options": {"ttl": "12h"}}
    details = {"cached_tokens": 0, "cache_write_tokens": 5000, "cache_write_tokens_details": {"ttl_12h_tokens": 5000}}
    bill = {"input_tokens": 5000, "output_tokens": 0, "input_tokens_details": details}
    _, result = replay({"ts": at(0), "request": request, "response": response(model="gpt-6.2-sol", usage=bill)})
    assert result.services[None].requests[0].unchanged.dollars == pytest.approx(5000 * 2 * 2.5 / 1e6)


def test_an_unbilled_refusal_is_no_gap_in_the_replay():
    _, result = replay({"ts": at(0), "response": refusal("cyber")})
    assert (result.services, result.unreported, result.unpriced) == ({}, 0, {})


@pytest.mark.parametrize("last_ttl", [ONE_HOUR, FIVE_MINUTES])
def test_an_estimate_that_overshoots_bills_no_more_than_is_written(last_ttl):
    call = Call(id="a", usage=Usage(uncached=5000), model="claude-sonnet-4-6")
    request, first = request_of(call, BriefVerdict(), FREE), Prefix(Prefix(), 1)
    request.breakpoints = Breakpoint(first, 5002, ONE_HOUR), Breakpoint(Prefix(first, 2), 5000, last_ttl)
    assert Cache().serve(request) == Usage(write=5000, write_1h=5000, split=True)
