"""Hours, days, weeks and months in local time."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta

from cachetop.durations import HOUR

PERIODS = ("hour", "day", "week", "month")
Period = tuple[str, int, int]
"""A name, and the epoch seconds at which it starts and ends."""


def periods_over(period: str, hours: Iterable[float]) -> list[Period]:
    """The periods that overlap any of the hours that start at these times, in order."""
    moments = {int(hour) + part for hour in hours for part in (0, 3599)}
    if period == "hour":
        found = set(map(_hour_at, moments))
    else:
        found = {_days_around(period, day) for day in set(map(date.fromtimestamp, moments))}
    return sorted(found, key=lambda each: each[1])


def _hour_at(moment: int) -> Period:
    start = datetime.fromtimestamp(moment).replace(minute=0, second=0)
    return start.strftime("%Y-%m-%d %H:%M"), int(start.timestamp()), int(start.timestamp()) + HOUR


def _days_around(period: str, day: date) -> Period:
    """A week starts on Monday, and has its ISO name."""
    if period == "month":
        first = day.replace(day=1)
        name, after = first.strftime("%Y-%m"), (first + timedelta(31)).replace(day=1)
    elif period == "week":
        first = day - timedelta(day.weekday())
        name, after = first.strftime("%G-W%V"), first + timedelta(7)
    else:
        name, first, after = day.isoformat(), day, day + timedelta(1)
    return name, int(datetime.combine(first, time()).timestamp()), int(datetime.combine(after, time()).timestamp())
