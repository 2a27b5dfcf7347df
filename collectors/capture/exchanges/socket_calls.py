"""Finds the calls among the messages of a WebSocket to OpenAI's Responses API.

One socket carries many calls. Each begins with `response.create`, and those of one `stream_id` are answered in order.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.collectors.wire.assembly import assemble
from cachetop.collectors.wire.streams import Json

_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "error")
_KEPT = (*_ENDS, "response.created", "response.output_item.done")


@dataclass
class _Call:
    exchange: Exchange
    record: Callable[[Exchange], None]
    events: list[Json] = field(default_factory=list)

    def finish(self) -> None:
        self.exchange.duration_ms = self.exchange.elapsed_ms()
        if self.events:
            self.exchange.response = encode(assemble(self.events))
        self.record(self.exchange)


class SocketCalls:
    """The calls that are under way on one socket. `begin` gives a new call's exchange, and what records it."""

    def __init__(self, begin: Callable[[], tuple[Exchange, Callable[[Exchange], None]]]) -> None:
        self._begin = begin
        self._open: defaultdict[str, deque[_Call]] = defaultdict(deque)

    def sent(self, message: bytes) -> None:
        event = _event_in(message)
        if event.get("type") == "response.create":
            call = _Call(*self._begin())
            call.exchange.request = message
            self._open[str(event.get("stream_id"))].append(call)

    def received(self, message: bytes) -> None:
        event = _event_in(message)
        kind, stream = event.get("type"), str(event.get("stream_id"))
        calls = self._open[stream]
        if not calls and kind == "response.created":  # The server's own sequel to a response that was steered.
            calls.append(_Call(*self._begin()))
        if not calls:
            del self._open[stream]
            return
        if calls[0].exchange.ttft_ms is None:
            calls[0].exchange.ttft_ms = calls[0].exchange.elapsed_ms()
        if kind in _KEPT:
            calls[0].events.append(event)
        if kind in _ENDS:
            calls.popleft().finish()

    def closed(self) -> None:
        """Records the calls that were never answered in full."""
        while self._open:
            for call in self._open.popitem()[1]:
                call.exchange.error = "the WebSocket closed before the response ended"
                call.finish()


def _event_in(message: bytes) -> Json:
    try:
        event = json.loads(message.decode())
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}
