"""Recognises retrieved passages by the requests round them, where two requests alone look like a repeat."""

from collections.abc import Sequence

from cachetop.domain.diff.likeness import NEARLY_ALL, STOCK_PHRASE, block_likeness
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.blocks import holds_hashes
from cachetop.domain.prompts.prompt import Block, Prompt

_SOME = 0.1
"""Two blocks with more than this share in common hold some of the same passages. Less may be a shared heading."""
_PEERS_OF_A_HABIT = 2
"""Earlier requests with the same repeat, the baseline included. Retrieval may match one by chance, but seldom two."""
_BEFORE_A_QUESTION = 10
"""What follows a repeat is a mere question where the repeat is over this many times as long."""
_BEFORE_OTHER_MATERIAL = 4
"""A repeat this many times as long as what follows it is too much of the request to be there by chance."""
_LONGER_THAN_THE_HEAD = 2
"""Where more than a question follows, a repeat under this many times the cached head may be a mere opening."""


def is_chance_overlap(
    prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], *, head: int, repeat: int, rest: int
) -> bool:
    """Whether what two requests share past a cached head is a mere opening or the same passages, and no document.

    `head`, `repeat` and `rest` are the tokens of the prompt's three parts.
    """
    end, text = baseline.shared, baseline.shared_text
    peers = sum(other.shared == end and other.shared_text >= text * NEARLY_ALL for other in related)
    is_habit = peers >= _PEERS_OF_A_HABIT
    if not is_habit and _is_drawn_from_a_pool(prompt, end + bool(text), related):
        return True
    ends_in_a_question = repeat > rest * _BEFORE_A_QUESTION
    has_grown = len(prompt.blocks) > len(baseline.prompt.blocks)
    if (ends_in_a_question or has_grown) and _drops_a_last_question(baseline):
        return False
    if ends_in_a_question:
        return repeat < head
    is_meant = is_habit or repeat >= rest * _BEFORE_OTHER_MATERIAL
    return not is_meant or repeat < head * _LONGER_THAN_THE_HEAD


def _drops_a_last_question(baseline: Baseline) -> bool:
    """Whether whole messages are kept and only a brief last one is replaced, as in a loop with no turns of its own."""
    old, end = baseline.prompt, baseline.shared
    kept, dropped, last = (old.blocks[at].path.partition(".")[0] for at in (end - 1, end, -1))
    return kept != dropped == last and old.weight(old.messages_start, end) > old.weight(end) * _BEFORE_A_QUESTION


def _is_drawn_from_a_pool(prompt: Prompt, end: int, related: Sequence[Baseline]) -> bool:
    """Whether another request holds passages from a prompt's first `end` blocks, in another choice or order."""
    return any(
        _overlap(other.prompt.blocks[other.shared :], prompt.blocks[other.shared : end])
        for other in related
        if prompt.system_start < other.shared < min(end, len(other.prompt.blocks))
    )


def _overlap(other: Sequence[Block], own: Sequence[Block]) -> bool:
    if own[0].weight < STOCK_PHRASE:
        return False
    places = {block.digest: at for at, block in enumerate(other)}
    moved = any(places.get(block.digest, at) != at for at, block in enumerate(own) if block.weight >= STOCK_PHRASE)
    return moved or _SOME < block_likeness(other[0], own[0]) < NEARLY_ALL


def may_be_reordered_passages(prompt: Prompt, baseline: Baseline, related: Sequence[Baseline]) -> bool:
    """Hashes show which sentences a block holds and not their order, so the same passages look like a small edit."""
    if not differs_in_hashes_after_a_head(prompt, baseline) or prompt.turn_ends(1):
        return False
    return _is_drawn_from_a_pool(prompt, baseline.shared + 1, related)


def differs_in_hashes_after_a_head(prompt: Prompt, baseline: Baseline) -> bool:
    """Whether the first changed block is hashed, and follows some of the system prompt."""
    at = baseline.shared
    return (
        baseline.relation == "changed"
        and prompt.system_start < at < len(prompt.blocks)
        and holds_hashes(prompt.blocks[at])
    )
