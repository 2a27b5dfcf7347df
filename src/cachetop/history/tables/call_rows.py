"""The columns of the table `calls`. Each field has its column's name, and their order is of no account."""

from msgspec import Struct

from cachetop.domain.calls.records import Provider
from cachetop.domain.calls.uncounted import Gap
from cachetop.domain.calls.verdict import Cause, Kind, Outcome, Trigger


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
    uncached: int | None
    read: int | None
    write: int | None
    output: int | None


class CallRow(FactRow, gc=False):
    """Adds the times of its text, and copies of those `facts` that queries need."""

    text_since: int | None
    text_until: int | None
    agent: str | None
    subagent: str | None
    summed_calls: int | None
    awaits: str | None
    places: int
    ends: int
    sums: str | None
    trace: str | None


class Dollars(Struct, frozen=True, gc=False):
    """All that changes with the prices. None is unpriced or unknown."""

    usd_uncached: float | None
    usd_read: float | None
    usd_write: float | None
    usd_output: float | None
    saved: float | None
    wasted: float | None
    long_ttl_gain: float | None
    at_risk: float | None
    usd_uncounted: float | None


class Judgement(Dollars, frozen=True, gc=False):
    """The rest of the row: the verdict, with its first finding. Flags are 0 or 1, as the tables have them."""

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
    cause: Cause | None
    kind: Kind | None
    path: str | None
    place: str | None
    offset: int | None
    inferred: int
