"""Textual tells Escape from a longer key by a pause, which it looks for only ten times a second."""

import selectors
from types import SimpleNamespace

from textual import constants
from textual.drivers import linux_driver

_MARGIN_SECONDS = 0.002


class _Keyboard(selectors.SelectSelector):
    _had_input = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(constants.ESCAPE_DELAY + _MARGIN_SECONDS if self._had_input else timeout)
        self._had_input = bool(ready)
        return ready


def answer_escape_promptly() -> None:
    """Has the driver look once more, just after each key."""
    vars(linux_driver)["selectors"] = SimpleNamespace(**vars(selectors) | {"SelectSelector": _Keyboard})
