"""Sums by the minute and the hour, so that a total costs the same at any size of history."""

from collections.abc import Iterable

from cachetop.store.calls import as_json
from cachetop.store.database import Database

MINUTE, HOUR = 60_000_000, 3_600_000_000
"""In positions, which are microseconds."""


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
_COLUMNS = ", ".join(["span", "bucket", *DIMENSIONS, *SUMS, *EXTREMES])
_GROUPED = "GROUP BY 2, 3, 4, 5, 6, 7"


def add_calls(db: Database, first_seq: int) -> None:
    """Adds the calls from `first_seq` on."""
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS added ({_COLUMNS})")
    db.execute(
        f"INSERT INTO added SELECT {MINUTE}, position / {MINUTE} * {MINUTE}, {', '.join(DIMENSIONS.values())},"
        f" {OF_CALLS} FROM calls WHERE seq >= ? AND {COUNTED} {_GROUPED}",
        (first_seq,),
    )
    db.execute(f"INSERT INTO rollups SELECT * FROM added WHERE 1 {_ADD_TO_EXISTING}")
    db.execute(
        f"INSERT INTO rollups SELECT {HOUR}, bucket / {HOUR} * {HOUR}, {', '.join(DIMENSIONS)}, {OF_ROLLUPS}"
        f" FROM added WHERE 1 {_GROUPED} {_ADD_TO_EXISTING}"
    )
    db.execute("DELETE FROM added")


def recount(db: Database, positions: Iterable[int]) -> None:
    """Sums again the minutes and hours in which stored calls changed."""
    if not (minutes := {position // MINUTE * MINUTE for position in positions}):
        return
    hours = {minute // HOUR * HOUR for minute in minutes}
    for span, buckets in ((MINUTE, minutes), (HOUR, hours)):
        db.execute(
            "DELETE FROM rollups WHERE span = ? AND bucket IN (SELECT value FROM json_each(?))",
            (span, as_json(buckets)),
        )
    starts = "(SELECT value AS start FROM json_each(?))"
    db.execute(
        f"INSERT INTO rollups SELECT {MINUTE}, start, {', '.join(DIMENSIONS.values())}, {OF_CALLS}"
        f" FROM {starts} CROSS JOIN calls WHERE position >= start AND position < start + {MINUTE} AND {COUNTED}"
        f" {_GROUPED}",
        (as_json(minutes),),
    )
    db.execute(
        f"INSERT INTO rollups SELECT {HOUR}, start, {', '.join(DIMENSIONS)}, {OF_ROLLUPS}"
        f" FROM {starts} CROSS JOIN rollups WHERE span = {MINUTE} AND bucket >= start AND bucket < start + {HOUR}"
        f" {_GROUPED}",
        (as_json(hours),),
    )


def rebuild(db: Database) -> None:
    db.execute("DELETE FROM rollups")
    add_calls(db, 0)
