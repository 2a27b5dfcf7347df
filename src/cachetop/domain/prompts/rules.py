"""How each provider's cache works, as data."""

import re
from functools import lru_cache

from msgspec import Struct

FIVE_MINUTES, HALF_HOUR, ONE_HOUR, TWELVE_HOURS = 300, 1800, 3600, 43_200
LONGEST_LIFE = 86_400
"""Seconds. No cache on offer keeps an unused entry for longer, so after such a pause nothing is lost."""
LOOKBACK = 20
"""Positions back from a breakpoint in which Anthropic looks for an entry."""
HIGHEST_MINIMUM = 4096
"""Tokens. No model has a higher minimum, so a prefix this long is surely cacheable."""
LARGEST_UNIT = 512
"""Tokens. A hosted cache reads to within this of an earlier prompt's end. Recent GPT models work in such units."""
TEMPLATE_OPENING = 64
"""A read of up to so many tokens may be only the chat template's opening, which every prompt shares."""
ASSUMED_MINIMUM = 1024
"""Tokens, for a model whose minimum is neither published nor shown by a bill."""


class CacheRules(Struct, frozen=True, kw_only=True):
    """How the cache of one provider and model behaves."""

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
    is_known: bool = False
    """The model's maker documents a cache. Of any other, only a read shows that there is one."""
    accepts_system_messages: bool = False
    drops_thinking: bool = False


_MINIMUMS = {
    512: "fable-5 fable-5-1 fable-5-2 mythos-5 mythos-5-1 mythos-5-2 opus-5 opus-5-5 opus-5-6 sonnet-5-5 "
    "sonnet-5-6 haiku-5-5",
    1024: "opus-3 opus-4 opus-4-1 opus-4-8 sonnet-3-5 sonnet-3-7 sonnet-4 sonnet-4-5 sonnet-4-6 sonnet-5",
    2048: "opus-4-7 haiku-3 haiku-3-5",
    4096: "opus-4-5 opus-4-6 haiku-4-5",
}
_MINIMUM_OF = {name: minimum for minimum, names in _MINIMUMS.items() for name in names.split()}
_ACCEPT_SYSTEM_MESSAGES = {*_MINIMUMS[512].split(), "opus-4-8"}
_DROP_THINKING = {"opus-4", "opus-4-1", "sonnet-3-7", "sonnet-4", "sonnet-4-5", "haiku-4-5"}
_THINK_BY_DEFAULT = {*_MINIMUMS[512].split(), "sonnet-5"}
_DEFAULT_EFFORT = {"opus-5-5": "medium", "haiku-5-5": "medium", "sonnet-5-6": "medium", "opus-5-6": None}
"""It is `high` on the others. None where we have not seen it stated."""

_FAMILY = r"(?P<family>opus|sonnet|haiku|fable|mythos)"
_VERSION = r"(?P<version>\d{1,2}(?:[-.]\d{1,2})?)"
_SUFFIXES = (
    r"(?:[-@]\d{8}|-\d{4}-\d\d-\d\d|-v\d(?::\d)?|[-@]latest|@default|-thinking|-high|-medium|-max|\[1m\]|:\w+)*$"
)
_CLAUDE_SPELLINGS = (
    re.compile(f"claude-{_FAMILY}-{_VERSION}{_SUFFIXES}"),
    re.compile(f"claude-{_VERSION}-{_FAMILY}{_SUFFIXES}"),
)
OPENAI_NAME = r"(?:gpt-(?!oss)|chatgpt|codex|o\d(?:-|$))"
"""How the names of the models that OpenAI hosts begin."""
_OPENAI_MODEL = re.compile(f"(?:^|[/:.]){OPENAI_NAME}")
_GPT_VERSION = re.compile(r"gpt-(\d{1,3})(?:\.(\d{1,3}))?(?![\do])")


@lru_cache(maxsize=1024)
def claude_name(model: str | None) -> str | None:
    """`sonnet-4-5` for any platform's spelling of that exact model."""
    for spelling in _CLAUDE_SPELLINGS:
        if found := spelling.search((model or "").lower()):
            return f"{found['family']}-{found['version'].replace('.', '-').removesuffix('-0')}"
    return None


def claude_defaults(model: str | None) -> dict[str, object]:
    """What leaving out `thinking` and `effort` means on a model. Empty for one that is not known."""
    name = claude_name(model)
    if name not in _MINIMUM_OF:
        return {}
    thinking = {"type": "adaptive" if name in _THINK_BY_DEFAULT else "disabled"}
    return {"thinking": thinking, "effort": _DEFAULT_EFFORT.get(name, "high")}


@lru_cache(maxsize=1024)
def rules_for(provider: str, model: str | None) -> CacheRules:
    """The rules of the cache that serves a model. An unknown one is taken for a longest-prefix cache."""
    name = (model or "").lower()
    if provider == "cursor":
        return CacheRules()
    if provider == "self-hosted":
        return CacheRules(minimum=128, slack=32)
    if "claude" in name or provider == "anthropic":
        return _claude_rules(provider, claude_name(model))
    if (found := _GPT_VERSION.search(name)) and (5, 6) <= (int(found[1]), int(found[2] or 0)) < (35, 0):
        return CacheRules(
            marked=True, minimum=1024, ttl=HALF_HOUR, longest_ttl=TWELVE_HOURS, at_least=True, is_known=True
        )
    if provider == "bedrock":
        return CacheRules(marked=True, ttl=FIVE_MINUTES, longest_ttl=ONE_HOUR)
    if "gemini" in name or provider in ("google", "vertex"):
        return CacheRules(minimum=2048 if "2.5" in name else 4096, slack=4096, is_known="gemini" in name)
    return CacheRules(minimum=1024, slack=256, is_known=provider == "deepseek" or bool(_OPENAI_MODEL.search(name)))


def _claude_rules(provider: str, name: str | None) -> CacheRules:
    return CacheRules(
        marked=True,
        minimum=_MINIMUM_OF.get(name or ""),
        ttl=FIVE_MINUTES,
        longest_ttl=ONE_HOUR,
        lookback=LOOKBACK,
        is_known=True,
        folds_tool_runs=provider not in ("bedrock", "vertex"),
        accepts_system_messages=name in _ACCEPT_SYSTEM_MESSAGES,
        drops_thinking=name in _DROP_THINKING,
    )


def discards_hit(entry_ttl: float | None, later_breakpoint_ttl: float | None) -> bool:
    """Whether a live entry goes unread because a later breakpoint, which missed, asks for a longer life."""
    return entry_ttl == FIVE_MINUTES and later_breakpoint_ttl == ONE_HOUR


def minimum_for(rules: CacheRules, cached: int) -> int:
    """The fewest tokens that can be cached. A bill that cached fewer than the listed minimum disproves it."""
    listed = rules.minimum or ASSUMED_MINIMUM
    return min(listed, cached) if rules.marked and cached else listed


def readable_tokens(rules: CacheRules, matching: int) -> int:
    """How many of a prefix's matching tokens are read: all, or whole units on a longest-prefix cache."""
    unit = rules.slack // 2 or 1  # The slack allows for two units.
    return matching // unit * unit
