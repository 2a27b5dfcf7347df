"""Stopping on a signal, by unwinding so that everything is closed and removed."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Stopping:
    """Makes SIGTERM and SIGHUP raise `KeyboardInterrupt`, as Ctrl-C does."""

    def __init__(self) -> None:
        self._is_postponed = self._is_wanted = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # As under nohup.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """A first signal waits for the end of the block. A second exits from within it."""
        self._is_postponed = True
        try:
            yield
        finally:
            self._is_postponed = False
        if self._is_wanted:
            self._is_wanted = False
            raise KeyboardInterrupt

    def _stop(self, number: int, _: object) -> None:
        if self._is_wanted:
            raise SystemExit(128 + number)
        if not self._is_postponed:
            raise KeyboardInterrupt
        self._is_wanted = True
