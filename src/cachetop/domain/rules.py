"""How each provider's cache works, as data."""

import re
from functools import lru_cache

from msgspec import Struct

FIVE_MINUTES, HALF_HOUR, ONE_HOUR = 300, 1800, 3600
MAX_BREAKPOINTS = 4
LOOKBACK = 20


class CacheRules(Struct, frozen=True, kw_only=True):
    marked: bool = False
    """Entries exist only at breakpoints. Otherwise the longest prefix matches."""
    minimum: int | None = None
    """Tokens below which nothing is cached."""
    ttl: int | None = None
    """The default lifetime, where one is promised."""
    longest_ttl: int | None = None
    at_least: bool = False
    """The promise is a floor, and entries often live longer."""
    lookback: int | None = None
    folds_tool_runs: bool = False
    """A run of tool calls, or of their results, is one position in the lookback."""
    slack: int = 0
    """Tokens that a healthy read may fall short by, because the cache works in units."""
    accepts_system_messages: bool = False
    drops_thinking: bool = False


_MINIMUMS = {
    512: "fable-5 fable-5-1 fable-5-2 mythos-5 mythos-5-1 mythos-5-2 opus-5 opus-5-5 sonnet-5-5 haiku-5-5",
    1024: "opus-3 opus-4 opus-4-1 opus-4-8 sonnet-3-5 sonnet-3-7 sonnet-4 sonnet-4-5 sonnet-4-6 sonnet-5",
    2048: "opus-4-7 haiku-3 haiku-3-5",
    4096: "opus-4-5 opus-4-6 haiku-4-5",
}
_MINIMUM_OF = {name: minimum for minimum, names in _MINIMUMS.items() for name in names.split()}
_ACCEPT_SYSTEM_MESSAGES = {*_MINIMUMS[512].split(), "opus-4-8"}
_DROP_THINKING = {"opus-4", "opus-4-1", "sonnet-3-7", "sonnet-4", "sonnet-4-5", "haiku-4-5"}

_FAMILY = r"(?P<family>opus|sonnet|haiku|fable|mythos)"
_VERSION = r"(?P<version>\d{1,2}(?:[-.]\d{1,2})?)"
_SUFFIXES = r"(?:[-@]\d{8}|-\d{4}-\d\d-\d\d|-v\d(?::\d)?|-latest|-thinking|-high|-medium|-max|\[1m\]|:\w+)*$"
_CLAUDE_SPELLINGS = (
    re.compile(f"claude-{_FAMILY}-{_VERSION}{_SUFFIXES}"),
    re.compile(f"claude-{_VERSION}-{_FAMILY}{_SUFFIXES}"),
)
_GPT_VERSION = re.compile(r"gpt-(\d{1,3})(?:\.(\d{1,3}))?(?![\do])")


@lru_cache(maxsize=1024)
def claude_name(model: str | None) -> str | None:
    """`sonnet-4-5` for any platform's spelling of that exact model."""
    for spelling in _CLAUDE_SPELLINGS:
        if found := spelling.search((model or "").lower()):
            return f"{found['family']}-{found['version'].replace('.', '-').removesuffix('-0')}"
    return None


@lru_cache(maxsize=1024)
def rules_for(provider: str, model: str | None) -> CacheRules:
    name = (model or "").lower()
    if provider == "cursor":
        return CacheRules()
    if provider == "self-hosted":
        return CacheRules(minimum=128, slack=32)
    if "claude" in name or provider == "anthropic":
        return _claude_rules(provider, claude_name(model))
    if provider == "bedrock":
        return CacheRules(marked=True, ttl=FIVE_MINUTES, longest_ttl=ONE_HOUR)
    if "gemini" in name or provider in ("google", "vertex"):
        return CacheRules(minimum=2048 if "2.5" in name else 4096, slack=4096)
    if (found := _GPT_VERSION.search(name)) and (5, 6) <= (int(found[1]), int(found[2] or 0)) < (35, 0):
        return CacheRules(marked=True, minimum=1024, ttl=HALF_HOUR, longest_ttl=12 * ONE_HOUR, at_least=True)
    return CacheRules(minimum=1024, slack=256)


def _claude_rules(provider: str, name: str | None) -> CacheRules:
    return CacheRules(
        marked=True,
        minimum=_MINIMUM_OF.get(name or ""),
        ttl=FIVE_MINUTES,
        longest_ttl=ONE_HOUR,
        lookback=LOOKBACK,
        folds_tool_runs=provider not in ("bedrock", "vertex"),
        accepts_system_messages=name in _ACCEPT_SYSTEM_MESSAGES,
        drops_thinking=name in _DROP_THINKING,
    )
