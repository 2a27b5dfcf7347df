"""Lists of single requests: the feed, the costliest, the warm."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from cachetop.store.database import Database, as_json
from cachetop.store.filters import Filter, Sql, all_of, over_calls
from cachetop.store.results import Record

Ranking = Literal["wasted", "spend", "prompt", "ttft_ms"]

_SPEND = "usd_uncached + usd_read + usd_write + usd_output"
_RANKS = {
    "wasted": "ifnull(wasted, 0) DESC, lost DESC",
    "spend": f"{_SPEND} DESC",
    "prompt": "uncached + read + write DESC",
    "ttft_ms": "ttft_ms DESC",
}
_SELECT = f"SELECT {', '.join(_SPEND if name == 'spend' else name for name in Record.__struct_fields__)} FROM calls"
MOST_WARM = 500
"""Of more prefixes than this, those with most at risk are listed."""
_FOLDED = "position, tie, seq, entry, replaces"
_MOST_FOLDED = 20_000
_CLOCK_SKEW = 120


class Listings:
    def __init__(self, db: Database) -> None:
        self._db = db

    def interrupt(self) -> None:
        """From any thread: the query that is running fails at once."""
        self._db.connection.interrupt()

    def record(self, name: str) -> Record | None:
        return next(self._select(Sql("id = ?", (name,))), None)

    def starting_with(self, prefix: str, limit: int) -> list[Record]:
        return list(self._select(Sql("id >= ? AND id < ?", (prefix, prefix + "\U0010ffff")), f"LIMIT {limit}"))

    def in_order(self, chosen: Filter) -> Iterator[Record]:
        return self._select(self._where(chosen), "ORDER BY position, tie")

    def newest(self, chosen: Filter, limit: int, before: Record | None = None) -> list[Record]:
        """Newest first. Pages by key, so the last page costs what the first does."""
        return self._page(chosen, limit, before, "<", "DESC")

    def oldest(self, chosen: Filter, limit: int, after: Record | None = None) -> list[Record]:
        return self._page(chosen, limit, after, ">", "ASC")

    def ranked(self, chosen: Filter, by: Ranking, limit: int) -> list[Record]:
        return list(self._select(self._where(chosen), f"ORDER BY {_RANKS[by]}, position DESC LIMIT {limit}"))

    def arrived_after(self, chosen: Filter, seq: int, limit: int) -> list[Record]:
        """In order of arrival, which is how `tail` shows each request once."""
        return list(
            self._select(
                all_of(Sql("seq > ?", (seq,)), self._where(chosen)),
                f"ORDER BY seq LIMIT {limit}",
                "NOT INDEXED",
            )
        )

    def warm(self, chosen: Filter, now: float) -> list[Record]:
        """The latest request on each live prefix, superseded turns folded away. Soonest to expire first."""
        where = all_of(Sql("warm_until > ? AND ts <= ?", (now, now + _CLOCK_SKEW)), self._where(chosen))
        # As one value: fetching a row at a time is slow while another thread is busy.
        (packed,) = self._db.execute(
            f"SELECT json_group_array(json_array({_FOLDED})) FROM (SELECT {_FOLDED} FROM calls INDEXED BY calls_warm"
            f" WHERE {where.text} ORDER BY warm_until DESC LIMIT {_MOST_FOLDED})",
            where.values,
        ).fetchone()
        live: dict[int, int] = {}
        for _, _, seq, entry, replaces in sorted(msgspec.json.decode(packed)):
            live.pop(replaces, None)
            live[entry] = seq
        latest = Sql("seq IN (SELECT value FROM json_each(?))", (as_json(live.values()),))
        records = self._select(latest, f"ORDER BY at_risk DESC LIMIT {MOST_WARM}")
        return sorted(records, key=lambda each: (each.expires_at is None, each.expires_at or -each.position))

    def _page(self, chosen: Filter, limit: int, edge: Record | None, side: str, direction: str) -> list[Record]:
        start, end = chosen.positions
        beyond = []
        if edge:
            start, end = (start, min(end, edge.position + 1)) if side == "<" else (max(start, edge.position), end)
            beyond = [Sql(f"(position, tie, seq) {side} (?, ?, ?)", (edge.position, edge.tie, edge.seq))]
        where = all_of(over_calls(self._db, chosen, start, end), *beyond)
        return list(
            self._select(where, f"ORDER BY position {direction}, tie {direction}, seq {direction} LIMIT {limit}")
        )

    def _where(self, chosen: Filter) -> Sql:
        return over_calls(self._db, chosen, *chosen.positions)

    def _select(self, where: Sql, tail: str = "", index: str = "") -> Iterator[Record]:
        return (Record(*row) for row in self._db.execute(f"{_SELECT} {index} WHERE {where.text} {tail}", where.values))
