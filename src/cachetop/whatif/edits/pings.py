"""Keep-warm pings: when they would be sent, and how many in a row suit the traffic."""

import math
from collections.abc import Iterator, Sequence
from heapq import merge
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.pricing.prices import at_risk
from cachetop.domain.prompts.rules import FIVE_MINUTES
from cachetop.whatif.remedies import PING_AT, KeepWarm
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Breakpoint, Effect, Prefix, Request

_MOST_PINGS = 48


class _Pause(NamedTuple):
    """The time after a request, until its prefix is next used or its conversation goes on without it."""

    request: Request
    end: Breakpoint
    seconds: float
    reused: bool

    @property
    def interval(self) -> float:
        return (self.end.ttl or FIVE_MINUTES) * PING_AT

    def pings(self, most: int) -> int:
        return most if self.seconds > most * self.interval else math.ceil(self.seconds / self.interval) - 1

    def ping_times(self, most: int) -> Iterator[float]:
        return (self.request.start + count * self.interval for count in range(1, self.pings(most) + 1))


def best_pings(service: Service) -> KeepWarm:
    """With the limit that suits this traffic. No ping knows whether another turn will come."""
    pauses = _long_pauses(service)
    most = min(range(1, _MOST_PINGS + 1), key=lambda limit: sum(_net_cost(pause, limit) for pause in pauses))
    ttls = frozenset(pause.end.ttl or FIVE_MINUTES for pause in pauses)
    unused = sum(pause.pings(most) for pause in pauses if not pause.reused)
    return KeepWarm(most, ttls, sum(pause.pings(most) for pause in pauses), unused)


def with_pings(service: Service, change: KeepWarm) -> Service:
    pauses = _long_pauses(service)
    times = sorted((start, at) for at, pause in enumerate(pauses) for start in pause.ping_times(change.most))
    sent = (_ping(pauses[at].request, start) for start, at in times)
    return service.sending(merge(service.requests, sent, key=attrgetter("start")))


def _long_pauses(service: Service) -> list[_Pause]:
    return [pause for pause in _pauses(service.requests) if pause.seconds > pause.interval]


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
