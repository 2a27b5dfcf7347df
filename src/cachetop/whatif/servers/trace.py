"""A trace of block hashes, which has no bill, in the same stack as a server's requests."""

from collections.abc import Iterable, Sequence
from itertools import chain

from cachetop.domain.prompts.prompt import shared_length
from cachetop.whatif.simulator.stack import NO_PARENT, Curve, Link, Run, Stack


def curve_of(prompts: Iterable[tuple[int, Sequence[object]]], block: int) -> Curve:
    """`prompts` has each one's tokens and blocks, in order of start. A partial block takes a whole one's room."""
    stack, sent, runs = Stack(), list[Sequence[object]](), list[list[Run]]()
    branches: dict[tuple[int, int, object], int] = {}
    """The first prompt to leave an earlier one after so many blocks, with this block."""
    for tokens, ids in prompts:
        parent, shared = NO_PARENT, 0
        while shared < len(ids) and (other := branches.setdefault((parent, shared, ids[shared]), len(sent))) < len(
            sent
        ):
            parent, shared = other, shared_length(sent[other], ids)
        sent.append(ids)
        runs.append(found := stack.use(Link(parent, shared * block, len(ids) * block)))
        if (unused := shared * block - tokens) > 0:
            found[-1] = found[-1][0], found[-1][1] - unused
    return Curve(chain.from_iterable(runs))
