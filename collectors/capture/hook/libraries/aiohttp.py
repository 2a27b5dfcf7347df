"""Records through the method that all of an aiohttp session's requests go through."""

from functools import cache, wraps
from typing import Any

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.hook.attempt import Attempt, begin, listeners_to, pass_by
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.wire.paths import may_be_a_model_call

_following: dict[int, Attempt] = {}
"""By the id of a response's reader, which has no room for an attribute."""


def patch(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request

    @wraps(request)
    async def request_recorded(self: Any, method: str, str_or_url: Any, *args: Any, **options: Any) -> Any:
        attempt = None
        if may_be_a_model_call(str(str_or_url)):
            with contained("record a call"):
                attempt = _begin(self, method.upper(), str_or_url, options)
        if not attempt:
            return await request(self, method, str_or_url, *args, **options)
        with attempt:
            response = await request(self, method, str_or_url, *args, **options)
        with contained("record a call"):
            decoded = options.get("auto_decompress")
            attempt.answered(
                response.status, response.headers, decoded=self.auto_decompress if decoded is None else decoded
            )
            _follow(attempt, response)
        return response

    aiohttp.ClientSession._request = request_recorded


def _begin(session: Any, method: str, given_url: Any, options: dict[str, Any]) -> Attempt | None:
    url = str(session._build_url(given_url))
    given = options.get("headers") or {}
    # An iterator of pairs is left for aiohttp to read.
    pairs = given.items() if hasattr(given, "items") else given if isinstance(given, list) else ()
    headers = {str(name).lower(): str(value) for name, value in (*session.headers.items(), *pairs)}
    if headers.get("upgrade") == "websocket":
        if url.partition("?")[0].endswith(("/responses", "/realtime")):
            pass_by("the hook does not read aiohttp's WebSockets", listeners_to(url, session))
        return None
    return begin(Exchange(), method, url, headers, body_in(session, method, options), session)


def body_in(session: Any, method: str, options: dict[str, Any]) -> bytes | None:
    """None where it is streamed."""
    body = options.get("data")
    if options.get("json") is not None and method == "POST":
        body = session.json_serialize(options["json"])
    body = body.encode() if isinstance(body, str) else body
    return body if isinstance(body, bytes) else None


def _follow(attempt: Attempt, response: Any) -> None:
    reader = response.content
    for chunk in getattr(reader, "_buffer", ()):  # What came with the head.
        attempt.add(chunk)
    if reader.is_eof() or reader.exception():
        attempt.finish()
        return
    attempt.will_read()
    reader.__class__ = _copying(reader.__class__)
    _following[id(reader)] = attempt
    attempt.end_with(response)


@cache
def _copying(plain: Any) -> type:
    """A reader's class until its response has ended. A response that is closed early gets an exception."""

    def release(reader: Any) -> None:
        reader.__class__ = plain
        _following.pop(id(reader)).finish()

    class StreamReader(plain):  # type: ignore[misc]
        __slots__ = ()

        def feed_data(self, data: bytes, *args: Any, **options: Any) -> Any:
            _following[id(self)].add(bytes(data))
            return plain.feed_data(self, data, *args, **options)

        def feed_eof(self) -> None:
            release(self)
            plain.feed_eof(self)

        def set_exception(self, error: BaseException, *args: Any, **options: Any) -> None:
            if str(error) != "Connection closed":  # Those are aiohttp's words for a close by the program.
                _following[id(self)].fail(error)
            release(self)
            plain.set_exception(self, error, *args, **options)

        def __del__(self) -> None:
            _following.pop(id(self), None)

    return StreamReader
