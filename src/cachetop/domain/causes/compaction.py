"""Recognises, from bodies, the requests that ask for a summary and follow it. They are new on purpose, and no miss."""

import re
from collections.abc import Sequence
from itertools import takewhile

from cachetop.domain.calls.records import Call
from cachetop.domain.diff.likeness import MOSTLY, resent_share
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.prompts.prompt import Block, Prompt

_FEWEST_SUMMARISED = 5
"""Blocks. Nobody summarises a shorter history, so replacing one is an edit."""
_OPENING_BYTES = 400
"""A summary says what it is within so many bytes. Further on, the words are likely to be a quotation."""
_OPENING_BLOCKS = 2
"""A summary is the first new block, or follows one reminder."""
_ANNOUNCES_SUMMARY = re.compile(
    rb"continued from a previous conversation|produced a summary|<(?:conversation[-_])?summary>|<state_snapshot>"
    rb"|summary of (?:the|our|this) (?:\w+ )?(?:conversation|session)|(?:conversation|session) summary"
    rb"|(?:conversation|history|context)[\w ]{0,30} (?:was|has been) (?:compacted|summari[sz]ed)",
    re.IGNORECASE,
)
_ASKS_FOR_SUMMARY = re.compile(
    rb"(?:create|write|provide|generate|produce)[\w ,-]{0,40} summary of (?:the|our|this) (?:\w+ )?conversation"
    rb"|summari[sz]e (?:the|our|this) (?:\w+ )?conversation|context checkpoint compaction",
    re.IGNORECASE,
)
_REQUEST_BYTES = 1000
"""An agent asks for a summary within so many bytes, after its rules for the answer."""


def asks_for_summary(call: Call, prompt: Prompt, baseline: Baseline) -> bool:
    """A side call that has the history summarised. Where no agent is named, its own preamble tells it from a turn."""
    last_turn = takewhile(lambda block: block.role != "assistant", reversed(prompt.blocks))
    asked = next((block for block in last_turn if (block.role, block.kind) == ("user", "text")), None)
    if not (baseline.continues and asked and _ASKS_FOR_SUMMARY.search(asked.data or b"", 0, _REQUEST_BYTES)):
        return False
    old = baseline.prompt
    has_own_preamble = len(old.tools) != len(prompt.tools) or resent_share(old.system, prompt.system) < MOSTLY
    return has_own_preamble or call.details.agent is not None


def is_summarised(prompt: Prompt, baseline: Baseline) -> bool:
    """A compaction block is new, or one new opening block stands for most of the history."""
    old, shared = baseline.prompt, baseline.shared
    if shared < old.messages_start:
        return False
    if any(block.kind == "compaction" for block in prompt.blocks[shared:]):
        return not any(block.kind == "compaction" for block in old.blocks[shared:])
    if baseline.relation != "changed" or shared >= baseline.new_end:
        return False
    is_new = all(block.digest != prompt.blocks[shared].digest for block in old.blocks)
    kept, held = baseline.new_end - shared, len(old.blocks) - shared
    is_far_shorter = kept <= held * MOSTLY and prompt.weight(shared, baseline.new_end) < old.weight(shared) * MOSTLY
    return is_new and is_far_shorter and held >= _FEWEST_SUMMARISED


def announces_summary(call: Call, prompt: Prompt, related: Sequence[Baseline]) -> bool:
    """One of the first new blocks says that it is a summary, and at least half of the history is gone.

    A summary that rolls on with every turn keeps most of the history after it, and does lose the cache.
    """
    latest = max(related, key=lambda other: (other.equal_turns, other.call.order))
    old, equal = latest.prompt, latest.equal_turns
    history, at = old.blocks[old.messages_start + equal :], prompt.messages_start + equal
    is_same_chat = equal or latest.edited or (call.session and call.session == latest.call.session)
    opening = prompt.blocks[at : at + _OPENING_BLOCKS]
    if not (is_same_chat and holds_a_reply(history) and any(map(_is_a_summary, opening))):
        return False
    sent = {block.digest for block in prompt.blocks[at:]}
    return sum(block.digest in sent for block in history) <= len(history) * MOSTLY


def _is_a_summary(block: Block) -> bool:
    return block.kind == "text" and bool(_ANNOUNCES_SUMMARY.search(block.data or b"", 0, _OPENING_BYTES))
