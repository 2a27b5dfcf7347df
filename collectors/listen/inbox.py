"""Carries bodies from the server's thread to the collector's, and the answers back once they are committed."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus

from cachetop.collectors.listen.answers import MAX_BODY_BYTES, Receipt, Refusal, try_later
from cachetop.collectors.listen.bodies import Body, Memory, read_body
from cachetop.domain.calls.sources import Reading

STOPPING = "the collector is stopping"
_Waiting = tuple[Body, Future[Receipt]]


class Inbox:
    """`put` may be called from any thread, and the rest from the collector's."""

    def __init__(self, *, keep_text: bool) -> None:
        self._keep_text = keep_text
        self._waiting: deque[_Waiting] = deque()
        self._has_come = threading.Event()
        self._spans_met: Memory = {}
        self.closed_because: str | None = None
        """While this is set, senders are told at once to try later."""

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def put(self, body: Body) -> Future[Receipt]:
        """The answer comes after the commit. Cancel it to withdraw a body that has not been taken yet."""
        answer = Future[Receipt]()
        self._waiting.append((body, answer))
        self._has_come.set()
        return answer

    def wait(self, timeout: float) -> None:
        """Returns as soon as a body is waiting."""
        self._has_come.clear()
        if not self._waiting:
            self._has_come.wait(timeout)

    def store_waiting(self, store: Callable[[list[Reading]], object]) -> list[Reading]:
        """Commits the bodies that are waiting in one transaction, up to about the size of the largest allowed."""
        taken: list[tuple[Reading, Future[Receipt]]] = []
        spans_met, size = self._spans_met, 0
        try:
            for _ in range(len(self._waiting)):
                body, answer = self._waiting.popleft()
                if answer.set_running_or_notify_cancel() and (read := self._read(body, answer, spans_met)):
                    reading, spans_met = read
                    taken.append((reading, answer))
                    if (size := size + reading.size) >= MAX_BODY_BYTES:
                        break
            receipts = [Receipt(len(each.calls), each.skips, each.source.warnings) for each, _ in taken]
            if worth_storing := [each for each, _ in taken if each.calls or each.sessions]:
                store(worth_storing)
        except BaseException:
            for _, answer in taken:
                answer.set_exception(try_later("the body could not be stored"))
            raise
        self._spans_met = spans_met
        for (_, answer), receipt in zip(taken, receipts, strict=True):
            answer.set_result(receipt)
        return [reading for reading, _ in taken]

    def close(self, reason: str) -> None:
        """Tells all who wait, and all who come until `closed_because` is cleared, to try later."""
        self.closed_because = reason
        while self._waiting:
            answer = self._waiting.popleft()[1]
            if answer.set_running_or_notify_cancel():
                answer.set_exception(try_later(reason))

    def _read(self, body: Body, answer: Future[Receipt], spans_met: Memory) -> tuple[Reading, Memory] | None:
        try:
            return read_body(body, spans_met, keep_text=self._keep_text)
        except Refusal as refusal:
            answer.set_exception(refusal)
        except Exception as error:  # One sender's odd body must not stop the collector for all the others.
            answer.set_exception(Refusal(HTTPStatus.BAD_REQUEST, f"the body cannot be read: {type(error).__name__}"))
        return None
