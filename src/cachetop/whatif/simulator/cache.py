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
    tokens: int
    """As its writer was billed, which is more exact than an estimate of its prefix's size."""
    ttl: float
    readable: float
    expires: float


class Cache:
    """The entries that the requests served so far have left. Each kind of cache has its own way to match and store."""

    def __init__(self) -> None:
        self._entries: dict[Prefix, _Entry] = {}
        self._sweep_at = _FIRST_SWEEP

    def readable(self, request: Request) -> int:
        """The tokens that the rules alone would let it read now."""
        match = self._match_at_breakpoints if request.rules.marked else self._match_longest_prefix
        return match(request, breakpoints)[1] if (breakpoints := request.usable_breakpoints()) else 0

    def serve(self, request: Request) -> Usage:
        """Its bill. It reads, renews and writes entries as the provider would."""
        if len(self._entries) > self._sweep_at:
            self._entries = {key: entry for key, entry in self._entries.items() if request.start <= entry.expires}
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._entries))
        if not (breakpoints := request.usable_breakpoints()):
            return Usage(request.tokens, output=request.output)
        if request.rules.marked:
            match, store = self._match_at_breakpoints, self._store_at_breakpoints
        else:
            match, store = self._match_longest_prefix, self._store_every_prefix
        hit, read = match(request, breakpoints)
        if hit:
            hit.expires = max(hit.expires, request.start + hit.ttl)
        read = max(read, min(request.floor, breakpoints[-1].tokens))
        return store(request, breakpoints, read if request.ceiling is None else min(read, request.ceiling))

    # A cache with entries only at breakpoints.

    def _match_at_breakpoints(self, request: Request, breakpoints: Sequence[Breakpoint]) -> tuple[_Entry | None, int]:
        """The last breakpoint that finds an entry within its lookback reads it."""
        last, long = breakpoints[-1], _last_with_long_ttl(breakpoints)
        for breakpoint in reversed(breakpoints):
            prefix, beyond = breakpoint.prefix, breakpoint.prefix.position - (request.rules.lookback or math.inf)
            while prefix.parent and prefix.position > beyond:
                entry = self._readable_entry(request, prefix)
                if entry and not (long and prefix.tokens < long.prefix.tokens and discards_hit(entry.ttl, long.ttl)):
                    return entry, last.tokens if prefix is last.prefix else min(entry.tokens, last.tokens)
                prefix = prefix.parent
        return None, 0

    def _store_at_breakpoints(self, request: Request, breakpoints: Sequence[Breakpoint], read: int) -> Usage:
        """All that is marked and was not read is billed as a write, at the long TTL up to the last that asks for it."""
        for breakpoint in breakpoints:
            self._write(request, breakpoint, paid=breakpoint.tokens > read)
        cached, long = breakpoints[-1].tokens, _last_with_long_ttl(breakpoints)
        ttl, tokens = (long.ttl, max(0, min(long.tokens, cached) - read)) if long else (None, 0)
        return Usage(
            request.tokens - cached, read, cached - read, request.output, split=True,
            write_1h=tokens if ttl == ONE_HOUR else 0, write_12h=tokens if ttl == TWELVE_HOURS else 0,
        )  # fmt: skip

    # A cache that matches the longest prefix. The end of the prompt stands for its one breakpoint.

    def _match_longest_prefix(self, request: Request, breakpoints: Sequence[Breakpoint]) -> tuple[_Entry | None, int]:
        """A match is read from the minimum on, in whole units."""
        prefix = breakpoints[-1].prefix
        while prefix.parent:
            if entry := self._readable_entry(request, prefix):
                tokens = breakpoints[-1].tokens_of(prefix)
                return entry, readable_tokens(request.rules, tokens) if tokens >= request.minimum else 0
            prefix = prefix.parent
        return None, 0

    def _store_every_prefix(self, request: Request, breakpoints: Sequence[Breakpoint], read: int) -> Usage:
        """No write is billed."""
        end = breakpoints[-1]
        entry, shorter = self._write(request, end, paid=end.tokens > read), end.prefix.parent
        while shorter and shorter not in self._entries:
            self._entries[shorter] = _Entry(shorter.tokens, entry.ttl, entry.readable, entry.expires)
            shorter = shorter.parent
        return Usage(request.tokens - read, read, output=request.output)

    # Both kinds.

    def _readable_entry(self, request: Request, prefix: Prefix) -> _Entry | None:
        entry, now = self._entries.get(prefix), request.start
        return entry if entry and now <= entry.expires and (entry.readable <= now or request.waits) else None

    def _write(self, request: Request, at: Breakpoint, *, paid: bool) -> _Entry:
        """A live entry keeps the lifetime that its writer gave it, unless a longer one is paid for."""
        now, ttl = request.start, at.ttl or math.inf
        readable = now + (request.call.ttft_ms or 0) / 1000 if paid and request.call.ts else now
        entry = self._entries.get(at.prefix)
        if entry and now <= entry.expires:
            entry.ttl = max(entry.ttl, ttl) if paid else entry.ttl
            entry.readable, entry.expires = min(entry.readable, readable), max(entry.expires, now + entry.ttl)
        else:
            entry = self._entries[at.prefix] = _Entry(at.tokens, ttl, readable, now + ttl)
        return entry


def _last_with_long_ttl(breakpoints: Sequence[Breakpoint]) -> Breakpoint | None:
    for breakpoint in reversed(breakpoints):
        if breakpoint.ttl in (ONE_HOUR, TWELVE_HOURS):
            return breakpoint
    return None


def effect_of(requests: Iterable[Request]) -> Effect:
    """How much more these requests are billed, from an empty cache, than they were in the unchanged replay."""
    cache, dollars, read, write, prompt = Cache(), 0.0, 0, 0, 0
    for request in requests:
        usage, was = cache.serve(request), request.unchanged
        dollars += cost_of(usage, request.rates).spend - was.dollars
        read += usage.read - was.read
        write += usage.write - was.write
        prompt += request.tokens - was.prompt
    return Effect(dollars, read, write, prompt)
