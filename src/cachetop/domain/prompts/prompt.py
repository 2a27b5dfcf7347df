"""A prompt as the cache sees it: blocks in key order, with breakpoints and parameters kept apart."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, AnyStr

from msgspec import Struct

TOOLS, SYSTEM, MESSAGES = 0, 1, 2
SECTION_NAMES = ("tools", "system", "messages")
DIGEST_BYTES = 8
_EARLY = 128
_ROLE, _WEIGHT = attrgetter("role"), attrgetter("weight")
CONVERSATION = "conversation "
"""Starts `Prompt.continues` where the server keeps the history under a conversation's id, and not a response's."""


def digest_of(data: bytes) -> bytes:
    """A short hash, by which blocks are compared and stored."""
    return sha256(data).digest()[:DIGEST_BYTES]


def key_of(data: bytes) -> int:
    """A hash that fits an SQLite integer."""
    return int.from_bytes(digest_of(data), signed=True)


class Block(Struct, frozen=True, gc=False):
    """One tool, one part of the system prompt or one part of a message."""

    digest: bytes
    """Of the role and `data`, so equal content is equal wherever it stands."""
    section: int
    path: str
    """Its place in the request, such as `messages[2].content[0]`."""
    role: str
    kind: str
    """`text`, `tool`, `tool_use`, `tool_result`, `thinking`, `image`, or the API's own word."""
    weight: int
    """Bytes, but a flat figure for media: the share of a prompt's tokens is estimated from it."""
    data: bytes | None
    """Compact JSON without breakpoints, nested keys in the order sent. None once the text is pruned."""


if TYPE_CHECKING:
    from cachetop.domain.prompts.long_prompts import LongBlocks, LongDigests

    Blocks = tuple[Block, ...] | LongBlocks
    Digests = bytes | LongDigests
else:  # msgspec decodes a prompt by these. One that is encoded is as it was sent, and so shares no history.
    Blocks, Digests = tuple[Block, ...], bytes


class Breakpoint(Struct, frozen=True, gc=False, array_like=True):
    """A place where the request asks for a cache entry."""

    end: int
    """How many blocks the marked prefix holds."""
    ttl: int
    """Seconds asked for."""


class Prompt(Struct, frozen=True, kw_only=True, gc=False):
    """A request's tools, system prompt and messages, in that order."""

    blocks: Blocks
    digests: Digests
    """The blocks' digests end to end, so that prefixes compare and hash in one call."""
    system_start: int
    messages_start: int
    breakpoints: tuple[Breakpoint, ...] = ()
    params: dict[str, str] = {}
    """The parameters that may be keyed, by path, each as compact JSON or, if it holds text, as its hash and size."""
    param_texts: dict[str, str] = {}
    """The JSON behind those hashes, while its text is kept."""
    model: str | None = None
    """As the request spells it."""
    continues: str | None = None
    """The response whose prompt comes before these blocks, until that prompt has been joined on."""
    reply: tuple[Block, ...] = ()
    """The response's own blocks, kept only where a later request may continue from it by id."""
    automatic_ttl: int | None = None
    """Set where the last breakpoint was placed by the server, and so moves with the prompt."""

    def prefix(self, end: int, start: int = 0) -> bytes:
        """The digests of a run of blocks."""
        return self.digests[start * DIGEST_BYTES : end * DIGEST_BYTES]

    def key(self, label: bytes, end: int, start: int = 0) -> int:
        """The `key_of` a label and a `prefix`."""
        if isinstance(self.digests, bytes):
            return key_of(label + self.prefix(end, start))
        return int.from_bytes(self.digests.digest(label, start * DIGEST_BYTES, end * DIGEST_BYTES), signed=True)

    def param(self, path: str) -> str | None:
        """A parameter's value for a person to read: with its text, while that is kept."""
        return (value := self.params.get(path)) and self.param_texts.get(value, value)

    def weight(self, start: int = 0, end: int | None = None) -> int:
        """The size of a run of blocks, in bytes."""
        if isinstance(self.blocks, tuple):
            return sum([block.weight for block in self.blocks[start:end]])
        return self.blocks.weight(start, end)

    def heaviest_message(self) -> Block | None:
        """The first of the largest blocks in the messages."""
        if isinstance(self.blocks, tuple):
            return heaviest(self.blocks[self.messages_start :])
        return heaviest((self.blocks.messages.stretches[-1].heaviest, *self.blocks.messages.rest))

    def has_a_reply(self, end: int | None = None) -> bool:
        """Whether the model has spoken in the messages, or in those before `end`."""
        return "assistant" in map(_ROLE, islice(self.blocks, self.messages_start, end))

    def turn_ends(self, most: int) -> list[int]:
        """Where the earlier requests of this conversation ended, the latest first."""
        ends, blocks = [], self.blocks
        for end in range(len(blocks) - 1, self.messages_start, -1):
            if blocks[end].role == "assistant" and blocks[end - 1].role != "assistant":
                ends.append(end)
                if len(ends) == most:
                    break
        return ends

    def bounds(self, section: int) -> tuple[int, int]:
        """Where the tools, the system prompt or the messages start and end."""
        edges = (0, self.system_start, self.messages_start, len(self.blocks))
        return edges[section], edges[section + 1]

    @property
    def tools(self) -> tuple[Block, ...]:
        return self.blocks[: self.system_start]

    @property
    def system(self) -> tuple[Block, ...]:
        return self.blocks[self.system_start : self.messages_start]

    @property
    def is_pruned(self) -> bool:
        """Whether the text of some block is gone."""
        if isinstance(blocks := self.blocks, tuple):
            return lack_text(blocks)
        return blocks.messages.stretches[-1].is_pruned or lack_text(blocks.head + blocks.messages.rest)

    @property
    def marked_end(self) -> int:
        """How many blocks lie before the last breakpoint."""
        return self.breakpoints[-1].end if self.breakpoints else 0


def lack_text(blocks: Sequence[Block]) -> bool:
    """Whether the text of any of them is gone."""
    return any(block.data is None for block in blocks)


def heaviest(blocks: Sequence[Block]) -> Block | None:
    """The first of the largest."""
    return blocks[0] if len(blocks) == 1 else max(blocks, key=_WEIGHT, default=None)


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading items of two sequences of one type are equal. Halving keeps the comparisons in C."""
    low, high = 0, min(len(first), len(second))
    if high > _EARLY and first[:_EARLY] != second[:_EARLY]:
        high = _EARLY
    elif first[:high] == second[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle
    return low


def shared_ends(first: AnyStr, second: AnyStr) -> tuple[int, int]:
    """The lengths of the equal head and, in what follows it, of the equal tail."""
    head = shared_length(first, second)
    low, high = 0, min(len(first), len(second)) - head + 1
    if high > _EARLY + 1 and first[1 - high + _EARLY :] == second[1 - high + _EARLY :]:
        low = high - 1 - _EARLY  # One short change, as is usual.
    while high - low > 1:
        middle = (low + high) // 2
        if first[-middle : -low or None] == second[-middle : -low or None]:
            low = middle
        else:
            high = middle
    return head, low


def shared_blocks(first: Digests, second: Digests) -> int:
    """How many leading blocks two runs of digests have in common."""
    if not isinstance(first, bytes):
        return first.shared_length(second) // DIGEST_BYTES
    if not isinstance(second, bytes):
        return second.shared_length(first) // DIGEST_BYTES
    return shared_length(first, second) // DIGEST_BYTES


def shared_weight(old: Prompt, new: Prompt) -> int:
    """The leading bytes in common, a part of a block included, as a longest-prefix cache matches them."""
    shared = shared_blocks(old.digests, new.digests)
    parting = [each.blocks[shared].data or b"" for each in (old, new) if shared < len(each.blocks)]
    return new.weight(0, shared) + (shared_length(*parting) if len(parting) == 2 else 0)
