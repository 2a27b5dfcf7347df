"""A `Filter` as SQL, over calls or over rollups."""

from collections.abc import Iterator, Mapping

from cachetop.domain.calls.records import position_of
from cachetop.domain.calls.verdict import TENANT_BLEED
from cachetop.domain.problems.problem import ProblemKey
from cachetop.durations import DAY_MICROS, HOUR_MICROS, MINUTE_MICROS
from cachetop.history.engine import Engine, Sql, all_of, many
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.word_search import SUMMED_COLUMNS, UNSUMMED_COLUMNS, WordSearch
from cachetop.history.tables.rollups import COLLECTOR, DIMENSIONS, detailed_hours, has_label

_LAST_CHARACTER = "\U0010ffff"


class Conditions:
    """The conditions of one filter. It looks up what they depend on once, so make one for each query."""

    def __init__(self, engine: Engine, chosen: Filter, search: WordSearch, first_position: int) -> None:
        """Nothing before `first_position` is covered."""
        self._engine, self._chosen = engine, chosen
        self.positions = max(first_position, chosen.positions[0]), chosen.positions[1]
        self._words = (chosen.text or "").split()
        self._unsummed = search.matches_that_sums_miss(engine, self._words)
        self._names = list(self._by_name())
        self.labels = chosen.labels + (() if chosen.collector is None else ((COLLECTOR, str(chosen.collector)),))

    @property
    def fits_rollups(self) -> bool:
        """Whether rollups, with `beyond_rollups`, can answer it."""
        chosen = self._chosen
        is_bleed = chosen.problem and chosen.problem.cause == TENANT_BLEED
        is_collector_unsummed = chosen.collector is not None and not self._engine.is_shared
        by_call = chosen.session or chosen.of_agents or chosen.without or len(self.labels) > 1
        return not (by_call or is_bleed or is_collector_unsummed) and self._unsummed is not None

    def over_calls(self, start: int | None = None, end: int | None = None) -> Sql:
        """Within these positions, or by default the filter's own."""
        chosen, (first, last) = self._chosen, self.positions
        within = (first if start is None else max(first, start), last if end is None else end)
        parts = [Sql("position >= ? AND position < ?", within), *self._names]
        if chosen.session:
            exact = self._engine.value("SELECT 1 FROM calls WHERE session = ? LIMIT 1", (chosen.session,))
            parts.append(Sql("session = ?", (chosen.session,)) if exact else starting_with("session", chosen.session))
        if chosen.of_agents:
            parts.append(Sql("agent IS NOT NULL"))
        parts += [has_label(*label) for label in self.labels]
        if chosen.without:
            has_it = has_label(*chosen.without)
            parts.append(Sql(f"(labels IS NULL OR NOT ({has_it.text}))", has_it.values))
        parts += [self._engine.holding(word, SUMMED_COLUMNS + UNSUMMED_COLUMNS) for word in self._words]
        if chosen.problem and chosen.problem.cause == TENANT_BLEED:
            service = (chosen.problem.service,)
            parts.append(Sql("bleed_from IS NOT NULL AND service IS NOT DISTINCT FROM ?", service))
        elif chosen.problem or chosen.misses:
            parts += _misses_of(chosen.problem, DIMENSIONS)
        return all_of(*parts)

    def for_listing(self, start: int | None = None, end: int | None = None) -> tuple[Sql, str]:
        """`over_calls`, and a hint. A word that few requests hold is looked up, where a list would scan them all."""
        where = self.over_calls(start, end)
        if self._words and self._unsummed is not None:
            for word in self._words:
                holding = self._engine.holding(word, SUMMED_COLUMNS)
                summed = f"SELECT 1 FROM rollups WHERE label = '' AND span = {DAY_MICROS} AND {holding.text} LIMIT 1"
                if not self._engine.value(summed, holding.values):
                    return all_of(self._among_unsummed(), where), "NOT INDEXED"
        return where, "INDEXED BY calls_of_agents" if self._chosen.of_agents else ""

    def over_rollups(self, label: str | None, span: int, start: int, end: int) -> Sql:
        """Over the rows of the filter's label if it has one, else of `label`, else of none."""
        chosen = self._chosen
        name, value = self.labels[0] if self.labels else (label or "", None)
        parts = [Sql("label = ? AND span = ? AND bucket >= ? AND bucket < ?", (name, span, start, end)), *self._names]
        if value is not None:
            parts.append(Sql("label_value = ?", (value,)))
        parts += [self._engine.holding(word, SUMMED_COLUMNS) for word in self._words]
        if chosen.problem or chosen.misses:
            parts += _misses_of(chosen.problem, {})
        return all_of(*parts)

    def beyond_rollups(self, start: int, end: int) -> Sql | None:
        """The calls in a summed range that hold the words only in columns that rollups lack."""
        if not self._unsummed:
            return None
        columns = [DIMENSIONS[name] for name in SUMMED_COLUMNS]
        summed = all_of(*(self._engine.holding(word, columns) for word in self._words))
        return all_of(self._among_unsummed(), self.over_calls(start, end), Sql(f"NOT ({summed.text})", summed.values))

    def _among_unsummed(self) -> Sql:
        return Sql("seq IN INTEGERS(?)", (many(self._unsummed or ()),))

    def _by_name(self) -> Iterator[Sql]:
        chosen = self._chosen
        if chosen.service:
            yield Sql("service = ?", (chosen.service,))
        if chosen.services:
            yield Sql("coalesce(service, '') IN TEXTS(?)", (many([name or "" for name in chosen.services]),))
        if chosen.trigger:
            yield Sql('"trigger" = ?', (chosen.trigger,))
        if chosen.model:
            known = "SELECT 1 FROM rollups WHERE label = '' AND span = ? AND model = ? LIMIT 1"
            exact = self._engine.value(known, (DAY_MICROS, chosen.model))
            yield Sql("model = ?", (chosen.model,)) if exact else self._engine.holding(chosen.model, ("model",))


class Reader:
    """What the parts of `Queries` share."""

    def __init__(self, engine: Engine, search: WordSearch) -> None:
        self._engine, self._search = engine, search
        self.whole_since: float | None = None
        """Set where only some of the earlier calls have been read. A rate or a trend over those would be wrong."""

    def _conditions(self, chosen: Filter) -> Conditions:
        return Conditions(self._engine, chosen, self._search, position_of(self.whole_since or 0))


def starting_with(column: str, prefix: str) -> Sql:
    """A condition that an index can answer."""
    return Sql(f"{column} >= ? AND {column} < ?", (prefix, prefix + _LAST_CHARACTER))


def stretches(engine: Engine, start: int, end: int, spans: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
    """Covers a range with the longest of these spans that fit, and the rest with single calls, whose span is 0."""
    if start >= end:
        return
    if not spans:
        yield 0, start, end
        return
    span, finer = spans[0], spans[1:]
    first, last = -(-start // span) * span, end // span * span
    summed = [(first, last)] if first < last else []
    if summed and span == MINUTE_MICROS:
        summed = [(max(first, begin), min(last, stop)) for begin, stop in _runs(detailed_hours(engine, first, last))]
    for first, last in summed:
        yield from stretches(engine, start, first, finer)
        yield span, first, last
        start = last
    yield from stretches(engine, start, end, finer)


def _runs(hours: list[int]) -> Iterator[tuple[int, int]]:
    """The start and the end of each unbroken run of hours."""
    starts, ends = set(hours), {hour + HOUR_MICROS for hour in hours}
    return zip(sorted(starts - ends), sorted(ends - starts), strict=True)


def _misses_of(key: ProblemKey | None, spelled: Mapping[str, str]) -> list[Sql]:
    """Picks out a problem's misses, or all. `spelled` has the SQL for each dimension that is no plain column."""
    parts = {"service": key.service, "cause": key.cause, "kind": key.kind, "place": key.place} if key else {}
    conditions = (Sql(f"{spelled.get(name, name)} = ?", (value or "",)) for name, value in parts.items())
    return [Sql("outcome = 'miss'"), *conditions]
