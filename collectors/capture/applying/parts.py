"""A request's pieces in the order of its prompt, and their blocks as the changes ask for them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

from cachetop.collectors.capture.applying.pieces import Piece
from cachetop.domain.prompts.layouts import Layout

PREAMBLE = 2
"""No API has more pieces than this before its messages."""
_TOOLS, _SYSTEM, _MESSAGES = 0, 1, 2


class Part(NamedTuple):
    section: int
    path: str
    role: str
    kind: str


class Parts(Sequence[Part]):
    """Each part is made when it is asked for, since a place is found from a few at either end."""

    def __init__(self, pieces: list[Piece], layout: Layout) -> None:
        self.pieces, self._layout = pieces, layout
        self.firsts = list(accumulate([len(piece.paths) for piece in pieces], initial=0))
        """How many blocks come before each piece."""
        self.marked = [at for at, piece in enumerate(pieces) if piece.markers]
        """The pieces that have markers."""
        self._first_message = at = sum(piece.name in layout.tools + layout.system for piece in pieces[:PREAMBLE])
        while layout.leading_system and at < len(pieces) and _may_lead(pieces[at]):
            at += 1
        self._after_system = at

    def __len__(self) -> int:
        return self.firsts[-1]

    def __getitem__(self, index: Any) -> Any:
        block = range(len(self))[index]
        if isinstance(block, range):
            return [self[each] for each in block]
        at = self.holder_of(block)
        piece, inner = self.pieces[at], block - self.firsts[at]
        section = _TOOLS if piece.name in self._layout.tools else _SYSTEM if at < self._after_system else _MESSAGES
        holder = piece.name or f"{self._layout.messages}[{at - self._first_message}]"
        return Part(section, holder + piece.paths[inner], piece.role, piece.kinds[inner])

    def holder_of(self, block: int) -> int:
        """The piece that this block is in."""
        return bisect_right(self.firsts, block) - 1

    def markers(self) -> list[tuple[int, int]]:
        """The number of blocks before each, and the TTL that it states."""
        return [(self.firsts[at] + end, ttl) for at in self.marked for end, ttl, _ in self.pieces[at].markers]

    def digests(self) -> list[int]:
        return list(chain.from_iterable([piece.digests for piece in self.pieces]))

    def weights(self) -> list[int]:
        return list(chain.from_iterable([piece.weights for piece in self.pieces]))


def _may_lead(message: Piece) -> bool:
    """Whether the system prompt goes on through it, in an API where that is the first of the messages."""
    return message.role in ("system", "developer") or not message.paths
