"""Where the proxy forwards to. A request can choose among the fixed upstreams, and never name one."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from cachetop.errors import CachetopError

LOOPBACK = "127.0.0.1"
ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com"
GEMINI = "https://generativelanguage.googleapis.com"
CHATGPT = "https://chatgpt.com/backend-api/codex"
_OPENAI_PATHS = re.compile(r"(?:/v1)?/(?:chat/completions|completions|responses|conversations|embeddings)\b")
_GEMINI_PATHS = re.compile(r"/v1(?:alpha|beta)?/models/[^/?]+:|/(?:upload/)?v1(?:alpha|beta)/")
_VERSION = re.compile(r"/v\d+(?:alpha|beta)?\d*(?:/|$)")

Route = Callable[[str, Mapping[str, str]], list[str]]
"""From a request's path with its query, and its headers, to the URLs to try. The next is tried after a 404."""


def parse_upstream(url: str) -> SplitResult:
    """Raises `CachetopError` unless this is an http or https URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise CachetopError("an upstream is an http or https URL, such as http://127.0.0.1:8000")


def is_loopback_port(url: str, port: int) -> bool:
    parts = parse_upstream(url)
    return parts.port == port and parts.hostname in (LOOPBACK, "localhost", "0.0.0.0")


def by_vendor(target: str, headers: Mapping[str, str]) -> list[str]:
    """The route to the vendor that a request is clearly for. A guess could hand one vendor another's key."""
    below_v1 = re.sub(r"^(?:/v1)+(?=/)", "", target)
    if target.startswith("/v1/messages") or "anthropic-version" in headers or "anthropic-beta" in headers:
        return [ANTHROPIC + (target if target.startswith("/api/") else f"/v1{below_v1}")]
    if "chatgpt-account-id" in headers:  # Codex, signed in to ChatGPT.
        return [CHATGPT + below_v1]
    if "x-goog-api-key" in headers or _GEMINI_PATHS.match(target):
        return [GEMINI + target]
    if _OPENAI_PATHS.match(target) or "OpenAI/" in headers.get("user-agent", ""):
        return [f"{OPENAI}/v1{below_v1}"]
    return []


def fixed(upstream: str) -> Route:
    """The route to one server. Clients disagree on whether a base URL ends in `/v1`, so either form will do."""
    parts = parse_upstream(upstream)
    if parts.query or parts.username or parts.password:
        raise CachetopError("an upstream takes no query or password: give those to the client")
    origin, base = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")

    def route(target: str, headers: Mapping[str, str]) -> list[str]:
        path, mark, query = (base + target).partition("?")
        return [origin + each + mark + query for each in _paths_to_try(re.sub(r"(?:/v1){2,}/", "/v1/", path))]

    return route


def _paths_to_try(path: str) -> list[str]:
    if _VERSION.search(path):
        return [path]
    # The Vercel AI SDK expects the base URL to hold the version, and Anthropic's SDKs add it.
    if found := re.search(r"/messages(?:/count_tokens)?$", path):
        return [f"{path[: found.start()]}/v1{found[0]}", path]
    return [path, f"/v1{path}"] if _OPENAI_PATHS.match(path) else [path]
