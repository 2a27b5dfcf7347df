"""A recorded call, reduced to what decides its bill: prefixes, breakpoints, tokens and a start time."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.causes.timing import written_ttl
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
    cause: str | None = None
    kind: str | None = None
    path: str | None = None
    place: str | None = None
    offset: int | None = None
    inferred: bool = False
    lost: int = 0
    wasted: float = 0.0
    continues: bool = False
    """It takes over from the request that it was judged against, whose prefix nothing else will read."""
    ttl: int | None = None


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
    recent_dollars: float = 0.0
    """In a difference, the part that falls on the service's latest day."""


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
    waits: bool = False
    """It is held back until the response that writes its prefix has begun."""
    is_recent: bool = False
    """It lies within a day of its service's latest request."""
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
        billed = (each.tokens for each in self.breakpoints if each.prefix is prefix)
        return Breakpoint(prefix, next(billed, min(prefix.tokens, self.tokens)), ttl)


def request_of(call: Call, verdict: BriefVerdict, rates: Rates) -> Request:
    """With no prefixes yet. Calls with no time all start at once, so that nothing expires between them."""
    usage, rules, prompt = prefix_usage(call), rules_for(call.provider, call.model), whole_prompt(call)
    if prompt:
        billed = (replace(at, ttl=written_ttl(call, prompt, at.end) or at.ttl) for at in prompt.breakpoints)
        prompt = replace(prompt, breakpoints=tuple(billed))
    return Request(
        call=call, verdict=verdict, rules=rules, rates=rates, start=call.ts or 0.0, tokens=usage.prompt,
        output=usage.output, minimum=minimum_for(rules, usage.cached), prompt=prompt,
    )  # fmt: skip
