"""Prompts as parent-linked chains of blocks, each block stored once."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from cachetop.domain.prompt import DIGEST_BYTES, Block, Marker, Prompt, key_of
from cachetop.store.database import Database
from cachetop.store.texts import load_text, save_text

_ROOT = 0
_LINK_OVERHEAD = 400


class PromptHead(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What a call's row keeps of its prompt. Stored as JSON, so fields may be added but never renamed."""

    tails: tuple[int, int, int, int]
    """The last links of the tools, system, messages and reply. Apart, so a new timestamp relinks no message."""
    markers: tuple[Marker, ...] = ()
    params: dict[str, str] = {}
    model: str | None = None
    continues: str | None = None
    automatic_ttl: int | None = None


class Prompts:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._saved: dict[tuple[int, bytes, str], int] = {}
        self._loaded: dict[int, tuple[int, Block]] = {}
        self.held_bytes = 0
        """Roughly what the prompts saved and loaded since `forget` keep in memory."""

    def forget(self) -> None:
        self._saved.clear()
        self._loaded.clear()
        self.held_bytes = 0

    def save(self, prompt: Prompt) -> PromptHead:
        blocks, system, messages = prompt.blocks, prompt.system_start, prompt.messages_start
        link = self._save_chain
        self.held_bytes += len(blocks) * 2 * DIGEST_BYTES
        return PromptHead(
            tails=(
                link(blocks[:system]),
                link(blocks[system:messages]),
                link(blocks[messages:]),
                link(prompt.reply),
            ),
            markers=prompt.markers,
            params=prompt.params,
            model=prompt.model,
            continues=prompt.continues,
            automatic_ttl=prompt.automatic_ttl,
        )

    def load(self, head: PromptHead) -> Prompt:
        tools, system, messages, reply = map(self._load_chain, head.tails)
        blocks = tuple(chain(tools, system, messages))
        self.held_bytes += len(blocks) * 2 * DIGEST_BYTES
        return Prompt(
            blocks=blocks,
            digests=b"".join([block.digest for block in blocks]),
            system_start=len(tools),
            messages_start=len(tools) + len(system),
            markers=head.markers,
            params=head.params,
            model=head.model,
            continues=head.continues,
            reply=tuple(reply),
            automatic_ttl=head.automatic_ttl,
        )

    def _save_chain(self, blocks: Sequence[Block]) -> int:
        key, known = _ROOT, self._saved.get
        for block in blocks:
            key = known((key, block.digest, block.path)) or self._save_link(key, block)
        return key

    def _save_link(self, parent: int, block: Block) -> int:
        key = self._saved[parent, block.digest, block.path] = key_of(block.digest + f"{parent} {block.path}".encode())
        digest = int.from_bytes(block.digest, signed=True)
        self.held_bytes += len(block.data or b"") + _LINK_OVERHEAD
        self._db.execute(
            "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (key, parent, digest, block.section, block.path, block.role, block.kind, block.weight),
        )
        if block.data:
            save_text(self._db, digest, block.data)
        return key

    def _load_chain(self, tail: int) -> list[Block]:
        blocks = []
        while tail != _ROOT:
            tail, block = self._loaded.get(tail) or self._load_link(tail)
            blocks.append(block)
        return blocks[::-1]

    def _load_link(self, key: int) -> tuple[int, Block]:
        parent, digest, section, path, role, kind, weight, packed, pieces = self._db.execute(
            "SELECT parent, digest, section, path, role, kind, weight, data, pieces"
            " FROM links LEFT JOIN blocks USING (digest) WHERE key = ?",
            (key,),
        ).fetchone()
        data = load_text(self._db, packed, pieces)
        self.held_bytes += len(data or b"") + _LINK_OVERHEAD
        block = Block(digest.to_bytes(DIGEST_BYTES, signed=True), section, path, role, kind, weight, data)
        self._loaded[key] = parent, block
        return parent, block
