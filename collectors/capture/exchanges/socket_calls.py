"""Finds the calls among the messages of a WebSocket to OpenAI's Responses API.

One socket carries many calls. Each begins with `response.create`, and those of one `stream_id` are answered in order.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetop.collectors.capture.exchanges.exchange import Exchange, Record
from cachetop.collectors.capture.exchanges.jsonbytes import encode
from cachetop.collectors.wire.assembly import assemble
from cachetop.collectors.wire.streams import Json

_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "error")
_KEPT = (*_ENDS, "response.created", "response.output_item.done")


@dataclass
class _Call:
    exchange: Exchange
    record: Record
    events: list[Json] = field(default_factory=list)

    def finish(self) -> None:
        self.exchange.duration_ms = self.exchange.elapsed_ms()
        if self.events:
            self.exchange.response = encode(assemble(self.events))
        self.record(self.exchange)


class SocketCalls:
    """The calls that are under way on one socket. `open_call` describes a new one, and returns what records it."""

    def __init__(self, open_call: Callable[[Exchange], Record]) -> None:
        self._open_call = open_call
        self._open: defaultdict[str, deque[_Call]] = defaultdict(deque)

    def sent(self, message: bytes) -> None:
        event = _event_in(message)
        if event.get("type") == "response.create":
            self._open[str(event.get("stream_id"))].append(self._begin(message))

    def received(self, message: bytes) -> None:
        event = _event_in(message)
        kind, stream = event.get("type"), str(event.get("stream_id"))
        calls = self._open[stream]
        if not calls and kind == "response.created":  # The server's own sequel to a response that was steered.
            calls.append(self._begin(None))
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

    def _begin(self, request: bytes | None) -> _Call:
        exchange = Exchange(request=request)
        return _Call(exchange, self._open_call(exchange))


def _event_in(message: bytes) -> Json:
    try:
        event = json.loads(message.decode())
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}
