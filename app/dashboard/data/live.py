"""What every widget shares: the scope, the threads that query the history, and the state of the collector."""

import time
from collections.abc import Callable, Sequence

from cachetop.app.dashboard.data.collector_thread import CollectorThread
from cachetop.app.dashboard.data.query_thread import Pace, Post, QueryThread
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.data.servers import Server
from cachetop.app.traffic import Traffic
from cachetop.domain.problems.totals import Totals

_ERROR_SHOWN_SECONDS = 10


class Live:
    """The dashboard's background threads.

    Questions of like cost share a thread, so that a slow sum never holds up the feed or a key. `rows` lists requests,
    `sums` adds them up, `groups` does so for each problem or each value of a label, and `replays` predicts what a fix
    would save.
    """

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
        self.has_started = False
        self.searched, self.label_warnings = traffic.collector.searched, traffic.collector.warnings
        self.labels: dict[str, int] = {}
        """The name of each label in the history, with its number of values."""
        self.totals = Totals()
        """Of the window, as the headline figures last had them."""
        self._failure: tuple[float, str] | None = None

        def thread(pace: Pace) -> QueryThread:
            return QueryThread(traffic.history.reader(), scope, pace, post, self._failed)

        self.rows, self.replays = thread(Pace(0.1, 4)), thread(Pace(0.4, 100))
        self.sums, self.groups = thread(Pace(0.4, 12)), thread(Pace(0.4, 12))
        self.query_threads = (self.rows, self.sums, self.groups, self.replays)
        self.collector = CollectorThread(traffic, self._wake, lambda error: post(crash, error))
        self._threads: list[QueryThread | CollectorThread | Server] = [*self.query_threads, *servers, self.collector]

    @property
    def paused(self) -> bool:
        return self.rows.paused

    @property
    def unreachable(self) -> str | None:
        """Why the history cannot be reached, while it cannot. Every thread keeps trying."""
        status = self.collector.status
        reasons = (*(each.unreachable for each in self.query_threads), status.error if status.unreachable else None)
        return next(filter(None, reasons), None)

    @property
    def error(self) -> str | None:
        """A question that has just failed, or why the logs cannot be read."""
        if self._failure and time.monotonic() - self._failure[0] < _ERROR_SHOWN_SECONDS:
            return self._failure[1]
        return self.collector.status.error

    def start(self) -> None:
        """Starts every thread. Call it once the first frame is on screen."""
        self.has_started = True
        for part in self._threads:
            part.start()

    def close(self) -> None:
        for part in self._threads:
            part.close()

    def pause(self, paused: bool) -> None:
        """Holds every panel still, or lets it follow again. Logs are read either way."""
        for thread in self.query_threads:
            thread.paused = paused
        self._wake()

    def rescope(self, scope: Scope) -> None:
        """Has every panel show another window or filter."""
        self.scope = scope
        for thread in self.query_threads:
            thread.rescope(scope)

    def _wake(self) -> None:
        for thread in self.query_threads:
            thread.wake()

    def _failed(self, reason: str) -> None:
        self._failure = (time.monotonic(), reason)
