"""The thread that runs the collector, and what the screen says about it."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetop.app.traffic import Traffic
from cachetop.errors import CachetopError

_RETRY_SECONDS = 2
_GRACE_SECONDS = 2


class IntakeStatus(NamedTuple):
    loaded: float = 0.0
    """The share of the first load that has been read."""
    loading: bool = True
    ended: bool = False
    error: str | None = None


class Intake:
    """Both callbacks are called on its thread."""

    def __init__(self, traffic: Traffic, changed: Callable[[], None], crashed: Callable[[Exception], object]) -> None:
        self._traffic, self._changed, self._crashed = traffic, changed, crashed
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="cachetop-collector", daemon=True)
        self.status = IntakeStatus()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._traffic.collector.close()
        if self._thread.is_alive():
            # What came from a pipe cannot be read again, so its commit gets time to finish.
            self._thread.join(_GRACE_SECONDS if self._traffic.kept else 0.1)
            self._traffic.queries.interrupt()
            self._thread.join(_GRACE_SECONDS)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with self._traffic.db.explained():
                    self._collect()
                self._traffic.collector.wait(1)
            except (CachetopError, OSError) as error:
                self.status = self.status._replace(error=str(error))
                self._closed.wait(_RETRY_SECONDS)
            except Exception as error:
                if not self._closed.is_set():
                    self._crashed(error)
                return

    def _collect(self) -> None:
        collector, done = self._traffic.collector, 0
        total = collector.pending_bytes() if self.status.loading else 0
        for commit in collector.collect():
            done += commit.size
            self.status = self.status._replace(loaded=min(1.0, done / max(1, total)), error=None)
            if done >= total:
                self.status = self.status._replace(loading=False)
            self._changed()
            if self._closed.is_set():
                return
        settled = IntakeStatus(1.0, loading=False, ended=collector.ended)
        if settled != self.status:
            self.status = settled
            self._changed()
