"""What a call would have cost without its edits, to set beside its bill.

The original requests and the sent ones each run through a cache of their own. The second cache shows when the provider
lost an entry for a reason of its own, which would have cost the original too. Tokens are shared out by bytes, between
the points at which a bill gives them exactly.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, count
from operator import mul
from typing import NamedTuple, Protocol
from zlib import crc32

from cachetop.changes.breakpoints import Breakpoints
from cachetop.changes.plan_file import Model
from cachetop.collectors.capture.applying.bills import Bill

_SHORT_WRITE = 1.25
_LONG_WRITES = {3600: 2.0, 43_200: 2.5}
"""Times the input rate, by TTL."""
_UNPROMISED_TTL = 86_400


class Request(NamedTuple):
    """As much of one as a cache keys on."""

    scope: str
    digests: Sequence[int]
    weights: Sequence[int]
    breakpoints: Breakpoints | None
    """None for a cache that keeps every prefix, and bills no writes."""
    lookback: int


class Entry(NamedTuple):
    expires: float
    ttl: int
    tokens: int
    """What the last bill that ended on this prefix counted, or 0."""


class Entries(Protocol):
    def get(self, key: int) -> Entry | None: ...
    def put(self, key: int, entry: Entry) -> None: ...


class _Tokens:
    """How many tokens each prefix of a prompt holds."""

    def __init__(self, weights: Sequence[int], prompt: int) -> None:
        self._sizes = list(accumulate(weights, initial=0))
        self.known = {0: 0, len(weights): prompt}

    def __call__(self, end: int) -> float:
        if end in self.known:
            return self.known[end]
        ends = sorted(self.known)
        low, high = ends[(at := bisect_left(ends, end)) - 1], ends[at]
        share = (self._sizes[end] - self._sizes[low]) / (self._sizes[high] - self._sizes[low])
        return self.known[low] + share * (self.known[high] - self.known[low])


class _Cache:
    """One request's turn at a cache."""

    def __init__(self, entries: Entries, name: str, request: Request, sums: list[int], now: float) -> None:
        self._entries, self._request, self._sums, self._now = entries, request, sums, now
        self._scope = crc32(f"{name} {request.scope}".encode(errors="replace"))

    def _key(self, end: int) -> int:
        """The hash of numbers is the same in every process, as that of a string is not."""
        return hash((self._scope, self._sums[end]))

    def find(self, breakpoints: Breakpoints) -> tuple[int, Entry | None]:
        """The longest prefix that these breakpoints can read."""
        lookback = self._request.lookback
        for end in sorted(breakpoints, reverse=True):
            for at in range(end, max(0, end - lookback), -1):
                if (entry := self._entries.get(self._key(at))) and self._now <= entry.expires:
                    return at, entry
        return 0, None

    def store(self, breakpoints: Breakpoints, hit: int, entry: Entry | None, tokens: dict[int, int]) -> None:
        """A read renews its entry for the TTL that it has."""
        ttls = dict(breakpoints)
        if breakpoints and self._request.breakpoints is None:
            ttls = dict.fromkeys(range(hit + 1, len(self._sums)), _UNPROMISED_TTL)
        if entry:
            ttls[hit] = entry.ttl
        for end, ttl in ttls.items():
            self._entries.put(self._key(end), Entry(self._now + ttl, ttl, tokens.get(end, 0)))


def costs(
    entries: Entries, original: Request, sent: Request, bill: Bill, rates: Model, now: float
) -> tuple[float, float]:
    """The dollars that the input was billed, and those that the original's would have been."""
    tokens, cached = _Tokens(sent.weights, bill.prompt), bill.read + (bill.write or 0)
    counted = {max(sent.breakpoints): cached} if sent.breakpoints and cached and bill.write is not None else {}
    tokens.known |= counted
    minimum = min(rates.minimum_tokens, cached or rates.minimum_tokens)

    def usable(request: Request) -> Breakpoints:
        ends = {len(request.digests): _UNPROMISED_TTL} if request.breakpoints is None else request.breakpoints
        return {end: ttl for end, ttl in ends.items() if tokens(end) >= minimum}

    sums, asked = _sums_of(sent), usable(sent)
    real = _Cache(entries, "sent", sent, sums, now)
    foreseen, entry = real.find(asked)
    if entry and bill.read and entry.tokens == bill.read:
        tokens.known.setdefault(foreseen, bill.read)
    real.store(asked, foreseen, entry, {foreseen: bill.read} | counted)

    sums = sums if original.digests is sent.digests else _sums_of(original)
    replayed, own = _Cache(entries, "original", original, sums, now), usable(original)
    hit, entry = replayed.find(own)
    replayed.store(own, hit, entry, {})
    read = tokens(hit) if tokens(hit) >= minimum else 0
    if bill.read < tokens(foreseen):
        read = min(read, bill.read)
    read = max(read, min(bill.read, tokens(_untouched_end(original, sent))))

    def dollars(breakpoints: Breakpoints, read: float, write: float | None, long_write: float | None) -> float:
        write = max(0, tokens(max(breakpoints, default=0)) - read) if write is None else write
        units = bill.prompt - read + (_SHORT_WRITE - 1) * write
        if long := max((end for end, ttl in breakpoints.items() if ttl in _LONG_WRITES), default=0):
            long_write = max(0, tokens(long) - read) if long_write is None else long_write
            units += (_LONG_WRITES[breakpoints[long]] - _SHORT_WRITE) * min(write, long_write)
        return (units * rates.input_usd_per_mtok + read * rates.read_usd_per_mtok) / 1e6

    if sent.breakpoints is None:
        return dollars({}, bill.read, 0, 0), dollars({}, read, 0, 0)
    return dollars(asked, bill.read, bill.write, bill.long_write), dollars(own, read, None, None)


def _sums_of(request: Request) -> list[int]:
    """One for each prefix. Each digest is weighed by its position, so that another order gives another sum."""
    return list(accumulate(map(mul, request.digests, count(1)), initial=0))


def _untouched_end(original: Request, sent: Request) -> int:
    """Up to here the edits changed nothing, so an entry that another process left serves both requests."""
    if (original.scope, original.digests) != (sent.scope, sent.digests):
        return 0
    if original.breakpoints is None or sent.breakpoints is None:
        return len(sent.digests)
    end = 0
    for was, now in zip(sorted(original.breakpoints.items()), sorted(sent.breakpoints.items()), strict=False):
        if was != now:
            break
        end = was[0]
    return end
