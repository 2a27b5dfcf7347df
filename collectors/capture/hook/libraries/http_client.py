"""Records through `http.client`, and so through urllib3, requests, botocore and urllib.

The bytes are copied as they go to the socket and come from it, so nothing depends on how a library above reads them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.hook.attempt import Attempt, begin
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call

_SENDING = "_cachetop_sending"


@dataclass
class _Request:
    """A request that may be to a model, as far as it has been sent."""

    method: str
    target: str
    exchange: Exchange = field(default_factory=Exchange)
    sent: list[Any] = field(default_factory=list)

    def attempt(self, connection: Any) -> Attempt | None:
        with contained("record a call"):
            head, _, first = bytes(self.sent[0] if self.sent else b"").partition(b"\r\n\r\n")
            fields = (line.partition(":") for line in head.decode("latin-1").split("\r\n")[1:])
            headers = {name.lower(): value.strip() for name, _, value in fields}
            parts, body = [part for part in (first, *self.sent[1:]) if part], None
            if all(isinstance(part, bytes | bytearray | memoryview) for part in parts):  # Not a file.
                body = b"".join(parts)
                body = unchunked(body) if headers.get("transfer-encoding") == "chunked" else body
            url = self.target
            if url.startswith("/"):  # It is whole only on its way to a proxy.
                scheme = "https" if connection.default_port == 443 else "http"
                url = f"{scheme}://{headers.get('host', connection.host)}{url}"
            return begin(self.exchange, self.method, url, headers, body)
        return None


class _CopyingFile:
    """Stands in for the socket's file, from which a response reads its body. It is closed when that has ended."""

    def __init__(self, file: Any, attempt: Attempt) -> None:
        self._file, self._attempt = file, attempt
        attempt.end_with(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def read(self, *args: Any) -> Any:
        return self._copied(self._file.read, *args)

    def read1(self, *args: Any) -> Any:
        return self._copied(self._file.read1, *args)

    def readline(self, *args: Any) -> Any:
        return self._copied(self._file.readline, *args)

    def readinto(self, buffer: Any) -> Any:
        return self._copied(self._file.readinto, buffer)

    def close(self) -> None:
        self._attempt.finish()
        self._file.close()

    def _copied(self, read: Callable[..., Any], *args: Any) -> Any:
        self._attempt.will_read()
        try:
            result = read(*args)
        except Exception as error:
            self._attempt.fail(error)
            raise
        if result:
            self._attempt.add(bytes(memoryview(args[0]).cast("B")[:result]) if isinstance(result, int) else result)
        return result


def patch(http_client: Any) -> None:
    connection = http_client.HTTPConnection
    putrequest, send, getresponse = connection.putrequest, connection.send, connection.getresponse

    @wraps(putrequest)
    def putrequest_noted(self: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        result = putrequest(self, method, url, *args, **options)
        vars(self)[_SENDING] = _Request(method, url) if url and may_be_a_model_call(url) else None
        return result

    @wraps(send)
    def send_copied(self: Any, data: Any) -> Any:
        if not (request := vars(self).pop(_SENDING, None)):  # Taken, since opening a tunnel sends too.
            return send(self, data)
        request.sent.append(data)
        try:
            result = send(self, data)
        except BaseException as error:
            if attempt := request.attempt(self):
                attempt.fail(error)
            raise
        vars(self)[_SENDING] = request
        return result

    @wraps(getresponse)
    def getresponse_copied(self: Any, *args: Any, **options: Any) -> Any:
        request = vars(self).pop(_SENDING, None)
        if not (attempt := request and request.attempt(self)):
            return getresponse(self, *args, **options)
        with attempt:
            response = getresponse(self, *args, **options)
        with contained("record a call"):
            attempt.answered(response.status, response.headers, unframe=unchunked if response.chunked else bytes)
            response.fp = _CopyingFile(response.fp, attempt)
        return response

    connection.putrequest, connection.send, connection.getresponse = putrequest_noted, send_copied, getresponse_copied


def unchunked(data: bytes) -> bytes:
    """The content of a chunked body, as far as it goes."""
    parts, at = [], 0
    while (line_end := data.find(b"\n", at)) > 0:
        try:
            size = int(data[at:line_end].partition(b";")[0], 16)
        except ValueError:
            break
        if size <= 0:
            break
        parts.append(data[line_end + 1 : line_end + 1 + size])
        at = line_end + 1 + size + len(b"\r\n")
    return b"".join(parts)
