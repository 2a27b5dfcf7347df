"""Where a request's billed read ended, which shows where its prefix broke even when no body was logged."""

from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, TEMPLATE_TOKENS, left_in_cache, prefix_usage, read_end
from cachetop.domain.judge.by_usage import thread_before
from cachetop.domain.matching.index import Earlier, is_judged, thread_keys, whole_prompt
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import CacheRules, rules_for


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


def where_read_stopped(call: Call, earlier: Earlier) -> ReadStop | None:
    """The end of the read, placed in the prompt or in the call's thread. None for a call that is not judged."""
    if not is_judged(call):
        return None
    rules, read = rules_for(call.provider, call.model), prefix_usage(call).read
    if read <= (0 if rules.marked else TEMPLATE_TOKENS):
        return ReadStop("nothing", read)
    if prompt := whole_prompt(call):
        return _within_prompt(call, prompt, rules)
    before = thread_before(thread_keys(call), earlier)
    for back, each in enumerate(before, 1):
        if each.model == call.model and 0 <= left_in_cache(each, rules) - read <= rules.slack:
            return ReadStop("turn", read, calls_back=back)
    return ReadStop("part", read)


def _within_prompt(call: Call, prompt: Prompt, rules: CacheRules) -> ReadStop:
    usage = prefix_usage(call)
    if rules.marked and not call.details.reshaped:
        end = read_end(call, prompt, None)
    else:
        weight, end = (usage.read * ESTIMATE_MARGIN) * prompt.weight() / usage.prompt, 0
        while end < len(prompt.blocks) and (weight := weight - prompt.blocks[end].weight) >= 0:
            end += 1
    if not end:
        return ReadStop("part", usage.read)
    path = prompt.blocks[end - 1].path
    if end > prompt.messages_start:
        turn = 1 + sum(stop < end for stop in prompt.turn_ends(len(prompt.blocks)))
        return ReadStop("turn", usage.read, path, turn)
    if end == prompt.messages_start:
        return ReadStop("preamble", usage.read, path)
    return ReadStop("tools" if 0 < prompt.system_start <= end else "part", usage.read, path)
