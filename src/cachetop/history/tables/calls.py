"""Calls as rows, and back."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

import msgspec
from msgspec import Struct

from cachetop.domain.calls.records import NO_DETAILS, Call, Details, Usage, position_of
from cachetop.domain.calls.same_call import moments_of, places_key
from cachetop.domain.calls.summing import sums_of, trace_of
from cachetop.domain.calls.witness import Witness
from cachetop.history.engine import Engine, Row, Sql, many
from cachetop.history.tables.prompts import PromptHead, Prompts

FACT_COLUMNS = (
    "id", "position", "tie", "ts", "ttft_ms", "provider", "model", "service", "session", "labels", "facts",
    "uncached", "read", "write", "output",
)  # fmt: skip
"""What a call is rebuilt from."""
COPIED_COLUMNS = ("agent", "subagent", "summed_calls", "awaits", "places", "ends", "sums", "trace")
"""Facts that queries need, and that `facts` also holds."""
_SELECT = f"SELECT seq, collector, {', '.join(FACT_COLUMNS)} FROM calls"
_NO_BILL, _NO_COUNTS = Usage(split=True), (None,) * 4
_HELD_BYTES = 40 * 2**20
_HELD_CALLS = 4000
"""Reading a call back costs less than the fresh memory for many more."""


class Facts(Struct, omit_defaults=True, gc=False):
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
        self._fetched: dict[int, Row] = {}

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
            rows = self._engine.rows(f"{_SELECT} WHERE seq IN INTEGERS(?)", (many(wanted),))
            self._fetched.update((row[0], row) for row in rows)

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
        rows = self._engine.rows(f"{_SELECT} WHERE {condition.text} {ending}", condition.values)
        return [self._held.get(row[0]) or self._read(row) for row in rows]

    def _read(self, row: Row) -> Stored:
        call, facts = call_of(row[2:])
        call.prompt = self.prompts.load(facts.prompt) if facts.prompt else None
        stored = self._held[row[0]] = Stored(row[0], call, facts.body, row[1])
        return stored


def fact_row(stored: Stored, head: PromptHead | None) -> Row:
    """The values of `FACT_COLUMNS` and `COPIED_COLUMNS`."""
    call, usage = stored.call, stored.call.usage or _NO_BILL
    details, (position, tie) = call.details, call.order
    facts = Facts(
        usage.write_1h, usage.reported, call.restated, call.duration_ms, call.threads, call.tenant, call.scope,
        details, stored.body, head, usage.split, usage.write_12h, call.witnesses,
    )  # fmt: skip
    uncached, read, write, output = (
        (usage.uncached, usage.read, usage.write, usage.output) if call.usage else _NO_COUNTS
    )
    labels = _labels_text(call.tenant, *call.labels.items()) if call.labels or call.tenant else None
    return (
        call.id, position, tie, call.ts, call.ttft_ms, call.provider, call.model, call.service, call.session,
        labels, _encode(facts).decode(), uncached, read, write, output,
        details.agent, details.subagent, details.summed_calls, head and head.continues,
        places_key(call), position_of(moments_of(call)[1]), sums_of(call), trace_of(call),
    )  # fmt: skip


def call_of(row: Row) -> tuple[Call, Facts]:
    """The call in the `FACT_COLUMNS`, without its prompt."""
    name, position, tie, ts, ttft_ms, provider, model, service, session, labels, packed, *counts = row
    facts = FACTS.decode(packed)
    uncached, read, write, output = counts
    usage = None
    if uncached is not None:
        usage = Usage(uncached, read, write, output, facts.write_1h, facts.reported, facts.split, facts.write_12h)
    call = Call(
        id=name,
        usage=usage,
        restated=facts.restated,
        ts=ts,
        ttft_ms=ttft_ms,
        duration_ms=facts.duration_ms,
        provider=provider,
        model=model,
        service=service,
        session=session,
        threads=facts.threads,
        tenant=facts.tenant,
        scope=facts.scope,
        details=facts.details,
        labels={label: value for label, value in labels_in(labels).items() if label != "tenant"},
        witnesses=facts.witnesses,
        order=(position, tie),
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
