"""Sums by the hour and, in busy hours, by the minute, so that a total costs the same at any size of history."""

from collections.abc import Collection, Iterable

from cachetop.store.database import Database, as_json

MINUTE, HOUR = 60_000_000, 3_600_000_000
"""In positions, which are microseconds."""
BUSY = 300
"""Up to this many requests, an hour is summed from its calls about as quickly as from its minutes."""


def _if_missed(column: str) -> str:
    return f"iif(outcome = 'miss', {column}, NULL)"


DIMENSIONS = {
    "service": "ifnull(service, '')",
    "model": "ifnull(model, '')",
    **{name: f"ifnull({_if_missed(name)}, '')" for name in ("cause", "kind", "place")},
}
"""Each rollup column that groups, and its value for one call."""
SUMS = {
    "requests": "1",
    **{name: name for name in ("uncached", "read", "write", "output")},
    "reported_prompt": "iif(outcome = 'unreported', 0, uncached + read + write)",
    "misses": "outcome = 'miss'",
    **{name: f"iif(outcome = 'miss', {name}, 0)" for name in ("lost", "estimated", "inferred")},
    "unpriced": "saved IS NULL",
    **{
        name: f"ifnull({name}, 0.0)"
        for name in (
            "usd_uncached",
            "usd_read",
            "usd_write",
            "usd_output",
            "saved",
            "wasted",
            "long_ttl_gain",
        )
    },
    "hit_ttft": "iif(outcome = 'hit', ifnull(ttft_ms, 0.0), 0.0)",
    "timed_hits": "outcome = 'hit' AND ttft_ms NOT NULL",
    "miss_ttft": "iif(outcome = 'miss', ifnull(ttft_ms, 0.0), 0.0)",
    "timed_misses": "outcome = 'miss' AND ttft_ms NOT NULL",
}
EXTREMES = {
    "first_seen": ("min", "position"),
    "last_seen": ("max", "position"),
    "first_path": ("min", f"ifnull({_if_missed('path')}, '')"),
    "last_path": ("max", f"ifnull({_if_missed('path')}, '')"),
}
COUNTED = "outcome != 'failed'"

OF_ROLLUPS = ", ".join(
    [*(f"sum({name})" for name in SUMS), *(f"{pick}({name})" for name, (pick, _) in EXTREMES.items())]
)
OF_CALLS = ", ".join(
    [*(f"sum({each})" for each in SUMS.values()), *(f"{pick}({each})" for pick, each in EXTREMES.values())]
)
_ADD_TO_EXISTING = "ON CONFLICT DO UPDATE SET " + ", ".join(
    [
        *(f"{name} = {name} + excluded.{name}" for name in SUMS),
        *(f"{name} = {pick}({name}, excluded.{name})" for name, (pick, _) in EXTREMES.items()),
    ]
)
_GROUPED = "GROUP BY 2, 3, 4, 5, 6, 7"
_EACH_START = "(SELECT value AS start FROM json_each(?))"


def add_calls(db: Database, first_seq: int, hours: Collection[int]) -> None:
    """Adds the calls from `first_seq` on, which lie in these hours."""
    _add(db, HOUR, "calls WHERE seq >= ?", first_seq)
    if detailed := _detailed_among(db, hours):
        within = f"position / {HOUR} * {HOUR} IN {_EACH_START}"
        _add(db, MINUTE, f"calls WHERE seq >= ? AND {within}", first_seq, as_json(detailed))
    _detail_if_busy(db, set(hours) - detailed)


def recount(db: Database, positions: Collection[int]) -> None:
    """Sums again the minutes and hours in which stored calls changed."""
    if not (hours := starts_of(HOUR, positions)):
        return
    detailed = _detailed_among(db, hours)
    minutes = [minute for minute in starts_of(MINUTE, positions) if minute // HOUR * HOUR in detailed]
    for span, buckets in ((MINUTE, minutes), (HOUR, hours)):
        db.execute(f"DELETE FROM rollups WHERE span = ? AND bucket IN {_EACH_START}", (span, as_json(buckets)))
    _add(db, MINUTE, _calls_within(MINUTE), as_json(minutes))
    _add(db, HOUR, _calls_within(HOUR), as_json(hours - detailed))
    db.execute(
        f"INSERT INTO rollups SELECT {HOUR}, start, {', '.join(DIMENSIONS)}, {OF_ROLLUPS}"
        f" FROM {_EACH_START} CROSS JOIN rollups WHERE span = {MINUTE} AND bucket >= start AND bucket < start + {HOUR}"
        f" {_GROUPED}",
        (as_json(detailed),),
    )
    _detail_if_busy(db, hours - detailed)


def rebuild(db: Database) -> None:
    db.execute("DELETE FROM rollups")
    _add(db, HOUR, "calls WHERE 1")
    _detail_if_busy(db, [hour for (hour,) in db.execute("SELECT DISTINCT bucket FROM rollups")])


def starts_of(span: int, positions: Iterable[int]) -> set[int]:
    return {position // span * span for position in positions}


def detailed_hours(db: Database, start: int, end: int) -> list[int]:
    """Those that have sums by the minute within a range, in order."""
    query = f"SELECT DISTINCT bucket / {HOUR} * {HOUR} FROM rollups WHERE span = ? AND bucket >= ? AND bucket < ?"
    return sorted(hour for (hour,) in db.execute(query, (MINUTE, start, end)))


def _detailed_among(db: Database, hours: Iterable[int]) -> set[int]:
    minutes = f"SELECT 1 FROM rollups WHERE span = {MINUTE} AND bucket >= start AND bucket < start + {HOUR}"
    return {hour for (hour,) in db.execute(f"SELECT * FROM {_EACH_START} WHERE EXISTS ({minutes})", (as_json(hours),))}


def _detail_if_busy(db: Database, hours: Iterable[int]) -> None:
    """These hours have no sums by the minute yet."""
    requests = f"SELECT sum(requests) FROM rollups WHERE span = {HOUR} AND bucket = start"
    busy = db.execute(f"SELECT * FROM {_EACH_START} WHERE ({requests}) > ?", (as_json(hours), BUSY)).fetchall()
    if busy:
        _add(db, MINUTE, _calls_within(HOUR), as_json(hour for (hour,) in busy))


def _calls_within(span: int) -> str:
    return f"{_EACH_START} CROSS JOIN calls WHERE position >= start AND position < start + {span}"


def _add(db: Database, span: int, calls: str, *values: object) -> None:
    db.execute(
        f"INSERT INTO rollups SELECT {span}, position / {span} * {span}, {', '.join(DIMENSIONS.values())}, {OF_CALLS}"
        f" FROM {calls} AND {COUNTED} {_GROUPED} {_ADD_TO_EXISTING}",
        values,
    )
