"""What the proxy needs to pass on HTTP requests and WebSockets alike."""

from collections.abc import Mapping
from functools import cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

HEADER_BYTES = 64 << 10
UNREACHABLE = (aiohttp.ClientError, OSError, ValueError)
_CONNECT_SECONDS = 30
_ONE_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te"}
    | {"trailer", "transfer-encoding", "upgrade", "host", "expect"}
    | {f"sec-websocket-{name}" for name in ("key", "version", "accept", "extensions", "protocol")}
)


def end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """The headers that are meant for the other end, not for the proxy."""
    dropped = _ONE_HOP | set(headers.get("connection", "").lower().replace(",", " ").split())
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


def outbound_proxy(url: URL) -> str | None:
    """What `HTTPS_PROXY` and its kin say. aiohttp's own `trust_env` would also add passwords from `.netrc`."""
    return _proxy_for(url.scheme, url.raw_authority)


@cache
def _proxy_for(scheme: str, authority: str) -> str | None:
    proxy = None if proxy_bypass(authority) else getproxies().get(scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def refusal(status: int, message: str) -> web.Response:
    """An error in a shape that every vendor's SDK displays."""
    error = {"type": "api_error", "message": f"cachetop proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def no_answer(url: URL, error: Exception) -> web.Response:
    return refusal(502, f"no answer from {url.origin()} ({type(error).__name__})")


def transparent_session(*middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    """A client that adds nothing to a request and undoes nothing in a response."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_line_size=HEADER_BYTES,
        max_field_size=HEADER_BYTES,
        middlewares=middlewares,
    )
