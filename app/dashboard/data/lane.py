"""A thread that keeps the answers to standing questions up to date, on a connection of its own."""

import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from cachetop.app.dashboard.data.scope import Scope
from cachetop.errors import CachetopError
from cachetop.store.queries import Queries

Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")
Post = Callable[..., object]
"""Calls a function with arguments on the screen's thread."""

_POLL_SECONDS = 0.5
"""How soon a commit by another process is noticed."""
_NOTICEABLE_SECONDS = 0.7
_UNANSWERED = object()


class Pace(NamedTuple):
    """How long a question rests before new traffic has it asked again."""

    seconds: float
    times_its_cost: float


@dataclass
class _Watch:
    show: Callable[[Any], None]
    question: Callable[..., Any]
    arguments: tuple[object, ...]
    once: bool = False
    answer: object = _UNANSWERED
    as_of: tuple[int, float] | None = None
    due: float = 0.0
    put: float = field(default_factory=time.monotonic)


class Lane:
    """A question takes the queries and the scope. Its `show` is called only when the answer has changed."""

    def __init__(self, queries: Queries, scope: Scope, pace: Pace, post: Post, fail: Callable[[str], None]) -> None:
        self._queries, self._scope, self._pace, self._post, self._fail = queries, scope, pace, post, fail
        self._watches: dict[Callable[[Any], None], _Watch] = {}
        self._asking: _Watch | None = None
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="cachetop-queries", daemon=True)
        self.paused = False
        """Only new questions are answered."""
        self.is_current = False
        """It found nothing to ask again, and has not been woken since."""

    def overdue(self) -> list[Callable[[Any], None]]:
        """Each `show` that has waited a noticeable time for its first answer."""
        since = time.monotonic() - _NOTICEABLE_SECONDS
        return [each.show for each in list(self._watches.values()) if each.as_of is None and each.put < since]

    def watch(
        self,
        show: Callable[[Answer], None],
        question: Callable[Concatenate[Queries, Scope, Arguments], Answer],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> None:
        """Replaces the earlier question of this `show`."""
        known = self._watches.get(show)
        if known is None or (known.question, known.arguments) != (question, arguments):
            self._put(show, _Watch(show, question, arguments))

    def once(
        self,
        show: Callable[[Answer], None],
        question: Callable[Concatenate[Queries, Scope, Arguments], Answer],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> None:
        self._put(show, _Watch(show, question, arguments, once=True))

    def forget(self, show: Callable[[Any], None]) -> None:
        self._put(show, None)

    def rescope(self, scope: Scope) -> None:
        self._scope = scope
        for show, watch in list(self._watches.items()):
            self._put(show, _Watch(show, watch.question, watch.arguments, watch.once))

    def wake(self) -> None:
        with self._lock:
            self.is_current = False
            self._wake.set()

    def answer_here(self) -> None:
        """Before `start`, on the screen's thread: the questions so far, for the first frame."""
        for watch in [each for each in self._watches.values() if each.as_of is None]:
            watch.as_of = self._now()
            watch.answer = watch.question(self._queries, self._scope, *watch.arguments)
            watch.show(watch.answer)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self.wake()
        if self._thread.is_alive():
            self._queries.interrupt()
            self._thread.join(0.5)

    def _put(self, show: Callable[[Any], None], watch: _Watch | None) -> None:
        with self._lock:
            if self._asking and self._asking is self._watches.get(show):
                self._queries.interrupt()
            if watch:
                self._watches[show] = watch
            else:
                self._watches.pop(show, None)
        self.wake()

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                rest = self._answer_next()
            except Exception as error:
                rest = self._report(error)
            self._wake.wait(rest)

    def _answer_next(self) -> float:
        """Returns how long there is nothing more to do."""
        as_of = self._now()
        with self._lock:
            stale = [
                each
                for each in self._watches.values()
                if each.as_of is None or not (each.as_of == as_of or each.once or self.paused)
            ]
            if not stale:
                self.is_current = not self._wake.is_set()
                return _POLL_SECONDS
            watch, started = min(stale, key=lambda each: each.due), time.monotonic()
            if watch.due > started:
                return watch.due - started
            self._asking = watch
        try:
            answer = watch.question(self._queries, self._scope, *watch.arguments)
            if answer != watch.answer:
                watch.answer = answer
                self._post(self._deliver, watch, answer)
        finally:
            # A question that fails waits its turn like any other, so that it cannot hold up the rest.
            with self._lock:
                self._asking, watch.as_of, ended = None, as_of, time.monotonic()
            watch.due = ended + max(self._pace.seconds, (ended - started) * self._pace.times_its_cost)
        return 0

    def _now(self) -> tuple[int, float]:
        """An answer is stale once the history has changed, or the window has moved on by a minute."""
        return self._queries.version(), self._scope.clock() // 60

    def _deliver(self, watch: _Watch, answer: object) -> None:
        if self._watches.get(watch.show) is watch:
            if watch.once:
                self.forget(watch.show)
            watch.show(answer)

    def _report(self, error: Exception) -> float:
        if self._closed or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            return 0
        if isinstance(error, CachetopError):
            self._fail(str(error))
        elif type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            self._fail(f"cannot read the history: {error}")
        else:
            self._fail(f"internal error ({type(error).__name__}: {error})")
        return _POLL_SECONDS
