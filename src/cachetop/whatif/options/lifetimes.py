"""Changes that need no prompt bytes: either TTL, keep-warm pings, and no caching at all."""

import math
from collections.abc import Iterator, Sequence
from heapq import merge
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import astuple, replace

from cachetop.domain.pricing.prices import at_risk
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.whatif.options.option import TTL_NAMES, Option
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Breakpoint, Effect, Prefix, Request

_PING_AT = 0.9
"""The share of its TTL for which a prefix sits idle before a ping."""
_MOST_PINGS = 48


class Payback(NamedTuple):
    """Tokens read for each token written, and how many it takes to repay a write's premium."""

    reads: float | None
    break_even: float

    def __str__(self) -> str:
        if self.reads is None:
            return "nothing is written"
        return f"{self.reads:,.2f} reads for each write, against a break-even of {self.break_even:.2f}"


def payback(service: Service, ttl: int | None = None, effect: Effect | None = None) -> Payback:
    """As recorded, or after a change to one TTL."""
    read, write = (effect.read, effect.write) if effect else (0, 0)
    premium = discount = 0.0
    for request in service.requests:
        if request.is_tunable and request.breakpoints:
            read, write, rates = read + request.unchanged.read, write + request.unchanged.write, request.rates
            premium += request.tokens * (rates.write_for(ttl or request.breakpoints[-1].ttl) - rates.input)
            discount += request.tokens * (rates.input - rates.read)
    return Payback(read / write if write > 0 else None, premium / discount if discount else 0.0)


def one_ttl(service: Service, ttl: int) -> Option:
    """Every breakpoint asks for this TTL."""
    name = TTL_NAMES[ttl]
    if all(_with_ttl(request, ttl) is request for request in service.requests):
        effect, advice = Effect(), f"No change: no breakpoint asks for another TTL than {name}"
    else:
        effect = service.effect(_with_ttl(request, ttl) for request in service.requests)
        advice = f'Set `ttl: "{name}"` on every breakpoint'
    advice = f"{advice}; {payback(service, ttl, effect)}."
    return Option(change=f"ttl_{name}", effect=effect, advice=advice)


def _with_ttl(request: Request, ttl: int) -> Request:
    if not request.is_tunable or all(each.ttl == ttl for each in request.breakpoints):
        return request
    return replace(request, breakpoints=tuple([Breakpoint(at.prefix, at.tokens, ttl) for at in request.breakpoints]))


def no_cache(service: Service) -> Option:
    """The bills say exactly what this costs. The replay adds what its neighbours lose."""
    dollars, read, write, prompt, recent = astuple(
        service.effect(each for each in service.requests if not each.is_tunable)
    )
    for request in filter(attrgetter("is_tunable"), service.requests):
        if (usage := request.call.usage) and (cost := service.prices.cost(request.call)):
            dollars, read, write = dollars + cost.saved, read - usage.read, write - usage.write
            recent += cost.saved if request.is_recent else 0
    advice = f"Remove every cache breakpoint. As recorded, {payback(service)}."
    return Option(change="no_cache", effect=Effect(dollars, read, write, prompt, recent), advice=advice)


class _Pause(NamedTuple):
    """The time after a request, until its prefix is next used or its conversation goes on without it."""

    request: Request
    end: Breakpoint
    seconds: float
    reused: bool

    @property
    def interval(self) -> float:
        return (self.end.ttl or FIVE_MINUTES) * _PING_AT

    def pings(self, most: int) -> int:
        return most if self.seconds > most * self.interval else math.ceil(self.seconds / self.interval) - 1

    def ping_times(self, most: int) -> Iterator[float]:
        return (self.request.start + count * self.interval for count in range(1, self.pings(most) + 1))


def keep_warm(service: Service) -> Option:
    """The limit on pings is the one that suits this traffic. No ping knows whether another turn will come."""
    pauses = [pause for pause in _pauses(service.requests) if pause.seconds > pause.interval]
    most = min(range(1, _MOST_PINGS + 1), key=lambda limit: sum(_net_cost(pause, limit) for pause in pauses))
    pings = sorted((start, at) for at, pause in enumerate(pauses) for start in pause.ping_times(most))
    sent = (_ping(pauses[at].request, start) for start, at in pings)
    effect = service.effect(merge(service.requests, sent, key=attrgetter("start")))
    hourly = {pause.end.ttl == ONE_HOUR for pause in pauses}
    idle = "54m" if hourly == {True} else "4m 30s (54m under the 1h TTL)" if True in hourly else "4m 30s"
    unused = sum(pause.pings(most) for pause in pauses if not pause.reused)
    advice = (
        f"Whenever a cached prefix has been idle for {idle}, send its last request again, unstreamed, "
        f"with `max_tokens: 0`, at most {'once' if most == 1 else f'{most} times'} in a row. "
        f"Pings paid for: {len(pings):,}, of which {unused:,} follow a prefix's last use."
    )
    return Option(change="keep_warm", effect=effect, advice=advice)


def _pauses(requests: Sequence[Request]) -> Iterator[_Pause]:
    idle: dict[Prefix, tuple[Request, Breakpoint]] = {}
    ends: dict[str | None, Prefix] = {}
    for request in requests:
        usable = request.usable_breakpoints()
        if not (usable and request.is_tunable and request.call.ts):
            continue
        last = usable[-1].prefix
        for prefix in request.prefixes or (usable[0].prefix, last.parent or last, last):
            if prefix in idle:
                earlier, end = idle.pop(prefix)
                yield _Pause(earlier, end, request.start - earlier.start, reused=True)
        if request.verdict.continues and (left := ends.pop(request.against, None)) in idle:
            earlier, end = idle.pop(left)
            yield _Pause(earlier, end, request.start - earlier.start, reused=False)
        ends[request.call.id] = last
        idle[last] = request, usable[-1]
    yield from (_Pause(request, end, math.inf, reused=False) for request, end in idle.values())


def _net_cost(pause: _Pause, most: int) -> float:
    """Near enough to choose the limit by. The replay then prices it."""
    rates, end, pings = pause.request.rates, pause.end, pause.pings(most)
    ttl = end.ttl or FIVE_MINUTES
    cost = pings * (end.tokens * rates.read + (pause.request.tokens - end.tokens) * rates.input)
    rescued = pause.reused and ttl < pause.seconds <= pings * pause.interval + ttl
    return cost - (at_risk(end.tokens, ttl, rates) or 0) if rescued else cost


def _ping(request: Request, start: float) -> Request:
    return replace(request, start=start, output=0, floor=0, ceiling=None, unchanged=Effect())
