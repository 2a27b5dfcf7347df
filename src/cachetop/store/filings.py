"""The index through which the shadow cache finds earlier calls, as one transaction changes it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from cachetop.domain.index import DEPTH, Earlier, keys_of
from cachetop.domain.records import Call
from cachetop.store.calls import Calls, Stored
from cachetop.store.database import Database, as_json

_Place = tuple[int, int, int]
"""Position, tie and seq."""
_LATER = f"SELECT seq FROM filings WHERE key = ? AND (position, tie) > (?, ?) ORDER BY position, tie LIMIT {DEPTH}"


class Filings:
    def __init__(self, db: Database, calls: Calls, changed: Iterable[Stored], previous: Mapping[int, Call]) -> None:
        """Files the changed calls, in place of how they were before."""
        self._db, self._calls = db, calls
        filed = _places_by_key((each.seq, each.call) for each in changed)
        withdrawn = _places_by_key(previous.items())
        stored_keys = self._stored_among(filed.keys() | withdrawn.keys())
        self.affected = self._later_calls({key: filed.get(key, []) + withdrawn.get(key, []) for key in stored_keys})
        """The stored calls that would find the changed ones if they looked again."""
        db.executemany("DELETE FROM filings WHERE key = ? AND position = ? AND tie = ? AND seq = ?", _rows(withdrawn))
        db.insert_rows("INSERT OR IGNORE INTO filings", _rows(filed))
        # Most keys are new in their batch, and are answered from memory.
        self._new = {
            key: (places, [calls.at(seq).call for _, _, seq in reversed(places)])
            for key, places in filed.items()
            if key not in stored_keys
        }

    def earlier_than(self, call: Call) -> Earlier:
        def earlier(key: int) -> list[Call]:
            if (new := self._new.get(key)) is None:
                return self._calls.earlier(key, call)
            places, newest_first = new
            start = len(places) - bisect_left(places, call.order)
            return newest_first[start : start + DEPTH]

        return earlier

    def _stored_among(self, keys: Iterable[int]) -> set[int]:
        query = (
            "SELECT value FROM json_each(?) AS wanted WHERE EXISTS (SELECT 1 FROM filings WHERE filings.key = value)"
        )
        return {key for (key,) in self._db.execute(query, (as_json(keys),))}

    def _later_calls(self, changes: Mapping[int, list[_Place]]) -> set[int]:
        affected: set[int] = set()
        for key, places in changes.items():
            for position, tie, _ in sorted(set(places)):
                if not (later := self._db.execute(_LATER, (key, position, tie)).fetchall()):
                    break
                affected.update(seq for (seq,) in later)
        return affected


def _places_by_key(calls: Iterable[tuple[int, Call]]) -> dict[int, list[_Place]]:
    by_key: defaultdict[int, list[_Place]] = defaultdict(list)
    for seq, call in calls:
        position, tie = call.order
        place = (position, tie, seq)
        for key in keys_of(call):
            by_key[key].append(place)
    return {key: sorted(by_key[key]) for key in sorted(by_key)}


def _rows(by_key: Mapping[int, list[_Place]]) -> list[tuple[int, ...]]:
    return [(key, position, tie, seq) for key, places in by_key.items() for position, tie, seq in places]
