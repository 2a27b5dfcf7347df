"""What queries return."""

from msgspec import Struct

from cachetop.domain.verdict import Cause, Kind, Outcome

_FIRST_TIMED_POSITION = 10**12
"""Calls with no time are numbered from 1, so they sit in the first days of 1970."""


def time_at(position: int | None) -> float | None:
    return position / 1e6 if position and position >= _FIRST_TIMED_POSITION else None


class Totals(Struct, frozen=True):
    """Sums over requests, failed ones apart. The fields follow `rollups.SUMS` and `rollups.EXTREMES`."""

    requests: int = 0
    uncached: int = 0
    read: int = 0
    write: int = 0
    output: int = 0
    reported_prompt: int = 0
    misses: int = 0
    lost: int = 0
    estimated: int = 0
    """How many of the misses have a loss estimated from bytes."""
    inferred: int = 0
    unpriced: int = 0
    usd_uncached: float = 0.0
    usd_read: float = 0.0
    usd_write: float = 0.0
    usd_output: float = 0.0
    usd_saved: float = 0.0
    usd_wasted: float = 0.0
    long_ttl_gain: float = 0.0
    hit_ttft: float = 0.0
    timed_hits: int = 0
    miss_ttft: float = 0.0
    timed_misses: int = 0
    first_position: int | None = None
    last_position: int | None = None
    first_path: str = ""
    last_path: str = ""

    @property
    def hit_ratio(self) -> float | None:
        return self.read / self.reported_prompt if self.reported_prompt else None

    @property
    def spend(self) -> float | None:
        """Of the priced requests. None where every request is unpriced."""
        return self._priced(self.usd_uncached + self.usd_read + self.usd_write + self.usd_output)

    @property
    def saved(self) -> float | None:
        return self._priced(self.usd_saved)

    @property
    def wasted(self) -> float | None:
        return self._priced(self.usd_wasted)

    @property
    def hit_ttft_ms(self) -> float | None:
        """The mean."""
        return self.hit_ttft / self.timed_hits if self.timed_hits else None

    @property
    def miss_ttft_ms(self) -> float | None:
        return self.miss_ttft / self.timed_misses if self.timed_misses else None

    @property
    def first_seen(self) -> float | None:
        return time_at(self.first_position)

    @property
    def last_seen(self) -> float | None:
        return time_at(self.last_position)

    def _priced(self, dollars: float) -> float | None:
        return None if self.requests and self.unpriced == self.requests else dollars


class Group(Struct, frozen=True):
    key: str | None
    totals: Totals


class Session(Struct, frozen=True):
    session: str
    service: str | None
    model: str | None
    """That of its latest request."""
    totals: Totals


class ProblemKey(Struct, frozen=True):
    service: str | None
    cause: str
    kind: str | None
    place: str | None


class Problem(Struct, frozen=True):
    """All misses with one cause at one place."""

    key: ProblemKey
    totals: Totals
    """Of those misses. For tenant bleed, of the requests that read another tenant's prefix."""
    model: str | None
    """The model that it cost most on."""
    stopped: bool
    """Its service has gone on without it for longer than it used to take to recur."""

    @property
    def path(self) -> str | None:
        """The exact path where all its misses have one, else the place with `*` for what varies."""
        return (self.totals.first_path or None) if self.totals.first_path == self.totals.last_path else self.key.place


class Record(Struct, frozen=True):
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

    @property
    def prompt(self) -> int:
        return (self.uncached or 0) + (self.read or 0) + (self.write or 0)

    @property
    def expires_at(self) -> float | None:
        return None if self.ts is None or self.ttl is None else self.ts + self.ttl

    @property
    def problem(self) -> ProblemKey | None:
        missed = self.outcome == "miss" and self.cause
        return ProblemKey(self.service, missed, self.kind, self.place) if missed else None
