"""Prompts as parent-linked chains of blocks, each block stored once."""

from collections.abc import Container, Sequence

from msgspec import Struct, field

from cachetop.domain.prompts.long_prompts import STRETCH, Messages, Stretch
from cachetop.domain.prompts.params import hidden_keys
from cachetop.domain.prompts.prompt import DIGEST_BYTES, Block, Blocks, Breakpoint, Prompt, key_of
from cachetop.history.engine import Engine
from cachetop.history.tables.texts import Texts

_ROOT = 0
_NO_MESSAGES = Messages()
_LINK_OVERHEAD = 400
_FIRST_FETCH = 8
"""Links. The rest of a chain is usually held already, and each further fetch is four times as long."""


class LinkRow(Struct, gc=False):
    """A row of `links`: one block of a prompt, under the link to the block before it."""

    key: int
    parent: int
    digest: int
    section: int
    path: str
    role: str
    kind: str
    weight: int


_CHAIN = """(
    WITH RECURSIVE chain AS (
        SELECT *, 1 AS length FROM links WHERE key = ?
        UNION ALL SELECT links.*, length + 1 FROM chain JOIN links ON links.key = chain.parent WHERE length < ?
    ) SELECT * FROM chain
) AS links"""


class PromptHead(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What a call's row keeps of its prompt. Stored as JSON, so fields may be added but never renamed."""

    tails: tuple[int, int, int, int]
    """The last links of the tools, system, messages and reply. Apart, so a new timestamp relinks no message."""
    breakpoints: tuple[Breakpoint, ...] = field(default=(), name="markers")
    params: dict[str, str] = {}
    model: str | None = None
    continues: str | None = None
    automatic_ttl: int | None = None


class Prompts:
    """Saves and loads prompts, and holds the recent blocks so that a growing chat costs only its new ones."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._texts = engine, Texts(engine)
        self._saved: dict[tuple[int, bytes, str], int] = {}
        self._saved_stretches: dict[Stretch, int] = {}
        self._saved_until = 0
        self._links: dict[int, tuple[int, Block]] = {}
        self._unsent: dict[int, tuple[int, Block]] = {}
        self._messages: dict[int, Messages] = {}
        """By their last link, those that were loaded and end with a stretch."""
        self._param_texts: dict[int, str | None] = {}
        self._held_bytes = self._longest_bytes = 0

    @property
    def held_bytes(self) -> int:
        """Roughly what `forget` would free. The longest history does not count, as its next turn would read it back."""
        return self._held_bytes - self._longest_bytes

    def forget(self) -> None:
        self._saved.clear()
        self._saved_stretches.clear()
        self._links.clear()
        self._messages.clear()
        self._unsent.clear()
        self._param_texts.clear()
        self._held_bytes = self._longest_bytes = 0

    def save_all(self, prompts: Sequence[Prompt], until: int) -> list[PromptHead]:
        """Stores the blocks that are new, and keeps the text of all of them until then at least."""
        if until != self._saved_until:
            self._saved.clear()
            self._saved_stretches.clear()
            self._saved_until = until
        heads = list(map(self._head_of, prompts))
        links, texts = [], {}
        for key in sorted(self._unsent):
            parent, block = self._unsent.pop(key)
            digest = int.from_bytes(block.digest, signed=True)
            link = LinkRow(
                key=key, parent=parent, digest=digest, section=block.section, path=block.path, role=block.role,
                kind=block.kind, weight=block.weight,
            )  # fmt: skip
            links.append(link)
            if block.data:
                texts[digest] = block.data
        for prompt in (each for each in prompts if each.param_texts):
            for key, hidden in hidden_keys(prompt.params).items():
                if text := prompt.param_texts.get(hidden):
                    texts[key], self._param_texts[key] = text.encode(), text
                    self._held_bytes += len(text)
        self._engine.insert_named("links", links, "ON CONFLICT DO NOTHING")
        self._texts.save(texts, until)
        return heads

    def load(self, head: PromptHead) -> Prompt:
        tools, system, reply = (self._load_chain(head.tails[at]) for at in (0, 1, 3))
        blocks, digests = self._load_messages(head.tails[2]).after(tools + system)
        self._count(blocks)
        return Prompt(
            blocks=blocks,
            digests=digests,
            system_start=len(tools),
            messages_start=len(tools) + len(system),
            breakpoints=head.breakpoints,
            params=head.params,
            param_texts=self._load_param_texts(head) if head.params else {},
            model=head.model,
            continues=head.continues,
            reply=reply,
            automatic_ttl=head.automatic_ttl,
        )

    def _load_param_texts(self, head: PromptHead) -> dict[str, str]:
        keys, known = hidden_keys(head.params), self._param_texts
        if wanted := keys.keys() - known.keys():
            known |= dict.fromkeys(wanted) | self._texts.load_short(wanted)
        return {hidden: text for key, hidden in keys.items() if (text := known[key])}

    def _head_of(self, prompt: Prompt) -> PromptHead:
        blocks, system, messages = prompt.blocks, prompt.system_start, prompt.messages_start
        link = self._save_chain
        self._count(blocks)
        last = link(blocks[messages:]) if isinstance(blocks, tuple) else self._save_messages(blocks.messages)
        return PromptHead(
            tails=(link(blocks[:system]), link(blocks[system:messages]), last, link(prompt.reply)),
            breakpoints=prompt.breakpoints,
            params=prompt.params,
            model=prompt.model,
            continues=prompt.continues,
            automatic_ttl=prompt.automatic_ttl,
        )

    def _count(self, blocks: Blocks) -> None:
        if isinstance(blocks, tuple):
            self._held_bytes += len(blocks) * 2 * DIGEST_BYTES
        else:
            self._held_bytes += len(blocks.messages.rest) * 2 * DIGEST_BYTES
            size = blocks.messages.stretches[-1].weight + len(blocks) * _LINK_OVERHEAD
            self._longest_bytes = max(self._longest_bytes, size)

    def _save_messages(self, messages: Messages) -> int:
        stretches, saved = messages.stretches, self._saved_stretches
        done = next((count for count in range(len(stretches), 0, -1) if stretches[count - 1] in saved), 0)
        key = saved[stretches[done - 1]] if done else _ROOT
        for stretch in stretches[done:]:
            key = saved[stretch] = self._save_chain(stretch.blocks, key)
        return self._save_chain(messages.rest, key)

    def _save_chain(self, blocks: Sequence[Block], key: int = _ROOT) -> int:
        known = self._saved.get
        for block in blocks:
            key = known((key, block.digest, block.path)) or self._save_link(key, block)
        return key

    def _save_link(self, parent: int, block: Block) -> int:
        key = key_of(block.digest + f"{parent} {block.path}".encode())
        if (held := self._links.get(key)) is None or held[1] is not block:
            self._held_bytes += len(block.data or b"") + _LINK_OVERHEAD
        if block.data:
            if held and not held[1].data:
                self._messages.clear()  # Text that was gone has come again.
            self._saved[parent, block.digest, block.path] = key
            self._links[key] = self._unsent[key] = parent, block
        else:
            self._unsent.setdefault(key, (parent, block))
        return key

    def _load_chain(self, tail: int) -> tuple[Block, ...]:
        return tuple(self._walk_back(tail, ())[1])

    def _load_messages(self, tail: int) -> Messages:
        keys, blocks = self._walk_back(tail, self._messages)
        messages, whole = self._messages.get(keys[0], _NO_MESSAGES), len(blocks) - len(blocks) % STRETCH
        for end in range(STRETCH, whole + 1, STRETCH):
            messages = self._messages[keys[end]] = messages.then(blocks[end - STRETCH : end])
        return messages.then(blocks[whole:])

    def _walk_back(self, tail: int, stops: Container[int]) -> tuple[list[int], list[Block]]:
        """The blocks after the root or the last of `stops`, in order, and the keys of that link and of theirs."""
        keys, blocks, length = [tail], [], _FIRST_FETCH
        while tail != _ROOT and tail not in stops:
            if tail not in self._links:
                self._fetch(tail, length)
                length *= 4
            tail, block = self._links[tail]
            keys.append(tail)
            blocks.append(block)
        return keys[::-1], blocks[::-1]

    def _fetch(self, tail: int, length: int) -> None:
        rows = [row for row in self._engine.select(LinkRow, _CHAIN, (tail, length)) if row.key not in self._links]
        texts = dict(self._texts.load({row.digest for row in rows}))
        for row in rows:
            data = texts.get(row.digest)
            self._held_bytes += len(data or b"") + _LINK_OVERHEAD
            self._links[row.key] = row.parent, Block(
                digest=row.digest.to_bytes(DIGEST_BYTES, signed=True), section=row.section, path=row.path,
                role=row.role, kind=row.kind, weight=row.weight, data=data,
            )  # fmt: skip
