"""What a request's URL and headers say against editing its body."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import SplitResult

from cachetop.collectors.capture.applying.outcomes import Outcome

_VOUCHES = re.compile(r"signature|digest|checksum|hmac|sha-?256|md5")
_SIGNED_WITH = re.compile(r"(?i)^\S*(?:aws4|hmac|signature|hawk)|\bsignature=")
_SIGNED_QUERY = re.compile(r"(?i)signature=")
_CLAUDE_LOGIN = "sk-ant-oat"
_SUBSCRIPTION_HOSTS = ("chatgpt.com", "githubcopilot.com")


def why_untouchable(url: SplitResult, headers: Mapping[str, str]) -> Outcome | None:
    """`headers` has its names in lower case."""
    authorization = headers.get("authorization", "")
    if _vouch_for_the_body(tuple(headers)) or _SIGNED_QUERY.search(url.query):
        return Outcome.SIGNED
    if not authorization.lower().startswith("bearer ") and " " in authorization and _SIGNED_WITH.search(authorization):
        return Outcome.SIGNED
    if (
        _CLAUDE_LOGIN in authorization + headers.get("x-api-key", "")
        or "oauth-" in headers.get("anthropic-beta", "")
        or "chatgpt-account-id" in headers
        or (url.hostname or "").endswith(_SUBSCRIPTION_HOSTS)
    ):
        return Outcome.SUBSCRIPTION
    return None if headers.get("content-encoding", "identity").lower() == "identity" else Outcome.COMPRESSED


@lru_cache(maxsize=16)
def _vouch_for_the_body(header_names: tuple[str, ...]) -> bool:
    """Such a header would be wrong after an edit."""
    return any(map(_VOUCHES.search, header_names))
