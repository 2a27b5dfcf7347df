"""Sums that do not fall as `history_days` deletes old requests, which would cancel the new ones in every `delta()`."""

from collections.abc import Iterator

from msgspec.structs import replace

from cachetop.domain.problems.totals import FIRST_TIMED_POSITION, Totals, added
from cachetop.durations import DAY, HOUR
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

SETTLED_HOURS = 2
"""The sums of the hours that expire next are taken into memory. Two always cover the hour to come."""
_FIRST_TIME = FIRST_TIMED_POSITION / 1e6

Group = tuple[tuple[str | None, ...], Totals]
"""A service, a model and a cause, with their sums."""


class LastingSums:
    """With 0 days they are simply the history's."""

    def __init__(self, queries: Queries, chosen: Filter, history_days: int) -> None:
        self._queries, self._chosen, self._days = queries, chosen, history_days
        self._settled: dict[tuple[str | None, ...], Totals] = {}
        self._settled_until = _FIRST_TIME

    def at(self, now: float) -> list[Group]:
        """A service, model and cause may stand more than once."""
        if not self._days:
            return list(self._groups(self._chosen))
        if (until := (now // HOUR + SETTLED_HOURS) * HOUR - self._days * DAY) > self._settled_until:
            for key, totals in list(self._between(self._settled_until, until)):
                self._settled[key] = added([self._settled.get(key, Totals()), totals])
            self._settled_until = until
        is_timeless = self._chosen.since is None and self._chosen.until is None
        with_no_time = self._between(0, _FIRST_TIME) if is_timeless else ()
        return [*with_no_time, *self._settled.items(), *self._between(self._settled_until, None)]

    def _between(self, start: float, end: float | None) -> Iterator[Group]:
        since = max(start, self._chosen.since or 0)
        until = min((each for each in (end, self._chosen.until) if each is not None), default=None)
        if until is None or since < until:
            yield from self._groups(replace(self._chosen, since=since, until=until))

    def _groups(self, chosen: Filter) -> Iterator[Group]:
        return iter(self._queries.grouped(chosen, ("service", "model", "cause")).items())
