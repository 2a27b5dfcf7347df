"""The capacity of a server's cache, as its bills show it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachetop.whatif.simulator.stack import Curve, Run

NEAR = 1.15
"""A capacity is known where tokens within this factor of it were lost. Depths from bytes are no more exact."""
FAR_DEEPER, FEW_SURVIVORS = 1.5, 0.02
"""A cache keeps nothing so far beyond its capacity. Reads there, past this share of the losses, disprove it."""


class Capacity(NamedTuple):
    """Of each replica."""

    tokens: int
    is_lower_bound: bool = False
    is_stated: bool = False
    """The server gave it, and it is no estimate."""
    is_disproved: bool = False
    """Prompts were lost while far older ones were read, as behind a load balancer."""


def inferred_capacity(runs: Sequence[Sequence[Run]], reads: Sequence[int], largest: int) -> Capacity:
    """The smallest capacity that gets most tokens right: those above it in the stack were read, and those below not.

    `largest` is the size of the longest request, for which there was room too.
    """
    parts = [part for each, read in zip(runs, reads, strict=True) for part in _split(each, read)]
    read, lost = (Curve(run for was_read, run in parts if was_read is wanted) for wanted in (True, False))
    tokens = max((0, *read.ends), key=lambda capacity: read.at(capacity) - lost.at(capacity))
    first_loss = bisect_right(range(largest + 1), lost.at(tokens), key=lost.at) - 1
    tokens = max(tokens, first_loss)
    return Capacity(
        tokens,
        is_lower_bound=lost.at(round(tokens * NEAR)) == lost.at(round(tokens / NEAR)),
        is_disproved=read.at(None) - read.at(round(tokens * FAR_DEEPER)) > lost.at(None) * FEW_SURVIVORS,
    )


def _split(runs: Sequence[Run], read: int) -> Iterator[tuple[bool, Run]]:
    for depth, tokens in runs:
        held = min(read, tokens)
        read -= held
        if held:
            yield True, (depth, held)
        if held < tokens:
            yield False, (depth + held, tokens - held)
