"""Recognises retrieved passages by the requests round them, where two requests alone look like a repeat."""

from collections.abc import Sequence

from cachetop.domain.diff.likeness import NEARLY_ALL, block_likeness
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.blocks import holds_hashes
from cachetop.domain.prompts.prompt import Block, Prompt

_SHORTEST_PASSAGE = 200
"""Bytes."""
_SOME = 0.1
"""The share of a block from which another has some of its passages."""


def is_drawn_from_a_pool(prompt: Prompt, end: int, related: Sequence[Baseline]) -> bool:
    """Whether another request holds passages from a prompt's first `end` blocks, in another choice or order."""
    return any(
        _overlap(each.prompt.blocks[each.shared :], prompt.blocks[each.shared : end])
        for each in related
        if prompt.system_start < each.shared < min(end, len(each.prompt.blocks))
    )


def _overlap(other: Sequence[Block], own: Sequence[Block]) -> bool:
    if own[0].weight < _SHORTEST_PASSAGE:
        return False
    places = {block.digest: at for at, block in enumerate(other)}
    moved = any(places.get(block.digest, at) != at for at, block in enumerate(own) if block.weight >= _SHORTEST_PASSAGE)
    return moved or _SOME < block_likeness(other[0], own[0]) < NEARLY_ALL


def may_be_reordered_passages(prompt: Prompt, baseline: Baseline, related: Sequence[Baseline]) -> bool:
    """Hashes show which sentences a block holds and not their order, so the same passages look like a small edit."""
    if not differs_in_hashes_after_a_head(prompt, baseline) or prompt.turn_ends(1):
        return False
    return is_drawn_from_a_pool(prompt, baseline.shared + 1, related)


def differs_in_hashes_after_a_head(prompt: Prompt, baseline: Baseline) -> bool:
    """Whether the first changed block is hashed, and follows some of the system prompt."""
    at = baseline.shared
    return (
        baseline.relation == "changed"
        and prompt.system_start < at < len(prompt.blocks)
        and holds_hashes(prompt.blocks[at])
    )
