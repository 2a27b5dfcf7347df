"""Lists of single requests: the feed, the costliest, the warm."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal

from cachetop.domain.problems.lifetime import Pause, went_cold
from cachetop.history.engine import Sql, all_of, columns_of, many
from cachetop.history.reading.conditions import Reader, starting_with
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.results import JudgedCall, Route
from cachetop.history.tables.rollups import COUNTED

Ranking = Literal["wasted", "spend", "prompt", "ttft_ms"]

_SPEND = "usd_uncached + usd_read + usd_write + usd_output"
_RANKS = {
    "wasted": "coalesce(wasted, 0) DESC, coalesce(wasted_seconds, 0) DESC, lost DESC",
    "spend": f"{_SPEND} DESC NULLS LAST",
    "prompt": "uncached + read + write DESC NULLS LAST",
    "ttft_ms": "ttft_ms DESC NULLS LAST",
}
_COLUMN_OF = {"spend": _SPEND, "labels_json": "labels"}
_COLUMNS = ", ".join(_COLUMN_OF.get(name, name) for name in columns_of(JudgedCall))
MOST_WARM = 500
"""Of more prefixes than this, those with most at risk are listed."""
_MOST_FOLDED = 20_000
_CLOCK_SKEW = 120
_PAGE = 5000


def soonest_to_expire(record: JudgedCall) -> tuple[bool, float]:
    """A sort key. Prefixes with no promised lifetime come last, the newest first."""
    return record.expires_at is None, record.expires_at or -record.position


class Listings(Reader):
    """The part of `Queries` that returns single requests."""

    def record(self, name: str) -> JudgedCall | None:
        """The request with exactly this id."""
        return next(iter(self._select(Sql("id = ?", (name,)))), None)

    def starting_with(self, prefix: str, limit: int) -> list[JudgedCall]:
        """Requests whose id starts like this."""
        return self._select(starting_with("id", prefix), f"LIMIT {limit}")

    def in_order(self, chosen: Filter) -> Iterator[JudgedCall]:
        """Oldest first, a page at a time."""
        page = self.oldest(chosen, _PAGE)
        while page:
            yield from page
            page = self.oldest(chosen, _PAGE, page[-1]) if len(page) == _PAGE else []

    def newest(self, chosen: Filter, limit: int, before: JudgedCall | None = None) -> list[JudgedCall]:
        """Newest first. Pages by key, so the last page costs what the first does."""
        return self._page(chosen, limit, before, "<", "DESC")

    def oldest(self, chosen: Filter, limit: int, after: JudgedCall | None = None) -> list[JudgedCall]:
        """Oldest first."""
        return self._page(chosen, limit, after, ">", "ASC")

    def ranked(self, chosen: Filter, by: Ranking, limit: int) -> list[JudgedCall]:
        """The highest first."""
        where, hint = self._conditions(chosen).for_listing()
        return self._select(where, f"ORDER BY {_RANKS[by]}, position DESC, tie DESC LIMIT {limit}", hint)

    def arrived_after(self, chosen: Filter, seq: int, limit: int) -> list[JudgedCall]:
        """In order of arrival, which is how `tail` shows each request once."""
        where = all_of(Sql("seq > ?", (seq,)), self._conditions(chosen).over_calls())
        return self._select(where, f"ORDER BY seq LIMIT {limit}", "NOT INDEXED")

    def count_after(self, chosen: Filter, seq: int) -> int:
        """How many requests have arrived since the one with this seq, failed ones apart."""
        where = all_of(Sql("seq > ?", (seq,)), self._conditions(chosen).over_calls(), COUNTED)
        return int(self._engine.value(f"SELECT count(*) FROM calls NOT INDEXED WHERE {where.text}", where.values))

    def pauses(self, model: str, limit: int) -> Iterator[tuple[Route, Pause]]:
        """A model's latest pauses of a minute or more, on caches that promise no lifetime, whatever the filters."""
        rows = self._engine.rows(
            "SELECT provider, idle, outcome, cause, path, read, lost FROM calls INDEXED BY calls_paused"
            f" WHERE idle >= 60 AND ttl IS NULL AND model = ? AND unjudged = 0 ORDER BY position DESC LIMIT {limit}",
            (model,),
        )
        for provider, idle, *verdict in rows:
            if (is_cold := went_cold(*verdict)) is not None:
                yield (provider, model), Pause(idle, is_cold)

    def warm(self, chosen: Filter, now: float, lifetimes: Mapping[Route, float] = {}) -> list[JudgedCall]:
        """The latest request on each live prefix, superseded turns folded away. Soonest to expire first.

        `lifetimes` are the seconds for which to list the prefixes of routes that promise none, if longer than usual.
        """
        alive, longest = [Sql("warm_until > ?", (now,))], max(lifetimes.values(), default=0)
        for (provider, model), seconds in lifetimes.items():
            alive.append(Sql("ttl IS NULL AND provider = ? AND model = ? AND ts > ?", (provider, model, now - seconds)))
        where = all_of(
            Sql("warm_until > ? AND ts <= ?", (now - longest, now + _CLOCK_SKEW)),
            Sql(f"({' OR '.join(f'({each.text})' for each in alive)})", tuple(chain(*(each.values for each in alive)))),
            self._conditions(chosen).over_calls(),
        )
        rows = self._engine.rows_of_integers(
            ("position", "tie", "seq", "entry", "replaces"),
            f"FROM calls INDEXED BY calls_warm WHERE {where.text} ORDER BY warm_until DESC LIMIT {_MOST_FOLDED}",
            where.values,
        )
        live: dict[int, int] = {}
        for _, _, seq, entry, replaces in sorted(rows):
            live.pop(replaces, None)
            live[entry] = seq
        latest = Sql("seq IN INTEGERS(?)", (many(live.values()),))
        records = self._select(latest, f"ORDER BY at_risk DESC NULLS LAST, seq LIMIT {MOST_WARM}")
        return sorted(records, key=soonest_to_expire)

    def _page(self, chosen: Filter, limit: int, edge: JudgedCall | None, side: str, direction: str) -> list[JudgedCall]:
        start, end = chosen.positions
        beyond = []
        if edge:
            start, end = (start, min(end, edge.position + 1)) if side == "<" else (max(start, edge.position), end)
            beyond = [Sql(f"(position, tie, seq) {side} (?, ?, ?)", (edge.position, edge.tie, edge.seq))]
        where, hint = self._conditions(chosen).for_listing(start, end)
        ending = f"ORDER BY position {direction}, tie {direction}, seq {direction} LIMIT {limit}"
        return self._select(all_of(where, *beyond), ending, hint)

    def _select(self, where: Sql, ending: str = "", hint: str = "") -> list[JudgedCall]:
        rows = self._engine.rows(f"SELECT {_COLUMNS} FROM calls {hint} WHERE {where.text} {ending}", where.values)
        return [JudgedCall(*row) for row in rows]
