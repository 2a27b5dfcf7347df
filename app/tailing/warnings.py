"""Warnings of a process that runs for months, which must not flood its log."""

import threading
import time
from collections.abc import Iterable

from cachetop.app.output.lines import warn

_A_MINUTE = 10
_REMEMBERED = 200


class Warnings:
    """May be used from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minute_ends, self._shown = 0.0, 0
        self._said: set[str] = set()

    def skipped(self, message: str) -> None:
        """Warns of something that was skipped or refused, unless many have been in this minute."""
        with self._lock:
            if time.monotonic() > self._minute_ends:
                self._minute_ends, self._shown = time.monotonic() + 60, 0
            self._shown += 1
            if self._shown <= _A_MINUTE:
                warn(message)
            elif self._shown == _A_MINUTE + 1:
                warn(f"more lines are being skipped; only {_A_MINUTE} a minute are shown")

    def once(self, messages: Iterable[str]) -> None:
        """Warns of things that would otherwise be said of every request."""
        with self._lock:
            for message in messages:
                if message not in self._said and len(self._said) < _REMEMBERED:
                    self._said.add(message)
                    warn(message)
