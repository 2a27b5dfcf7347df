"""The index in which each call is listed under its keys, so that the judge can find earlier calls."""

from collections.abc import Collection, Mapping, Sequence

from cachetop.domain.matching.index import DEPTH
from cachetop.history.engine import Engine, Row

Order = tuple[int, int]
"""A call's place in the replay: its position, then its tie."""
Entry = tuple[int, int, int]
"""A call's position, tie and seq, which is how entries sort."""
EntriesByKey = Mapping[int, Collection[Entry]]

_COLUMNS = ("key", "position", "tie", "seq")
_SELECT = "SELECT position, tie, seq FROM call_keys WHERE key = ?"
_NEWEST_FIRST = f"ORDER BY position DESC, tie DESC, seq DESC LIMIT {DEPTH}"


class KeyIndex:
    """Each look-up answers many questions in one round trip, with up to `DEPTH` entries for each, in any order."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def latest(self, keys: Collection[int]) -> dict[int, list[Entry]]:
        """The last entries under each key."""
        found = self._engine.rows_for_each(f"{_SELECT} {_NEWEST_FIRST}", [(key,) for key in keys])
        return dict(zip(keys, found, strict=True))

    def before(self, places: Sequence[tuple[int, int, int]]) -> list[list[Entry]]:
        """For each key, position and tie, the entries under that key just before that place."""
        return self._engine.rows_for_each(f"{_SELECT} AND (position, tie) < (?, ?) {_NEWEST_FIRST}", places)

    def after(self, places: Sequence[tuple[int, int, int]]) -> list[list[Entry]]:
        """For each key, position and tie, the entries under that key just after that place."""
        query = f"{_SELECT} AND (position, tie) > (?, ?) ORDER BY position, tie, seq LIMIT {DEPTH}"
        return self._engine.rows_for_each(query, places)

    def add(self, entries: EntriesByKey, last_seq: int) -> None:
        """New calls, which are numbered -1, -2 and so on, are listed under the seqs that follow `last_seq`."""
        self._engine.insert("call_keys", _COLUMNS, _rows(entries, last_seq))

    def remove(self, entries: EntriesByKey) -> None:
        if rows := _rows(entries, 0):
            self._engine.change_each(f"DELETE FROM call_keys WHERE ({', '.join(_COLUMNS)}) = (?, ?, ?, ?)", rows)

    def clear(self) -> None:
        self._engine.change("DELETE FROM call_keys")


def _rows(entries: EntriesByKey, last_seq: int) -> list[Row]:
    return [
        (key, position, tie, seq if seq > 0 else last_seq - seq)
        for key, listed in entries.items()
        for position, tie, seq in listed
    ]
