"""Where a prompt leaves entries. This is all that matching needs to know of the two kinds of cache."""

from collections.abc import Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.diff.likeness import MOSTLY, SUBSTANTIAL, block_likeness
from cachetop.domain.prompts.prompt import Block, Prompt, shared_weight
from cachetop.domain.prompts.rules import CacheRules


def entry_ends(prompt: Prompt, rules: CacheRules) -> Sequence[int]:
    """The prefixes that a prompt asks to have cached, in blocks: those that it marks, or else the whole of it."""
    return [breakpoint.end for breakpoint in prompt.breakpoints] if rules.marked else [len(prompt.blocks)]


def cached_end_of(call: Call, prompt: Prompt, rules: CacheRules) -> int:
    """How many of a request's blocks it left in the cache."""
    if not rules.marked:
        return len(prompt.blocks)
    return prompt.marked_end if call.usage and call.usage.cached else 0


def deepest_entry(prompt: Prompt, limit: int, rules: CacheRules) -> int:
    """The most that can be read of a prompt's first `limit` blocks, once they are cached."""
    if not rules.marked:
        return limit
    return max([0, *[breakpoint.end for breakpoint in prompt.breakpoints if breakpoint.end <= limit]])


def has_fixed_head(old: Prompt, new: Prompt, shared: int, rules: CacheRules) -> bool:
    """Whether two system prompts open with a part that is cached on its own."""
    if rules.marked:
        return deepest_entry(old, shared, rules) > old.system_start
    return shared_weight(old, new) - old.weight(0, old.system_start) >= SUBSTANTIAL


def may_end_one_entry(old: Block, new: Block, rules: CacheRules) -> bool:
    """A marked entry is read whole or not at all, so its last block has to come again too."""
    return not rules.marked or block_likeness(old, new) >= MOSTLY
