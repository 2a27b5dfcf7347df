"""Numbers by which a long block is found again after a change, without reading all of it.

Each is the smallest hash of the sentences in one window of the block, so it survives a change elsewhere, a small shift
and a change of spacing.
"""

from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize
from zlib import crc32

from cachetop.domain.diff.likeness import block_sketch
from cachetop.domain.prompts.blocks import files_in, holds_hashes, holds_media
from cachetop.domain.prompts.hashed_text import sketch
from cachetop.domain.prompts.prompt import Block

_WINDOW = 1536
"""Bytes: a dozen sentences or more, so that a small shift seldom pushes out the one with the smallest hash."""
_INNER_START = 4 * _WINDOW
"""Where the inner window starts, if two windows fit after that: past a first passage that two texts may share."""
_SHORT_TEXT_LANDMARKS = 3
"""Hashes taken from the sketch of a text too short for windows. An edit seldom touches them all, and each is a key."""
_MIDDLE_LANDMARKS = 2
"""Hashes kept of a window. The middle one moves whenever the length changes, so a preamble has a spare there."""
_FRAGMENT = 12
"""Bytes. A piece up to this size between full stops, such as a list's number, is in too many texts to name one."""
_FEWEST_SENTENCES = 3
"""A window with fewer is code or data rather than prose, and `sketch` cuts it in another way."""
_HEAD, _INNER, _MIDDLE, _TAIL = _ALL = range(4)
_MOST_WINDOWS = 2**14
_Hashes = list[int]
_hashed: dict[tuple[bytes, int], _Hashes] = {}
"""By digest and window, so that no text is held."""


def preamble_landmarks(block: Block) -> Sequence[int]:
    """One of these is likely to be the same for two blocks that have half of their text in common."""
    if not is_long_text(block):
        return block_sketch(block)[:_SHORT_TEXT_LANDMARKS]
    return _window(block, _HEAD)[0], *_window(block, _MIDDLE), _window(block, _TAIL)[0]


def document_landmarks(block: Block) -> Sequence[int]:
    """As `preamble_landmarks`, but each joins two windows, so that one retrieved passage in common is not enough."""
    if holds_media(block) and (files := files_in(block)):
        return [crc32(files[0].encode())]  # A file is the same file under any name.
    if not is_long_text(block):
        return block_sketch(block)[:_SHORT_TEXT_LANDMARKS]
    head, inner, middle, tail = [_window(block, which)[0] for which in _ALL]
    return head << 32 | inner, head << 32 | middle, middle << 32 | tail


def are_strangers(old: Block, new: Block) -> bool:
    """A quick test that is true only of long texts which differ in both windows within, and at one end or both."""
    if not (is_long_text(old) and is_long_text(new)):
        return False

    def agree(which: int) -> bool:
        return _window(old, which)[0] == _window(new, which)[0]

    return not (agree(_MIDDLE) or agree(_INNER) or (agree(_HEAD) and agree(_TAIL)))


def is_long_text(block: Block) -> bool:
    """Whether the head, middle and tail windows fit in a block side by side. If not, its sketch gives its landmarks."""
    return block.data is not None and len(block.data) > 3 * _WINDOW and not holds_hashes(block)


def _window(block: Block, which: int) -> _Hashes:
    """Each is hashed when it is first needed, since one or two are enough to tell that a block is no stranger."""
    if (found := _hashed.get((block.digest, which))) is None:
        if len(_hashed) >= _MOST_WINDOWS:
            # The newer half stays, since those may belong to calls that have been filed and are yet to be judged.
            for key in list(_hashed)[: _MOST_WINDOWS // 2]:
                _hashed.pop(key, None)
        data = block.data or b""
        # The inner window stays where it is when the text grows, or a question of another length follows.
        inner = _INNER_START if len(data) > _INNER_START + 2 * _WINDOW else _WINDOW
        at = (0, inner, (len(data) - _WINDOW) // 2, len(data) - _WINDOW)[which]
        found = _hashed[block.digest, which] = _smallest_hashes(data[at : at + _WINDOW])
    return found


@lru_cache(maxsize=512)
def _smallest_hashes(window: bytes) -> _Hashes:
    if not window.isascii():
        window = normalize("NFKC", window.decode(errors="ignore")).replace("。", ".").encode()
    for escape in (b"\\n", b"\\r", b"\\t"):
        if b"\\" in window:  # One byte is found far sooner than two.
            window = window.replace(escape, b" ")
    # The first and last sentences are cut through, and differ with every shift.
    hashes = [crc32(piece) for piece in window.translate(None, b" ").split(b".")[1:-1] if len(piece) > _FRAGMENT]
    if len(hashes) < _FEWEST_SENTENCES:
        hashes = sketch(window.decode(errors="ignore")) or [0]
    return sorted(hashes)[:_MIDDLE_LANDMARKS]
