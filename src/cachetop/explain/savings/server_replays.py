"""The stored traffic of servers of one's own, loaded into the replay."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import cache_location
from cachetop.domain.causes.prefill import seconds_a_token
from cachetop.domain.matching.index import is_judged
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import Rates
from cachetop.domain.problems.problem import Problem
from cachetop.explain.savings import replays
from cachetop.explain.savings.service_replay import ServiceReplay
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.user_prices import load_prices
from cachetop.whatif.edits.edit import edited
from cachetop.whatif.options.menu import Option
from cachetop.whatif.options.plan import Replays
from cachetop.whatif.servers.plan import Fix
from cachetop.whatif.servers.server import Server
from cachetop.whatif.simulator.replay import Replay, Service
from cachetop.whatif.simulator.requests import Effect

_TIMED_SAMPLE = 200
"""Calls from which the speed of prefill is taken. Each is set against every other."""
_ONE_A_TOKEN = Rates(input=1.0, read=0.0, write=1.0, write_1h=1.0, output=0.0)


class _ComputedTokens(PriceList):
    """With this in place of prices, the search for a plan finds the changes that spare the most prefill."""

    def rates(self, call: Call, model: str | None = None, prompt: int | None = None) -> Rates:
        return _ONE_A_TOKEN

    listed_rates = rates


class NothingToReplay(Exception):
    """None of the chosen requests to a model has cache counts."""


class ServerReplay:
    """One model's latest requests. All on its replicas are replayed, whatever the filters, since they share a cache."""

    def __init__(
        self, queries: Queries, chosen: Filter, model: str, problems: Sequence[Problem], most: int, stated: int | None
    ) -> None:
        """`stated` is the capacity that the server gives. Raises `NothingToReplay`."""
        self.model = model
        self.window = replays.latest_requests(
            queries, Filter(since=chosen.since, until=chosen.until, model=model), most
        )
        own = replace(chosen, model=model, since=self.window.filter.since)
        traffic = [each for each in replays.with_verdicts(queries, self.window.filter) if _is_served(each[0], model)]
        calls = [call for call, _, _ in traffic]
        if own != self.window.filter:
            names = {record.id for record in queries.in_order(own)}
            calls = [call for call in calls if call.id in names]
        if not calls:
            raise NothingToReplay
        self.calls, self.replicas = calls, set(map(cache_location, calls))
        """Those that the filters choose."""
        prices = load_prices()
        self.rates = rates if (rates := prices.listed_rates(calls[-1])) and rates.knows_read else None
        self.spend = sum(cost.spend for cost in map(prices.cost, calls) if cost) if self.rates else None
        self.seconds_a_token = seconds_a_token(calls[:: len(calls) // _TIMED_SAMPLE + 1])
        places = {call.id: place for call, _, _ in traffic if (place := cache_location(call)) in self.replicas}
        as_one = (
            (replace(call, scope="", witnesses=()), replace(verdict, wasted=verdict.lost), against)
            for call, verdict, against in traffic
            if call.id in places
        )
        replay = Replay(as_one, _ComputedTokens({}, 0))
        by_id = {request.call.id: request for service in replay.services.values() for request in service.requests}
        self.server = Server([by_id[name] for name in places], [*places.values()], {each.id for each in calls}, stated)
        # Where there are prices, the services' own plans mend the prompts.
        services = {} if self.rates else dict.fromkeys(call.service for call in calls)
        self.services = {name: ServiceReplay(queries, own, self.window, replay, name, problems) for name in services}

    def planned_fixes(self) -> Iterator[list[Fix]]:
        """For each service, the changes of its prompts, in order."""
        for name, service in self.services.items():
            series = Replays(service.present)
            options = [step.option for step in service.steps_in(series)]
            changes = tuple(option.change for option in options)
            yield [_fix(name, option, series.after(changes[:count])) for count, option in enumerate(options, 1)]

    def single_fixes(self) -> Iterator[Fix]:
        """The change for each problem of a prompt, by itself."""
        for name, each in self.services.items():
            for fault in each.menu.faults:
                if any(loser.verdict.missed for loser in fault.losers) and fault.remedy.cause != "below_minimum":
                    change, is_estimated = fault.change(each.service), fault.is_estimated(each.service)
                    option = Option(change=change, fault=fault, estimated=is_estimated)
                    yield _fix(name, option, edited(each.service, change))

    @property
    def has_bodies(self) -> bool:
        return sum(call.prompt is not None for call in self.calls) * 2 > len(self.calls)

    def hit_ratio(self, effect: Effect) -> float:
        return (self.server.read + effect.read) / max(1, self.server.recorded.prompt + effect.prompt)

    def seconds(self, tokens: int) -> float | None:
        """The time that it takes to compute them."""
        return None if self.seconds_a_token is None else tokens * self.seconds_a_token

    def priced(self, effect: Effect) -> Effect:
        """With its dollars, where the user has given the model a price."""
        if (rates := self.rates) is None:
            return effect
        return replace(effect, dollars=(effect.prompt - effect.read) * rates.input + effect.read * rates.read)


def _fix(name: str | None, option: Option, changed: Service) -> Fix:
    return Fix(name, option, {request.call.id: request for request in changed.requests})


def _is_served(call: Call, model: str) -> bool:
    return call.provider == "self-hosted" and call.model == model and is_judged(call)
