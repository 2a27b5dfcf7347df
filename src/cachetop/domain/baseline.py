"""How a request relates to an earlier one, and which earlier one it is judged against."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from cachetop.domain.blocks import text_of, tool_name
from cachetop.domain.index import scope_of
from cachetop.domain.likeness import block_likeness, resent_share, resent_weight
from cachetop.domain.prompt import Block, Prompt, shared_blocks, shared_length
from cachetop.domain.records import Call
from cachetop.domain.rules import CacheRules
from cachetop.domain.spans import changed_span

_MOSTLY = 0.5
_NEARLY_ALL = 0.9
_SUBSTANTIAL = 1000
"""Bytes. Less than this is shared by strangers: a greeting, or "You are a helpful assistant"."""
_STOCK_PHRASES = 200
_LONGEST_TRAILER = 200
"""Characters of fixed text that may follow a varying question in the same block."""


class Baseline(Struct, kw_only=True, gc=False):
    call: Call
    prompt: Prompt
    relation: Literal["extends", "shares", "changed"]
    shared: int
    """Leading blocks that are equal."""
    old_end: int
    """Where the part that is sent again ends, in the earlier prompt and in this one."""
    new_end: int
    entry_end: int = 0
    """Where the earlier prompt's deepest entry within that part ends."""
    continues: bool = False
    """The same conversation, not merely the same preamble."""
    same_cache: bool = True
    """The same model and scope."""
    likeness: float = 1.0
    shared_text: int = 0
    """Bytes shared at the head of the first block that differs, where a question ends that block."""

    @property
    def readable_end(self) -> int:
        """The end of that entry, counted in this prompt's blocks."""
        if not self.entry_end:
            return 0
        return self.new_end - (self.old_end - self.entry_end) if self.relation == "changed" else self.entry_end


class _Repeat(Struct, frozen=True):
    """The earlier request's messages that are sent again."""

    old_end: int
    new_end: int
    continues: bool
    edited: bool = False


def relate(call: Call, new: Prompt, earlier: Call, old: Prompt, rules: CacheRules) -> Baseline | None:
    """None where the two are strangers."""
    shared = shared_blocks(old.digests, new.digests)
    baseline = Baseline(call=earlier, prompt=old, relation="shares", shared=shared, old_end=shared, new_end=shared)
    baseline.same_cache = earlier.model == call.model and scope_of(earlier) == scope_of(call)
    cached_end = cached_end_of(earlier, old, rules)
    if shared == len(old.blocks):
        baseline.relation, baseline.continues = "extends", _holds_a_reply(new.blocks[new.messages_start :])
    elif not _place_changed(baseline, new, cached_end, rules):
        return None
    if not baseline.same_cache and not baseline.continues and not _moved_scope(call, baseline):
        return None
    if rules.marked:
        ends = [marker.end for marker in old.markers if marker.end <= min(baseline.old_end, cached_end)]
        baseline.entry_end = ends[-1] if ends else 0
    if not rules.marked or (baseline.relation == "changed" and baseline.entry_end <= shared):
        baseline.entry_end = baseline.old_end
    return baseline if baseline.new_end or baseline.shared_text else None


def cached_end_of(call: Call, prompt: Prompt, rules: CacheRules) -> int:
    """How many of a request's blocks it left in the cache."""
    if not rules.marked:
        return len(prompt.blocks)
    return prompt.marked_end if call.usage and call.usage.cached else 0


def best(call: Call, baselines: Sequence[Baseline]) -> Baseline:
    """The most readable blocks, then the closest likeness, then the newest."""
    exact_end = max((each.shared for each in baselines if each.relation != "changed" and each.same_cache), default=0)
    # Once a variant has been sent, its other variants explain nothing.
    fair = [each for each in baselines if each.relation != "changed" or each.new_end > exact_end]
    # Nor does a conversation that parts from this one before a turn that this one extends.
    extended = max((each.shared for each in baselines if each.relation == "extends"), default=0)
    fair = [
        each for each in fair if each.relation != "changed" or not each.prompt.messages_start <= each.shared < extended
    ]
    return max(
        fair,
        key=lambda each: (
            each.readable_end, each.new_end, each.same_cache, each.relation == "extends",
            round(each.likeness, 1), each.call.service == call.service, each.call.order,
        ),
    )  # fmt: skip


def _moved_scope(call: Call, baseline: Baseline) -> bool:
    """One caller's prefix, in another workspace or under another cache key. A salt is deliberate."""
    earlier = baseline.call
    same_caller = (earlier.model, earlier.service, earlier.tenant) == (call.model, call.service, call.tenant)
    return same_caller and baseline.relation != "changed" and scope_of(earlier)[1] == scope_of(call)[1]


def _place_changed(baseline: Baseline, new: Prompt, cached_end: int, rules: CacheRules) -> bool:
    """Fills in how two prompts that part somewhere relate. False if they do not."""
    old, shared = baseline.prompt, baseline.shared
    same_preamble = shared >= old.messages_start == new.messages_start
    if same_preamble and (text := _text_before_question(old, new, shared)):
        baseline.shared_text = text
        return True
    repeat = _repeated_messages(old, new, rules)
    if same_preamble:
        changed = repeat.edited
    elif repeat.continues or old.weight(old.messages_start, repeat.old_end) > max(old.weight() / 2, _SUBSTANTIAL):
        changed = True
    else:
        baseline.likeness = _preamble_likeness(old, new)
        if baseline.likeness < _MOSTLY:
            return shared > old.system_start or any(marker.end <= shared for marker in old.markers)
        # Fresh material after a fixed head, such as retrieved passages, repeats nothing.
        changed = shared < max(old.system_start, new.system_start) or _mostly_resent(old, new, shared, repeat)
    if changed and shared < cached_end:
        baseline.relation, baseline.continues = "changed", repeat.continues
        baseline.old_end, baseline.new_end = repeat.old_end, repeat.new_end
    return True


def _mostly_resent(old: Prompt, new: Prompt, start: int, repeat: _Repeat) -> bool:
    was, now = old.blocks[start : repeat.old_end], new.blocks[start : repeat.new_end]
    brief = sum(block.weight for block in was) < _SUBSTANTIAL
    return brief or resent_share(was, now) >= _MOSTLY


def _preamble_likeness(old: Prompt, new: Prompt) -> float:
    """Either the tools or a part of the system prompt may differ. Both make another agent."""
    old_tools, new_tools = old.blocks[: old.system_start], new.blocks[: new.system_start]
    old_system = old.blocks[old.system_start : old.messages_start]
    new_system = new.blocks[new.system_start : new.messages_start]
    system = resent_share(old_system, new_system)
    if _digests(old_tools) == _digests(new_tools):
        return system
    tools = resent_share(old_tools, new_tools)
    if _digests(old_system) == _digests(new_system):
        substantial = sum(block.weight for block in old_system) >= _SUBSTANTIAL
        return max(tools, _MOSTLY) if substantial else tools
    same_names = list(map(tool_name, old_tools)) == list(map(tool_name, new_tools))
    return system if same_names and min(tools, system) >= _NEARLY_ALL else 0.0


def _digests(blocks: Sequence[Block]) -> list[bytes]:
    return [block.digest for block in blocks]


def _holds_a_reply(blocks: Sequence[Block]) -> bool:
    return any(block.role == "assistant" for block in blocks)


def _text_before_question(old: Prompt, new: Prompt, shared: int) -> int:
    """The bytes that two last blocks share, where one long text is followed by different questions."""
    if not len(old.blocks) == len(new.blocks) == shared + 1 or old.blocks[shared].weight < _SUBSTANTIAL:
        return 0
    was, now = text_of(old.blocks[shared]), text_of(new.blocks[shared])
    start, old_end, _ = changed_span(was, now)
    varies_at_end = len(was) / 2 < start < len(was) and len(was) - old_end <= _LONGEST_TRAILER
    return shared_length(was.encode(), now.encode()) if varies_at_end else 0


def _repeated_messages(old: Prompt, new: Prompt, rules: CacheRules) -> _Repeat:
    """An edit sends the later turns again. A branch does not, and repeats only the turns before it."""
    equal = shared_blocks(
        old.prefix(len(old.blocks), old.messages_start), new.prefix(len(new.blocks), new.messages_start)
    )
    old_at, new_at = old.messages_start + equal, new.messages_start + equal
    was, now = old.blocks[old_at:], new.blocks[new_at:]
    if not was:
        return _Repeat(old_at, new_at, bool(equal) and _holds_a_reply(new.blocks[new.messages_start :]))
    branch = _Repeat(old_at, new_at, _holds_a_reply(new.blocks[new.messages_start : new_at]))
    if not now:
        return branch
    places = {block.digest: index for index, block in enumerate(now)}
    if _holds_a_reply(was):
        if not _later_turns_resent(was, now, known=equal > 0):
            return branch
        ends_again = places.get(was[-1].digest, (new.turn_ends(1) or [len(new.blocks)])[0] - new_at - 1)
        return _Repeat(len(old.blocks), new_at + max(ends_again, 0) + 1, True, edited=True)
    # What differs lies in the earlier request's last turn.
    turn = now[: next((index for index, block in enumerate(now) if block.role == "assistant"), len(now))]
    if len(turn) < len(now) and _same_turn(was, turn, known=branch.continues):
        return _Repeat(len(old.blocks), new_at + len(turn), True, edited=True)
    return _repeated_document(old, was, turn, branch, rules)


def _later_turns_resent(was: Sequence[Block], now: Sequence[Block], *, known: bool) -> bool:
    """`known` says that the two open alike. Stock phrases ("Done.", "continue") alone are no evidence."""
    digests = set(_digests(now))
    again = [block for block in was[1:] if block.digest in digests]
    asked_again = sum(block.role != "assistant" for block in again)
    if was[-1].digest not in digests:
        return bool(asked_again) and _holds_a_reply(again) and resent_share(was, now) >= _MOSTLY
    if block_likeness(was[0], now[0]) >= _MOSTLY or len({block.digest for block in again}) > 3:
        return True
    slid = now[0].digest in _digests(again)
    return sum(block.weight for block in set(again)) > _STOCK_PHRASES and (
        known or slid or asked_again > 1 or _holds_a_reply(again) or resent_share(was, now) >= _MOSTLY
    )


def _same_turn(was: Sequence[Block], now: Sequence[Block], *, known: bool) -> bool:
    """Whether history now holds a reworded form of the turn, with a part added or stripped."""
    if was[-1].digest in _digests(now) or (known and max(resent_share(was, now), resent_share(now, was)) >= _MOSTLY):
        return True
    # In a first turn, only the question itself tells two conversations apart.
    return bool(now) and max(block_likeness(was[-1], now[-1]), block_likeness(now[-1], was[-1])) >= _NEARLY_ALL


def _repeated_document(
    old: Prompt, was: Sequence[Block], now: Sequence[Block], branch: _Repeat, rules: CacheRules
) -> _Repeat:
    """A long text that is sent again after something that differs, and was cached on its own."""
    ends = [marker.end - branch.old_end for marker in old.markers] if rules.marked else [len(was)]
    for end in sorted((end for end in ends if 0 < end <= len(was)), reverse=True):
        kept = max(1, len(now) - (len(was) - end))
        resent = resent_weight(was[:end], now[:kept])
        closes_alike = not rules.marked or (now and block_likeness(was[end - 1], now[kept - 1]) >= _MOSTLY)
        if closes_alike and resent >= max(_SUBSTANTIAL, sum(block.weight for block in was[:end]) * _MOSTLY):
            return _Repeat(branch.old_end + end, branch.new_end + kept, branch.continues, edited=True)
    return branch
