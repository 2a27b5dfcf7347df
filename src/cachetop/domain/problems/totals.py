"""Sums over requests, and the figures that follow from them."""

from collections.abc import Callable, Iterable
from operator import call
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

FIRST_TIMED_POSITION = 10**12
"""Calls with no time are numbered from 1, so they sit in the first days of 1970."""


def time_at(position: int | None) -> float | None:
    return position / 1e6 if position and position >= FIRST_TIMED_POSITION else None


class Totals(Struct, frozen=True):
    """Sums over requests, failed ones apart."""

    requests: int = 0
    uncached: int = 0
    read: int = 0
    write: int = 0
    output: int = 0
    reported_prompt: int = 0
    misses: int = 0
    lost: int = 0
    estimated: int = 0
    """How many of the misses have a loss estimated from bytes."""
    inferred: int = 0
    unpriced: int = 0
    usd_uncached: float = 0.0
    usd_read: float = 0.0
    usd_write: float = 0.0
    usd_output: float = 0.0
    usd_saved: float = 0.0
    usd_wasted: float = 0.0
    long_ttl_gain: float = 0.0
    hit_ttft: float = 0.0
    timed_hits: int = 0
    miss_ttft: float = 0.0
    timed_misses: int = 0
    unjudged: int = 0
    """Requests in which a miss could not have been seen."""
    unknown_waste: int = 0
    """Priced requests whose saving and waste are unknown, for want of a rate for reads."""
    seconds_wasted: float = 0.0
    misses_with_seconds: int = 0
    first_position: int | None = None
    last_position: int | None = None
    first_path: str = ""
    last_path: str = ""

    @property
    def prompt(self) -> int:
        """All input tokens, cached or not."""
        return self.uncached + self.read + self.write

    @property
    def priced(self) -> int:
        return self.requests - self.unpriced

    @property
    def waste_rate(self) -> float | None:
        """The share of the spend that misses wasted."""
        return self.wasted / self.spend if self.spend and self.wasted is not None else None

    @property
    def hit_ratio(self) -> float | None:
        return self.read / self.reported_prompt if self.reported_prompt else None

    @property
    def spend(self) -> float | None:
        """Of the priced requests. None where every request is unpriced."""
        return self._priced(self.usd_uncached + self.usd_read + self.usd_write + self.usd_output)

    @property
    def saved(self) -> float | None:
        return self._known(self.usd_saved)

    @property
    def wasted(self) -> float | None:
        return self._known(self.usd_wasted) if self.misses else self._priced(self.usd_wasted)

    @property
    def wasted_seconds(self) -> float | None:
        """An estimate of the prefill time that misses lost. None where there are misses, and none of them has one."""
        return self.seconds_wasted if self.misses_with_seconds else None if self.misses else 0.0

    @property
    def cost_rank(self) -> tuple[float, float, int]:
        """A sort key, the costliest first: by dollars, then by seconds, then by tokens."""
        return -self.usd_wasted, -self.seconds_wasted, -self.lost

    @property
    def hit_ttft_ms(self) -> float | None:
        """The mean."""
        return self.hit_ttft / self.timed_hits if self.timed_hits else None

    @property
    def miss_ttft_ms(self) -> float | None:
        return self.miss_ttft / self.timed_misses if self.timed_misses else None

    @property
    def first_seen(self) -> float | None:
        return time_at(self.first_position)

    @property
    def last_seen(self) -> float | None:
        return time_at(self.last_position)

    @property
    def duration(self) -> float:
        """Seconds from the first request to the last."""
        return (self.last_seen or 0) - (self.first_seen or 0)

    def _known(self, dollars: float) -> float | None:
        return None if self.unknown_waste and not dollars else self._priced(dollars)

    def _priced(self, dollars: float) -> float | None:
        return None if self.requests and self.unpriced == self.requests else dollars


EXTREMES: dict[str, Callable[..., Any]] = {
    "first_position": min, "last_position": max, "first_path": min, "last_path": max,
}  # fmt: skip
"""How the fields that are no sums are put together."""
_COMBINING = [EXTREMES.get(name, sum) for name in Totals.__struct_fields__]


def added(parts: Iterable[Totals]) -> Totals:
    """The totals of all the parts together."""
    columns = zip(*(astuple(part) for part in parts if part.requests), strict=True)
    return Totals(*map(call, _COMBINING, columns))


def negated(part: Totals) -> Totals:
    """Adding this takes a part out of the sums again. It cannot take it out of the `EXTREMES`."""
    return replace(part, **{name: -value for name, value in asdict(part).items() if name not in EXTREMES})
