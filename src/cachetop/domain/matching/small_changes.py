"""Tells one long text that is sent again after a small change from fresh material that happens to overlap.

A clock or a new title before a document loses the document. Retrieved passages that two requests have in common, and
the closing note after a subagent's own task, lose nothing: neither request set out to repeat the other.
"""

from collections.abc import Sequence

from cachetop.domain.diff.likeness import NEARLY_ALL, block_likeness
from cachetop.domain.diff.spans import MARGIN, changed_span, classify, respelling, volatile_kind
from cachetop.domain.matching.landmarks import are_strangers, is_long_text
from cachetop.domain.prompts.blocks import files_in, holds_hashes, is_bare_text, text_of
from cachetop.domain.prompts.prompt import Block, shared_length

_SMALL = 400
"""Bytes: a clock, an id, a name or a title, with the words round it. A longer change is other material."""
PROBE = 64
"""Bytes. Two texts that agree for so long do not do so by chance."""
_LONG_RUN = 0.8
"""The share of a text that must come again round one small change. Passages that are retrieved again make up less."""
_SHORTEST_ID = 8
"""Characters that differ. A shorter value, such as a ticket's number, is what the request asks about."""
_FIRST_BLOCKS = 4
"""A document is looked for in so many blocks from the change on, since only a clock or a title comes before it."""


def resumes_after_a_small_change(was: Sequence[Block], now: Sequence[Block]) -> bool:
    """Whether two runs of blocks, which differ in their first, soon agree again and for most of the old one."""
    old_at, new_at = _first_long(was), _first_long(now)
    if old_at is None or new_at is None:
        return False
    old, new = was[old_at], now[new_at]
    if are_strangers(old, new):
        return False
    run, to_the_end = (old.weight, True) if old.digest == new.digest else _run_after_change(old, new)
    if to_the_end:
        pairs = zip(was[old_at + 1 :], now[new_at + 1 :], strict=False)
        for old, new in pairs:
            if old.digest != new.digest and not _is_respelled(old, new):
                break
            run += old.weight
    return run >= _LONG_RUN * sum(block.weight for block in was[old_at:])


def is_own_task(was: Sequence[Block], now: Sequence[Block]) -> bool:
    """Whether the first difference is all that sets two last turns apart, and so is what each of them asks."""
    old, new = was[0], now[0]
    if old.data is None or new.data is None or is_renamed(old, new):
        return False
    if was[-1].digest != now[-1].digest and (len(was) > 1 or len(now) > 1):
        return False
    if holds_hashes(old):
        return True  # Hashes cannot show a clock, and a false alarm costs more than one unseen.
    texts = text_of(old), text_of(new)
    start, old_end, new_end = changed_span(*texts)
    if len(was) != len(now):
        return not any(volatile_kind(text) for text in texts if len(text) <= _SMALL)
    if start == len(texts[0]) or old_end - start > _SMALL:
        return False  # The text has only grown, or something else varies further on.
    kind = classify(*texts)
    return kind == "edited" or (kind == "identifier" and min(old_end, new_end) - start < _SHORTEST_ID)


def _first_long(blocks: Sequence[Block]) -> int | None:
    return next((at for at, block in enumerate(blocks[:_FIRST_BLOCKS]) if block.weight > _SMALL), None)


def _run_after_change(old: Block, new: Block) -> tuple[float, bool]:
    """The bytes of the old block that the new one repeats round one small change, and if they reach its end."""
    if old.data is None or new.data is None:
        return 0, False
    if holds_hashes(old):
        alike = new.weight > old.weight - _SMALL and block_likeness(old, new) >= NEARLY_ALL
        return (old.weight, True) if alike else (0, False)
    head = shared_length(old.data, new.data)
    resumes = head + _SMALL
    if resumes + PROBE > len(old.data):
        is_text = old.weight == len(old.data)
        return (old.weight, True) if is_text or is_renamed(old, new) else (0, False)
    found = new.data.find(old.data[resumes : resumes + PROBE], head, resumes + _SMALL + PROBE)
    end = resumes + shared_length(old.data[resumes:], new.data[found:]) if found >= 0 else 0
    reaches_the_end = end + _SMALL >= len(old.data)
    if reaches_the_end or (not _part_at_a_letter(old, new, head) and _is_respelled(old, new)):
        return old.weight, True
    return end, False


def is_renamed(old: Block, new: Block) -> bool:
    """Whether two blocks hold the same text or file, under another title."""
    if old.kind != new.kind or old.kind == "text":
        return False
    files = files_in(old), files_in(new)
    return files[0] == files[1] and (bool(files[0]) or text_of(old) == text_of(new))


def _part_at_a_letter(old: Block, new: Block, at: int) -> bool:
    """Whether two long texts, equal up to `at`, differ there in an ASCII letter or digit, as no respelling does."""
    was, now = old.data or b"", new.data or b""
    before = was[max(0, at - MARGIN) : at]
    is_plain = before.isascii() and not before.endswith(b"\\") and b"\\u" not in before
    are_letters = is_plain and was[at : at + 1].isalnum() and now[at : at + 1].isalnum()
    return are_letters and all(is_long_text(block) and is_bare_text(block) for block in (old, new))


def _is_respelled(old: Block, new: Block) -> bool:
    """The same text throughout, in other spacing or Unicode form."""
    if old.data is None or new.data is None or old.kind != new.kind:
        return False
    if are_strangers(old, new):
        return False
    texts = text_of(old), text_of(new)
    return bool(respelling(*texts, changed_span(*texts))) and block_likeness(old, new) >= NEARLY_ALL
