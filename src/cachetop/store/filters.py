"""Which requests a query covers, as SQL over calls or over rollups."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.index import position_of
from cachetop.domain.verdict import TENANT_BLEED
from cachetop.store.database import Database
from cachetop.store.results import ProblemKey
from cachetop.store.rollups import HOUR, MINUTE, detailed_hours

END_OF_TIME = 2**62 // HOUR * HOUR
_SEARCHED = ("service", "model", "session", "id", "outcome", "cause", "kind", "path")
_LITERALLY = str.maketrans({sign: f"!{sign}" for sign in "%_!"})


class Filter(Struct, frozen=True, kw_only=True):
    since: float | None = None
    until: float | None = None
    model: str | None = None
    """That model or, where none has that name, every model whose name holds it."""
    service: str | None = None
    session: str | None = None
    """A session id, or the start of one."""
    text: str | None = None
    """Words that must each appear among a request's names, outcome, cause and path."""
    misses: bool = False
    problem: ProblemKey | None = None

    @property
    def needs_calls(self) -> bool:
        """Rollups cannot answer it."""
        return bool(self.session or self.text or (self.problem and self.problem.cause == TENANT_BLEED))

    @property
    def positions(self) -> tuple[int, int]:
        # A call with no time is in no stretch of time.
        start = 0 if self.until is None else 10**12
        return (
            start if self.since is None else position_of(self.since),
            END_OF_TIME if self.until is None else position_of(self.until),
        )


class Sql(NamedTuple):
    text: str
    values: tuple[object, ...] = ()


def all_of(*parts: Sql) -> Sql:
    return Sql(
        " AND ".join(part.text for part in parts) or "1",
        tuple(value for part in parts for value in part.values),
    )


def over_calls(db: Database, chosen: Filter, start: int, end: int) -> Sql:
    parts = [Sql("position >= ? AND position < ?", (start, end)), *_by_name(db, chosen)]
    if chosen.session:
        exact = db.execute("SELECT 1 FROM calls WHERE session = ? LIMIT 1", (chosen.session,)).fetchone()
        prefix = Sql("session >= ? AND session < ?", (chosen.session, chosen.session + "\U0010ffff"))
        parts.append(Sql("session = ?", (chosen.session,)) if exact else prefix)
    parts += map(_holding, (chosen.text or "").split())
    if chosen.problem and chosen.problem.cause == TENANT_BLEED:
        parts.append(Sql("bleed_from NOT NULL AND service IS ?", (chosen.problem.service,)))
    elif chosen.problem:
        parts.append(Sql("outcome = 'miss' AND (service, cause, kind, place) IS (?, ?, ?, ?)", _values(chosen.problem)))
    elif chosen.misses:
        parts.append(Sql("outcome = 'miss'"))
    return all_of(*parts)


def over_rollups(db: Database, chosen: Filter, span: int, start: int, end: int) -> Sql:
    parts = [Sql("span = ? AND bucket >= ? AND bucket < ?", (span, start, end)), *_by_name(db, chosen)]
    if chosen.problem:
        values = tuple(value or "" for value in _values(chosen.problem))
        parts.append(Sql("(service, cause, kind, place) = (?, ?, ?, ?)", values))
    elif chosen.misses:
        parts.append(Sql("cause != ''"))
    return all_of(*parts)


def stretches(db: Database, start: int, end: int, spans: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
    """Covers a range with whole hours, then the whole minutes of busy hours, then single calls, whose span is 0."""
    if start >= end:
        return
    if not spans:
        yield 0, start, end
        return
    span, finer = spans[0], spans[1:]
    first, last = -(-start // span) * span, end // span * span
    summed = [(first, last)] if first < last else []
    if summed and span == MINUTE:
        summed = [(max(first, hour), min(last, hour + HOUR)) for hour in detailed_hours(db, first, last)]
    for first, last in summed:
        yield from stretches(db, start, first, finer)
        yield span, first, last
        start = last
    yield from stretches(db, start, end, finer)


def _holding(word: str, columns: tuple[str, ...] = _SEARCHED) -> Sql:
    """LIKE ignores case in place, but only in ASCII. The slower GLOB is given each letter in every case."""
    if word.isascii():
        match, pattern = "LIKE ? ESCAPE '!'", f"%{word.translate(_LITERALLY)}%"
    else:
        match, pattern = "GLOB ?", f"*{''.join(map(_in_any_case, word))}*"
    return Sql(f"({' OR '.join(f'{name} {match}' for name in columns)})", (pattern,) * len(columns))


def _in_any_case(sign: str) -> str:
    cases = {each for each in (sign, sign.lower(), sign.upper(), sign.upper().lower()) if len(each) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or sign in "*?[" else sign


def _by_name(db: Database, chosen: Filter) -> Iterator[Sql]:
    if chosen.service:
        yield Sql("service = ?", (chosen.service,))
    if chosen.model:
        exact = db.execute(
            "SELECT 1 FROM rollups WHERE span = ? AND model = ? LIMIT 1", (HOUR, chosen.model)
        ).fetchone()
        yield Sql("model = ?", (chosen.model,)) if exact else _holding(chosen.model, ("model",))


def _values(key: ProblemKey) -> tuple[str | None, ...]:
    return key.service, key.cause, key.kind, key.place
