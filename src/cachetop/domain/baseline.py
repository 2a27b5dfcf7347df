"""How a request relates to an earlier one, and which earlier one it is judged against."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from cachetop.domain.index import scope_of
from cachetop.domain.likeness import resent_share
from cachetop.domain.prompt import Prompt, shared_blocks
from cachetop.domain.records import Call
from cachetop.domain.repeats import (
    MOSTLY,
    SUBSTANTIAL,
    Repeat,
    holds_a_reply,
    preamble_likeness,
    repeated_messages,
    text_before_question,
)
from cachetop.domain.rules import CacheRules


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
    equal_turns: int = 0
    """Leading blocks of the two conversations that are equal, whatever their preambles."""
    edited: bool = False
    """Its messages are sent again with a change."""
    likeness: float = 1.0
    shared_text: int = 0
    """Bytes shared at the head of the first block that differs, where a question ends that block."""

    @property
    def is_repeated_whole(self) -> bool:
        return self.equal_turns == len(self.prompt.blocks) - self.prompt.messages_start

    @property
    def readable_end(self) -> int:
        """The end of that entry, counted in this prompt's blocks."""
        if not self.entry_end:
            return 0
        return self.new_end - (self.old_end - self.entry_end) if self.relation == "changed" else self.entry_end


def relate(call: Call, new: Prompt, earlier: Call, old: Prompt, rules: CacheRules) -> Baseline | None:
    """None where the two are strangers."""
    shared = shared_blocks(old.digests, new.digests)
    baseline = Baseline(call=earlier, prompt=old, relation="shares", shared=shared, old_end=shared, new_end=shared)
    baseline.same_cache = earlier.model == call.model and scope_of(earlier) == scope_of(call)
    cached_end = cached_end_of(earlier, old, rules)
    if shared == len(old.blocks):
        baseline.relation, baseline.continues = "extends", holds_a_reply(new.blocks[new.messages_start :])
        baseline.equal_turns = shared - old.messages_start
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
    # Nor does a conversation that parts from this one before the end of a turn that this one repeats.
    repeated = max((each.equal_turns for each in baselines if each.is_repeated_whole), default=0)
    fair = [each for each in fair if not (each.relation == "changed" and each.edited and each.equal_turns < repeated)]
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
    if same_preamble and (text := text_before_question(old, new, shared)):
        baseline.shared_text = text
        return True
    repeat = repeated_messages(old, new, rules)
    baseline.equal_turns, baseline.edited = repeat.equal, repeat.edited
    if same_preamble:
        changed = repeat.edited
    elif repeat.continues:
        changed = True
    else:
        baseline.likeness = preamble_likeness(old, new)
        if baseline.likeness < MOSTLY:
            return shared > old.system_start or any(marker.end <= shared for marker in old.markers)
        # Fresh material after a fixed head, such as retrieved passages, repeats nothing.
        changed = shared < max(old.system_start, new.system_start) or _mostly_resent(old, new, shared, repeat)
    if changed and shared < cached_end:
        baseline.relation, baseline.continues = "changed", repeat.continues
        baseline.old_end, baseline.new_end = repeat.old_end, repeat.new_end
    return True


def _mostly_resent(old: Prompt, new: Prompt, start: int, repeat: Repeat) -> bool:
    was, now = old.blocks[start : repeat.old_end], new.blocks[start : repeat.new_end]
    brief = sum(block.weight for block in was) < SUBSTANTIAL
    return brief or resent_share(was, now) >= MOSTLY
