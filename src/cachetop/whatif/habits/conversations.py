"""One conversation's bills, as they would have been with other habits. The work itself is held as it was recorded."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Usage
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.pricing.compacting import BREAK_SECONDS, SUMMARY_TOKENS, Restart
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.whatif.simulator.requests import Request

READ_AGAIN_TOKENS = 10_000
"""An agent opens files again after compacting. In public sessions the next 20 turns grew by about so much more."""


class Habits(Struct, frozen=True, kw_only=True):
    compact_at: int | None = None
    """The size of prompt at which the agent compacts by itself."""
    compact_before_breaks_from: int | None = None
    """The size from which its user does so before a break."""
    smaller_start: bool = False
    subagent_model: str | None = None


class Span(NamedTuple):
    """Some tokens of a prompt."""

    start: int
    tokens: int


class Conversation(Struct, kw_only=True):
    requests: list[Request]
    after_compacting: Restart
    needless: Span = Span(0, 0)
    """What a smaller start leaves out."""

    @property
    def is_one_thread(self) -> bool:
        """Otherwise it is all that a log leaves without a thread, and no turn is known to follow another."""
        return bool(self.requests[0].call.threads)

    @property
    def is_subagent(self) -> bool:
        return self.requests[0].call.details.subagent is not None


class Turn(NamedTuple):
    request: Request
    usage: Usage
    is_summary: bool = False
    """It is an added request that compacts, at the time and prices of `request`."""


def with_habits(conversation: Conversation, habits: Habits) -> Iterator[Turn]:
    """The recorded compactions stay where they were, though some would not have been needed."""
    needless = conversation.needless if habits.smaller_start else Span(0, 0)
    after = _restart(conversation.after_compacting, needless)
    previous, dropped, recorded_size = None, 0, 0
    for request in conversation.requests:
        recorded, details = without(prefix_usage(request.call), needless), request.call.details
        starts_again = previous is None or details.compacted or details.cleared
        dropped = 0 if starts_again else min(dropped, max(0, recorded.prompt - after.tokens))
        usage, size = without(recorded, Span(after.read, dropped)), None
        if previous and not starts_again:
            if _is_cold_return(previous, request, usage, habits):
                yield _summary(previous.request, previous.usage.prompt + previous.usage.output, previous.usage.prompt)
                size = after.tokens + max(0, recorded.prompt - recorded_size)
            elif habits.compact_at and usage.prompt > habits.compact_at:
                yield _summary(request, usage.prompt, usage.read)
                size = after.tokens
        if size is not None:
            size = min(size, usage.prompt)
            usage, dropped = _started_again(request, usage, size, after.read), recorded.prompt - size
        yield (previous := Turn(request, usage))
        recorded_size = recorded.prompt + recorded.output


def without(usage: Usage, span: Span) -> Usage:
    """A prompt's first tokens were read, the next written, and the last uncached."""
    if not span.tokens:
        return usage
    end = span.start + span.tokens
    read, write, uncached = (
        stop - start - max(0, min(stop, end) - max(start, span.start))
        for start, stop in ((0, usage.read), (usage.read, usage.cached), (usage.cached, usage.prompt))
    )
    kept = write / usage.write if usage.write else 0
    long = {"write_1h": round(usage.write_1h * kept), "write_12h": round(usage.write_12h * kept)}
    return replace(usage, read=read, write=write, uncached=uncached, **long)


def _restart(after: Restart, needless: Span) -> Restart:
    rest = without(Usage(read=after.read, write=after.written), needless)
    return Restart(rest.read, rest.write + READ_AGAIN_TOKENS)


def _is_cold_return(previous: Turn, request: Request, usage: Usage, habits: Habits) -> bool:
    size, least = previous.usage.prompt, habits.compact_before_breaks_from
    is_break = request.start - previous.request.start > BREAK_SECONDS
    return bool(least and is_break and min(size, usage.prompt) >= least and usage.read * 2 < size)


def _summary(request: Request, tokens: int, read: int) -> Turn:
    """As `cost_of_compacting` prices it."""
    read = read if prefix_usage(request.call).cached else 0
    unread = {"write" if request.rules.marked else "uncached": tokens - read}
    return Turn(request, replace(Usage(read=read, output=SUMMARY_TOKENS), **unread), is_summary=True)


def _started_again(request: Request, usage: Usage, size: int, head: int) -> Usage:
    read = min(usage.read, head, size)
    if not (request.rules.marked and usage.cached):
        return Usage(size - read, read, 0, usage.output)
    write_1h = size - read if request.verdict.ttl == ONE_HOUR else 0
    return Usage(0, read, size - read, usage.output, write_1h, split=True)
