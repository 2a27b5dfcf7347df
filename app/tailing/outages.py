"""Waits for a database that is away. Meanwhile the logs keep what is written, and the outbox what is piped or sent."""

from collections.abc import Callable
from typing import TypeVar

from cachetop.app.output.lines import warn
from cachetop.app.tailing.bursts import BurstReader
from cachetop.app.tailing.signals import OutOfTime, Stopping
from cachetop.app.traffic import Traffic
from cachetop.errors import HistoryBusy, HistoryUnreachable

T = TypeVar("T")

_RETRY_SECONDS = 1.0


class Outages:
    """Tells of each outage once."""

    def __init__(self, traffic: Traffic, bursts: BurstReader, stopping: Stopping) -> None:
        self._collector, self._bursts, self._stopping = traffic.collector, bursts, stopping

    def outlast(self, step: Callable[[], T]) -> T:
        """Calls `step` until the database is there for the whole of it. After a signal, only while that could help."""
        was_away = False
        while True:
            try:
                result = step()
            except (HistoryUnreachable, HistoryBusy) as error:
                if not was_away:
                    warn(f"{error}; waiting for it, and losing nothing")
                was_away = True
                if self._stopping.is_wanted and not any(self._collector.unstored()):
                    raise OutOfTime from None
                self._bursts.spool_for(_RETRY_SECONDS)
            else:
                if was_away:
                    self._bursts.end_outage()
                    warn("the database is back")
                return result
