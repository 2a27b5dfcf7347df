"""What a member of a usage object counts, judged by the words of its name.

`cache_read_input_tokens`, `cacheReadTokens` and `inputTokenDetails.cacheRead` are then one thing. A name that its
words do not settle is looked up among the vendors' own.
"""

import re
from functools import lru_cache
from typing import Literal

from cachetop.collectors.apis.vendors import units_by_path

Path = tuple[str, ...]
Meaning = Literal[
    "input", "uncached", "read", "write", "short_write", "write_1h", "write_12h", "other_write",
    "output", "reasoning", "thoughts", "extra_output", "tool_input", "total", "requests", "web_searches",
    "audio_input", "audio_read", "audio_output", "image_input", "image_read", "image_output",
    "video_input", "video_read", "video_output", "text_read", "read_over_200k", "not_understood",
]  # fmt: skip
MEDIA: dict[str, tuple[Meaning, Meaning, Meaning]] = {
    "audio": ("audio_input", "audio_read", "audio_output"),
    "image": ("image_input", "image_read", "image_output"),
    "video": ("video_input", "video_read", "video_output"),
}
MEDIA_MEANINGS = tuple(meaning for meanings in MEDIA.values() for meaning in meanings)

_WORD = re.compile(r"\d+[mhd](?![a-z])|\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SPLIT_TTL = re.compile(r"(?<=\d)_(?=[mh](?:_|$))")
_SYNONYMS = {
    "prompt": "input", "in": "input", "completion": "output", "candidates": "output", "out": "output",
    "cached": "cache", "caching": "cache", "ephemeral": "cache",
    "reads": "read", "hits": "hit", "misses": "miss",
    "writes": "write", "written": "write", "creation": "write", "create": "write", "created": "write",
    "no": "miss", "non": "miss", "thinking": "reasoning", "thought": "thoughts", "document": "image",
    "calls": "requests", "turns": "requests",
}  # fmt: skip
TIERS = ("flex", "priority")
"""LangChain puts the tier in the names of its details, as in `flex_cache_read`."""
_FILLERS = frozenset(
    {"token", "tokens", "count", "counts", "details", "detail", "usage", "num"}
    | {"by", "modality", "content", "raw", "extra", "gen", "ai", "llm", "anthropic", "claude", *TIERS}
)
_NO_TOKENS = frozenset(
    {"cost", "costs", "usd", "price", "credits", "discount", "savings", "saved", "time", "seconds", "sec", "ms"}
    | {"latency", "duration", "ratio", "rate", "percent", "pct", "per", "limit", "max", "window", "remaining", "budget"}
    | {"bytes", "size", "prediction", "billed", "id", "key", "enabled", "ttl"}
)
_TELLING = frozenset({"cache", "uncached", "tier", *MEDIA})
_TTL = re.compile(r"\d+[mhd]")
_TTLS: dict[str, Meaning] = {"5m": "short_write", "30m": "short_write", "1h": "write_1h", "12h": "write_12h"}
_MEANINGS: dict[str, Meaning] = {
    "input": "input", "output": "output", "total": "total", "uncached": "uncached", "input uncached": "uncached",
    "input other": "uncached",
    "reasoning": "reasoning", "output reasoning": "reasoning", "thoughts": "thoughts",
    "input tool use": "tool_input", "tool use": "tool_input",
    "requests": "requests", "model requests": "requests", "requests successful": "requests", "api requests": "requests",
    "request": "requests", "call": "requests", "span": "requests",
    "requests search server tool use web": "web_searches",
}  # fmt: skip
_FLAGS = ("cache", "request", "call", "span", "in", "out")
"""Alone, these name a flag or an id."""
_OF_THE_CACHE: dict[str, Meaning] = {
    "": "read", "read": "read", "hit": "read", "write": "write", "miss": "uncached",
    "200 k over read": "read_over_200k",
}  # fmt: skip
_UNITS: dict[str, Meaning] = {
    "cache_read_tokens": "read", "cache_write_tokens": "write", "output_citation_tokens": "extra_output",
    "web_searches": "web_searches",
}  # fmt: skip


@lru_cache(maxsize=2048)
def words_of(name: str) -> tuple[str, ...]:
    """The words of a name in snake case, camel case or with dots, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(_SPLIT_TTL.sub("", name[:100])))


@lru_cache(maxsize=2048)
def meaning_of(path: Path) -> Meaning | None:
    """What the number at this path counts. None where it has no bearing on the bill."""
    spelled = [word for name in path for word in words_of(name)]
    words = {_SYNONYMS.get(word, word) for word in spelled} - _FILLERS
    if any(map(_TTL.fullmatch, words)):
        words.discard("ttl")
    if words & _NO_TOKENS:
        return None
    if "text" in words and (len(path) > 1 or len(words) > 1):  # Text is a part of each count.
        return "text_read" if _of_the_cache(words - {"text"}) == "read" else None
    if words & {"hit", "miss"} and not {"token", "tokens"} & set(spelled) and len(path) == 1:
        return None  # A count of requests.
    if len(words) > 1:
        words.discard("total")
    if len(spelled) == 1 and spelled[0] in _FLAGS:
        return None
    is_vague = words == {"cache"} and "cached" not in spelled
    if not is_vague and (meaning := _of_media(words) or _of_the_cache(words) or _MEANINGS.get(" ".join(sorted(words)))):
        return meaning
    if words == {"service", "tier"}:
        return None
    if words & _TELLING or words & {"citation", "search"}:
        listed = next((_UNITS[unit] for unit in _UNITS if unit in units_by_path().get(path, ())), None)
        return listed or ("not_understood" if words & _TELLING and "tool" not in words else None)
    return None


@lru_cache(maxsize=256)
def meanings_of(paths: tuple[Path, ...]) -> list[tuple[Path, Meaning]]:
    """The members of one object that bear on the bill.

    Gemini's Interactions call each count a total. Beside a plain input count, such a total is a running one.
    """
    known = [(path, meaning) for path in paths if (meaning := meaning_of(path))]
    plain = [
        (path, meaning)
        for path, meaning in known
        if meaning == "total" or not any("total" in words_of(name) for name in path)
    ]
    return plain if any(meaning == "input" for _, meaning in plain) else known


@lru_cache(maxsize=256)
def tier_among(paths: tuple[Path, ...]) -> str | None:
    """The service tier that the names of the input's details give away."""
    details = (path[-1].rpartition(".")[2] for path in paths if "input_token_details" in path[0])
    return next((tier for name in details for tier in TIERS if name.startswith(tier)), None)


@lru_cache(maxsize=512)
def cache_counts_among(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names that say by themselves that they count the tokens which one call read from a cache or wrote to it."""
    plain = (name for name in names if "cache" in name.lower() and "token" in name.lower())
    return tuple(name for name in plain if "total" not in words_of(name) and meaning_of((name,)) in ("read", "write"))


def _of_the_cache(words: set[str]) -> Meaning | None:
    if "cache" not in words:
        return None
    rest = words - {"cache", "input"}
    ttl = next(filter(_TTL.fullmatch, rest), None)
    if ttl and rest <= {ttl, "write"}:
        return _TTLS.get(ttl, "other_write")
    return _OF_THE_CACHE.get(" ".join(sorted(rest)))


def _of_media(words: set[str]) -> Meaning | None:
    for kind, (sent, read, made) in MEDIA.items():
        if kind in words:
            rest = words - {kind}
            return read if _of_the_cache(rest) == "read" else {"input": sent, "output": made}.get(" ".join(rest))
    return None
