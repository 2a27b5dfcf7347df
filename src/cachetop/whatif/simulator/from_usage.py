"""The prefixes of requests with no body, inferred from their counts.

A turn extends what its thread's previous turn left. A read of any other size is a prefix of its own, such as the
system prompt that a service's conversations share, and is known by that size.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.whatif.simulator.requests import Breakpoint, Prefix, Request, Route
from cachetop.whatif.simulator.sharing import SharedValues

_SAME_BYTES = (None, "ttl_expired", "concurrent_write", "unexplained")


def link_counts(requests: Sequence[Request]) -> None:
    """Gives each request with no body its breakpoints. Those with a body must have theirs already."""
    linker, by_id = _Linker(requests), {request.call.id: request for request in requests}
    for request in requests:
        if request.prompt is None and left_in_cache(request.call, request.rules):
            request.breakpoints = linker.breakpoints(request, by_id.get(request.against or ""))


class _Linker:
    def __init__(self, requests: Sequence[Request]) -> None:
        self._by_size: defaultdict[Route, dict[int, Prefix]] = defaultdict(dict)
        self._ttl: dict[Prefix, int | None] = {}
        self._last_use: dict[Prefix, float] = {}
        self._shared = SharedValues()
        self._preambles = _preamble_reads(requests)

    def breakpoints(self, request: Request, previous: Request | None) -> tuple[Breakpoint, ...]:
        """One at the preamble, where there seems to be one, and one at the end of what it cached."""
        usage, size = prefix_usage(request.call), left_in_cache(request.call, request.rules)
        left = previous.breakpoints if previous and _extends(request, previous, size) else ()
        preamble = self._preamble(request, left, size)
        parent = left[-1].prefix if left else preamble
        if usage.read > (parent.tokens if parent else 0):
            parent = self._by_size[request.route].get(usage.read, parent)
        end = self._end(request, parent, size)
        ttl = request.verdict.ttl or request.rules.ttl
        if usage.write or end not in self._ttl:
            self._ttl[end] = ttl
        last = Breakpoint(end, size, self._ttl[end])
        if preamble is None or preamble.tokens >= size:
            return (last,)
        self._last_use[preamble] = request.start
        longest = request.rules.longest_ttl
        if usage.long_write and preamble.tokens > usage.read:
            self._ttl[preamble] = longest
        first_ttl = longest if self._ttl.get(preamble) == longest else last.ttl
        return self._shared.one(Breakpoint(preamble, preamble.tokens, first_ttl)), last

    def _preamble(self, request: Request, left: Sequence[Breakpoint], size: int) -> Prefix | None:
        usage = prefix_usage(request.call)
        if not request.rules.marked:
            return None
        if 0 < usage.long_write < usage.write and not request.call.details.server_tools:
            return self._sized(request, usage.read + usage.long_write)
        if usage.read and (not left or request.verdict.cause == "ttl_expired"):
            return self._sized(request, usage.read)
        if left:
            return left[0].prefix if len(left) > 1 else None
        return None if request.verdict.cause else self._likely_preamble(request, size)

    def _likely_preamble(self, request: Request, size: int) -> Prefix | None:
        """A cold start wrote the preamble that its service reads next, unless that was warm and it did not read it."""
        reads = self._preambles.get(request.route)
        if not reads:
            return None
        _, tokens = reads[min(bisect_left(reads, (request.start, 0)), len(reads) - 1)]
        if tokens > size:
            return None
        preamble = self._sized(request, tokens)
        last_use = self._last_use.get(preamble)
        was_warm = last_use is not None and request.start - last_use <= (request.verdict.ttl or request.rules.ttl or 0)
        return None if was_warm else preamble

    def _end(self, request: Request, parent: Prefix | None, size: int) -> Prefix:
        if parent is None:
            return self._sized(request, size) if _has_same_bytes(request) else self._new(request, size)
        return parent if parent.tokens == size else self._new(request, size, parent)

    def _sized(self, request: Request, tokens: int) -> Prefix:
        return self._by_size[request.route].get(tokens) or self._new(request, tokens)

    def _new(self, request: Request, tokens: int, parent: Prefix | None = None) -> Prefix:
        parent = parent or Prefix(tokens=0)
        prefix = self._by_size[request.route][tokens] = Prefix(parent, parent.position + 1, tokens=tokens)
        return prefix


def _has_same_bytes(request: Request) -> bool:
    return request.verdict.cause in _SAME_BYTES or request.verdict.is_of_a_server


def _extends(request: Request, previous: Request, size: int) -> bool:
    """Whether it sent again what the previous request cached, or read so much of it that it hangs on that entry."""
    if not previous.breakpoints or request.call.model != previous.call.model:
        return False
    left = previous.breakpoints[-1].tokens
    return prefix_usage(request.call).read * 2 > left or (_has_same_bytes(request) and left <= size)


def _preamble_reads(requests: Sequence[Request]) -> dict[Route, list[tuple[float, int]]]:
    """The time and size of each read that opens a conversation or outlasts its expiry."""
    reads = defaultdict(list)
    for request in requests:
        opens = request.against is None or request.verdict.cause == "ttl_expired"
        if opens and (read := prefix_usage(request.call).read):
            reads[request.route].append((request.start, read))
    return reads
