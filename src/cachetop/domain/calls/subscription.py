"""How much of a subscription's limit is used, as an agent reports it."""

import math

from msgspec import Struct, ValidationError, convert

from cachetop.durations import DAY, HOUR

WINDOW_SECONDS = {"five_hour": 5 * HOUR, "seven_day": 7 * DAY}
"""The usual windows, by the names that Claude Code gives them."""
_LONGEST_WINDOW = 366 * DAY
_MOST_PERCENT = 1000
"""Paid extra use can take a window past 100."""


class LimitReading(Struct, frozen=True, gc=False):
    """One window's percentage at one moment. The fields are the columns of `limits`."""

    agent: str
    pool: str
    """The agent's name for a limit that some models have to themselves, or nothing."""
    seconds: int
    """The length of the window."""
    resets_at: int
    used_percent: float
    ts: float


def limit_reading(
    agent: str, seconds: float, resets_at: float | None, used_percent: object, ts: float, pool: str = ""
) -> LimitReading | None:
    """None unless the figures make sense together. Twice the window allows for a clock that is out."""
    used = number_in(used_percent)
    is_possible = 0 < seconds <= _LONGEST_WINDOW and 0 <= used <= _MOST_PERCENT
    if is_possible and resets_at and 0 < resets_at - ts <= 2 * seconds:
        return LimitReading(agent, pool, round(seconds), round(resets_at), used, ts)
    return None


def number_in(value: object) -> float:
    """NaN for what is no number, which then fails every comparison."""
    try:
        return convert(value, float, strict=False)
    except ValidationError:
        return math.nan
