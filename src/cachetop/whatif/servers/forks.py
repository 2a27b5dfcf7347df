"""Where each prompt leaves all the earlier ones, which may be within a block."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cachetop.domain.causes.loss import DATA_DENSITY, ESTIMATE_MARGIN
from cachetop.domain.prompts.blocks import holds_hashes, text_of
from cachetop.domain.prompts.hashed_text import read_hashed
from cachetop.domain.prompts.prompt import Block, shared_length
from cachetop.domain.prompts.rules import TEMPLATE_OPENING
from cachetop.whatif.simulator.from_bytes import token_weight
from cachetop.whatif.simulator.requests import Prefix, Request
from cachetop.whatif.simulator.stack import NO_PARENT

SHORTEST_HEAD = 64
"""Bytes. Two blocks that share fewer may share only their JSON."""


class Fork(NamedTuple):
    parent: int
    """The number of an earlier request that has the same prompt up to there."""
    tokens: int
    place: object = None
    """Equal for the prompts that leave at one place. None at the end of the parent's prompt, whose size was billed."""
    at_most: int = 0
    """Set where hashes show only that the next block is like the parent's: the tokens up to its end."""


def forks_of(requests: Sequence[Request]) -> list[Fork]:
    """For requests in order of start."""
    first_sender: dict[Prefix, int] = {}
    following: defaultdict[Prefix, _NextBlocks] = defaultdict(_NextBlocks)
    ends, forks = list(map(_end_of, requests)), []
    for at, (request, prefix) in enumerate(zip(requests, ends, strict=True)):
        new = []
        while prefix.parent and prefix not in first_sender:
            first_sender[prefix] = at
            new.append(prefix)
            prefix = prefix.parent
        parent = first_sender.get(prefix, NO_PARENT)
        fork = Fork(parent, prefix.tokens, None if parent >= 0 and prefix is ends[parent] else prefix)
        blocks = request.prompt.blocks[::-1] if request.prompt else ()
        # Only the first new block can have anything to match. The others are filed for later prompts.
        within = [following[end.parent or end].add(block, end, at) for block, end in zip(blocks, new, strict=False)]
        forks.append((within and within[-1]) or fork)
    return forks


def sizes_of_places(forks: Sequence[Fork], reads: Sequence[int]) -> dict[object, int]:
    """A read near a place's estimated size is its true size. One that recurs may be further off."""
    counts = Counter((fork.place, read) for fork, read in zip(forks, reads, strict=True))
    best: dict[object, tuple[int, int]] = {}
    for (_, estimate, place, at_most), read in zip(forks, reads, strict=True):
        margin = DATA_DENSITY if counts[place, read] > 1 else ESTIMATE_MARGIN
        least, most = (estimate + TEMPLATE_OPENING, at_most) if at_most else (estimate / margin, estimate * margin)
        if place is not None and least <= read <= most:
            best[place] = max(best.get(place, (0, 0)), (counts[place, read], read))
    return {place: read for place, (_, read) in best.items()}


def _end_of(request: Request) -> Prefix:
    if request.prefixes:
        return request.prefixes[-1]
    return request.breakpoints[-1].prefix if request.breakpoints else Prefix(tokens=0)


class _NextBlocks:
    """The blocks that have followed one prefix, each with its first sender."""

    def __init__(self) -> None:
        self._sorted: list[tuple[bytes, int]] = []
        self._by_sketch: dict[int, int] = {}

    def add(self, block: Block, end: Prefix, sender: int) -> Fork | None:
        """Where it leaves the one that begins most like it, if there is one. `end` is the prefix that it ends."""
        start = end.parent or end
        if holds_hashes(block):
            other = self._alike(block, sender)
            return None if other == sender else Fork(other, start.tokens, (start, other), end.tokens)
        data = block.data or b""
        at = bisect_left(self._sorted, (data, sender))
        heads = [(shared_length(data, each), other) for each, other in self._sorted[max(0, at - 1) : at + 1]]
        self._sorted.insert(at, (data, sender))
        head, other = max(heads, default=(0, NO_PARENT))
        if head < SHORTEST_HEAD:
            return None
        tokens = (end.tokens - start.tokens) * token_weight(data[:head]) // token_weight(data)
        return Fork(other, start.tokens + tokens, (start, hash(data[: head - head % SHORTEST_HEAD])))

    def _alike(self, block: Block, sender: int) -> int:
        """The first sender of most of its sketch."""
        sketch = hashed.sketch if (hashed := read_hashed(text_of(block))) else ()
        senders = Counter(self._by_sketch.setdefault(piece, sender) for piece in sketch)
        return max(sorted(senders), key=senders.__getitem__, default=sender)
