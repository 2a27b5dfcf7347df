"""How a request relates to an earlier one."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.diff.likeness import MOSTLY, NEARLY_ALL, SUBSTANTIAL, resent_share
from cachetop.domain.matching.agents import is_side_call, is_subagent
from cachetop.domain.matching.entries import cached_end_of, deepest_entry, has_fixed_head
from cachetop.domain.matching.index import scope_of
from cachetop.domain.matching.repeats import Repeat, preamble_likeness, repeated_messages, text_before_question
from cachetop.domain.matching.small_changes import resumes_after_a_small_change
from cachetop.domain.prompts.prompt import Prompt, shared_blocks, shared_ends
from cachetop.domain.prompts.rules import CacheRules


class Baseline(Struct, kw_only=True, gc=False):
    """An earlier request, and how much of it this one sends again."""

    call: Call
    prompt: Prompt
    relation: Literal["extends", "shares", "changed"]
    """The earlier prompt is a prefix of this one, or they share a head, or a cached part comes again changed."""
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
        """Whether all of the earlier request's messages are sent again unchanged."""
        return self.equal_turns == len(self.prompt.blocks) - self.prompt.messages_start

    @property
    def readable_end(self) -> int:
        """The end of that entry, counted in this prompt's blocks."""
        if not self.entry_end:
            return 0
        return self.new_end - (self.old_end - self.entry_end) if self.relation == "changed" else self.entry_end


def relate(call: Call, new: Prompt, earlier: Call, old: Prompt, rules: CacheRules) -> Baseline | None:
    """How a request relates to an earlier one. None where the two are strangers."""
    if call.details.reshaped != earlier.details.reshaped:
        return None
    shared = shared_blocks(old.digests, new.digests)
    baseline = Baseline(call=earlier, prompt=old, relation="shares", shared=shared, old_end=shared, new_end=shared)
    baseline.same_cache = _share_a_cache(call, earlier)
    cached_end = cached_end_of(earlier, old, rules)
    if shared == len(old.blocks):
        baseline.relation, baseline.continues = "extends", new.has_a_reply()
        baseline.equal_turns = shared - old.messages_start
    elif not _place_changed(call, baseline, new, cached_end, rules):
        return None
    if not baseline.same_cache and not baseline.continues and not _moved_scope(call, baseline):
        return None
    baseline.entry_end = deepest_entry(old, min(baseline.old_end, cached_end), rules)
    if baseline.relation == "changed" and baseline.entry_end <= shared:
        baseline.entry_end = baseline.old_end  # The change lies within an entry that goes on past the repeat.
    return baseline if baseline.new_end or baseline.shared_text else None


def as_changed(new: Prompt, earlier: Call, old: Prompt) -> Baseline:
    """For two requests that must be compared, though they may be strangers: one is the other, changed."""
    shared, end = shared_blocks(old.digests, new.digests), len(old.blocks)
    return Baseline(
        call=earlier, prompt=old, relation="changed", shared=shared, old_end=end, new_end=len(new.blocks), entry_end=end
    )


def as_next_turn(call: Call, new: Prompt, earlier: Call, old: Prompt, rules: CacheRules) -> Baseline | None:
    """For a call and the one before it in a named thread: however unlike their bytes, one is the other, changed.

    None where it has no more turns, as after a rewind or a summary, or where it is a side call.
    """
    was, now = (prompt.turn_ends(len(prompt.blocks)) for prompt in (old, new))
    is_one_kind = call.details.reshaped == earlier.details.reshaped and bool(old.tools) == bool(new.tools)
    if len(now) <= len(was) or not is_one_kind:
        return None
    baseline, same_cache = as_changed(new, earlier, old), _share_a_cache(call, earlier)
    cached_end = cached_end_of(earlier, old, rules)
    turn_end = now[-1 - len(was)]
    if not cached_end or (same_cache and (baseline.shared >= cached_end or is_side_call(old, new, turn_end))):
        return None
    return replace(baseline, new_end=turn_end, entry_end=cached_end, continues=True, same_cache=same_cache)


def _share_a_cache(call: Call, earlier: Call) -> bool:
    return earlier.model == call.model and scope_of(earlier) == scope_of(call)


def _moved_scope(call: Call, baseline: Baseline) -> bool:
    """One caller's prefix, in another workspace or under another cache key. A salt is deliberate."""
    earlier = baseline.call
    same_caller = (earlier.model, earlier.service, earlier.tenant) == (call.model, call.service, call.tenant)
    return same_caller and baseline.relation != "changed" and scope_of(earlier)[1] == scope_of(call)[1]


def _place_changed(call: Call, baseline: Baseline, new: Prompt, cached_end: int, rules: CacheRules) -> bool:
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
        if is_side_call(old, new, repeat.new_end) or call.details.side_call != baseline.call.details.side_call:
            return _shares_an_entry(old, shared)
        changed = True
    else:
        baseline.likeness = preamble_likeness(old, new)
        if baseline.likeness < MOSTLY or is_subagent(call, new, baseline.call, old):
            return _shares_an_entry(old, shared)
        changed = shared < max(old.system_start, new.system_start) or _mostly_resent(old, new, shared, repeat, rules)
    if changed and shared < cached_end:
        baseline.relation, baseline.continues = "changed", repeat.continues
        baseline.old_end, baseline.new_end = repeat.old_end, repeat.new_end
    return True


def _shares_an_entry(old: Prompt, shared: int) -> bool:
    return shared > old.system_start or any(breakpoint.end <= shared for breakpoint in old.breakpoints)


def _mostly_resent(old: Prompt, new: Prompt, start: int, repeat: Repeat, rules: CacheRules) -> bool:
    """Whether a system prompt comes again after its change. Retrieved passages after a fixed head do not."""
    was, now = old.blocks[start : repeat.old_end], new.blocks[start : repeat.new_end]
    if old.weight(start, repeat.old_end) < SUBSTANTIAL:
        return True
    if len(was) == len(now) and was[0].weight >= SUBSTANTIAL and has_fixed_head(old, new, start, rules):
        unchanged_ends = sum(shared_ends(was[0].data or b"", now[0].data or b""))
        return unchanged_ends > NEARLY_ALL * was[0].weight or resumes_after_a_small_change(was, now)
    return resent_share(was, now) >= MOSTLY
