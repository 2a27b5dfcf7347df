"""What the shadow cache says about one request."""

from typing import Literal, get_args

from msgspec import Struct

Outcome = Literal["hit", "miss", "cold", "uncached", "unreported", "failed"]
Cause = Literal[
    "tools_changed", "system_changed", "messages_changed", "model_changed", "params_changed", "scope_changed",
    "ttl_expired", "lookback_exceeded", "concurrent_write",
    "no_breakpoint", "breakpoint_too_late", "breakpoint_stuck", "below_minimum",
    "compaction", "unexplained",
]  # fmt: skip
Kind = Literal[
    "timestamp", "identifier", "whitespace", "unicode", "key_order", "reordered", "added", "removed", "edited"
]

CAUSES: tuple[Cause, ...] = get_args(Cause)
SECTION_CAUSES: tuple[Cause, ...] = ("tools_changed", "system_changed", "messages_changed")
MARKER_CAUSES: tuple[Cause, ...] = (
    "no_breakpoint",
    "breakpoint_too_late",
    "breakpoint_stuck",
    "below_minimum",
)
TENANT_BLEED = "tenant_bleed"
"""A problem, and never a request's cause."""

MISS_TOKENS = 2000
"""From this size a loss is a miss."""


class Finding(Struct, frozen=True, gc=False):
    """One reason why a prefix was not read."""

    cause: Cause
    kind: Kind | None = None
    path: str | None = None
    offset: int | None = None
    inferred: bool = False
    """Concluded from timing or from what the API said, not from bytes."""


class Verdict(Struct, gc=False):
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    """The cause first, then whatever would have broken the read had it not."""
    against: str | None = None
    idle: float | None = None
    """Seconds since that request started."""
    lost: int = 0
    estimated: bool = False
    """`lost` is estimated from bytes."""
    entry: int | None = None
    """Names the longest prefix that this request left warm."""
    ttl: int | None = None
    """That prefix's lifetime, where one is promised."""
    replaces: int | None = None
    """The entry of an earlier turn that nothing will read again."""
    bleed_from: str | None = None
    """Another tenant's request, whose computation this one read."""
