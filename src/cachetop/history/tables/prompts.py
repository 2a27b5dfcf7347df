"""Prompts as parent-linked chains of blocks, each block stored once."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct, field

from cachetop.domain.prompts.params import hidden_keys
from cachetop.domain.prompts.prompt import DIGEST_BYTES, Block, Breakpoint, Prompt, key_of
from cachetop.history.engine import Engine
from cachetop.history.tables.texts import Texts

_ROOT = 0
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
        self._saved_until = 0
        self._links: dict[int, tuple[int, Block]] = {}
        self._unsent: dict[int, tuple[int, Block]] = {}
        self._param_texts: dict[int, str | None] = {}
        self.held_bytes = 0
        """Roughly what the prompts saved and loaded since `forget` keep in memory."""

    def forget(self) -> None:
        self._saved.clear()
        self._links.clear()
        self._unsent.clear()
        self._param_texts.clear()
        self.held_bytes = 0

    def save_all(self, prompts: Sequence[Prompt], until: int) -> list[PromptHead]:
        """Stores the blocks that are new, and keeps the text of all of them until then at least."""
        if until != self._saved_until:
            self._saved.clear()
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
                    self.held_bytes += len(text)
        self._engine.insert_named("links", links, "ON CONFLICT DO NOTHING")
        self._texts.save(texts, until)
        return heads

    def load(self, head: PromptHead) -> Prompt:
        tools, system, messages, reply = map(self._load_chain, head.tails)
        blocks = tuple(chain(tools, system, messages))
        self.held_bytes += len(blocks) * 2 * DIGEST_BYTES
        return Prompt(
            blocks=blocks,
            digests=b"".join([block.digest for block in blocks]),
            system_start=len(tools),
            messages_start=len(tools) + len(system),
            breakpoints=head.breakpoints,
            params=head.params,
            param_texts=self._load_param_texts(head) if head.params else {},
            model=head.model,
            continues=head.continues,
            reply=tuple(reply),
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
        self.held_bytes += len(blocks) * 2 * DIGEST_BYTES
        return PromptHead(
            tails=(link(blocks[:system]), link(blocks[system:messages]), link(blocks[messages:]), link(prompt.reply)),
            breakpoints=prompt.breakpoints,
            params=prompt.params,
            model=prompt.model,
            continues=prompt.continues,
            automatic_ttl=prompt.automatic_ttl,
        )

    def _save_chain(self, blocks: Sequence[Block]) -> int:
        key, known = _ROOT, self._saved.get
        for block in blocks:
            key = known((key, block.digest, block.path)) or self._save_link(key, block)
        return key

    def _save_link(self, parent: int, block: Block) -> int:
        key = key_of(block.digest + f"{parent} {block.path}".encode())
        self.held_bytes += len(block.data or b"") + _LINK_OVERHEAD
        if block.data:
            self._saved[parent, block.digest, block.path] = key
            self._links[key] = self._unsent[key] = parent, block
        else:
            self._unsent.setdefault(key, (parent, block))
        return key

    def _load_chain(self, tail: int) -> list[Block]:
        blocks, length = [], _FIRST_FETCH
        while tail != _ROOT:
            if tail not in self._links:
                self._fetch(tail, length)
                length *= 4
            tail, block = self._links[tail]
            blocks.append(block)
        return blocks[::-1]

    def _fetch(self, tail: int, length: int) -> None:
        rows = [row for row in self._engine.select(LinkRow, _CHAIN, (tail, length)) if row.key not in self._links]
        texts = dict(self._texts.load({row.digest for row in rows}))
        for row in rows:
            data = texts.get(row.digest)
            self.held_bytes += len(data or b"") + _LINK_OVERHEAD
            self._links[row.key] = row.parent, Block(
                digest=row.digest.to_bytes(DIGEST_BYTES, signed=True), section=row.section, path=row.path,
                role=row.role, kind=row.kind, weight=row.weight, data=data,
            )  # fmt: skip
