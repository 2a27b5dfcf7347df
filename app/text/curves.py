"""Places along the capacity axis of a curve, which is logarithmic, as shares of its length."""

from math import log
from typing import TYPE_CHECKING

from cachetop.explain.wording import short_count

if TYPE_CHECKING:
    from cachetop.explain.savings.sizing import Sizing

_MARGIN = 0.03
"""A label nearer to an end would be cut."""


def capacity_ticks(server: "Sizing", most: int) -> list[tuple[float, str]]:
    """Round capacities, as many as there is room for."""
    for digits in ((1, 2, 5), (1, 3), (1,)):
        sizes = (digit * 10**power for power in range(13) for digit in digits)
        places = ((_place(server, size), short_count(size).replace(".0", "")) for size in sizes)
        if len(ticks := [tick for tick in places if _MARGIN <= tick[0] <= 1 - _MARGIN]) <= most:
            break
    return ticks


def todays_place(server: "Sizing") -> tuple[float, str] | None:
    """With its name. None for a trace, and where nothing shows the capacity."""
    if server.capacity is None:
        return None
    name = "today ≥" if server.capacity.is_lower_bound else "today"
    return max(0.0, _place(server, max(1, server.capacity.tokens))), name


def _place(server: "Sizing", capacity: int) -> float:
    smallest, largest = server.curve[0][0], server.curve[-1][0]
    return log(capacity / smallest) / log(largest / smallest)
