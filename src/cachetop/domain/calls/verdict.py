"""What the judge says about one request."""

import re
from typing import Literal, get_args

from msgspec import Struct

from cachetop.domain.prompts.limits import shortened

Outcome = Literal["hit", "miss", "cold", "uncached", "unreported", "failed"]
Cause = Literal[
    "tools_changed", "system_changed", "messages_changed", "model_changed", "params_changed", "scope_changed",
    "ttl_expired", "evicted", "lookback_exceeded", "concurrent_write",
    "no_breakpoint", "breakpoint_too_late", "breakpoint_stuck", "breakpoint_ignored", "below_minimum",
    "compaction", "unexplained",
]  # fmt: skip
Kind = Literal[
    "timestamp", "identifier", "whitespace", "unicode", "key_order", "reordered", "added", "removed", "edited"
]
Trigger = Literal[
    "microcompact", "client_upgrade", "resume", "api_error", "tool_search", "skill", "slash_command", "interrupt",
    "system_message", "prompt_shrank", "user_turn",
]  # fmt: skip
"""What was seen to happen before a request, the most specific first. It is an observation, never a cause."""

TRIGGERS: tuple[Trigger, ...] = get_args(Trigger)
CAUSES: tuple[Cause, ...] = get_args(Cause)
SECTION_CAUSES: tuple[Cause, ...] = ("tools_changed", "system_changed", "messages_changed")
BREAKPOINT_CAUSES: tuple[Cause, ...] = (
    "no_breakpoint",
    "breakpoint_too_late",
    "breakpoint_stuck",
    "breakpoint_ignored",
    "below_minimum",
)
TTL_PATH = "cache_control.ttl"
"""With `ttl_expired`, a longer TTL was asked for than was billed. With `params_changed`, the TTL was raised."""
REASONING_PATH = "reasoning"
"""With `messages_changed`, the server dropped the last turn's reasoning when the user spoke again."""
REPLY_PATH = "reply"
"""With `messages_changed`, a reply that the server still held came back without its reasoning."""
ROUTING_PATH = "routing"
"""With `scope_changed`, the reads show that several caches take turns at one conversation."""
KEY_PATH = "prompt_cache_key"
"""With `no_breakpoint`, the route caches only for requests that have a key."""
TENANT_BLEED = "tenant_bleed"
"""A problem, and never a request's cause."""

RULES_VERSION = 9
"""Raise it when a change alters verdicts or index keys: stored calls are then judged again."""

MISS_TOKENS = 2000
"""From this size a loss is a miss. A smaller one costs about a cent, and healthy traffic has many."""
_MESSAGE_INDEX = re.compile(r"^(?:messages|input|contents)\[\d+\](?:\.(?:content|parts|tool_calls)\[\d+\])?")
_INDEX = re.compile(r"\d+")


def place_of(path: str | None) -> str | None:
    """One fault in handling history shows at a later message each turn, and is still one problem."""
    return path and shortened(_MESSAGE_INDEX.sub(lambda found: _INDEX.sub("*", found[0]), path))


class Finding(Struct, frozen=True, gc=False):
    """One reason why a prefix was not read."""

    cause: Cause
    kind: Kind | None = None
    path: str | None = None
    offset: int | None = None
    inferred: bool = False
    """Concluded from timing or from what the API said, not from bytes."""
    minimum: int | None = None
    """For `below_minimum`: the size of the server's blocks in tokens, where its bills showed it."""


class Verdict(Struct, gc=False):
    """What became of one request's prefix, what that lost and what it left in the cache."""

    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    """The cause first, then whatever would have broken the read had it not."""
    against: str | None = None
    """The id of the earlier request that it was compared with, its baseline."""
    idle: float | None = None
    """Seconds since that request started."""
    lost: int = 0
    """Tokens that could have been read and were not."""
    estimated: bool = False
    """`lost` is estimated from bytes."""
    seconds: float | None = None
    """An estimate of the prefill time that a miss lost, on a self-hosted route that has times."""
    entry: int | None = None
    """Names the longest prefix that this request left warm."""
    ttl: int | None = None
    """That prefix's lifetime, where one is promised."""
    replaces: int | None = None
    """The entry of an earlier turn that nothing will read again."""
    bleed_from: str | None = None
    """Another tenant's request, whose computation this one read."""
    trigger: Trigger | None = None
    """Set on hits too, so that a trigger's rate of misses can be set against the rest."""
    unjudged: bool = False
    """A miss could not have been seen, for want of a body and a known conversation, or because it is a sum of calls."""
