"""Rings before a valuable prefix expires."""

from collections.abc import Sequence

from textual.app import App

from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.wording import dollars, printable
from cachetop.store.results import Record

NOTICE_SECONDS = 30
VALUABLE_DOLLARS = 0.25


class Bell:
    def __init__(self, app: App[object], live: Live) -> None:
        self._app, self._live = app, live
        self._valuable: list[Record] = []
        self._rung: set[str] = set()
        self.is_on = False

    def toggle(self) -> None:
        self.is_on, self._valuable = not self.is_on, []
        if self.is_on:
            self._live.sums.watch(self._take, questions.warm)
            said = (
                f"It rings {NOTICE_SECONDS} s before a prefix with {dollars(VALUABLE_DOLLARS)} or more at risk expires."
            )
            self._app.notify(said, title="Bell on", markup=False, timeout=4)
        else:
            self._live.sums.forget(self._take)

    def tick(self) -> None:
        # While paused, it would not learn that a prefix has been renewed.
        for record in () if self._live.paused else self._valuable:
            left = (record.expires_at or 0) - self._live.clock()
            if 0 < left <= NOTICE_SECONDS and record.id not in self._rung:
                self._rung.add(record.id)
                name = printable(record.session or record.service or record.id)
                said = f"{name} expires in {left:.0f} s, with {dollars(record.at_risk)} at risk."
                self._app.bell()
                self._app.notify(said, severity="warning", markup=False, timeout=10)

    def _take(self, warm: Sequence[Record]) -> None:
        self._valuable = [each for each in warm if (each.at_risk or 0) >= VALUABLE_DOLLARS]
        self._rung &= {each.id for each in warm}
