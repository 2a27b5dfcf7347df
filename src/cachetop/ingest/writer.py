"""The one way into the history: calls, their verdicts and the position in their source, committed together."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import astuple, replace

from cachetop.domain.prompt import key_of
from cachetop.domain.records import Call, SessionNames
from cachetop.domain.same_call import may_recur
from cachetop.domain.sources import Reading, Source
from cachetop.history.calls import Stored
from cachetop.history.engine import WritersCollided
from cachetop.history.store import Judgement, Store
from cachetop.ingest.batch import Batch
from cachetop.ingest.judging import judged, judged_again
from cachetop.ingest.neighbours import Neighbours
from cachetop.ingest.pricing import Pricing
from cachetop.ingest.rejudging import require_our_rules
from cachetop.ingest.text_lifetime import end_of_text

T = TypeVar("T")

_MOST_ATTEMPTS = 8


class Writer:
    """For one thread at a time. Each method is one transaction, and changes nothing if it raises."""

    def __init__(self, store: Store, collector: int, text_days: int) -> None:
        self._store, self._collector, self._text_days = store, collector, text_days
        self.pricing = Pricing(store, collector)
        self.sources = store.sources.all()
        """Each source of this machine, as this writer last saw it stored."""

    def add(self, readings: Sequence[Reading], streams: Collection[str] = ()) -> bool:
        """False if a source is not where this writer left it. Its readings are left out, to be read again.

        Another process has then read on in it, or a failover has lost the latest commits. The sources whose keys are
        among `streams` cannot be read again, so their readings are left out only if they are stored already.
        """
        fresh = self._in_transaction(readings, lambda: self._add(readings, streams))
        self.sources.update({reading.source.key: reading.source for reading in fresh})
        return len(fresh) == len(readings)

    def add_unsourced(self, readings: Sequence[Reading]) -> None:
        """For calls that come from no file. A reading that is sent again gives the same ids, and so counts once."""

        def write() -> None:
            for reading in readings:
                _number(reading.calls, {})
            self._store_calls([(reading.calls, None) for reading in readings])
            self._name_sessions(names for reading in readings for names in reading.sessions)

        self._in_transaction(readings, write)

    def add_stored(
        self, calls: Sequence[Stored], verdicts: Mapping[str, Judgement], sessions: Iterable[SessionNames]
    ) -> None:
        """For the calls of another history, with the verdicts that it gave them, by id."""

        def write() -> None:
            groups = [([each.call], each.call.order[0] - 1) for each in calls]
            self._store_calls(groups, {each.call.id: each.body for each in calls}, verdicts)
            self._name_sessions(sessions)

        self._in_transaction((), write)

    def reload_sources(self) -> None:
        self.sources = self._store.sources.all()

    def drop_sources(self, keys: Collection[str]) -> None:
        """Forgets files that will never come back. Their calls stay."""
        with self._store.writing():
            self._store.sources.drop(keys)
        self.sources = {key: source for key, source in self.sources.items() if key not in keys}

    def _in_transaction(self, readings: Sequence[Reading], write: Callable[[], T]) -> T:
        """A failure leaves the readings as they were, so that they can be tried again."""
        calls = [call for reading in readings for call in reading.calls]
        ids, anonymous = [call.id for call in calls], [call.anonymous for call in calls]
        attempts = 0
        while True:
            try:
                with self._store.writing():
                    require_our_rules(self._store)
                    return write()
            except BaseException as error:
                for call, name, was_anonymous in zip(calls, ids, anonymous, strict=True):
                    call.id, call.anonymous = name, was_anonymous
                attempts += 1
                if not isinstance(error, WritersCollided) or attempts == _MOST_ATTEMPTS:
                    raise

    def _add(self, readings: Sequence[Reading], streams: Collection[str]) -> list[Reading]:
        store, keys = self._store, {reading.source.key for reading in readings}
        store.claim(key_of(f"source {key}".encode()) for key in keys)
        stored = store.sources.stored(keys)

        def is_next(source: Source) -> bool:
            before = stored[source.key][0] if source.key in stored else None
            if before == self.sources.get(source.key):
                return True
            return source.key in streams and (before is None or before.offset < source.offset)

        fresh = [reading for reading in readings if is_next(reading.source)]
        calls: dict[str, list[Call]] = {}
        for reading in fresh:
            self._name_anonymous(reading)
            limit = reading.source.not_before
            kept = [call for call in reading.calls if (call.ts or limit) >= limit] if limit else reading.calls
            calls.setdefault(reading.source.key, []).extend(kept)
        last = {reading.source.key: reading.source for reading in fresh}
        positions = self._store_calls([(calls[key], stored[key][1] if key in stored else None) for key in last])
        store.sources.save(list(zip(last.values(), positions, strict=True)))
        self._name_sessions(names for reading in fresh for names in reading.sessions)
        return fresh

    def _name_anonymous(self, reading: Reading) -> None:
        sources, key = self._store.sources, reading.source.key
        if reading.from_start:
            sources.reset_occurrences([key])
        if contents := [call.id for call in reading.calls if call.anonymous]:
            seen = sources.occurrences(key, contents)
            _note_log(reading)
            _number(reading.calls, seen)
            sources.save_occurrences(key, seen)

    def _name_sessions(self, names: Iterable[SessionNames]) -> None:
        latest: dict[str, SessionNames] = {}
        for each in names:
            pairs = zip(astuple(each), astuple(latest.get(each.session, each)), strict=True)
            fields = zip(SessionNames.__struct_fields__, (now or before for now, before in pairs), strict=True)
            latest[each.session] = SessionNames(**dict(fields))
        self._store.name_sessions(latest.values(), self._text_times())

    def _store_calls(
        self,
        groups: Sequence[tuple[list[Call], int | None]],
        bodies: Mapping[str, int] = {},
        verdicts: Mapping[str, Judgement] = {},
    ) -> list[int | None]:
        """Each group is the calls of one source, and the position before them. Returns the position after each."""
        store, prices_of = self._store, self.pricing.of
        batch = Batch(store, self._collector, bodies)
        batch.expect([call for calls, _ in groups for call in calls])
        positions = [batch.take(calls, position) for calls, position in groups]
        batch.finish()
        if not batch.changed and not batch.deleted:
            return positions
        neighbours = Neighbours(store, batch.changed.values(), batch.previous)
        known = store.judgements(batch.previous)

        def judgement_of(each: Stored, before: Judgement | None) -> Judgement:
            earlier, prices = neighbours.earlier_than(each.call), prices_of(each.collector)
            return judged_again(each.call, before, earlier, prices) if before else judged(each.call, earlier, prices)

        changed = [
            (each, judgement_of(each, known.get(seq) or verdicts.get(each.call.id)))
            for seq, each in batch.changed.items()
        ]
        # Of two collectors whose late calls both come before one stored call, the second sees the work of the first.
        store.claim(neighbours.affected)
        neighbours.include(affected := [store.calls.at(seq) for seq in sorted(neighbours.affected)])
        known = store.judgements(neighbours.affected)
        again = ((each.seq, judgement_of(each, known[each.seq])) for each in affected)
        revised = {seq: judgement for seq, judgement in again if judgement != known[seq]}
        store.write(changed, neighbours.new_entries, revised, batch.deleted, text_times=self._text_times())
        return positions

    def _text_times(self) -> tuple[int, int]:
        now = int(time.time())
        return now, end_of_text(now, self._text_days)


def _note_log(reading: Reading) -> None:
    """Says which log holds each record that has no id, since another host may have written its equal."""
    for call in reading.calls:
        if call.anonymous and len(call.witnesses) == 1:
            opening = (may_recur(call) and reading.source.opening) or ""
            log = {"opening": opening, "source": opening and reading.source.key, "host": call.labels.get("host", "")}
            call.witnesses = (replace(call.witnesses[0], **log),)


def _number(calls: Iterable[Call], seen: dict[str, int]) -> None:
    """Gives each call that has no id its number among equal records, so that they stay apart."""
    for call in calls:
        if call.anonymous:
            seen[call.id] = seen.get(call.id, 0) + 1
            call.id, call.anonymous = f"{call.id}-{seen[call.id]}", False
