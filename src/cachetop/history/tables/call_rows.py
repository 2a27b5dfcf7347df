"""The columns of the table `calls`. Each field has its column's name.

The fields with defaults are set afterwards, since a call with over 15 keywords takes twice as long.
"""

from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.records import Provider
from cachetop.domain.calls.uncounted import Gap
from cachetop.domain.calls.verdict import Cause, Kind, Outcome, Trigger

TurnKind = Literal["side_call", "final_answer", "after_compaction", "after_clearing"]
"""What sets a call apart from the other turns of its session. A final answer is a subagent's."""


class FactRow(Struct, gc=False):
    """What a stored call is rebuilt from."""

    seq: int
    collector: int
    id: str
    position: int
    tie: int
    ts: float | None
    ttft_ms: float | None
    provider: Provider
    model: str | None
    service: str | None
    session: str | None
    labels: str | None
    facts: str
    uncached: int | None = None
    read: int | None = None
    write: int | None = None
    output: int | None = None


class CallRow(FactRow, gc=False):
    """Adds the times of its text, and copies of those `facts` that queries need."""

    text_since: int | None = None
    text_until: int | None = None
    agent: str | None = None
    subagent: str | None = None
    summed_calls: int | None = None
    awaits: str | None = None
    places: int | None = None
    ends: int | None = None
    sums: str | None = None
    trace: str | None = None
    turn_kind: TurnKind | None = None


class VerdictRow(Struct, gc=False):
    """The verdict, with its first finding. Flags are 0 or 1."""

    outcome: Outcome
    lost: int
    idle: float | None
    ttl: int | None
    against: str | None
    estimated: int
    trigger: Trigger | None
    unjudged: int
    entry: int | None
    replaces: int | None
    warm_until: float | None
    bleed_from: str | None
    uncounted: Gap | None
    cause: Cause | None = None
    kind: Kind | None = None
    path: str | None = None
    place: str | None = None
    offset: int | None = None
    inferred: int = 0
    wasted_seconds: float | None = None


class Judgement(VerdictRow, gc=False):
    """Adds all that changes with the prices. None is unpriced or unknown."""

    usd_uncached: float | None = None
    usd_read: float | None = None
    usd_write: float | None = None
    usd_output: float | None = None
    usd_uncounted: float | None = None
    saved: float | None = None
    wasted: float | None = None
    long_ttl_gain: float | None = None
    at_risk: float | None = None
