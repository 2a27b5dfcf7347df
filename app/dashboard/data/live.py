"""What every widget shares: the scope, the lanes that answer questions, and the state of the collector."""

import gc
import threading
import time
from collections.abc import Callable, Sequence
from importlib import import_module

from cachetop.app.dashboard.data.intake import Intake
from cachetop.app.dashboard.data.lane import Lane, Pace, Post
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.data.servers import Server
from cachetop.app.traffic import Traffic
from cachetop.domain.price_list import published_prices

_ERROR_SHOWN_SECONDS = 10


class Live:
    """Questions of like cost share a lane, so that a slow sum never holds up the feed or a key."""

    def __init__(
        self,
        traffic: Traffic,
        scope: Scope,
        servers: Sequence[Server],
        post: Post,
        crash: Callable[[Exception], None],
        *,
        simulated: bool,
    ) -> None:
        self.scope, self.clock, self.servers = scope, scope.clock, servers
        self.kept, self.paths = traffic.kept, traffic.selection.paths
        self.simulated = simulated
        self.searched = traffic.collector.searched
        self._failure: tuple[float, str] | None = None
        self.rows = Lane(traffic.reader(), scope, Pace(0.1, 4), post, self._failed)
        self.sums = Lane(traffic.reader(), scope, Pace(0.4, 12), post, self._failed)
        self.replays = Lane(traffic.reader(), scope, Pace(30, 100), post, self._failed)
        self.lanes = (self.rows, self.sums, self.replays)
        self.intake = Intake(traffic, self._wake, lambda error: post(crash, error))
        self._threads: list[Lane | Intake | Server] = [*self.lanes, *servers, self.intake]

    @property
    def paused(self) -> bool:
        return self.rows.paused

    @property
    def error(self) -> str | None:
        """A question that has just failed, or why the logs cannot be read."""
        if self._failure and time.monotonic() - self._failure[0] < _ERROR_SHOWN_SECONDS:
            return self._failure[1]
        return self.intake.status.error

    def start(self) -> None:
        for part in self._threads:
            part.start()

    def preload(self) -> None:
        """Imports ahead of time what the first request and the first post-mortem would wait for."""
        threading.Thread(target=_preload, name="cachetop-preload").start()

    def close(self) -> None:
        for part in self._threads:
            part.close()

    def pause(self, paused: bool) -> None:
        """Logs are still read."""
        for lane in self.lanes:
            lane.paused = paused
        self._wake()

    def rescope(self, scope: Scope) -> None:
        self.scope = scope
        for lane in self.lanes:
            lane.rescope(scope)

    def _wake(self) -> None:
        for lane in self.lanes:
            lane.wake()

    def _failed(self, reason: str) -> None:
        self._failure = (time.monotonic(), reason)


def _preload() -> None:
    import_module("cachetop.app.dashboard.screens.postmortem")
    published_prices()
    gc.freeze()  # They stay for good, and would double each search for cycles.
