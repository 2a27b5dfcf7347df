"""How much of a subscription's limit is used, as an agent reports it."""

from msgspec import Struct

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
    agent: str, seconds: object, resets_at: object, used_percent: object, ts: float, pool: str = ""
) -> LimitReading | None:
    """None unless the figures are numbers that make sense together."""
    match seconds, resets_at, used_percent:
        case int() | float() as length, int() | float() as end, int() | float() as used:
            # Twice the window allows for a clock that is out, and refuses a time in milliseconds.
            if 0 < length <= _LONGEST_WINDOW and 0 <= used <= _MOST_PERCENT and 0 < end - ts <= 2 * length:
                return LimitReading(agent, pool, round(length), round(end), float(used), ts)
    return None
