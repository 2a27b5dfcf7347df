"""What a call cost, and what its cache saved, lost and puts at risk."""

from msgspec import Struct

from cachetop.domain.calls.records import Usage
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR, TWELVE_HOURS

_GRACE_SECONDS = 10
"""A five-minute entry has been seen to outlive its TTL by a few seconds."""


class Rates(Struct, frozen=True, gc=False):
    """Dollars a token, with every factor applied."""

    input: float
    read: float
    write: float
    write_1h: float
    output: float
    web_search: float = 0.0
    """Dollars a search."""
    write_12h: float = 0.0
    knows_read: bool = True
    """False where `read` only repeats the input rate, so that what the cache saves or loses is unknown."""

    def write_for(self, ttl: int | None) -> float:
        """The rate of a write that lives for `ttl` seconds."""
        return self.write_1h if ttl == ONE_HOUR else self.write_12h if ttl == TWELVE_HOURS else self.write


FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


class Cost(Struct, frozen=True, gc=False):
    """Dollars by token class. Web searches count with the output."""

    uncached: float = 0.0
    read: float = 0.0
    write: float = 0.0
    output: float = 0.0
    saved: float = 0.0
    """Against the same tokens with no caching. Negative where writes were never read."""

    @property
    def prompt(self) -> float:
        return self.uncached + self.read + self.write

    @property
    def spend(self) -> float:
        return self.uncached + self.read + self.write + self.output


def cost_of(usage: Usage, rates: Rates, web_searches: int = 0) -> Cost:
    """What these tokens and searches cost at these rates."""
    read, short = usage.read * rates.read, usage.write - usage.long_write
    write = usage.write_12h * rates.write_12h + usage.write_1h * rates.write_1h + short * rates.write
    output = usage.output * rates.output + web_searches * rates.web_search
    return Cost(usage.uncached * rates.input, read, write, output, usage.cached * rates.input - read - write)


def wasted(lost: int, usage: Usage, rates: Rates) -> float | None:
    """Lost tokens were paid for as writes first, in the order of the prompt, and then as uncached input."""
    if not rates.knows_read:
        return None
    written = min(lost, usage.write)
    longest = min(written, usage.write_12h)
    long = min(written - longest, usage.write_1h)
    paid = longest * rates.write_12h + long * rates.write_1h + (written - longest - long) * rates.write
    return paid + (lost - written) * rates.input - lost * rates.read


def at_risk(tokens: int, ttl: int | None, rates: Rates) -> float | None:
    """What it would cost to write these cached tokens again, over reading them."""
    return tokens * (rates.write_for(ttl) - rates.read) if rates.knows_read else None


def long_ttl_gain(usage: Usage, idle: float | None, rates: Rates) -> float:
    """What the one-hour TTL saved on a read that five minutes would have lost, less its dearer writes."""
    rescued = usage.read if idle and idle > FIVE_MINUTES + _GRACE_SECONDS else 0
    return rescued * (rates.write - rates.read) - usage.write_1h * (rates.write_1h - rates.write)
