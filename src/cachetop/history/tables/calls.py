"""Calls as rows, and back."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

import msgspec
from msgspec import Struct

from cachetop.domain.calls.records import NO_DETAILS, Call, Details, Usage, position_of
from cachetop.domain.calls.same_call import moments_of, places_key
from cachetop.domain.calls.summing import sums_of, trace_of
from cachetop.domain.calls.text_keys import has_text
from cachetop.domain.calls.witness import Witness
from cachetop.domain.pricing.prices import Cost
from cachetop.history.engine import Engine, Sql, Values, columns_of, many
from cachetop.history.tables.call_rows import CallRow, FactRow, TurnKind
from cachetop.history.tables.prompts import PromptHead, Prompts

_NO_BILL = Usage(split=True)
_HELD_BYTES = 40 * 2**20
_HELD_CALLS = 4000
"""Reading a call back costs less than the fresh memory for many more."""


class Facts(Struct, omit_defaults=True, kw_only=True, gc=False):
    """What no query filters or sums. Stored as JSON, so fields may be added but never renamed."""

    write_1h: int = 0
    reported: bool = True
    restated: bool = False
    duration_ms: float | None = None
    threads: tuple[str, ...] = ()
    tenant: str | None = None
    scope: str = ""
    details: Details = NO_DETAILS
    body: int = 0
    prompt: PromptHead | None = None
    split: bool = True
    write_12h: int = 0
    witnesses: tuple[Witness, ...] = ()


FACTS = msgspec.json.Decoder(Facts)
_LABELS = msgspec.json.Decoder(dict[str, str])
_encode = msgspec.json.Encoder().encode


class Stored(Struct, gc=False):
    """A call, with what the history adds to it."""

    seq: int
    """Its number in the order of arrival. It is negative until the call has been committed."""
    call: Call
    body: int
    """`identity.body_key` of the request as it was sent."""
    collector: int
    """Who stored it first, and so whose prices it has."""


class Calls:
    """Reads calls back, and holds the recent ones so that judging a stream of them rarely has to."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.prompts = Prompts(engine)
        self._held: dict[int, Stored] = {}
        self._fetched: dict[int, FactRow] = {}

    def forget(self, *, prompts: bool = True) -> None:
        """Another writer may have changed a call. The blocks of prompts change only when they are pruned."""
        self._held.clear()
        self._fetched.clear()
        if prompts:
            self.prompts.forget()

    def trim(self) -> None:
        """Bounds the memory that is held. Call it between transactions."""
        self._fetched.clear()
        if (too_large := self.prompts.held_bytes > _HELD_BYTES) or len(self._held) > _HELD_CALLS:
            self.forget(prompts=too_large)

    def hold(self, stored: Stored) -> None:
        self._held[stored.seq] = stored

    def release(self, seq: int) -> None:
        self._held.pop(seq, None)

    def fetch(self, seqs: Iterable[int]) -> None:
        """Gets in one round trip the rows that `at` may be asked for."""
        if wanted := {seq for seq in seqs if seq not in self._held and seq not in self._fetched}:
            rows = self._engine.select(FactRow, "calls WHERE seq IN INTEGERS(?)", (many(wanted),))
            self._fetched.update((row.seq, row) for row in rows)

    def has(self, seq: int) -> bool:
        """Whether `fetch` found the call. Another writer may just have joined it to its witness."""
        return seq in self._held or seq in self._fetched

    def at(self, seq: int) -> Stored:
        if stored := self._held.get(seq):
            return stored
        self.fetch([seq])
        return self._read(self._fetched.pop(seq))

    def named(self, ids: Collection[str]) -> dict[str, Stored]:
        return {each.call.id: each for each in self.where(Sql("id IN TEXTS(?)", (many(ids),)))} if ids else {}

    def awaiting(self, ids: Collection[str]) -> list[Stored]:
        """The calls that continue one of these responses, and still lack its prompt."""
        return self.where(Sql("awaits IN TEXTS(?)", (many(ids),)))

    def where(self, condition: Sql, ending: str = "") -> list[Stored]:
        rows = self._engine.select(FactRow, f"calls WHERE {condition.text} {ending}", condition.values)
        return [self._held.get(row.seq) or self._read(row) for row in rows]

    def with_dollars(self, condition: Sql, counted: Sql) -> list[tuple[Call, Cost | None, bool]]:
        """In order of start, each with its stored cost and whether it meets `counted`."""
        columns = f"{', '.join(columns_of(FactRow))}, usd_uncached, usd_read, usd_write, usd_output, ({counted.text})"
        query = f"SELECT {columns} FROM calls WHERE {condition.text} ORDER BY position, tie, seq"
        return [
            (self._call(FactRow(*row[:-5]))[0], None if row[-5] is None else Cost(*row[-5:-1]), bool(row[-1]))
            for row in self._engine.rows(query, counted.values + condition.values)
        ]

    def _call(self, row: FactRow) -> tuple[Call, Facts]:
        call, facts = call_of(row)
        call.prompt = self.prompts.load(facts.prompt) if facts.prompt else None
        return call, facts

    def _read(self, row: FactRow) -> Stored:
        call, facts = self._call(row)
        stored = self._held[row.seq] = Stored(seq=row.seq, call=call, body=facts.body, collector=row.collector)
        return stored


def without_prompts(engine: Engine, rest: str, values: Values) -> dict[int, Call]:
    """The calls of `SELECT … FROM calls rest`, by seq."""
    return {row.seq: call_of(row)[0] for row in engine.select(FactRow, f"calls {rest}", values)}


def row_of(stored: Stored, head: PromptHead | None, text_times: tuple[int, int]) -> CallRow:
    """`text_times` says when its text, if it has any, was ingested, and until when it is kept."""
    call, usage = stored.call, stored.call.usage or _NO_BILL
    details, (position, tie) = call.details, call.order
    facts = Facts(
        write_1h=usage.write_1h, write_12h=usage.write_12h, reported=usage.reported, split=usage.split,
        restated=call.restated, duration_ms=call.duration_ms, threads=call.threads, tenant=call.tenant,
        scope=call.scope, witnesses=call.witnesses, details=details, body=stored.body, prompt=head,
    )  # fmt: skip
    row = CallRow(
        seq=stored.seq, collector=stored.collector, id=call.id, position=position, tie=tie, ts=call.ts,
        ttft_ms=call.ttft_ms, provider=call.provider, model=call.model, service=call.service, session=call.session,
        labels=_labels_text(call.tenant, *call.labels.items()) if call.labels or call.tenant else None,
        facts=_encode(facts).decode(), places=places_key(call), ends=position_of(moments_of(call)[1]),
    )  # fmt: skip
    row.agent, row.subagent, row.summed_calls = details.agent, details.subagent, details.summed_calls
    row.sums, row.trace, row.awaits = sums_of(call), trace_of(call), head.continues if head else None
    row.turn_kind = _turn_kind(details)
    if call.usage:
        row.uncached, row.read, row.write, row.output = usage.uncached, usage.read, usage.write, usage.output
    if has_text(call):
        row.text_since, row.text_until = text_times
    return row


def _turn_kind(details: Details) -> TurnKind | None:
    if details.side_call or details.finished:
        return "side_call" if details.side_call else "final_answer"
    return "after_compaction" if details.compacted else "after_clearing" if details.cleared else None


def call_of(row: FactRow) -> tuple[Call, Facts]:
    """The call in a row, without its prompt."""
    facts, usage = FACTS.decode(row.facts), None
    if row.uncached is not None:
        usage = Usage(
            uncached=row.uncached, read=row.read or 0, write=row.write or 0, output=row.output or 0,
            write_1h=facts.write_1h, write_12h=facts.write_12h, reported=facts.reported, split=facts.split,
        )  # fmt: skip
    call = Call(
        id=row.id,
        usage=usage,
        restated=facts.restated,
        ts=row.ts,
        ttft_ms=row.ttft_ms,
        duration_ms=facts.duration_ms,
        provider=row.provider,
        model=row.model,
        service=row.service,
        session=row.session,
        threads=facts.threads,
        tenant=facts.tenant,
        scope=facts.scope,
        details=facts.details,
        labels={label: value for label, value in labels_in(row.labels).items() if label != "tenant"},
        witnesses=facts.witnesses,
        order=(row.position, row.tie),
    )
    return call, facts


@lru_cache(maxsize=4096)
def labels_in(text: str | None) -> Mapping[str, str]:
    """From the column `labels`, which holds the tenant too. Many calls share the answer."""
    return _LABELS.decode(text) if text else {}


def label_text(name: str, value: str) -> str:
    """How one label stands within the column `labels`."""
    return _encode({name: value})[1:-1].decode()


@lru_cache(maxsize=4096)
def _labels_text(tenant: str | None, *labels: tuple[str, str]) -> str:
    return _encode(dict(sorted([*labels, ("tenant", tenant)] if tenant else labels))).decode()
