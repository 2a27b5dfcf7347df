"""Places a bill's read among a prompt's breakpoints, and estimates the tokens that lie after it."""

import math

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import Comparison, Loss, prefix_usage, tokens_through
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.prompt import Prompt

_TURNS_TRIED = 8
"""Earlier turns at whose end a read may have stopped. That is about as many as one lookback reaches."""


def read_end(call: Call, prompt: Prompt, baseline: Baseline | None = None) -> int:
    """How many blocks the billed read covers. A read ends at an entry, so it is the nearest possible one."""
    read = prefix_usage(call).read
    if not read:
        return 0
    stops = {*(breakpoint.end for breakpoint in prompt.breakpoints), *prompt.turn_ends(_TURNS_TRIED)}
    if prompt.automatic_ttl and prompt.messages_start:
        stops.add(prompt.messages_start)  # A server that places breakpoints also puts one after the instructions.
    if baseline:
        stops.update(breakpoint.end for breakpoint in baseline.prompt.breakpoints if breakpoint.end <= baseline.shared)
    if len(stops) <= 1:
        return max(stops, default=len(prompt.blocks))
    return min(stops, key=lambda end: (abs(math.log(max(1, tokens_through(call, prompt, end)) / read)), -end))


def unread_through(pair: Comparison, end: int, text: int = 0) -> Loss:
    """The unread tokens in the first `end` blocks and `text` bytes of the next, by their share of the bytes."""
    usage, prompt = pair.usage, pair.prompt
    start = read_end(pair.call, prompt, pair.baseline)
    if start > end:
        return Loss()
    were_written = usage.cached and start < prompt.marked_end and end + bool(text) <= prompt.marked_end
    unread, stop = (usage.write, prompt.marked_end) if were_written else (usage.prompt - usage.read, None)
    return Loss(round(unread * (prompt.weight(start, end) + text) / max(1, prompt.weight(start, stop))), True)
