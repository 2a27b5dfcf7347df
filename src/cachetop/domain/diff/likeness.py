"""How much of one prompt another sends again, when their bytes differ."""

from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

from cachetop.domain.diff.spans import classify
from cachetop.domain.prompts.blocks import holds_hashes, strings_in, text_of, value_of
from cachetop.domain.prompts.hashed_text import SKETCH_SIZE, read_hashed, sketch
from cachetop.domain.prompts.prompt import SYSTEM, Block, shared_ends

MOSTLY, NEARLY_ALL = 0.5, 0.9
"""Shares of a text: from the first on it is the same text, and from the second the same but for a small edit."""
SUBSTANTIAL = 1000
"""Bytes. Less than this is shared by strangers: a greeting, or "You are a helpful assistant"."""
STOCK_PHRASE = 200
"""Bytes. A block up to this size, such as "Done." or "continue", does not tell one conversation from another."""
_PAIRS_COMPARED = 4
"""Changed blocks on each side that are compared, each with each, which is slow. The rest count as not sent again."""
_SHORT_TEXT = 4000
"""Bytes. Up to this size blocks are compared word by word, which is surer than a sketch and much slower."""
_TOP = 0.02
"""The share of a long block in which a change usually lies. Where the rest is equal, no search for it is needed."""
_FEW_WORDS = 120
"""Characters. A system block this short may be little but a time or an id, and still be the same template."""
_MOST_SKETCHES = 4096
_sketches: dict[bytes, tuple[int, ...]] = {}
"""By digest, so that no text is held."""


def block_sketch(block: Block) -> tuple[int, ...]:
    """The `sketch` of a block's text, whether that is kept or hashed."""
    if block.data is None:
        return ()
    if (pieces := _sketches.get(block.digest)) is None:
        if len(_sketches) >= _MOST_SKETCHES:
            _sketches.clear()
        hashed = read_hashed(text := text_of(block))
        pieces = _sketches[block.digest] = tuple(sorted(hashed.sketch) if hashed else sketch(text))
    return pieces


def block_likeness(old: Block, new: Block) -> float:
    """The share of the old block that the new one repeats."""
    if old.digest == new.digest:
        return 1.0
    if old.data is None or new.data is None or old.kind != new.kind:
        return 0.0
    if holds_hashes(old) or holds_hashes(new):
        return _sketch_likeness(old, new)
    if max(len(old.data), len(new.data)) <= _SHORT_TEXT:
        return _word_likeness(old, new)
    if new.data.endswith(memoryview(old.data)[int(len(old.data) * _TOP) :]):
        return 1 - _TOP
    ends = sum(shared_ends(old.data, new.data)) / len(old.data)
    return ends if ends > NEARLY_ALL else max(ends, _sketch_likeness(old, new))


def resent_weight(old: Sequence[Block], new: Sequence[Block]) -> float:
    """The weight of the old blocks that stands among the new ones, whole or a little changed."""
    if len(old) == len(new) == 1:
        return old[0].weight * block_likeness(old[0], new[0])
    old_digests, new_digests = {block.digest for block in old}, {block.digest for block in new}
    whole = sum(block.weight for block in old if block.digest in new_digests)
    gone = [block for block in old if block.digest not in new_digests]
    fresh = [block for block in new if block.digest not in old_digests][:_PAIRS_COMPARED]
    return whole + sum(
        was.weight * max((block_likeness(was, now) for now in fresh), default=0.0)
        for was in sorted(gone, key=lambda block: -block.weight)[:_PAIRS_COMPARED]
    )


def resent_share(old: Sequence[Block], new: Sequence[Block]) -> float:
    """`resent_weight` as a share of the old blocks."""
    total = sum(block.weight for block in old)
    return resent_weight(old, new) / total if total else float(not new)


@lru_cache(maxsize=256)
def _word_likeness(old: Block, new: Block) -> float:
    """Runs of three words, so that a common vocabulary alone does not count; bytes, for text without spaces."""
    texts = _words(old), _words(new)
    ends = sum(shared_ends(*texts)) / max(1, len(texts[0]))
    was, now = (set(zip(words, words[1:], words[2:], strict=False)) for words in map(str.split, texts))
    if old.section == SYSTEM and max(map(len, texts)) <= _FEW_WORDS and classify(*texts) in ("timestamp", "identifier"):
        return max(ends, MOSTLY)
    return max(ends, len(was & now) / len(was) if was else 0.0)


def _words(block: Block) -> str:
    content = [member for name, member in value_of(block).items() if name != "type"]
    return normalize("NFKC", " ".join(strings_in(content)))


def _sketch_likeness(old: Block, new: Block) -> float:
    was, now = block_sketch(old), block_sketch(new)
    # A full sketch says nothing about hashes above its largest.
    comparable = [piece for piece in was if len(now) < SKETCH_SIZE or piece <= now[-1]]
    return len(set(comparable).intersection(now)) / len(comparable) if comparable else 0.0
