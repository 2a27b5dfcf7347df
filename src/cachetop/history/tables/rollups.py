"""Sums by the UTC day, the hour and, in busy hours, the minute, so that any total costs the same.

Each call counts once in the rows with no label, and once more for each of its labels. A change of a stored call
takes its old figures out of those rows and puts the new ones in, so it costs the same however busy its hour is.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple

from cachetop.domain.problems.totals import EXTREMES, Totals, added, negated
from cachetop.durations import DAY_MICROS, HOUR_MICROS, MINUTE_MICROS
from cachetop.history.engine import Engine, Row, Sql, Values, all_of, many
from cachetop.history.tables.calls import label_text, labels_in

BUSY = 300
"""Up to this many requests, an hour is summed from its calls about as quickly as from its minutes."""
COLLECTOR = "\x01collector"
"""In a shared history each collector is summed as a label is, under this name, for the metrics that it serves."""
_REBUILT_AT_ONCE = 50_000


def _where(condition: str, value: str, otherwise: str = "0") -> str:
    return f"CASE WHEN {condition} THEN {value} ELSE {otherwise} END"


_MISSED, _HIT = "outcome = 'miss'", "outcome = 'hit'"
_MISSED_PATH = _where(_MISSED, "coalesce(path, '')", "''")
DIMENSIONS = {
    "service": "coalesce(service, '')",
    "model": "coalesce(model, '')",
    "outcome": "outcome",
    **{name: _where(_MISSED, f"coalesce({name}, '')", "''") for name in ("cause", "kind", "place")},
    '"trigger"': """coalesce("trigger", '')""",
    "is_inferred": _where(_MISSED, "inferred"),
}
"""Each rollup column that groups, and its value for one call."""
_DOLLARS = ("usd_uncached", "usd_read", "usd_write", "usd_output", "saved", "wasted", "long_ttl_gain")
_OF_ONE_CALL = {
    "requests": "1",
    **{name: f"coalesce({name}, 0)" for name in ("uncached", "read", "write", "output")},
    "reported_prompt": _where("outcome = 'unreported'", "0", "coalesce(uncached + read + write, 0)"),
    "misses": _where(_MISSED, "1"),
    **{name: _where(_MISSED, name) for name in ("lost", "estimated", "inferred")},
    "unpriced": _where("saved IS NULL", "1"),
    **{name: f"coalesce({name}, 0.0)" for name in _DOLLARS},
    "hit_ttft": _where(_HIT, "coalesce(ttft_ms, 0.0)", "0.0"),
    "timed_hits": _where(f"{_HIT} AND ttft_ms IS NOT NULL", "1"),
    "miss_ttft": _where(_MISSED, "coalesce(ttft_ms, 0.0)", "0.0"),
    "timed_misses": _where(f"{_MISSED} AND ttft_ms IS NOT NULL", "1"),
    "unjudged": "unjudged",
    "unknown_waste": _where("saved IS NOT NULL AND wasted IS NULL", "1"),
    "seconds_wasted": "coalesce(wasted_seconds, 0.0)",
    "misses_with_seconds": _where("wasted_seconds IS NOT NULL", "1"),
    **dict.fromkeys(("first_seen", "last_seen"), "position"),
    **dict.fromkeys(("first_path", "last_path"), _MISSED_PATH),
}
"""Each rollup column that holds a figure, and its value for one call."""
_RENAMED = {"usd_saved": "saved", "usd_wasted": "wasted", "first_position": "first_seen", "last_position": "last_seen"}
"""The fields of `Totals` whose columns have other names."""
_FIGURES = {_RENAMED.get(name, name): EXTREMES.get(name, sum).__name__ for name in Totals.__struct_fields__}
"""The column of each field of `Totals`, in their order, and the SQL function that puts its values together."""
_MERGED = {"sum": "{} + {}", "min": "least({}, {})", "max": "greatest({}, {})"}
COUNTED = Sql("outcome != 'failed'")

OF_ROLLUPS = ", ".join(f"{function}({name})" for name, function in _FIGURES.items())
OF_CALLS = ", ".join(f"{function}({_OF_ONE_CALL[name]})" for name, function in _FIGURES.items())


class _Key(Struct, frozen=True, kw_only=True, gc=False):
    """Names one rollup row."""

    label: str = ""
    span: int
    bucket: int
    label_value: str = ""
    dimensions: Row
    """The values of `DIMENSIONS`."""

    @property
    def values(self) -> Row:
        """Those of `_KEY`."""
        *own, dimensions = astuple(self)
        return (*own, *dimensions)


_KEY = (*_Key.__struct_fields__[:-1], *DIMENSIONS)
COLUMNS = (*_KEY, *_FIGURES)
_SELECT = f"SELECT {', '.join(COLUMNS)}"
_THAT_ROW = f"({', '.join(_KEY)}) = ({', '.join('?' * len(_KEY))})"
_ADD_TO_EXISTING = f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET " + ", ".join(
    f"{name} = {_MERGED[function].format(f'rollups.{name}', f'excluded.{name}')}" for name, function in _FIGURES.items()
)
_MINUTE = ", ".join((f"position / {MINUTE_MICROS} * {MINUTE_MICROS}", *DIMENSIONS.values()))
_ADD_MINUTES = f"""
INSERT INTO rollups (label, label_value, span, bucket, {", ".join((*DIMENSIONS, *_FIGURES))})
SELECT '', '', {MINUTE_MICROS}, {_MINUTE}, {OF_CALLS} FROM calls
WHERE position >= ? AND position < ? AND {COUNTED.text} GROUP BY {_MINUTE} {_ADD_TO_EXISTING}
"""
_MINUTES = f"FROM rollups WHERE label = '' AND span = {MINUTE_MICROS} AND bucket >= ? AND bucket < ?"
_HOURS = f"FROM rollups WHERE label = '' AND span = {HOUR_MICROS}"
_DAYS = f"FROM rollups WHERE label = '' AND span = {DAY_MICROS}"
_DROP_VALUE = f"""
DELETE FROM label_values WHERE label = ? AND label_value = ? AND NOT EXISTS (
    SELECT 1 FROM rollups WHERE label = ? AND label_value = ? AND span = {DAY_MICROS} AND bucket IN INTEGERS(?)
)"""
_FROM_HOURS = f"""
(first_seen, last_seen, first_path, last_path) = (
    SELECT min(first_seen), max(last_seen), min(first_path), max(last_path) FROM rollups
    WHERE label = ? AND span = {HOUR_MICROS} AND bucket IN INTEGERS(?) AND label_value = ?
    AND ({", ".join(DIMENSIONS)}) = ({", ".join("?" * len(DIMENSIONS))})
)"""
_extremes_of = attrgetter(*EXTREMES)


@contextmanager
def changing(engine: Engine, seqs: Collection[int], first_new: int, positions: Iterable[int]) -> Iterator[None]:
    """Keeps the sums right while the calls with these seqs change or go, and calls are added from `first_new` on.

    `positions` are those of all these calls, before the change and after it.
    """
    hours = {position // HOUR_MICROS * HOUR_MICROS for position in positions}
    detailed = _detailed_among(engine, hours)
    changed = [Sql("seq IN INTEGERS(?)", (many(seqs),))] if seqs else []
    removed = _sums_of(engine, changed, detailed)
    yield
    put_in = _sums_of(engine, [*changed, Sql("seq >= ?", (first_new,))], detailed)
    _add(engine, put_in)
    _add(engine, {key: negated(totals) for key, totals in removed.items()})
    moved = (key for key in removed if key not in put_in or _extremes_of(put_in[key]) != _extremes_of(removed[key]))
    _find_extremes_again(engine, {key: removed[key] for key in moved})
    _detail_if_busy(engine, hours - detailed)


def rebuild(engine: Engine) -> None:
    """Sums every call afresh."""
    for table in ("rollups", "label_values"):
        engine.change(f"DELETE FROM {table}")
    for start in range(0, (engine.value("SELECT max(seq) FROM calls") or -1) + 1, _REBUILT_AT_ONCE):
        _add(engine, _sums_of(engine, [Sql("seq >= ? AND seq < ?", (start, start + _REBUILT_AT_ONCE))], ()))
    _detail_if_busy(engine, [hour for (hour,) in engine.rows(f"SELECT DISTINCT bucket {_HOURS}")])


def drop_unused_values(engine: Engine, labels: Iterable[str | None]) -> None:
    """Unlists those of these labels' values that no call has any more. They are as in the column `labels`."""
    if values := sorted({pair for text in labels for pair in labels_in(text).items()}):
        days = many(day for (day,) in engine.rows(f"SELECT DISTINCT bucket {_DAYS}"))
        engine.change_each(_DROP_VALUE, [(*value, *value, days) for value in values])


def detailed_hours(engine: Engine, start: int, end: int) -> list[int]:
    """The hours that have sums by the minute within a range, in order."""
    query = f"SELECT DISTINCT bucket / {HOUR_MICROS} * {HOUR_MICROS} {_MINUTES}"
    return sorted(hour for (hour,) in engine.rows(query, (start, end)))


def has_label(name: str, value: str) -> Sql:
    """The condition on calls. JSON escapes each quotation mark in a value, so no value can pass for a label."""
    if name == COLLECTOR:
        return Sql("collector = ?", (int(value),))
    return Sql("strpos(labels, ?) > 0", (label_text(name, value),))


def totals_by(engine: Engine, keys: Sequence[str], figures: str, values: Values) -> Iterator[tuple[Row, Totals]]:
    """Groups by these SQL expressions. `figures` is `OF_CALLS` or `OF_ROLLUPS`, with its FROM and its WHERE."""
    count = len(keys)
    grouping = f" GROUP BY {', '.join(map(str, range(1, count + 1)))}" if keys else ""
    for row in engine.rows(f"SELECT {', '.join([*keys, figures])}{grouping}", values):
        if (totals := Totals(*row[count:])).requests:
            yield row[:count], totals


def _sums_of(engine: Engine, selections: Sequence[Sql], detailed: Collection[int]) -> dict[_Key, Totals]:
    """The database sums the calls once, and those groups are spread over the spans and labels here."""
    parts: defaultdict[_Key, list[Totals]] = defaultdict(list)
    step = MINUTE_MICROS if detailed else HOUR_MICROS
    keys = (f"position / {step} * {step}", "labels", "collector", *DIMENSIONS.values())
    for selection in selections:
        figures = f"{OF_CALLS} FROM calls WHERE {selection.text} AND {COUNTED.text}"
        for (start, labels, collector, *rest), totals in totals_by(engine, keys, figures, selection.values):
            names, own = tuple(rest), [(COLLECTOR, str(collector))] if engine.is_shared else []
            if start - start % HOUR_MICROS in detailed:
                parts[_Key(span=MINUTE_MICROS, bucket=start, dimensions=names)].append(totals)
            for label, value in (("", ""), *own, *labels_in(labels).items()):
                for span in (HOUR_MICROS, DAY_MICROS):
                    key = _Key(label=label, span=span, bucket=start - start % span, label_value=value, dimensions=names)
                    parts[key].append(totals)
    return {key: found[0] if len(found) == 1 else added(found) for key, found in parts.items()}


def _add(engine: Engine, sums: dict[_Key, Totals]) -> None:
    rows = sorted(key.values + astuple(totals) for key, totals in sums.items())
    engine.insert("rollups", COLUMNS, rows, _ADD_TO_EXISTING)
    values = sorted({(key.label, key.label_value) for key in sums if key.label not in ("", COLLECTOR)})
    engine.insert("label_values", ("label", "label_value"), values, "ON CONFLICT DO NOTHING")


def _find_extremes_again(engine: Engine, removed: dict[_Key, Totals]) -> None:
    """A least or greatest value cannot be subtracted, so where it may have left a row it is looked up."""
    updates: defaultdict[str, list[Values]] = defaultdict(list)
    for key, row in _rows_left(engine, removed):
        for update in _looked_up(key, row, removed[key]):
            updates[f"UPDATE rollups SET {update.text} WHERE {_THAT_ROW}"].append((*update.values, *key.values))
    for statement in sorted(updates, key=lambda statement: _FROM_HOURS in statement):  # Days after their hours.
        engine.change_each(statement, updates[statement])


def _rows_left(engine: Engine, keys: Collection[_Key]) -> Iterator[tuple[_Key, Totals]]:
    """Deletes those of these rows that sum no call any more, and gives the others. It asks for a day's at once."""
    by_day: defaultdict[tuple[str, int, int], list[_Key]] = defaultdict(list)
    for key in keys:
        by_day[key.label, key.span, key.bucket // DAY_MICROS].append(key)
    among = "FROM rollups WHERE label = ? AND span = ? AND bucket IN INTEGERS(?) AND label_value IN TEXTS(?)"
    for (label, span, _), some in by_day.items():
        values = label, span, many({key.bucket for key in some}), many({key.label_value for key in some})
        stored = {row[: len(_KEY)]: Totals(*row[len(_KEY) :]) for row in engine.rows(f"{_SELECT} {among}", values)}
        if not all(row.requests for row in stored.values()):
            engine.change(f"DELETE {among} AND requests = 0", values)
        yield from ((key, row) for key in some if (row := stored.get(key.values)) and row.requests)


def _looked_up(key: _Key, row: Totals, removed: Totals) -> Iterator[Sql]:
    """An assignment for each of the row's extremes that may have been among the removed ones."""
    has_lost_first = removed.first_position == row.first_position
    has_lost_last = removed.last_position == row.last_position
    has_lost_path = row.first_path != row.last_path and (
        removed.first_path == row.first_path or removed.last_path == row.last_path
    )
    if key.span == DAY_MICROS:  # The next call with a rare label may be most of a day's calls away.
        if has_lost_first or has_lost_last or has_lost_path:
            hours = many(range(key.bucket, key.bucket + DAY_MICROS, HOUR_MICROS))
            yield Sql(_FROM_HOURS, (key.label, hours, key.label_value, *key.dimensions))
        return
    where = all_of(
        Sql("position >= ? AND position <= ?", (row.first_position, row.last_position)),
        Sql(f"({', '.join(DIMENSIONS.values())}) = ({', '.join('?' * len(DIMENSIONS))})", key.dimensions),
        *([has_label(key.label, key.label_value)] if key.label else []),
        *([Sql(_MISSED)] if "miss" in key.dimensions else []),
    )
    calls = f"FROM calls WHERE {where.text}"
    if has_lost_first:
        yield Sql(f"first_seen = (SELECT position {calls} ORDER BY position LIMIT 1)", where.values)
    if has_lost_last:
        yield Sql(f"last_seen = (SELECT position {calls} ORDER BY position DESC LIMIT 1)", where.values)
    if has_lost_path:
        yield Sql(f"(first_path, last_path) = (SELECT min({_MISSED_PATH}), max({_MISSED_PATH}) {calls})", where.values)


def _detailed_among(engine: Engine, hours: Collection[int]) -> set[int]:
    found = engine.rows_for_each(f"SELECT 1 {_MINUTES} LIMIT 1", [(hour, hour + HOUR_MICROS) for hour in hours])
    return {hour for hour, rows in zip(hours, found, strict=True) if rows}


def _detail_if_busy(engine: Engine, hours: Collection[int]) -> None:
    """Sums by the minute those of these hours that have turned busy. None of them has such sums yet."""
    query = f"SELECT sum(requests) {_HOURS} AND bucket = ?"
    for hour, ((requests,),) in zip(hours, engine.rows_for_each(query, [(hour,) for hour in hours]), strict=True):
        if (requests or 0) > BUSY:
            engine.change(_ADD_MINUTES, (hour, hour + HOUR_MICROS))
