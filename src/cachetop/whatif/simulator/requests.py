"""A recorded call, reduced to what decides its bill: prefixes, breakpoints, tokens and a start time."""

from collections.abc import Sequence
from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple, replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import lies_with_the_server
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.breakpoints import is_explicit
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.causes.timing import written_ttl
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.index import whole_prompt
from cachetop.domain.pricing.prices import Rates
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import ONE_HOUR, CacheRules, minimum_for, rules_for

UNKNOWN_SIZE = -1
Route = tuple[str | None, str | None, str]
"""A service, a model and a scope."""


class BriefVerdict(Struct, frozen=True, kw_only=True, gc=False):
    """What the replay needs of a call's verdict. Most hits have equal ones, and share it."""

    missed: bool = False
    finding: Finding | None = None
    lost: int = 0
    wasted: float = 0.0
    continues: bool = False
    """It takes over from the request that it was judged against, whose prefix nothing else will read."""
    ttl: int | None = None

    @property
    def cause(self) -> str | None:
        return self.finding.cause if self.finding else None

    @property
    def path(self) -> str | None:
        return self.finding.path if self.finding else None

    @property
    def is_of_a_server(self) -> bool:
        return lies_with_the_server(self.cause, self.path)


class Prefix:
    """The start of a prompt. Two requests hold the same object exactly when one could read it from the other."""

    __slots__ = ("__weakref__", "parent", "position", "settled", "tokens", "weight")

    def __init__(
        self, parent: "Prefix | None" = None, position: int = 0, weight: int = 0, tokens: int = UNKNOWN_SIZE
    ) -> None:
        self.parent = parent
        self.position = position
        """Counted as the lookback counts."""
        self.weight = weight
        self.tokens = tokens
        self.settled = parent is None
        """It and every shorter prefix have a size."""


class Breakpoint(Struct, frozen=True, gc=False):
    """A marked prefix, its size in this request, and the lifetime asked for."""

    prefix: Prefix
    tokens: int
    ttl: int | None

    def tokens_of(self, shorter: Prefix) -> int:
        """The size, in this request, of the marked prefix or one within it."""
        return self.tokens if shorter is self.prefix else min(shorter.tokens, self.tokens)


class Effect(Struct, frozen=True, gc=False):
    """Dollars and tokens: of one bill, or the difference between two."""

    dollars: float = 0.0
    read: int = 0
    write: int = 0
    prompt: int = 0

    @property
    def spared(self) -> int:
        """Of a difference: the tokens that no longer have to be computed."""
        return self.read - self.prompt

    def __add__(self, other: "Effect") -> "Effect":
        return Effect(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Effect") -> "Effect":
        return Effect(*map(sub, astuple(self), astuple(other)))


class Request(Struct, kw_only=True, gc=False):
    """One call in a replay. A change is replayed on copies of these."""

    call: Call
    verdict: BriefVerdict
    rules: CacheRules
    rates: Rates
    start: float
    tokens: int
    output: int
    minimum: int
    prompt: Prompt | None
    """Its breakpoints have the TTLs that were billed, where those differ from the ones asked for."""
    against: str | None = None
    """The id of the request that it was judged against."""
    prefixes: Sequence[Prefix] = ()
    """By the number of blocks they hold, from none to all. Empty without a body."""
    breakpoints: tuple[Breakpoint, ...] = ()
    floor: int = 0
    """Tokens that the bill shows were read, though nothing in the recording left them warm."""
    ceiling: int | None = None
    """All that the bill shows was read, though the rules promise more."""
    moved: int = 0
    """Tokens that a change took out of its blocks, and that are now sent after them."""
    waits: bool = False
    """It is held back until the response that writes its prefix has begun."""
    has_places: bool = False
    """Breakpoints can be placed in it: it has a body, which was sent whole, and its bill gives its size."""
    judged: tuple[Call, Working] | None = None
    """Where its verdict is not the stored one, the call as it was judged, and the working."""
    unchanged: Effect = Effect()
    """Its bill in the unchanged replay. Predictions are differences from it, so errors common to both cancel."""

    @property
    def route(self) -> Route:
        return self.call.service, self.call.model, self.call.scope

    @property
    def is_tunable(self) -> bool:
        """The caller chooses what is cached, and for five minutes or an hour."""
        return self.rules.marked and self.rules.longest_ttl == ONE_HOUR

    def usable_breakpoints(self) -> list[Breakpoint]:
        return [breakpoint for breakpoint in self.breakpoints if breakpoint.tokens >= self.minimum]

    def breakpoint_at(self, end: int, ttl: int | None) -> Breakpoint:
        prefix = self.prefixes[end]
        for own in self.breakpoints:
            if own.prefix is prefix:
                return Breakpoint(prefix, own.tokens, ttl)
        whole = self.tokens - self.moved
        return Breakpoint(prefix, whole if prefix is self.prefixes[-1] else min(prefix.tokens, whole), ttl)


def request_of(call: Call, verdict: BriefVerdict, rates: Rates) -> Request:
    """With no prefixes yet. Calls with no time all start at once, so that nothing expires between them."""
    usage, rules, prompt = prefix_usage(call), rules_for(call.provider, call.model), whole_prompt(call)
    if prompt:
        billed = (replace(at, ttl=written_ttl(call, prompt, at.end) or at.ttl) for at in prompt.breakpoints)
        prompt = replace(prompt, breakpoints=tuple(billed))
        rules = replace(rules, lookback=1) if is_explicit(prompt) else rules
    is_joined = bool(prompt and (prompt.reply or rules.at_least)) and _holds_an_unsent_reply(prompt)
    return Request(
        call=call, verdict=verdict, rules=rules, rates=rates, start=call.ts or 0.0, tokens=usage.prompt,
        output=usage.output, minimum=minimum_for(rules, usage.cached), prompt=prompt,
        has_places=prompt is not None and not (is_joined or call.details.server_tools),
    )  # fmt: skip


def _holds_an_unsent_reply(prompt: Prompt | None) -> bool:
    """Whether it continues a response by its id, so that most of its blocks are on the server."""
    return prompt is not None and any(block.path.startswith("reply") for block in prompt.blocks)
