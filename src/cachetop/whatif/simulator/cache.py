"""A provider's cache, run forwards: given requests in order of start, it says what each is billed."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from cachetop.domain.calls.records import Usage
from cachetop.domain.pricing.prices import cost_of
from cachetop.domain.prompts.rules import ONE_HOUR, TWELVE_HOURS, discards_hit, readable_tokens
from cachetop.whatif.simulator.requests import Breakpoint, Effect, Prefix, Request

_FIRST_SWEEP = 4096
"""Entries. Expired ones are dropped whenever their number has doubled."""


class _Entry(Struct, gc=False):
    ttl: float
    readable: float
    expires: float


class Cache:
    """The entries that the requests served so far have left."""

    def __init__(self) -> None:
        self._entries: dict[Prefix, _Entry] = {}
        self._sweep_at = _FIRST_SWEEP

    def readable(self, request: Request) -> int:
        """The tokens that the rules alone would let it read now."""
        breakpoints = request.usable_breakpoints()
        return _tokens_read(request, breakpoints, self._longest_hit(request, breakpoints))

    def serve(self, request: Request) -> Effect:
        """Its bill. It reads, renews and writes entries as the provider would."""
        if len(self._entries) > self._sweep_at:
            self._entries = {prefix: each for prefix, each in self._entries.items() if request.start <= each.expires}
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._entries))
        breakpoints = request.usable_breakpoints()
        hit = self._longest_hit(request, breakpoints)
        cached = breakpoints[-1].tokens if breakpoints else 0
        read = max(_tokens_read(request, breakpoints, hit), min(request.floor, cached))
        if request.ceiling is not None:
            read = min(read, request.ceiling)
        if hit:
            entry = self._entries[hit]
            entry.expires = max(entry.expires, request.start + entry.ttl)
        hourly = half_daily = read
        for each in breakpoints:
            self._write(request, each, paid=each.tokens > read)
            if each.ttl == ONE_HOUR:
                hourly = max(hourly, each.tokens)
            elif each.ttl == TWELVE_HOURS:
                half_daily = max(half_daily, each.tokens)
        write = cached - read if request.rules.marked else 0
        usage = Usage(
            request.tokens - read - write, read, write, request.output, hourly - read, write_12h=half_daily - read
        )
        return Effect(cost_of(usage, request.rates).spend, read, write, request.tokens)

    def _longest_hit(self, request: Request, breakpoints: Sequence[Breakpoint]) -> Prefix | None:
        now, lookback, hourly = request.start, request.rules.lookback or math.inf, 0
        for each in breakpoints:
            if each.ttl == ONE_HOUR:
                hourly = each.prefix.tokens
        for each in reversed(breakpoints):
            prefix, beyond = each.prefix, each.prefix.position - lookback
            while prefix.parent and prefix.position > beyond:
                entry = self._entries.get(prefix)
                live = entry and now <= entry.expires and (entry.readable <= now or request.waits)
                if entry and live and not (prefix.tokens < hourly and discards_hit(entry.ttl, ONE_HOUR)):
                    return prefix
                prefix = prefix.parent
        return None

    def _write(self, request: Request, at: Breakpoint, *, paid: bool) -> None:
        """A live entry keeps the lifetime that its writer gave it, unless a longer one is paid for."""
        now, ttl = request.start, at.ttl or math.inf
        readable = now + (request.call.ttft_ms or 0) / 1000 if paid and request.call.ts else now
        entry = self._entries.get(at.prefix)
        if entry and now <= entry.expires:
            entry.ttl = max(entry.ttl, ttl) if paid else entry.ttl
            entry.readable, entry.expires = min(entry.readable, readable), max(entry.expires, now + entry.ttl)
            return
        self._entries[at.prefix] = _Entry(ttl, readable, now + ttl)
        shorter = None if request.rules.marked else at.prefix.parent
        while shorter and shorter not in self._entries:
            self._entries[shorter] = _Entry(ttl, readable, now + ttl)
            shorter = shorter.parent


def _tokens_read(request: Request, breakpoints: Sequence[Breakpoint], hit: Prefix | None) -> int:
    if hit is None:
        return 0
    last = breakpoints[-1]
    tokens = last.tokens if hit is last.prefix else min(hit.tokens, last.tokens)
    if request.rules.marked:
        return tokens
    return readable_tokens(request.rules, tokens) if tokens >= request.minimum else 0


def effect_of(requests: Iterable[Request]) -> Effect:
    """How much more these requests are billed, from an empty cache, than they were in the unchanged replay."""
    cache, dollars, read, write, prompt, recent = Cache(), 0.0, 0, 0, 0, 0.0
    for request in requests:
        now, was = cache.serve(request), request.unchanged
        dollars += now.dollars - was.dollars
        read += now.read - was.read
        write += now.write - was.write
        prompt += now.prompt - was.prompt
        recent += now.dollars - was.dollars if request.is_recent else 0
    return Effect(dollars, read, write, prompt, recent)
