"""The thread that runs the collector, and what the screen says about it."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetop.app.traffic import Traffic
from cachetop.errors import CachetopError, HistoryUnreachable

_RETRY_SECONDS = 2
_GRACE_SECONDS = 2
_BACKLOG_BYTES = 256 * 2**10
"""Less than this unread is what a busy log gains between two commits."""
_LONG_PASS_SECONDS = 1
_FIRST_PAINT_SECONDS = 0.25
"""A backlog waits this long after its first commit, since the screen paints half as quickly beside it."""


class CollectorStatus(NamedTuple):
    loaded: float = 0.0
    """The share of the backlog that has been read."""
    loading: bool = True
    """There is a backlog, so totals are partial."""
    activity: str = "reading"
    """What is being done to the backlog. After an upgrade, stored requests are judged by the new rules."""
    ended: bool = False
    """Nothing more can come: every input was a pipe and has closed, or a read-only file is seen through a copy."""
    error: str | None = None
    unreachable: bool = False
    """The error is that the history cannot be reached."""


class CollectorThread(threading.Thread):
    """Reads logs until it is closed. It calls `changed` after each commit and `crashed` on a bug, on its own thread."""

    def __init__(self, traffic: Traffic, changed: Callable[[], None], crashed: Callable[[Exception], object]) -> None:
        super().__init__(name="cachetop-collector", daemon=True)
        self._traffic, self._changed, self._crashed = traffic, changed, crashed
        self._closed = threading.Event()
        self.status = CollectorStatus()

    def close(self) -> None:
        self._closed.set()
        self._traffic.collector.close()
        if self.is_alive():
            # What came from a pipe cannot be read again, so its commit gets time to finish.
            self.join(_GRACE_SECONDS if self._traffic.kept else 0.1)
            self._traffic.queries.interrupt()
            self.join(_GRACE_SECONDS)

    def run(self) -> None:
        while not self._closed.is_set():
            try:
                self._collect()
                self._traffic.collector.wait(1)
            except (CachetopError, OSError) as error:
                self.status = self.status._replace(error=str(error), unreachable=isinstance(error, HistoryUnreachable))
                self._closed.wait(_RETRY_SECONDS)
            except Exception as error:
                if not self._closed.is_set():
                    self._crashed(error)
                return

    def _collect(self) -> None:
        collector, done, started = self._traffic.collector, 0, time.monotonic()
        for commit in collector.collect():
            done += commit.size
            # Measuring the backlog looks at every file, which a pass that reads a few new lines does without.
            is_long = self.status.loading or time.monotonic() - started > _LONG_PASS_SECONDS
            unread = collector.pending_bytes() if is_long else 0
            if commit.rejudged:
                judged, stored = commit.rejudged
                self.status = CollectorStatus(judged / max(1, stored), activity="judging again")
            else:
                self.status = CollectorStatus(done / max(1, done + unread), loading=unread > _BACKLOG_BYTES)
            self._changed()
            is_first = self.status.loading and done == commit.size > 0
            if self._closed.wait(_FIRST_PAINT_SECONDS if is_first else 0):
                return
        settled = CollectorStatus(1.0, loading=False, ended=collector.ended or self._traffic.history.is_copy)
        if settled != self.status:
            self.status = settled
            self._changed()
