"""What one request sends again of another: a preamble, later turns after an edit, or a long document."""

from collections.abc import Sequence
from itertools import product, takewhile

from msgspec import Struct

from cachetop.domain.diff.likeness import MOSTLY, NEARLY_ALL, STOCK_PHRASE, SUBSTANTIAL, block_likeness, resent_share
from cachetop.domain.diff.spans import changed_span, classify
from cachetop.domain.matching.entries import entry_ends, may_end_one_entry
from cachetop.domain.matching.landmarks import are_strangers
from cachetop.domain.matching.small_changes import PROBE, is_own_task, is_renamed, resumes_after_a_small_change
from cachetop.domain.prompts.blocks import holds_media, text_of, tool_names
from cachetop.domain.prompts.prompt import Block, Prompt, shared_blocks, shared_length
from cachetop.domain.prompts.rules import CacheRules

_SAMPLED_AT = 4
"""Texts that share their first half agree at a quarter of their bytes, in any script. Looking there saves decoding."""
_LAST_BLOCKS = 4
"""The user's last blocks in each of two requests, among which the old question is looked for, each against each."""


class Repeat(Struct, frozen=True):
    """The earlier request's messages that are sent again."""

    old_end: int
    new_end: int
    continues: bool
    equal: int
    """Leading blocks of the two conversations that are the same."""
    edited: bool = False


def preamble_likeness(old: Prompt, new: Prompt) -> float:
    """How alike two preambles are, from 0 to 1, once order, times and ids are discounted. 0 where both parts differ."""
    system = resent_share(old.system, new.system)
    if _are_the_same_tools(old.tools, new.tools):
        return system
    tools = resent_share(old.tools, new.tools)
    if system >= NEARLY_ALL and _is_the_same_text(old.system, new.system):
        substantial = sum(block.weight for block in old.system) >= SUBSTANTIAL
        return max(tools, MOSTLY) if substantial else tools
    is_a_small_edit = min(tools, system) >= NEARLY_ALL and tool_names(old.tools) == tool_names(new.tools)
    return system if is_a_small_edit else 0.0


def _are_the_same_tools(old: Sequence[Block], new: Sequence[Block]) -> bool:
    """Whatever their order, or that of their keys, which leaves each tool its name and its size."""
    if set(_digests(old)) == set(_digests(new)):
        return True
    return sorted(tool.weight for tool in old) == sorted(tool.weight for tool in new) and tool_names(old) == tool_names(
        new
    )


def _is_the_same_text(old: Sequence[Block], new: Sequence[Block]) -> bool:
    if set(_digests(old)) == set(_digests(new)):
        return True
    texts = ("\n".join(map(text_of, side)) for side in (old, new))
    return classify(*texts) in ("timestamp", "identifier", "reordered")


def _digests(blocks: Sequence[Block]) -> list[bytes]:
    return [block.digest for block in blocks]


def holds_a_reply(blocks: Sequence[Block]) -> bool:
    """Whether the model has spoken in these blocks."""
    return any(block.role == "assistant" for block in blocks)


def text_before_question(old: Prompt, new: Prompt, shared: int) -> int:
    """The bytes that two last blocks share, where one long text is followed by different questions."""
    if not len(old.blocks) == len(new.blocks) == shared + 1 or old.blocks[shared].weight < SUBSTANTIAL:
        return 0
    data, other = old.blocks[shared].data or b"", new.blocks[shared].data or b""
    sample = slice(at := len(data) // _SAMPLED_AT, at + PROBE)
    if data[sample] != other[sample]:
        return 0
    was, now = text_of(old.blocks[shared]), text_of(new.blocks[shared])
    start, old_end, _ = changed_span(was, now)
    # A stock phrase, such as "Answer briefly", may follow the question.
    varies_at_end = len(was) * MOSTLY < start < len(was) and len(was) - old_end <= STOCK_PHRASE
    return shared_length(was.encode(), now.encode()) if varies_at_end else 0


def repeated_messages(old: Prompt, new: Prompt, rules: CacheRules) -> Repeat:
    """The messages that are sent again. After an edit the later turns come too; after a branch they do not."""
    equal = shared_blocks(
        old.prefix(len(old.blocks), old.messages_start), new.prefix(len(new.blocks), new.messages_start)
    )
    old_at, new_at = old.messages_start + equal, new.messages_start + equal
    was, now = old.blocks[old_at:], new.blocks[new_at:]
    if not was:
        return Repeat(old_at, new_at, bool(equal) and new.has_a_reply(), equal)
    branch = Repeat(old_at, new_at, new.has_a_reply(new_at), equal)

    def edit(length: int) -> Repeat:
        return Repeat(len(old.blocks), new_at + length, True, equal, edited=True)

    if not now:
        return branch
    if holds_media(was[0]) and was[0].weight >= SUBSTANTIAL and is_renamed(was[0], now[0]):
        # Whatever follows it, a file under a new name is paid for again.
        kept = 1 + shared_blocks(old.prefix(len(old.blocks), old_at + 1), new.prefix(len(new.blocks), new_at + 1))
        if kept < len(was):
            branch = Repeat(old_at + kept, new_at + kept, branch.continues, equal, edited=True)
    if holds_a_reply(was):
        if _rewritten_in_place(was, now, known=equal > 0):
            return edit(len(was))
        if not _later_turns_resent(was, now, known=equal > 0):
            return branch
        places = {block.digest: index for index, block in enumerate(now)}
        last_turn = (new.turn_ends(1) or [len(new.blocks)])[0]
        return edit(max(0, places.get(was[-1].digest, last_turn - new_at - 1)) + 1)
    # What differs lies in the earlier request's last turn.
    turn = now[: next((index for index, block in enumerate(now) if block.role == "assistant"), len(now))]
    if len(turn) < len(now) and (_same_turn(was, turn, known=branch.continues) if turn else equal):
        return edit(len(turn))
    return _repeated_document(old, was, turn, branch, rules)


def _rewritten_in_place(was: Sequence[Block], now: Sequence[Block], *, known: bool) -> bool:
    """The same turns in the same places, many of them touched: results cleared, ids renewed, text reformatted."""
    pairs = list(zip(was, now, strict=False))
    if len(now) <= len(was) or any((old.role, old.kind) != (new.role, new.kind) for old, new in pairs):
        return False
    if known and any(old.digest == new.digest and old.kind == "tool_use" for old, new in pairs[1:]):
        return True
    ends = pairs[-1:] if known else (pairs[0], pairs[-1])
    return was[-1].weight > STOCK_PHRASE and all(block_likeness(*pair) >= MOSTLY for pair in ends)


def _later_turns_resent(was: Sequence[Block], now: Sequence[Block], *, known: bool) -> bool:
    """Whether the turns after the first difference come again. `known` says that the two open alike."""
    digests = set(_digests(now))
    again = [block for block in was[1:] if block.digest in digests]
    asked_again = sum(block.role != "assistant" for block in again)
    if was[-1].digest not in digests:
        is_resent = bool(asked_again) and holds_a_reply(again) and resent_share(was, now) >= MOSTLY
        return is_resent and not _are_chosen_examples(was, now)
    if block_likeness(was[0], now[0]) >= MOSTLY:
        return True
    weights = {block.digest: block.weight for block in again}
    if sum(weights.values()) <= STOCK_PHRASE:
        return False
    # One block alone may be the closing note that every request has, so it needs another sign.
    has_slid = now[0].digest in weights
    return known or has_slid or asked_again > 1 or holds_a_reply(again) or resent_share(was, now) >= MOSTLY


def _are_chosen_examples(was: Sequence[Block], now: Sequence[Block]) -> bool:
    """Whether the turns in common are examples picked for each question: the old question has become no history."""
    if len(now) > len(was) or any(block.kind == "tool_use" for block in was):
        return False
    open_with_a_line = max(was[0].weight, now[0].weight) <= STOCK_PHRASE
    if open_with_a_line and _digests(was[1:-1]) == _digests(now[1:-1]):
        return False  # The examples are fixed, and that line is what changes.
    asked = list(takewhile(lambda block: block.role != "assistant", reversed(was)))
    later = [block for block in now[:-1] if block.role != "assistant"][-_LAST_BLOCKS:]
    pairs = [(was[0], now[0]), *product(asked[-_LAST_BLOCKS:], later)]
    return all(max(block_likeness(old, new), block_likeness(new, old)) < MOSTLY for old, new in pairs)


def _same_turn(was: Sequence[Block], now: Sequence[Block], *, known: bool) -> bool:
    """Whether history now holds a reworded form of the turn, with a part added or stripped."""
    if known and was[0].kind == now[0].kind == "tool_result":
        return True  # Both answer the same call.
    if was[-1].digest in _digests(now):
        # Siblings close alike, and each has a task of its own before that.
        kept = len({*_digests(was)} & {*_digests(now)})
        return known or kept == min(len(was), len(now)) or not is_own_task(was, now)
    if known and max(resent_share(was, now), resent_share(now, was)) >= MOSTLY:
        return True
    # In a first turn, only the question itself tells two conversations apart.
    return max(block_likeness(was[-1], now[-1]), block_likeness(now[-1], was[-1])) >= NEARLY_ALL


def _repeated_document(
    old: Prompt, was: Sequence[Block], now: Sequence[Block], branch: Repeat, rules: CacheRules
) -> Repeat:
    """A long text that is sent again after a small change, and was cached on its own."""
    if branch.edited or not now or sum(block.weight for block in was) < SUBSTANTIAL:
        return branch
    if len(was) == len(now) == 1 and are_strangers(was[0], now[0]):
        return branch
    for end in [end - branch.old_end for end in reversed(entry_ends(old, rules)) if end > branch.old_end]:
        kept = max(1, len(now) - (len(was) - end))
        if not resumes_after_a_small_change(was[:end], now[:kept]) or is_own_task(was, now):
            continue
        closes_alike = may_end_one_entry(was[end - 1], now[kept - 1], rules)
        if closes_alike and sum(block.weight for block in was[:end]) >= SUBSTANTIAL:
            return Repeat(branch.old_end + end, branch.new_end + kept, branch.continues, branch.equal, edited=True)
    return branch
