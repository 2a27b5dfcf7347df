"""Calls as rows, and back."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from cachetop.domain.index import DEPTH
from cachetop.domain.records import NO_DETAILS, Call, Details, Usage
from cachetop.store.database import Database, as_json
from cachetop.store.prompts import PromptHead, Prompts

FACT_COLUMNS = (
    "seq", "id", "position", "tie", "ts", "ttft_ms", "provider", "model", "service", "session", "facts",
    "uncached", "read", "write", "output",
)  # fmt: skip
_SELECT = f"SELECT {', '.join(FACT_COLUMNS)} FROM calls"
_NO_BILL, _NO_COUNTS = Usage(split=True), (None,) * 4
_HELD_BYTES = 40 * 2**20
_HELD_CALLS = 20_000
_EARLIER = (
    f"SELECT seq FROM filings WHERE key = ? AND (position, tie) < (?, ?) ORDER BY position DESC, tie DESC LIMIT {DEPTH}"
)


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


FACTS = msgspec.json.Decoder(Facts)
_encode = msgspec.json.Encoder().encode


class Stored(Struct, gc=False):
    seq: int
    call: Call
    body: int
    """`identity.body_key` of the request as it was sent."""


class Calls:
    """Reads calls back, and holds the recent ones so that judging a stream of them rarely has to."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._prompts = Prompts(db)
        self._held: dict[int, Stored] = {}

    def forget(self) -> None:
        self._held.clear()
        self._prompts.forget()

    def trim(self) -> None:
        if self._prompts.held_bytes > _HELD_BYTES or len(self._held) > _HELD_CALLS:
            self.forget()

    def hold(self, stored: Stored) -> None:
        self._held[stored.seq] = stored

    def at(self, seq: int) -> Stored:
        return self._held.get(seq) or self._read(self._db.execute(f"{_SELECT} WHERE seq = ?", (seq,)).fetchone())

    def named(self, ids: Collection[str]) -> dict[str, Stored]:
        return {each.call.id: each for each in self.where("id IN (SELECT value FROM json_each(?))", as_json(ids))}

    def where(self, condition: str, *values: object) -> Iterator[Stored]:
        for row in self._db.execute(f"{_SELECT} WHERE {condition}", values):
            yield self._held.get(row[0]) or self._read(row)

    def earlier(self, key: int, call: Call) -> list[Call]:
        found = [self.at(seq).call for (seq,) in self._db.execute(_EARLIER, (key, *call.order)).fetchall()]
        return [each for each in found if each.id != call.id]

    def fact_row(self, stored: Stored) -> tuple[object, ...]:
        """The values of `FACT_COLUMNS`. Saves the prompt's blocks."""
        call, usage = stored.call, stored.call.usage or _NO_BILL
        facts = Facts(
            usage.write_1h, usage.reported, call.restated, call.duration_ms, call.threads, call.tenant, call.scope,
            call.details, stored.body, self._prompts.save(call.prompt) if call.prompt else None, usage.split,
        )  # fmt: skip
        position, tie = call.order
        return (
            stored.seq, call.id, position, tie, call.ts, call.ttft_ms, call.provider, call.model, call.service,
            call.session, _encode(facts).decode(),
        ) + ((usage.uncached, usage.read, usage.write, usage.output) if call.usage else _NO_COUNTS)  # fmt: skip

    def _read(self, row: Sequence[Any]) -> Stored:
        call, facts = call_of(row[1:])
        call.prompt = self._prompts.load(facts.prompt) if facts.prompt else None
        stored = self._held[row[0]] = Stored(row[0], call, facts.body)
        return stored


def call_of(row: Sequence[Any]) -> tuple[Call, Facts]:
    """The call in the `FACT_COLUMNS` after `seq`, without its prompt."""
    name, position, tie, ts, ttft_ms, provider, model, service, session, packed, uncached, read, write, output = row
    facts = FACTS.decode(packed)
    call = Call(
        id=name,
        usage=None
        if uncached is None
        else Usage(uncached, read, write, output, facts.write_1h, facts.reported, facts.split),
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
        order=(position, tie),
    )
    return call, facts
