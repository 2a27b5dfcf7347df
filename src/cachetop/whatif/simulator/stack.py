"""A cache that evicts its least recently used tokens, run forwards at every capacity at once.

A token's depth is the number of other tokens that were used since it was. It is read if the capacity is larger. A
prompt's start counts as used after its end, so a prompt is evicted from its tail, as in vLLM and SGLang.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

NO_PARENT = -1


class Link(NamedTuple):
    """One request, as the earlier request with which it has most in common."""

    parent: int
    """That one's number in the order of start, or `NO_PARENT`."""
    shared: int
    """Leading tokens in common."""
    size: int
    """The tokens that it leaves in the cache, its reply included."""


Run = tuple[int, int]
"""The depth at which some tokens of a prompt begin, and their number."""


class Stack:
    """Each request owns the end of its prompt, from where the latest later request parted from it."""

    def __init__(self) -> None:
        self._start: list[int] = []
        """For each request, the tokens of its prompt that later ones have taken over."""
        self._taker: list[int] = []
        """A later request that has those tokens too."""
        self._owned = _Sums()

    def use(self, link: Link) -> list[Run]:
        """Serves the next request. Returns the depths of its shared tokens, from its first token to its last."""
        start, taker, owned = self._start, self._taker, self._owned
        runs, (owner, end, size) = [], link
        while end:
            while start[owner] >= end:
                later = taker[owner]
                if start[later] >= start[owner]:
                    taker[owner] = taker[later]  # Or each use of a system prompt would lengthen this walk.
                owner = later
            tokens, later = end - start[owner], taker[owner]
            runs.append((owned.after(owner), tokens))
            owned.subtract(owner, tokens)
            start[owner], taker[owner], end = end, len(start), start[owner]
            owner = later
        start.append(0)
        taker.append(NO_PARENT)
        owned.append(size)
        return runs[::-1]


class _Sums:
    """A list of numbers that can be changed and summed in logarithmic time: a Fenwick tree."""

    def __init__(self) -> None:
        self._tree, self._total = [0], 0

    def append(self, number: int) -> None:
        tree, self._total = self._tree, self._total + number
        at, first = len(tree) - 1, len(tree) & len(tree) - 1
        while at > first:
            number += tree[at]
            at &= at - 1
        tree.append(number)

    def subtract(self, index: int, number: int) -> None:
        tree, at, self._total = self._tree, index + 1, self._total - number
        while at < len(tree):
            tree[at] -= number
            at += at & -at

    def after(self, index: int) -> int:
        tree, at, rest = self._tree, index + 1, self._total
        while at:
            rest -= tree[at]
            at &= at - 1
        return rest


def tokens_within(runs: Iterable[Run], capacity: int) -> int:
    """How many tokens of one request a cache of this capacity still holds."""
    return sum(min(tokens, capacity - depth) for depth, tokens in runs if depth < capacity)


class Curve:
    """The same for many requests, and quick to ask at many capacities."""

    def __init__(self, runs: Iterable[Run]) -> None:
        runs = list(runs)
        self._starts = sorted([depth for depth, _ in runs])
        self.ends = sorted([depth + tokens for depth, tokens in runs])
        """The capacity that each run needs, the smallest first."""
        self._start_sums, self._end_sums = (list(accumulate(each, initial=0)) for each in (self._starts, self.ends))

    def at(self, capacity: int | None) -> int:
        """The tokens that are read. None is no limit."""
        if capacity is None:
            return self._end_sums[-1] - self._start_sums[-1]
        begun, ended = bisect_left(self._starts, capacity), bisect_left(self.ends, capacity)
        return (begun - ended) * capacity - self._start_sums[begun] + self._end_sums[ended]

    def capacity_for(self, share: float) -> int:
        """The smallest capacity that reads this share of what no limit would."""
        return bisect_left(range(self.ends[-1] if self.ends else 0), self.at(None) * share, key=self.at)
