"""How often a service reads what it writes, against what it takes to repay a write."""

from typing import NamedTuple

from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect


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
