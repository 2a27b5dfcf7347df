"""Where the proxy forwards to. A request can choose among the fixed upstreams, and never name one."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import SplitResult, urlsplit

from cachetop.errors import CachetopError

LOOPBACK = "127.0.0.1"
ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com"
_OPENAI_PATHS = re.compile(r"/v1/(chat/completions|responses|conversations|embeddings)\b")

Route = Callable[[str, Mapping[str, str]], str | None]
"""From a request's path with its query, and its headers, to the URL to call, if there is one."""


def parse_upstream(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise CachetopError("an upstream is an http or https URL, such as http://127.0.0.1:8000")


def is_loopback_port(url: str, port: int) -> bool:
    parts = parse_upstream(url)
    return parts.port == port and parts.hostname in (LOOPBACK, "localhost", "0.0.0.0")


def by_vendor(target: str, headers: Mapping[str, str]) -> str | None:
    """Never a guess, which could hand one vendor the other's key."""
    if target.startswith("/v1/messages") or "anthropic-version" in headers or "anthropic-beta" in headers:
        return ANTHROPIC + target
    if _OPENAI_PATHS.match(target) or "OpenAI/" in headers.get("user-agent", ""):
        return OPENAI + target
    return None


def fixed(upstream: str) -> Route:
    parts = parse_upstream(upstream)
    if parts.query or parts.username or parts.password:
        raise CachetopError("an upstream takes no query or password: give those to the client")
    base = parts._replace(fragment="").geturl().rstrip("/")

    def route(target: str, headers: Mapping[str, str]) -> str:
        # OpenAI's base URLs end in /v1, and it is natural to write that on both sides.
        return (base.removesuffix("/v1") if target.startswith("/v1/") else base) + target

    return route
