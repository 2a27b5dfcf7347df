"""Looks up the stored calls that arriving ones may repeat: their other witnesses, totals, and their parts."""

from collections.abc import Collection

from cachetop.domain.calls.records import Call
from cachetop.durations import HOUR_MICROS
from cachetop.history.engine import Engine, Sql, all_of, many
from cachetop.history.tables.calls import without_prompts

_SIZES = 2**34
_ENDS = "coalesce(ends, position + 300000000)"
"""The last moment of `moments_of`. Format 2 had no such column."""
# These are spelled as in the indexes, which find the calls of one size among those that end in one hour.
_BY_PROMPT = f"({_ENDS} / {HOUR_MICROS} * {_SIZES} + uncached + read + write)"
_BY_UNCACHED = f"({_ENDS} / {HOUR_MICROS} * {_SIZES} + uncached)"

Found = dict[int, Call]
"""By seq, and without their prompts."""


def size_key(hour: int, tokens: int) -> int:
    """Stands for the calls with a prompt of this size that end in this hour since 1970."""
    return hour * _SIZES + tokens


class Relatives:
    """Each look-up is one query, for a whole transaction's calls."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def of_prompt(self, keys: Collection[int], ends: tuple[int, int], places: int) -> Found:
        """The calls under these `size_key`s that end between two positions, apart from those from just these places."""
        return self._of_size(_BY_PROMPT, keys, ends, places, Sql("TRUE"))

    def of_uncached(self, keys: Collection[int], ends: tuple[int, int], places: int, outputs: Collection[int]) -> Found:
        """The same by their uncached tokens, which are all that some log lines give of a prompt."""
        rest = Sql("read + write > 0 AND agent IS NULL AND output IN INTEGERS(?)", (many(outputs),))
        return self._of_size(_BY_UNCACHED, keys, ends, places, rest)

    def totals_of(self, names: Collection[str]) -> Found:
        """The calls that may sum one of these spans or sessions."""
        return self._where(Sql("sums IN TEXTS(?)", (many(names),))) if names else {}

    def in_traces(self, traces: Collection[str], start: int, end: int) -> Found:
        """The calls of these traces that start between two positions."""
        condition = Sql("trace IN TEXTS(?) AND position >= ? AND position <= ?", (many(traces), start, end))
        return self._where(condition, "INDEXED BY calls_by_trace") if traces else {}

    def in_sessions(self, sessions: Collection[str]) -> Found:
        """The calls of these sessions, apart from their totals."""
        condition = Sql("session IN TEXTS(?) AND coalesce(sums, '') != session", (many(sessions),))
        return self._where(condition) if sessions else {}

    def _of_size(self, size: str, keys: Collection[int], ends: tuple[int, int], places: int, rest: Sql) -> Found:
        condition = f"{size} IN INTEGERS(?) AND {_ENDS} >= ? AND {_ENDS} <= ? AND coalesce(places, -1) != ?"
        return self._where(all_of(Sql(condition, (many(keys), *ends, places)), rest)) if keys else {}

    def _where(self, condition: Sql, hint: str = "") -> Found:
        return without_prompts(self._engine, f"{hint} WHERE {condition.text}", condition.values)
