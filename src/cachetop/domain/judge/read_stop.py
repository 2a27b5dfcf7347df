"""Where a request's billed read ended, which shows where its prefix broke even when no body was logged."""

from bisect import bisect_right
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, prefix_usage, reads_all_of
from cachetop.domain.causes.marked_reads import read_end
from cachetop.domain.judge.working import Working, kind_of
from cachetop.domain.matching.index import whole_prompt
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import CacheRules


class ReadStop(Struct, frozen=True, gc=False):
    """The part of a prompt that was still read from the cache."""

    held: Literal["nothing", "tools", "preamble", "turn", "part"]
    """`preamble` is the tools and the system prompt. `part` is an amount that matches no known place."""
    tokens: int = 0
    path: str | None = None
    """The last block that was read. Known only with a body."""
    turn: int | None = None
    """With a body: the last turn of the conversation that was read, counted from 1."""
    calls_back: int | None = None
    """Without a body: the read is what the thread's call this many before left in the cache."""


def where_read_stopped(call: Call, working: Working) -> ReadStop:
    """The end of a judged call's read, placed in its prompt or in its thread."""
    usage, rules = prefix_usage(call), working.rules
    if usage.read <= kind_of(rules).TEMPLATE_TOKENS:
        return ReadStop("nothing", usage.read)
    if prompt := whole_prompt(call):
        return _within_prompt(call, prompt, rules)
    for back, earlier in enumerate(working.thread, 1):
        if earlier.model == call.model and reads_all_of(usage, earlier, rules):
            return ReadStop("turn", usage.read, calls_back=back)
    return ReadStop("part", usage.read)


def _within_prompt(call: Call, prompt: Prompt, rules: CacheRules) -> ReadStop:
    usage = prefix_usage(call)
    if rules.marked and not call.details.reshaped:
        end = read_end(call, prompt)
    else:
        weight = usage.read * ESTIMATE_MARGIN * prompt.weight() / usage.prompt
        end = bisect_right(list(accumulate(block.weight for block in prompt.blocks)), weight)
    if not end:
        return ReadStop("part", usage.read)
    path = prompt.blocks[end - 1].path
    if end > prompt.messages_start:
        turn = 1 + sum(stop < end for stop in prompt.turn_ends(len(prompt.blocks)))
        return ReadStop("turn", usage.read, path, turn)
    if end == prompt.messages_start:
        return ReadStop("preamble", usage.read, path)
    return ReadStop("tools" if 0 < prompt.system_start <= end else "part", usage.read, path)
