"""The calls just before and after those of one transaction, under each of their keys.

They are fetched in a few round trips and merged with the transaction's own, so that judging asks the database nothing.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from cachetop.domain.calls.records import Call
from cachetop.domain.matching.index import DEPTH, Earlier, keys_of
from cachetop.history.store import Store
from cachetop.history.tables.calls import Stored
from cachetop.history.tables.key_index import Entry

_ByKey = dict[int, list[Entry]]


class Neighbours:
    """Making one claims the changed calls' keys, and takes their old entries out of the stored index."""

    def __init__(self, store: Store, changed: Iterable[Stored], previous: Mapping[int, Call]) -> None:
        """`previous` is how the stored calls that change or go were before."""
        self._store, self._calls = store, store.calls
        added = _entries_by_key((each.seq, each.call) for each in changed)
        withdrawn = _entries_by_key(previous.items())
        store.claim(keys := added.keys() | withdrawn.keys())
        store.keys.remove(withdrawn)
        self.new_entries = dict(added)
        """The entries that the stored index still lacks."""
        self._entries = added
        """Under each key, in order: the changed calls, and those of the stored ones that have been fetched."""
        self._fetched_places: set[tuple[int, int, int]] = set()
        self._whole_from: dict[int, tuple[int, ...]] = {}
        """For each key, the place after which the fetched entries are enough."""
        changes = {key: added.get(key, []) + withdrawn.get(key, []) for key in keys}
        self._fetch(changes, later_too=True)
        self.affected = self._later_than(changes) - previous.keys()
        """The stored calls that would find the changed ones if they looked again."""

    def include(self, calls: Iterable[Stored]) -> None:
        """Fetches what stored calls need in order to be judged again."""
        self._fetch(_entries_by_key((each.seq, each.call) for each in calls), later_too=False)

    def earlier_than(self, call: Call) -> Earlier:
        """The view of history that this call is judged with."""
        order, at = call.order, self._calls.at

        def earlier(key: int) -> list[Call]:
            if order <= self._whole_from.get(key, order) and (key, *order) not in self._fetched_places:
                self._fetch({key: [(*order, 0)]}, later_too=False)
            entries = self._entries.get(key, ())
            end = bisect_left(entries, order)
            return [at(seq).call for _, _, seq in reversed(entries[max(0, end - DEPTH) : end])]

        return earlier

    def _fetch(self, wanted: _ByKey, *, later_too: bool) -> None:
        """Usually a key's latest entries come before all the wanted places, and nothing more is needed."""
        index, found = self._store.keys, defaultdict[int, set[Entry]](set)
        for key, latest in index.latest(sorted(wanted.keys() - self._whole_from.keys())).items():
            self._whole_from[key] = max(latest)[:2] if len(latest) == DEPTH else ()
            if latest:
                found[key].update(latest)
        late = {
            (key, position, tie)
            for key, entries in wanted.items()
            if (whole_from := self._whole_from[key])
            for position, tie, _ in entries
            if (position, tie) <= whole_from
        }
        places = sorted(late - self._fetched_places)
        self._fetched_places.update(places)
        for look_up in (index.before, index.after) if later_too else (index.before,):
            for (key, _, _), entries in zip(places, look_up(places), strict=True):
                found[key].update(entries)
        self._calls.fetch(seq for fetched in found.values() for _, _, seq in fetched)
        for key, fetched in found.items():
            stored = {entry for entry in fetched if self._calls.has(entry[2])}
            self._entries[key] = sorted(stored.union(self._entries.get(key, ())))

    def _later_than(self, changes: _ByKey) -> set[int]:
        later: set[int] = set()
        for key, places in changes.items():
            entries = self._entries.get(key, ())
            last_stored = next((entry for entry in reversed(entries) if entry[2] > 0), ())
            for position, tie, _ in places if last_stored else ():
                if (position, tie) < last_stored:
                    start = bisect_left(entries, (position, tie + 1))
                    later.update(seq for _, _, seq in entries[start : start + DEPTH] if seq > 0)
        return later


def _entries_by_key(calls: Iterable[tuple[int, Call]]) -> _ByKey:
    by_key: defaultdict[int, list[Entry]] = defaultdict(list)
    for seq, call in calls:
        position, tie = call.order
        entry = (position, tie, seq)
        for key in keys_of(call):
            by_key[key].append(entry)
    return {key: sorted(by_key[key]) for key in sorted(by_key)}
