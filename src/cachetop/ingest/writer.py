"""The one way into the history: calls, their verdicts and the position in their source, committed together."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict, replace

from cachetop.domain.calls.records import Call, SessionNames
from cachetop.domain.calls.same_call import may_recur
from cachetop.domain.calls.sources import Reading, Source, key_of_spool_file
from cachetop.domain.calls.subscription import LimitReading
from cachetop.domain.calls.text_keys import Texts
from cachetop.domain.prompts.limits import LONGEST_ID, shortened
from cachetop.domain.prompts.prompt import key_of
from cachetop.errors import is_fault_of_a_record
from cachetop.history.engine import WritersCollided, without_nul
from cachetop.history.store import Store
from cachetop.history.tables.call_rows import Judgement
from cachetop.history.tables.calls import Stored
from cachetop.ingest.batch import Batch
from cachetop.ingest.judging import judged, judged_again
from cachetop.ingest.neighbours import Neighbours
from cachetop.ingest.pricing import Pricing
from cachetop.ingest.rejudging import require_our_rules
from cachetop.ingest.setting_aside import Group, SettingAside
from cachetop.ingest.text_lifetime import end_of_text

T = TypeVar("T")

_MOST_ATTEMPTS = 8
SPOOL_FORMAT = "calls on their way to this server"


class Added(NamedTuple):
    """What became of some readings."""

    is_whole: bool
    """False if some were left out, to be read again: their source was not where this writer had left it.

    Another process has then read on in it, or a failover has lost the latest commits.
    """
    faults: list[str]
    """A sentence for each record that could not be stored whole."""


class Writer:
    """For one thread at a time. Each method is one transaction, and changes nothing if it raises."""

    def __init__(self, store: Store, collector: int, text_days: int) -> None:
        self._store, self._collector, self._text_days = store, collector, text_days
        self.pricing = Pricing(store, collector)
        self.sources: dict[str, Source] = {}
        """Each source of this machine, as this writer last saw it stored. Its owner fills it."""
        self._apart: SettingAside | None = None

    def add(self, readings: Sequence[Reading]) -> Added:
        """A body that is sent again gives the same ids, and so counts once."""
        fresh, faults = self._in_transaction(readings, lambda: self._add(readings))
        self.sources.update({each.source.key: each.source for each in fresh if each.origin != "body"})
        return Added(len(fresh) == len(readings), faults)

    def add_stored(
        self, calls: Sequence[Stored], verdicts: Mapping[str, Judgement], sessions: Sequence[SessionNames], texts: Texts
    ) -> list[str]:
        """For the calls of another history, with the verdicts that it gave them, by id. Returns `Added.faults`."""

        def write() -> None:
            groups = [([each.call], each.call.order[0] - 1) for each in calls]
            self._store_groups(groups, {each.call.id: each.body for each in calls}, verdicts)
            self._save_names(sessions, texts)

        return self._in_transaction((), write)[1]

    def add_limits(self, readings: Sequence[LimitReading]) -> None:
        """For those that come from no log."""
        with self._store.writing():
            self._store.save_limits(readings)

    def drop_sources(self, keys: Collection[str]) -> None:
        """Forgets files that will never come back. Their calls stay."""
        with self._store.writing():
            self._store.sources.drop(keys)
        self.sources = {key: source for key, source in self.sources.items() if key not in keys}

    def _in_transaction(self, readings: Sequence[Reading], write: Callable[[], T]) -> tuple[T, list[str]]:
        """A failure leaves the readings as they were, so that they can be tried again.

        Where a record is at fault, the next attempt looks for it, which is slower.
        """
        calls = [call for reading in readings for call in reading.calls]
        ids, anonymous = [call.id for call in calls], [call.anonymous for call in calls]
        attempts, is_careful = 0, False
        while True:
            self._apart = apart = SettingAside(self._store) if is_careful else None
            try:
                with self._store.writing():
                    require_our_rules(self._store)
                    return write(), apart.finish() if apart else []
            except BaseException as error:
                for call, name, was_anonymous in zip(calls, ids, anonymous, strict=True):
                    call.id, call.anonymous = name, was_anonymous
                attempts += 1
                if not is_careful and isinstance(error, Exception) and is_fault_of_a_record(error):
                    is_careful = True
                elif not isinstance(error, WritersCollided) or attempts >= _MOST_ATTEMPTS:
                    raise

    def _add(self, readings: Sequence[Reading]) -> list[Reading]:
        store = self._store
        keys = {each.source.key for each in readings if each.origin != "body"}
        keys |= {key_of_spool_file(each.spooled.path) for each in readings if each.spooled}
        store.claim(key_of(f"source {key}".encode()) for key in keys)
        stored = store.sources.stored(keys) if keys else {}
        before = {key: source for key, (source, _) in stored.items()}
        spool_files: dict[str, Source] = {}
        fresh = [each for each in readings if self._is_next(each, before, spool_files)]
        calls: dict[str, list[Call]] = {}
        for reading in fresh:
            self._name_anonymous(reading)
            limit = reading.source.not_before
            kept = [call for call in reading.calls if (call.ts or limit) >= limit] if limit else reading.calls
            calls.setdefault(reading.source.key, []).extend(kept)
        positions = self._store_groups([(calls[key], stored[key][1] if key in stored else None) for key in calls])
        last = {each.source.key: each.source for each in fresh if each.origin != "body"}
        after = dict(zip(calls, positions, strict=True))
        store.sources.save([(source, after.get(key)) for key, source in (last | spool_files).items()])
        texts = {key: text for reading in fresh for key, text in reading.texts.items()}
        self._save_names([names for reading in fresh for names in reading.sessions], texts)
        store.save_limits([limit for reading in fresh for limit in reading.limits])
        return fresh

    def _is_next(self, reading: Reading, stored: Mapping[str, Source], spool_files: dict[str, Source]) -> bool:
        """Whether it follows on from what is stored. If it does, and is in a spool, that file's source moves on."""
        source = reading.source
        if at := reading.spooled:
            key = key_of_spool_file(at.path)
            file = spool_files.get(key) or stored.get(key) or Source(key=key, path=at.path, formats=(SPOOL_FORMAT,))
            if file.offset == at.start:
                records, with_bodies = len(reading.calls), sum(call.prompt is not None for call in reading.calls)
                counts = {"records": file.records + records, "with_bodies": file.with_bodies + with_bodies}
                spool_files[key] = replace(file, offset=at.end, lines=file.lines + 1, **counts)
            return file.offset == at.start
        before = stored.get(source.key)
        if reading.origin == "body" or before == self.sources.get(source.key):
            return True
        return reading.origin == "pipe" and (before is None or before.offset < source.offset)

    def _name_anonymous(self, reading: Reading) -> None:
        sources, key = self._store.sources, reading.source.key
        if reading.from_start:
            sources.reset_occurrences([key])
        if contents := [call.id for call in reading.calls if call.anonymous]:
            seen = sources.occurrences(key, contents)
            _note_log(reading)
            _number(reading.calls, seen)
            sources.save_occurrences(key, seen)

    def _save_names(self, names: Iterable[SessionNames], texts: Texts) -> None:
        latest: dict[str, SessionNames] = {}
        for given in names:
            session = shortened(without_nul(given.session), LONGEST_ID)
            known = {field: value for field, value in asdict(given).items() if value}
            latest[session] = replace(latest.get(session, given), **known | {"session": session})
        save = partial(self._store.save_names, texts=texts, times=self._text_times())
        if self._apart:
            self._apart.save_names(list(latest.values()), save)
        else:
            save(latest.values())

    def _store_groups(
        self, groups: Sequence[Group], bodies: Mapping[str, int] = {}, verdicts: Mapping[str, Judgement] = {}
    ) -> list[int | None]:
        """Returns the position after each."""
        store = partial(self._store_calls, bodies=bodies, verdicts=verdicts)
        return self._apart.store(groups, store) if self._apart else store(groups)

    def _store_calls(
        self, groups: Sequence[Group], bodies: Mapping[str, int], verdicts: Mapping[str, Judgement]
    ) -> list[int | None]:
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
