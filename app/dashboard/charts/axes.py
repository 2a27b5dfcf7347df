"""Round numbers and round times for the axes."""

import math
from collections.abc import Iterator
from datetime import datetime

Tick = tuple[float, str]

_HOUR, _DAY = 3600, 86_400
_TIME_STEPS = (
    60, 120, 300, 600, 900, 1800, *(_HOUR * n for n in (1, 2, 3, 6, 12)),
    *(_DAY * n for n in (1, 2, 4, 7, 14, 30, 60, 120, 365, 3650)),
)  # fmt: skip
_CELLS_A_LABEL = 11


def round_top(largest: float) -> float:
    """The least round number that holds it, and whose half is round too."""
    if largest <= 0:
        return 1.0
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(size * unit for size in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if size * unit >= largest * 0.999)


def dollar_label(amount: float, top: float) -> str:
    if not amount:
        return "$0"
    decimals = 0 if top >= 20 else 2 if top >= 0.2 else 2 - math.floor(math.log10(top * 5))
    return f"${amount:,.{decimals}f}"


def time_ticks(start: float, end: float, width: int) -> Iterator[Tick]:
    """Columns of round local times, with the date at midnight."""
    seconds = end - start
    step = next((each for each in _TIME_STEPS if each / seconds * width >= _CELLS_A_LABEL), _TIME_STEPS[-1])
    offset = datetime.fromtimestamp(start).astimezone().utcoffset()
    shift = offset.total_seconds() if offset else 0
    for round_time in range(math.ceil((start + shift) / step) * step, int(end + shift), step):
        # Counted in days, a change to or from summer time must not put a label on the evening before.
        moment = datetime.fromtimestamp(round_time - shift + (2 * _HOUR if step >= _DAY else 0))
        is_date = step >= _DAY or (moment.hour, moment.minute) == (0, 0)
        form = "%b %Y" if step >= 60 * _DAY else "%b %d" if is_date else "%H:%M"
        yield int((round_time - shift - start) / seconds * width) + 0.5, moment.strftime(form)
