"""Sums by the UTC day, the hour and, in busy hours, the minute, so that any total costs the same.

Each call counts once in the rows with no label, and once more for each of its labels. A change of a stored call
takes its old figures out of those rows and puts the new ones in, so it costs the same however busy its hour is.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from cachetop.durations import DAY_MICROS, HOUR_MICROS, MINUTE_MICROS
from cachetop.history.engine import Engine, Row, Sql, all_of, many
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
SUMS = {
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
}
EXTREMES = {
    "first_seen": ("min", "position"),
    "last_seen": ("max", "position"),
    "first_path": ("min", _MISSED_PATH),
    "last_path": ("max", _MISSED_PATH),
}
"""`SUMS` and then these are the fields of `Totals`."""
COUNTED = Sql("outcome != 'failed'")

OF_ROLLUPS = ", ".join(
    [*(f"sum({name})" for name in SUMS), *(f"{pick}({name})" for name, (pick, _) in EXTREMES.items())]
)
OF_CALLS = ", ".join(
    [*(f"sum({each})" for each in SUMS.values()), *(f"{pick}({each})" for pick, each in EXTREMES.values())]
)
_KEY = ("label", "span", "bucket", "label_value", *DIMENSIONS)
_THAT_ROW = f"({', '.join(_KEY)}) = ({', '.join('?' * len(_KEY))})"
_ADD_TO_EXISTING = f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET " + ", ".join(
    [
        *(f"{name} = rollups.{name} + excluded.{name}" for name in SUMS),
        *(
            f"{name} = {'least' if pick == 'min' else 'greatest'}(rollups.{name}, excluded.{name})"
            for name, (pick, _) in EXTREMES.items()
        ),
    ]
)
_MINUTES_IN_HOUR = (
    f"SELECT 1 FROM rollups WHERE label = '' AND span = {MINUTE_MICROS} AND bucket >= ? AND bucket < ? LIMIT 1"
)

_Sums = dict[Row, Row]
"""The `SUMS` and `EXTREMES` of some calls, for each rollup row that they count in."""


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
    added = _sums_of(engine, [*changed, Sql("seq >= ?", (first_new,))], detailed)
    _add(engine, added)
    _add(engine, {key: (*(-each for each in sums[:-4]), *sums[-4:]) for key, sums in removed.items()})
    for key, sums in removed.items():
        if key not in added or added[key][-4:] != sums[-4:]:
            _find_extremes_again(engine, key, sums[-4:])
    _detail_if_busy(engine, hours - detailed)


def rebuild(engine: Engine) -> None:
    """Sums every call afresh."""
    for table in ("rollups", "label_values"):
        engine.change(f"DELETE FROM {table}")
    for start in range(0, (engine.value("SELECT max(seq) FROM calls") or -1) + 1, _REBUILT_AT_ONCE):
        _add(engine, _sums_of(engine, [Sql("seq >= ? AND seq < ?", (start, start + _REBUILT_AT_ONCE))], ()))
    hours = engine.rows("SELECT DISTINCT bucket FROM rollups WHERE label = '' AND span = ?", (HOUR_MICROS,))
    _detail_if_busy(engine, [hour for (hour,) in hours])


def detailed_hours(engine: Engine, start: int, end: int) -> list[int]:
    """The hours that have sums by the minute within a range, in order."""
    query = (
        f"SELECT DISTINCT bucket / {HOUR_MICROS} * {HOUR_MICROS} FROM rollups"
        " WHERE label = '' AND span = ? AND bucket >= ? AND bucket < ?"
    )
    return sorted(hour for (hour,) in engine.rows(query, (MINUTE_MICROS, start, end)))


def has_label(name: str, value: str) -> Sql:
    """The condition on calls. JSON escapes each quotation mark in a value, so no value can pass for a label."""
    if name == COLLECTOR:
        return Sql("collector = ?", (int(value),))
    return Sql("strpos(labels, ?) > 0", (label_text(name, value),))


def _sums_of(engine: Engine, selections: Sequence[Sql], detailed: Collection[int]) -> _Sums:
    """The database sums the calls once, and those groups are spread over the spans and labels here."""
    parts: defaultdict[Row, list[Row]] = defaultdict(list)
    step = MINUTE_MICROS if detailed else HOUR_MICROS
    for selection in selections:
        for start, names, sums in _grouped(engine, step, selection, "labels", "collector"):
            (labels, collector), names, hour = names[-2:], names[:-2], start // HOUR_MICROS * HOUR_MICROS
            own = [(COLLECTOR, str(collector))] if engine.is_shared else []
            if hour in detailed:
                parts[("", MINUTE_MICROS, start, "", *names)].append(sums)
            for label, value in (("", ""), *own, *labels_in(labels).items()):
                parts[(label, HOUR_MICROS, hour, value, *names)].append(sums)
                parts[(label, DAY_MICROS, start // DAY_MICROS * DAY_MICROS, value, *names)].append(sums)
    return {key: rows[0] if len(rows) == 1 else _together(rows) for key, rows in parts.items()}


def _grouped(engine: Engine, step: int, selection: Sql, *also_by: str) -> Iterator[tuple[int, Row, Row]]:
    """The start of each step, the values of the dimensions and of `also_by`, and the sums."""
    keys = (f"position / {step} * {step}", *DIMENSIONS.values(), *also_by)
    query = (
        f"SELECT {', '.join(keys)}, {OF_CALLS} FROM calls WHERE {selection.text} AND {COUNTED.text}"
        f" GROUP BY {', '.join(map(str, range(1, len(keys) + 1)))}"
    )
    return ((row[0], row[1 : len(keys)], row[len(keys) :]) for row in engine.rows(query, selection.values))


def _together(rows: list[Row]) -> Row:
    *sums, first_seen, last_seen, first_path, last_path = zip(*rows, strict=True)
    return (*map(sum, sums), min(first_seen), max(last_seen), min(first_path), max(last_path))


def _add(engine: Engine, sums: _Sums) -> None:
    engine.insert("rollups", (*_KEY, *SUMS, *EXTREMES), [key + sums[key] for key in sorted(sums)], _ADD_TO_EXISTING)
    values = sorted({(key[0], key[3]) for key in sums if key[0] not in ("", COLLECTOR)})
    engine.insert("label_values", ("label", "label_value"), values, "ON CONFLICT DO NOTHING")


def _find_extremes_again(engine: Engine, key: Row, removed: Row) -> None:
    """A least or greatest value cannot be subtracted, so where it may have left the row it is looked up."""
    ((requests, *extremes),) = engine.rows(
        f"SELECT requests, {', '.join(EXTREMES)} FROM rollups WHERE {_THAT_ROW}", key
    )
    if not requests:
        engine.change(f"DELETE FROM rollups WHERE {_THAT_ROW}", key)
        return
    label, _, _, value, *names = key
    first, last, first_path, last_path = extremes
    where = all_of(
        Sql("position >= ? AND position <= ?", (first, last)),
        Sql(f"({', '.join(DIMENSIONS.values())}) = ({', '.join('?' * len(names))})", tuple(names)),
        *([has_label(label, value)] if label else []),
        *([Sql(_MISSED)] if "miss" in names else []),
    )
    calls = f"FROM calls WHERE {where.text}"
    if removed[0] == first:
        first = engine.value(f"SELECT position {calls} ORDER BY position LIMIT 1", where.values)
    if removed[1] == last:
        last = engine.value(f"SELECT position {calls} ORDER BY position DESC LIMIT 1", where.values)
    if first_path != last_path and (removed[2] == first_path or removed[3] == last_path):
        ((first_path, last_path),) = engine.rows(
            f"SELECT min({_MISSED_PATH}), max({_MISSED_PATH}) {calls}", where.values
        )
    if [first, last, first_path, last_path] != extremes:
        update = f"UPDATE rollups SET {', '.join(f'{name} = ?' for name in EXTREMES)} WHERE {_THAT_ROW}"
        engine.change(update, (first, last, first_path, last_path, *key))


def _detailed_among(engine: Engine, hours: Collection[int]) -> set[int]:
    found = engine.rows_for_each(_MINUTES_IN_HOUR, [(hour, hour + HOUR_MICROS) for hour in hours])
    return {hour for hour, rows in zip(hours, found, strict=True) if rows}


def _detail_if_busy(engine: Engine, hours: Collection[int]) -> None:
    """Sums by the minute those of these hours that have turned busy. None of them has such sums yet."""
    query = f"SELECT sum(requests) FROM rollups WHERE label = '' AND span = {HOUR_MICROS} AND bucket = ?"
    for hour, ((requests,),) in zip(hours, engine.rows_for_each(query, [(hour,) for hour in hours]), strict=True):
        if (requests or 0) > BUSY:
            minutes = _grouped(engine, MINUTE_MICROS, Sql("position >= ? AND position < ?", (hour, hour + HOUR_MICROS)))
            _add(engine, {("", MINUTE_MICROS, start, "", *names): sums for start, names, sums in minutes})
