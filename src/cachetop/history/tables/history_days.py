"""Deletes the calls that are older than the `history_days` of the collector that stored them.

Each collector notes its own setting in the history. Once an hour, one of those that have the setting applies all the
notes, each to its own collector's calls. So no host deletes what another keeps, and the calls of one that has gone
still expire.
"""

import time
from collections.abc import Iterator, Sequence

from cachetop.durations import DAY, HOUR
from cachetop.history.engine import Engine
from cachetop.history.tables.limits import drop_limits
from cachetop.history.tables.notes import drop_notes, notes_under, read_notes, write_note
from cachetop.history.tables.old_calls import OldCall, delete_calls, delete_listings
from cachetop.history.tables.sweeping import sweep

_DAYS = "history days"
_HOUR_DONE, _DAY_DONE = "history hour", "history day swept"
"""The last hour, and day, whose work a collector has taken on. They count from 1970."""


class HistoryDays:
    """One collector's part. With 0 days it deletes nothing, and only withdraws its note."""

    def __init__(self, engine: Engine, collector: int, days: int) -> None:
        self._engine, self._collector, self._days = engine, collector, days
        self._hour: int | None = None
        self._work: Iterator[object] = iter(())

    def apply(self, seconds: float) -> None:
        """Goes on with what is due for about so long, and leaves the rest for the next time."""
        deadline = time.monotonic() + seconds
        for _ in self._due(time.time()):
            if time.monotonic() >= deadline:
                return

    def _due(self, now: float) -> Iterator[object]:
        for _ in self._work:  # `yield from` would close it at the deadline.
            yield None
        if (hour := int(now // HOUR)) != self._hour:
            self._note_setting()
            if self._days and self._takes_on(_HOUR_DONE, hour):
                self._work = self._delete(now)
            self._hour = hour
            for _ in self._work:
                yield None

    def _note_setting(self) -> None:
        engine, name = self._engine, f"{_DAYS} {self._collector}"
        if (read_notes(engine, name)[0] or 0) != self._days:
            with engine.writing():
                engine.take_last_turn()
                drop_notes(engine, name)
                if self._days:
                    write_note(engine, name, self._days)
                    write_note(engine, _HOUR_DONE, None)

    def _takes_on(self, note: str, period: int) -> bool:
        """True for one collector in each period."""
        engine = self._engine
        if read_notes(engine, note) == [period]:
            return False
        with engine.writing():
            engine.take_last_turn()
            if is_first := read_notes(engine, note) != [period]:
                write_note(engine, note, period)
        return is_first

    def _delete(self, now: float) -> Iterator[object]:
        engine = self._engine
        before = now - min(notes_under(engine, _DAYS).values(), default=self._days) * DAY

        def expired(calls: Sequence[OldCall]) -> list[OldCall]:
            """The notes are read each time, since a collector may withdraw its own."""
            owners = list({call.collector for call in calls})
            days = dict(zip(owners, read_notes(engine, *(f"{_DAYS} {owner}" for owner in owners)), strict=True))
            return [call for call in calls if (kept := days[call.collector]) and (call.ts or 0) < now - kept * DAY]

        yield from delete_calls(engine, before, expired)
        if self._takes_on(_DAY_DONE, int(now // DAY)):  # These read the whole history.
            if self._collector == 0:  # Limits do not say whose they are, so only the home's own database loses them.
                with engine.writing():
                    drop_limits(engine, now - self._days * DAY)
            yield from delete_listings(engine, before)
            yield from sweep(engine, links=True, text=False)
