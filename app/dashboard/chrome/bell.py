"""Rings before a valuable prefix expires."""

import os

from textual.app import App

from cachetop.app.dashboard.chrome.desktop import notification
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Page
from cachetop.app.dashboard.session_names import full_name
from cachetop.explain.wording import dollars

NOTICE_SECONDS = 30
VALUABLE_DOLLARS = 0.25


class Bell:
    """Rings once for each prefix, and can also send a desktop notification. It is off at first."""

    def __init__(self, app: App[object], live: Live) -> None:
        self._app, self._live = app, live
        self._valuable = Page([], {})
        self._rung: set[str] = set()
        self.is_on = self._on_desktop = False

    def toggle(self, *, on_desktop: bool) -> None:
        """Turns it on in this manner, or off if that is how it is on."""
        self.is_on = not (self.is_on and self._on_desktop == on_desktop)
        self._on_desktop = on_desktop
        if not self.is_on:
            self._valuable = Page([], {})
            self._live.sums.forget(self._take)
            return
        self._live.sums.watch(self._take, questions.warm)
        said = f"It rings {NOTICE_SECONDS} s before a prefix with {dollars(VALUABLE_DOLLARS)} or more at risk expires."
        self._app.notify(said, title="Bell on", markup=False, timeout=4)
        # A first one at once, since only the user can see whether the terminal shows it.
        self._notify_desktop("Desktop notifications are on.")

    def tick(self) -> None:
        """Call it once a second."""
        # While paused, it would not learn that a prefix has been renewed.
        for record in () if self._live.paused else self._valuable.rows:
            left = (record.expires_at or 0) - self._live.clock()
            if 0 < left <= NOTICE_SECONDS and record.id not in self._rung:
                self._rung.add(record.id)
                name = full_name(record, self._valuable.names).plain.replace("  ", ", ")
                said = f"{name}: the cache expires in {left:.0f} s, with {dollars(record.at_risk)} at risk."
                self._app.bell()
                self._app.notify(said, severity="warning", markup=False, timeout=10)
                self._notify_desktop(said)

    def _notify_desktop(self, message: str) -> None:
        # Textual has no public way to send an escape sequence of one's own.
        if self._on_desktop and (driver := self._app._driver):
            driver.write(notification(message, os.environ))

    def _take(self, found: questions.Warm) -> None:
        warm = found.page
        self._valuable = warm._replace(rows=[each for each in warm.rows if (each.at_risk or 0) >= VALUABLE_DOLLARS])
        self._rung &= {each.id for each in warm.rows}
