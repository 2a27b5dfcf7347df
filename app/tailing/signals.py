"""Stopping on a signal, once what has been written or sent is stored."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

DRAIN_SECONDS = 8
"""Docker kills a container 10 seconds after its SIGTERM, and Kubernetes after 30."""


class OutOfTime(BaseException):
    """The time for stopping is up, or a second signal came. No handler of errors may swallow it."""


class Interrupted(BaseException):
    """Ctrl-C, where no history would keep what is still unread."""


class Stopping:
    """Notes SIGTERM, SIGHUP and Ctrl-C. They end the work by force only within `in_time`."""

    def __init__(self) -> None:
        self.is_wanted = False
        self.has_work_to_save = True
        self._may_raise = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
            # As under nohup.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    @contextmanager
    def in_time(self) -> Iterator[None]:
        """Raises `OutOfTime` from within the block, if it goes on for `DRAIN_SECONDS` after a signal."""
        self._may_raise = True
        if self.is_wanted:
            signal.alarm(DRAIN_SECONDS)
        try:
            yield
        finally:
            self._may_raise = False
            signal.alarm(0)

    def _stop(self, number: int, _: object) -> None:
        was_wanted, self.is_wanted = self.is_wanted, True
        if not self._may_raise:
            if was_wanted and number != signal.SIGALRM:
                raise SystemExit(128 + number)
            return
        if was_wanted:
            raise OutOfTime
        if number == signal.SIGINT and not self.has_work_to_save:
            raise Interrupted
        signal.alarm(DRAIN_SECONDS)
