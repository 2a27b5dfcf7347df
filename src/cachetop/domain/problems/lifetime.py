"""How long a cache that promises no lifetime lasts, as its own history of pauses shows."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import sqrt
from typing import NamedTuple

from cachetop.domain.calls.verdict import REASONING_PATH
from cachetop.domain.problems.chance import UNLIKELY, chance_of_at_least

FEWEST_PAUSES = 5
"""On each side of a lifetime. With fewer, one stray miss would set it."""
_WIDEST_GAP = 4
"""Where the first cold pause is over so many times the last warm one, the lifetime could be anywhere between."""


class Pause(NamedTuple):
    """The seconds for which a prefix lay unused, and whether it was gone by then."""

    seconds: float
    went_cold: bool


class Lifetime(NamedTuple):
    """An estimate: after a longer pause, a call is likelier to lose most of its read than to keep it."""

    seconds: float
    at_least: bool = False
    """It has lasted this long, and too few longer pauses show when it ends."""


def went_cold(outcome: str, cause: str | None, path: str | None, read: int, lost: int) -> bool | None:
    """What a verdict shows of the entry's life. None where a change of the request hides that."""
    if outcome == "hit" or (cause, path) == ("messages_changed", REASONING_PATH):
        return False
    if outcome == "miss" and cause in ("ttl_expired", "evicted", "unexplained"):
        return lost > read
    return None


def learn_lifetime(pauses: Iterable[Pause]) -> Lifetime | None:
    """The length of pause that best parts the warm calls from the cold. None with too little history."""
    ordered = sorted(pauses)
    # Putting a warm call on the short side mends a wrong forecast, and putting a cold one there makes one.
    gains = list(accumulate((-1 if pause.went_cold else 1 for pause in ordered), initial=0))
    split = gains.index(max(gains))
    short, long = ordered[:split], ordered[split:]
    warm = [pause.seconds for pause in short if not pause.went_cold]
    if len(warm) < FEWEST_PAUSES:
        return None
    chance = chance_of_at_least(_cold(long), len(long), _cold(short), len(short))
    if _cold(long) >= FEWEST_PAUSES and chance < UNLIKELY and long[0].seconds <= warm[-1] * _WIDEST_GAP:
        return Lifetime(sqrt(warm[-1] * long[0].seconds))
    return Lifetime(warm[-FEWEST_PAUSES], at_least=True)


def _cold(pauses: Sequence[Pause]) -> int:
    return sum(pause.went_cold for pause in pauses)
