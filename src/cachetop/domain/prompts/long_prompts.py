"""The messages of a long conversation, held once for all its turns.

A log may give only each turn's new message. With a copy of the history in every prompt, time and memory would grow
with the square of the log.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar, overload

from msgspec import Struct

from cachetop.domain.prompts.prompt import DIGEST_BYTES, Block, Prompt, digest_of, lack_text, shared_length

STRETCH = 256
"""Blocks. A turn copies fewer than this many, and a shorter conversation is a plain tuple, which is quicker to read."""
_BLOCKS, _WEIGHT = attrgetter("blocks"), attrgetter("weight")
_Items = TypeVar("_Items", tuple[Block, ...], bytes)


class Stretch:
    """`STRETCH` blocks. What it says beside them and their digests is true of all the messages up to its end."""

    def __init__(self, blocks: tuple[Block, ...], digests: bytes, before: "Stretch | None") -> None:
        self.blocks, self.digests = blocks, digests
        self.name: bytes = digest_of((before.name if before else b"") + digests)
        self.weight: int = (before.weight if before else 0) + sum(map(_WEIGHT, blocks))
        self.heaviest: Block = max((before.heaviest, *blocks) if before else blocks, key=_WEIGHT)
        self.is_pruned: bool = bool(before and before.is_pruned) or lack_text(blocks)
        self.hashes: dict[bytes, Any] = {}
        """For an opening, the unfinished hash of that opening and the digests up to here."""


class Messages(Struct, frozen=True, gc=False):
    """A conversation's messages: the stretches that it shares with its other turns, and then the rest."""

    stretches: tuple[Stretch, ...] = ()
    rest: tuple[Block, ...] = ()
    rest_digests: bytes = b""

    def then(self, blocks: Sequence[Block]) -> "Messages":
        """With these blocks at its end."""
        rest, digests = (*self.rest, *blocks), self.rest_digests + _digests_of(blocks)
        added: list[Stretch] = []
        last = self.stretches[-1] if self.stretches else None
        for start in range(0, len(rest) - STRETCH + 1, STRETCH):
            end = start + STRETCH
            added.append(last := Stretch(rest[start:end], digests[start * DIGEST_BYTES : end * DIGEST_BYTES], last))
        used = len(added) * STRETCH
        return Messages(self.stretches + tuple(added), rest[used:], digests[used * DIGEST_BYTES :])

    def after(self, head: tuple[Block, ...]) -> "tuple[tuple[Block, ...], bytes] | tuple[LongBlocks, LongDigests]":
        """The `blocks` and `digests` of the prompt that has these tools and system prompt before it."""
        if self.stretches:
            return LongBlocks(head, self), LongDigests(_digests_of(head), self)
        return head + self.rest, _digests_of(head) + self.rest_digests


class LongBlocks(Sequence[Block]):
    """Stands for a tuple of a prompt's blocks. A slice is a real tuple, so it costs as much as it is long."""

    __slots__ = ("_length", "head", "messages")

    def __init__(self, head: tuple[Block, ...], messages: Messages) -> None:
        self.head, self.messages = head, messages
        self._length = len(head) + len(messages.stretches) * STRETCH + len(messages.rest)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Block]:
        return chain(self.head, chain.from_iterable(map(_BLOCKS, self.messages.stretches)), self.messages.rest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | LongBlocks) and tuple(self) == tuple(other)

    @overload
    def __getitem__(self, at: int) -> Block: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[Block, ...]: ...
    def __getitem__(self, at: int | slice) -> Block | tuple[Block, ...]:
        messages = self.messages
        if isinstance(at, slice):
            start, end, step = at.indices(self._length)
            if step != 1:
                return tuple(self)[at]
            parts = _parts(self.head, messages.stretches, "blocks", messages.rest, start, end)
            return parts[0] if len(parts) == 1 else tuple(chain.from_iterable(parts))
        at = range(self._length)[at]
        number, within = divmod(at - len(self.head), STRETCH)
        if number < 0:
            return self.head[at]
        return (messages.stretches[number].blocks if number < len(messages.stretches) else messages.rest)[within]

    def weight(self, start: int, end: int | None) -> int:
        """As `Prompt.weight`."""
        start, end, _ = slice(start, end).indices(self._length)
        return max(0, self._weight_before(end) - self._weight_before(start))

    def _weight_before(self, end: int) -> int:
        if (whole := (end - len(self.head)) // STRETCH) <= 0:
            return sum(map(_WEIGHT, self[:end]))
        own = (*self.head, *self[len(self.head) + whole * STRETCH : end])
        return self.messages.stretches[whole - 1].weight + sum(map(_WEIGHT, own))


class LongDigests:
    """Stands for the bytes of a prompt's digests. A slice is real bytes."""

    __slots__ = ("_head", "_length", "_messages")

    def __init__(self, head: bytes, messages: Messages) -> None:
        self._head, self._messages = head, messages
        self._length = len(head) + len(messages.stretches) * STRETCH * DIGEST_BYTES + len(messages.rest_digests)

    def __len__(self) -> int:
        return self._length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, bytes | LongDigests) and self[:] == other[:]

    def __getitem__(self, at: slice) -> bytes:
        start, end, _ = at.indices(self._length)
        return b"".join(
            _parts(self._head, self._messages.stretches, "digests", self._messages.rest_digests, start, end)
        )

    def shared_length(self, other: "bytes | LongDigests") -> int:
        """How many leading bytes the two have in common."""
        at, step, ours = 0, STRETCH * DIGEST_BYTES, self._messages.stretches
        if isinstance(other, LongDigests) and other._head == self._head:
            theirs = other._messages.stretches
            numbers = range(min(len(ours), len(theirs)))
            at = len(self._head) + step * bisect_left(numbers, True, key=lambda n: ours[n].name != theirs[n].name)
        while (equal := shared_length(self[at : at + step], other[at : at + step])) == step:
            at += step
        return at + equal

    def digest(self, label: bytes, start: int, end: int) -> bytes:
        """The `digest_of` a label and a slice. It goes on from where an earlier turn's hash had come."""
        stretches, head = self._messages.stretches, self._head
        whole = (min(end, self._length) - len(head)) // (STRETCH * DIGEST_BYTES)
        if whole <= 0 or start > len(head):
            return digest_of(label + self[start:end])
        opening = label + head[start:]
        done = next((count for count in range(whole, 0, -1) if opening in stretches[count - 1].hashes), 0)
        unfinished = stretches[done - 1].hashes[opening].copy() if done else sha256(opening)
        if done < whole:
            for stretch in stretches[done:whole]:
                unfinished.update(stretch.digests)
            stretches[whole - 1].hashes[opening] = unfinished.copy()
        unfinished.update(self[len(head) + whole * STRETCH * DIGEST_BYTES : end])
        return unfinished.digest()[:DIGEST_BYTES]


def messages_of(prompt: Prompt) -> Messages:
    """The prompt's messages."""
    blocks = prompt.blocks
    return Messages().then(blocks[prompt.messages_start :]) if isinstance(blocks, tuple) else blocks.messages


def _digests_of(blocks: Sequence[Block]) -> bytes:
    return b"".join([block.digest for block in blocks])


def _parts(head: _Items, stretches: Sequence[Stretch], field: str, rest: _Items, start: int, end: int) -> list[_Items]:
    """What a slice takes of the head, of this field of each stretch, and of the rest."""
    parts, size = [head[start:end]] if start < len(head) else [], len(getattr(stretches[0], field))
    start, end = max(0, start - len(head)), end - len(head)
    for offset in range(start - start % size, end, size):
        whole = getattr(stretches[offset // size], field) if offset < len(stretches) * size else rest
        parts.append(whole[max(0, start - offset) : end - offset])
    return parts
