"""A stand-in for the Messages API, which bills the demo's requests with the simulator."""

import random
import zlib
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.pricing.prices import FREE
from cachetop.domain.prompts.blocks import ttl_of
from cachetop.whatif.simulator.cache import Cache
from cachetop.whatif.simulator.requests import Breakpoint, BriefVerdict, Prefix, Request, request_of

Json = dict[str, Any]

_BYTES_A_TOKEN = 3.2
_CLOSING_TOKENS = 3
_PREFILL_TOKENS_A_SECOND = 16_000


class Provider:
    """It must be given requests in order of start."""

    def __init__(self, chance: random.Random) -> None:
        self._chance, self._cache = chance, Cache()
        self._prefixes: WeakValueDictionary[object, Prefix] = WeakValueDictionary()
        """Each goes with its entry, so that a demo left running does not fill the memory."""

    def bill(self, body: Json, now: float, output: int) -> tuple[Json, float]:
        """The usage and the time to first token of a request that starts now."""
        request = self._request(body, now)
        unread = request.tokens - self._cache.readable(request)
        ttft = self._chance.uniform(0.3, 0.55) + unread / _PREFILL_TOKENS_A_SECOND
        request.call.ttft_ms = ttft * 1000
        usage = self._cache.serve(request)
        return {
            "input_tokens": usage.uncached + _CLOSING_TOKENS,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.write - usage.write_1h,
                "ephemeral_1h_input_tokens": usage.write_1h,
            },
            "output_tokens": output,
        }, ttft

    def _request(self, body: Json, now: float) -> Request:
        """Splitting the body as a collector does would treble the time that the demo takes to write its logs."""
        prefix, breakpoints = self._prefixes.setdefault(body["model"], Prefix(tokens=0)), []
        messages = (block for turn in body["messages"] for block in turn["content"])
        for block in (*body.get("tools", ()), *body["system"], *messages):
            data = msgspec.json.encode({name: value for name, value in block.items() if name != "cache_control"})
            weight = prefix.weight + len(data)
            longer = Prefix(prefix, prefix.position + 1, weight, round(weight / _BYTES_A_TOKEN))
            prefix = self._prefixes.setdefault((prefix, zlib.crc32(data)), longer)
            if "cache_control" in block:
                breakpoints.append(Breakpoint(prefix, prefix.tokens, ttl_of(block["cache_control"])))
        request = request_of(Call(id="", usage=Usage(prefix.tokens), ts=now, model=body["model"]), BriefVerdict(), FREE)
        request.breakpoints = tuple(breakpoints)
        return request
