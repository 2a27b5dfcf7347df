"""Everything that ingesting may do to the history. It holds no policy: what to store is decided in `ingest`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import astuple

from cachetop.domain.calls.identity import may_be_running_total
from cachetop.domain.calls.records import Call, SessionNames
from cachetop.domain.calls.subscription import LimitReading
from cachetop.history.engine import Engine, Sql, columns_of, many, overwriting
from cachetop.history.tables import rollups
from cachetop.history.tables.call_rows import CallRow, Judgement
from cachetop.history.tables.calls import (
    Calls,
    Stored,
    row_of,
    without_prompts,
)
from cachetop.history.tables.key_index import Entry, KeyIndex, Order
from cachetop.history.tables.limits import save_limits
from cachetop.history.tables.notes import (
    NEXT_SEQ,
    PRUNINGS,
    SET_ASIDE,
    add_to_note,
    has_our_rules,
    read_notes,
    write_note,
)
from cachetop.history.tables.relatives import Relatives
from cachetop.history.tables.retention import Retention
from cachetop.history.tables.rewrites import note_rewritten
from cachetop.history.tables.session_names import save_names
from cachetop.history.tables.sources import Sources
from cachetop.history.tables.texts import Texts

_JUDGED = columns_of(Judgement)
_REVISE = f"UPDATE calls SET {', '.join(f'{name} = ?' for name in _JUDGED)} WHERE seq = ?"


class Store:
    """For one thread at a time. Whatever changes rows is called inside `writing`."""

    def __init__(self, engine: Engine, machine: str = "") -> None:
        self._engine = engine
        self.name, self.is_shared = engine.name, engine.is_shared
        self.calls, self.keys, self.sources = Calls(engine), KeyIndex(engine), Sources(engine, machine)
        self.relatives, self.retention = Relatives(engine), Retention(engine)
        self._seen: tuple[object, ...] = ()
        self._version = 0

    def server(self) -> object:
        """Changes when the server has restarted or another has taken over, which may lack the latest commits."""
        if self.is_shared:
            self._engine.version()
        return self._engine.server

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """A transaction. With `alone`, no other writer runs beside it."""
        try:
            with self._engine.writing(alone=alone):
                self._forget_what_others_changed()
                yield
        except BaseException:
            self.calls.forget()
            raise
        self.calls.trim()

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """A part of a transaction, whose failure leaves the rest standing."""
        try:
            with self._engine.undone_on_failure():
                yield
        except Exception:
            self.calls.forget()
            raise

    def claim(self, keys: Iterable[int]) -> None:
        """Keeps every other transaction that claims one of these keys apart from this one."""
        self._engine.claim(keys)

    def is_up_to_date(self) -> bool:
        """Until every stored call has been judged by today's rules, nothing may be added."""
        return has_our_rules(self._engine)

    def notes(self, *names: str) -> list[int | None]:
        return read_notes(self._engine, *names)

    def write_note(self, name: str, value: int | None) -> None:
        write_note(self._engine, name, value)

    def next_seq(self) -> int:
        return self.notes(NEXT_SEQ)[0] or 1

    def judgements(self, seqs: Collection[int]) -> dict[int, Judgement]:
        """As they are stored."""
        query = f"SELECT seq, {', '.join(_JUDGED)} FROM calls WHERE seq IN INTEGERS(?)"
        return {seq: Judgement(*row) for seq, *row in self._engine.rows(query, (many(seqs),))} if seqs else {}

    def page_after(self, place: Order, limit: int) -> list[Stored]:
        """The next calls in the order of the replay."""
        return self.calls.where(Sql("(position, tie) > (?, ?)", place), f"ORDER BY position, tie LIMIT {limit}")

    def count_after(self, place: Order) -> int:
        return int(self._engine.value("SELECT count(*) FROM calls WHERE (position, tie) > (?, ?)", place))

    def oldest_start(self) -> float | None:
        """When the first call that has a time started."""
        oldest: float | None = self._engine.value("SELECT ts FROM calls WHERE ts IS NOT NULL ORDER BY position LIMIT 1")
        return oldest

    def running_totals_among(self, calls: Iterable[Stored]) -> set[int]:
        """The seqs of those that are no calls: format 1 took the running totals in an agent's transcript for calls."""
        suspects = {stored.seq: stored.call.session for stored in calls if may_be_running_total(stored.call)}
        query = """SELECT 1 FROM calls WHERE session = ? AND strpos(facts, '"restated":true') > 0 LIMIT 1"""
        transcripts = {session for session in set(suspects.values()) if self._engine.value(query, (session,))}
        return {seq for seq, session in suspects.items() if session in transcripts}

    def bills_of(self, collector: int, after: int, limit: int) -> dict[int, Call]:
        """The next calls that a collector stored, by seq and without their prompts."""
        rest = f"WHERE seq > ? AND collector = ? ORDER BY seq LIMIT {limit}"
        return without_prompts(self._engine, rest, (after, collector))

    def write(
        self,
        changed: Sequence[tuple[Stored, Judgement]] = (),
        entries: Mapping[int, Collection[Entry]] = {},
        revised: Mapping[int, Judgement] = {},
        deleted: Collection[int] = (),
        text_times: tuple[int, int] = (0, 0),
    ) -> None:
        """The last step of a transaction, which keeps the rollups right.

        `changed` calls are added or replaced, with these `entries` of the key index. New calls are numbered -1, -2
        and so on in both, and get their seq here. `revised` calls get a new judgement, and `deleted` ones go.
        `text_times` says when the changed calls' text was ingested, and until when it is kept.
        """
        engine = self._engine
        prompts = [each.call.prompt for each, _ in changed if each.call.prompt]
        heads = iter(self.calls.prompts.save_all(prompts, text_times[1]) if prompts else ())
        rows = [row_of(each, next(heads) if each.call.prompt else None, text_times) for each, _ in changed]
        replaced = [row.seq for row in rows if row.seq > 0]
        stored = [*replaced, *revised, *deleted]
        positions = [row.position for row in rows]
        if stored:
            query = "SELECT position FROM calls WHERE seq IN INTEGERS(?)"
            positions += [position for (position,) in engine.rows(query, (many(stored),))]

        engine.take_last_turn()
        last = self.next_seq() - 1
        values = []
        for (each, judgement), row in zip(changed, rows, strict=True):
            if each.seq < 0:
                self.calls.release(each.seq)
                each.seq = row.seq = last - each.seq
                self.calls.hold(each)
            values.append(astuple(row) + astuple(judgement))
        with rollups.changing(engine, stored, last + 1, positions):
            if replaced or deleted:
                engine.change("DELETE FROM calls WHERE seq IN INTEGERS(?)", (many([*replaced, *deleted]),))
            engine.insert("calls", columns_of(CallRow) + _JUDGED, values)
            if revised:
                engine.change_each(_REVISE, [(*astuple(judgement), seq) for seq, judgement in revised.items()])
        note_rewritten(engine, [row.seq for row in rows if row.seq <= last and row.text_since is not None])
        self.keys.add(entries, last)
        for seq in deleted:
            self.calls.release(seq)
        if added := len(changed) - len(replaced):
            self.write_note(NEXT_SEQ, last + 1 + added)

    def save_names(self, names: Collection[SessionNames], texts: Mapping[int, str], times: tuple[int, int]) -> None:
        """Stores what is known of each session, which may stand once, and short texts. `times` are `text_times`."""
        save_names(self._engine, names, every := dict(texts), times[0])
        Texts(self._engine).save_short(every, times[1])

    def save_limits(self, readings: Sequence[LimitReading]) -> None:
        save_limits(self._engine, readings)

    def count_set_aside(self, records: int) -> None:
        add_to_note(self._engine, SET_ASIDE, records)

    def prices_of(self, collector: int) -> tuple[str, str] | None:
        """A collector's own prices as JSON, and the fingerprint of all that its calls were priced with."""
        rows = self._engine.rows("SELECT prices, fingerprint FROM collectors WHERE collector = ?", (collector,))
        return rows[0] if rows else None

    def set_prices(self, collector: int, prices: str, fingerprint: str) -> None:
        columns, replace = ("collector", "prices", "fingerprint"), overwriting("collector", "prices", "fingerprint")
        self._engine.insert("collectors", columns, [(collector, prices, fingerprint)], replace)

    def give_calls(self, giver: int, taker: int) -> None:
        """Makes one collector's calls another's."""
        self._engine.change("UPDATE calls SET collector = ? WHERE collector = ?", (taker, giver))

    def _forget_what_others_changed(self) -> None:
        seen = (self._engine.server, *self.notes(PRUNINGS))
        version = 0 if self.is_shared else self._engine.version()
        if self.is_shared or (seen, version) != (self._seen, self._version):
            self.calls.forget(prompts=seen != self._seen)
        self._seen, self._version = seen, version
