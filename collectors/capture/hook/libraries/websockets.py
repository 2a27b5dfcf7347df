"""Records the Responses API over a WebSocket, through the protocol that both of `websockets`' clients use."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from cachetop.collectors.capture.exchanges.socket_calls import SocketCalls
from cachetop.collectors.capture.hook.attempt import listeners_to, open_call, pass_by
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.capture.spool.unrecorded import why_unreadable

_SOCKET = "_cachetop_socket"
_CONTINUATION, _TEXT, _BINARY = 0, 1, 2


class _Messages:
    """Joins the frames that go one way into messages."""

    def __init__(self, take: Callable[[bytes], None]) -> None:
        self._take = take
        self._parts: list[bytes] = []

    def add(self, frame: Any) -> None:
        with contained("record a call"):
            if getattr(frame, "opcode", None) in (_CONTINUATION, _TEXT, _BINARY):
                self._parts.append(bytes(frame.data))
                if frame.fin:
                    parts, self._parts = self._parts, []
                    self._take(b"".join(parts))


class _Socket:
    def __init__(self, calls: SocketCalls) -> None:
        self.calls, self.sent, self.received = calls, _Messages(calls.sent), _Messages(calls.received)


def patch(websockets_client: Any) -> None:
    protocol = websockets_client.ClientProtocol
    send_request, send_frame = protocol.send_request, protocol.send_frame
    events_received, receive_eof = protocol.events_received, protocol.receive_eof

    @wraps(send_request)
    def send_request_noted(self: Any, request: Any) -> Any:
        with contained("record a call"):
            vars(self)[_SOCKET] = _socket_for(getattr(self, "uri", None) or self.wsuri, request)
        return send_request(self, request)

    @wraps(send_frame)
    def send_frame_copied(self: Any, frame: Any) -> Any:
        if socket := vars(self).get(_SOCKET):
            socket.sent.add(frame)
        return send_frame(self, frame)

    @wraps(events_received)
    def events_received_copied(self: Any) -> Any:
        events = events_received(self)
        if socket := vars(self).get(_SOCKET):
            for event in events:
                socket.received.add(event)
        return events

    @wraps(receive_eof)
    def receive_eof_noted(self: Any) -> Any:
        if socket := vars(self).pop(_SOCKET, None):
            with contained("record a call"):
                socket.calls.closed()
        return receive_eof(self)

    protocol.send_request, protocol.send_frame = send_request_noted, send_frame_copied
    protocol.events_received, protocol.receive_eof = events_received_copied, receive_eof_noted


def _socket_for(uri: Any, request: Any) -> _Socket | None:
    path = request.path.partition("?")[0]
    reason = why_unreadable(path)
    if not reason and not path.endswith("/responses"):
        return None
    headers = {name.lower(): value for name, value in request.headers.raw_items()}
    url = f"{'https' if uri.secure else 'http'}://{headers['host']}{path}"
    watches = listeners_to(url)
    if reason:
        pass_by(reason, watches)
        return None
    return _Socket(SocketCalls(partial(open_call, url, headers, watches))) if watches else None
