"""Round numbers and round times for the axes."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from cachetop.durations import DAY, HOUR
from cachetop.explain.wording import short_count

Tick = tuple[float, str]

_TIME_STEPS = (
    60, 120, 300, 600, 900, 1800, *(HOUR * n for n in (1, 2, 3, 6, 12)),
    *(DAY * n for n in (1, 2, 4, 7, 14, 30, 60, 120, 365, 3650)),
)  # fmt: skip
_CELLS_A_LABEL = 11


class Scale(NamedTuple):
    row: float
    """What one row stands for."""
    marks: dict[int, float]
    """The rows that have a label, each with the amount that fills it to its top."""


def scale_for(largest: float, rows: int) -> Scale:
    """The smallest scale with round labels on which `largest` fits into so many rows."""
    every = 2 if rows < 12 else 3
    least = (largest or 1) / rows * every
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(size * unit for size in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if size * unit >= least * 0.999)
    return Scale(step / every, {row - 1: step * row / every for row in range(every, rows + 1, every)})


def count_labels(scale: Scale) -> dict[int, str]:
    return {row: short_count(count).replace(".0", "") for row, count in scale.marks.items() if count.is_integer()}


def dollar_label(amount: float, scale: Scale) -> str:
    step = min(scale.marks.values())
    if amount >= 1000:
        return f"${short_count(amount)}"
    decimals = next((count for count in (0, 2, 3) if math.isclose(round(step, count), step)), None)
    return f"{amount * 100:.3g}¢" if decimals is None else f"${amount:.{decimals}f}"


def time_ticks(start: float, end: float, width: int) -> Iterator[Tick]:
    """The column and the label of each round local time between two moments. Midnight has the date."""
    seconds = end - start
    step = next((each for each in _TIME_STEPS if each / seconds * width >= _CELLS_A_LABEL), _TIME_STEPS[-1])
    offset = datetime.fromtimestamp(start).astimezone().utcoffset()
    shift = offset.total_seconds() if offset else 0
    for round_time in range(math.ceil((start + shift) / step) * step, int(end + shift), step):
        # Counted in days, a change to or from summer time must not put a label on the evening before.
        moment = datetime.fromtimestamp(round_time - shift + (2 * HOUR if step >= DAY else 0))
        is_date = step >= DAY or (moment.hour, moment.minute) == (0, 0)
        form = "%b %Y" if step >= 60 * DAY else "%b %d" if is_date else "%H:%M"
        yield int((round_time - shift - start) / seconds * width) + 0.5, moment.strftime(form)
