"""A stand-in for the Messages API that bills by its cache rules, as far as the demo's requests need them."""

import random
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from cachetop.domain.prompts.rules import FIVE_MINUTES, LOOKBACK, ONE_HOUR

Json = dict[str, Any]

_BYTES_A_TOKEN = 3.2
_PREFILL_TOKENS_A_SECOND = 16_000


class _Prefix(NamedTuple):
    key: tuple[int, int]
    tokens: int
    ttl: int | None
    """Of the breakpoint on its last block."""


@dataclass
class _Entry:
    ttl: int
    readable: float
    expires: float


class Bill(NamedTuple):
    usage: Json
    ttft: float


class Provider:
    """Keeps the cache entries that requests leave. It must be given requests in order of start."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._entries: dict[tuple[int, int], _Entry] = {}

    def bill(self, body: Json, now: float, output: int) -> Bill:
        """The usage and the time to first token of a request that starts now."""
        self._entries = {key: entry for key, entry in self._entries.items() if entry.expires > now}
        prefixes = list(_prefixes(body))
        marked = [at for at, prefix in enumerate(prefixes) if prefix.ttl]
        reached = (prefix for at in marked for prefix in prefixes[max(0, at - LOOKBACK + 1) : at + 1])
        found = [each for each in reached if each.key in self._entries and self._entries[each.key].readable <= now]
        read = max((prefix.tokens for prefix in found), default=0)
        last = prefixes[marked[-1]]
        ttft = self._chance.uniform(0.3, 0.55) + (prefixes[-1].tokens - read) / _PREFILL_TOKENS_A_SECOND
        for prefix in found:
            self._entries[prefix.key].expires = now + self._entries[prefix.key].ttl
        for prefix in prefixes:
            if prefix.ttl and prefix.tokens > read:
                self._entries.setdefault(prefix.key, _Entry(prefix.ttl, now + ttft, now + prefix.ttl))
        write = last.tokens - read
        usage = {
            "input_tokens": prefixes[-1].tokens - last.tokens + 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "cache_creation": {f"ephemeral_{'1h' if last.ttl == ONE_HOUR else '5m'}_input_tokens": write},
            "output_tokens": output,
        }
        return Bill(usage, ttft)


def _prefixes(body: Json) -> Iterator[_Prefix]:
    blocks = [
        *body.get("tools", ()),
        *body["system"],
        *(block for turn in body["messages"] for block in turn["content"]),
    ]
    checksum, size = zlib.crc32(body["model"].encode()), 0
    for block in blocks:
        ttl = None
        if breakpoint := block.get("cache_control"):
            ttl = ONE_HOUR if breakpoint.get("ttl") == "1h" else FIVE_MINUTES
            block = {name: value for name, value in block.items() if name != "cache_control"}
        encoded = msgspec.json.encode(block)
        checksum, size = zlib.crc32(encoded, checksum), size + len(encoded)
        yield _Prefix((checksum, size), round(size / _BYTES_A_TOKEN), ttl)
