"""What queries return."""

from msgspec import Struct

from cachetop.domain.calls.records import SessionNames
from cachetop.domain.calls.uncounted import Gap
from cachetop.domain.calls.verdict import Cause, Kind, Outcome, Trigger
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.history.tables.call_rows import TurnKind
from cachetop.history.tables.calls import labels_in

Route = tuple[str, str | None]
"""A provider and a model."""


class Group(Struct, frozen=True):
    """The requests that share a day, a model or some other key. None stands for those that have none."""

    key: str | None
    totals: Totals


class Uncounted(Struct, frozen=True):
    """The calls to one model whose bills lack the same thing."""

    gap: Gap
    model: str | None
    requests: int
    estimated: int
    """How many of them `usd` is for."""
    usd: float


class Session(Struct, frozen=True):
    """The requests of one conversation, or of one run of an agent."""

    session: str
    service: str | None
    model: str | None
    """That of its latest request."""
    totals: Totals
    names: SessionNames | None = None
    subagents: tuple[Group, ...] = ()
    """The parts of `totals` that its subagents made."""
    summed: bool = False
    """Some of its records are totals over several requests."""


class JudgedCall(Struct, frozen=True):
    """One request with its verdict. The fields are columns of `calls`."""

    seq: int
    position: int
    tie: int
    id: str
    ts: float | None
    ttft_ms: float | None
    provider: str
    model: str | None
    service: str | None
    session: str | None
    uncached: int | None
    read: int | None
    write: int | None
    output: int | None
    spend: float | None
    outcome: Outcome
    cause: Cause | None
    kind: Kind | None
    path: str | None
    place: str | None
    offset: int | None
    against: str | None
    lost: int
    estimated: bool
    inferred: bool
    wasted: float | None
    entry: int | None
    replaces: int | None
    ttl: int | None
    """None where the provider promises no lifetime."""
    at_risk: float | None
    bleed_from: str | None
    trigger: Trigger | None = None
    """Set on hits too."""
    agent: str | None = None
    subagent: str | None = None
    summed_calls: int | None = None
    labels_json: str | None = None
    turn_kind: TurnKind | None = None
    wasted_seconds: float | None = None
    """Set only on a miss."""

    @property
    def known_prompt(self) -> int | None:
        """`prompt`, or None for a request with no usage."""
        return None if self.output is None else self.prompt

    @property
    def labels(self) -> dict[str, str]:
        """The tenant is one of them."""
        return dict(labels_in(self.labels_json))

    @property
    def prompt(self) -> int:
        return (self.uncached or 0) + (self.read or 0) + (self.write or 0)

    @property
    def expires_at(self) -> float | None:
        return None if self.ts is None or self.ttl is None else self.ts + self.ttl

    @property
    def route(self) -> Route:
        return self.provider, self.model

    @property
    def problem(self) -> ProblemKey | None:
        missed = self.outcome == "miss" and self.cause
        return ProblemKey(self.service, missed, self.kind, self.place) if missed else None
