"""A thread that keeps the answers to standing questions up to date, on a connection of its own."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from cachetop.app.dashboard.data.scope import Scope
from cachetop.errors import CachetopError, HistoryUnreachable, QueryInterrupted, internal_error
from cachetop.history.reading.queries import Queries

Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")
Show = Callable[[Any], None]
Post = Callable[..., object]
"""Calls a function with arguments on the screen's thread."""

_POLL_SECONDS = 0.25
"""How soon a commit by another process is noticed. Looking costs no query and no round trip."""
_RETRY_SECONDS = 1
_NOTICEABLE_SECONDS = 0.7
_UNANSWERED = object()
_OUT_OF_DATE = (-1, 0.0)


class Pace(NamedTuple):
    """How long a question rests before new traffic has it asked again."""

    seconds: float
    times_its_cost: float


@dataclass
class _Watch:
    show: Show
    question: Callable[..., Any]
    arguments: tuple[object, ...]
    once: bool = False
    answer: object = _UNANSWERED
    as_of: tuple[int, float] | None = None
    due: float = 0.0
    put: float = field(default_factory=time.monotonic)


class QueryThread(threading.Thread):
    """Asks the history on behalf of widgets.

    A question is a function of the queries, the scope and its own arguments. Its answer goes to a `show` function on
    the screen's thread, and only when it differs from the last one.
    """

    def __init__(self, queries: Queries, scope: Scope, pace: Pace, post: Post, fail: Callable[[str], None]) -> None:
        super().__init__(name="cachetop-queries", daemon=True)
        self._queries, self._scope, self._pace, self._post, self._fail = queries, scope, pace, post, fail
        self._watches: dict[Show, _Watch] = {}
        self._asking: _Watch | None = None
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = False
        self.paused = False
        """While this is set, new questions are answered and standing ones are not asked again."""
        self.is_current = False
        """Every answer is up to date, and the thread has not been woken since it found so."""
        self.unreachable: str | None = None
        """Why the history cannot be reached, until it answers again."""

    def shows(self) -> list[Show]:
        """Each `show` that has a question here."""
        return list(self._watches)

    def overdue(self) -> list[Show]:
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
        """Asks now and whenever the history changes. It replaces any earlier question of this `show`."""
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
        """Asks now, and not again."""
        self._put(show, _Watch(show, question, arguments, once=True))

    def forget(self, show: Show) -> None:
        """Drops the question of this `show`, and interrupts it if it is running."""
        self._put(show, None)

    def rescope(self, scope: Scope) -> None:
        """Asks every question again, about another window or filter."""
        self._scope = scope
        for show, watch in list(self._watches.items()):
            self._put(show, _Watch(show, watch.question, watch.arguments, watch.once))

    def wake(self) -> None:
        """Has the thread look for changes at once, and not at its next poll."""
        with self._lock:
            self.is_current = False
            self._wake.set()

    def answer_here(self) -> None:
        """Answers the questions so far on the calling thread, for the first frame. Call it only before `start`."""
        for watch in [each for each in self._watches.values() if each.as_of is None]:
            watch.as_of = self._now()
            watch.answer = watch.question(self._queries, self._scope, *watch.arguments)
            watch.show(watch.answer)

    def close(self) -> None:
        self._closed = True
        self.wake()
        if self.is_alive():
            self._queries.interrupt()
            self.join(0.5)

    def _put(self, show: Show, watch: _Watch | None) -> None:
        with self._lock:
            if self._asking and self._asking is self._watches.get(show):
                # On PostgreSQL an interrupt opens a connection of its own, for which no key should wait.
                threading.Thread(target=self._interrupt, args=(self._asking,), daemon=True).start()
            if watch:
                self._watches[show] = watch
            else:
                self._watches.pop(show, None)
        self.wake()

    def _interrupt(self, watch: _Watch) -> None:
        """If it comes too late and hits the next question, that one is asked again."""
        if self._asking is watch and not self._closed:
            self._queries.interrupt()

    def run(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                rest = self._answer_next()
            except Exception as error:
                rest = self._report(error)
            self._wake.wait(rest)

    def _answer_next(self) -> float:
        """Returns how long there is nothing more to do."""
        now = self._now()
        with self._lock:
            stale = [
                each
                for each in self._watches.values()
                if each.as_of is None or not (each.as_of == now or each.once or self.paused)
            ]
            if not stale:
                self.is_current, self.unreachable = not self._wake.is_set(), None
                return _POLL_SECONDS
            watch, started = min(stale, key=lambda each: each.due), time.monotonic()
            if watch.due > started:
                return watch.due - started
            self._asking = watch
        as_of: tuple[int, float] | None = now
        try:
            answer = watch.question(self._queries, self._scope, *watch.arguments)
            self.unreachable = None
            if answer != watch.answer:
                watch.answer = answer
                self._post(self._deliver, watch, answer)
        except (HistoryUnreachable, QueryInterrupted):
            as_of = watch.as_of  # It is still owed an answer.
            raise
        finally:
            # A question that fails waits its turn like any other, so that it cannot hold up the rest.
            with self._lock:
                self._asking, watch.as_of, ended = None, as_of, time.monotonic()
            # Time spent on a connection that has gone says nothing of what the question costs.
            cost = ended - started if watch.as_of == now else 0
            watch.due = ended + max(self._pace.seconds, cost * self._pace.times_its_cost)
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
        """Returns how long to wait before the next question."""
        if self._closed or isinstance(error, QueryInterrupted):
            return 0
        if isinstance(error, HistoryUnreachable):
            self.unreachable, self.is_current = str(error), False
            # Commits may go unnoticed while the connection is down.
            with self._lock:
                for watch in self._watches.values():
                    watch.as_of = watch.as_of and _OUT_OF_DATE
        else:
            self._fail(str(error) if isinstance(error, CachetopError) else internal_error(error))
        return _RETRY_SECONDS
