"""Settling which of the arriving calls are new, and which complete calls that are stored."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.identity import body_key, is_same_call, merged, twin_id
from cachetop.domain.index import order_of, position_of, whole_prompt
from cachetop.domain.joining import join_prompts
from cachetop.domain.records import Call
from cachetop.domain.sources import Reading
from cachetop.store.calls import Calls, Stored
from cachetop.store.database import Database, as_json


class Batch:
    """The calls of one transaction."""

    def __init__(self, db: Database, calls: Calls) -> None:
        self._db, self._calls = db, calls
        self._by_id: dict[str, Stored] = {}
        # Never reused, even after pruning, because `tail` follows it.
        self.first_new = self._next_seq = int(str(db.note("next_seq") or 1))
        self.changed: dict[int, Stored] = {}
        self.previous: dict[int, Call] = {}
        """How the stored calls among `changed` were before."""

    def take(self, reading: Reading, position: int | None) -> int | None:
        """`position` is that of the source's previous call, which a call with no time comes just after."""
        self._name_anonymous(reading)
        self._by_id.update(self._calls.named({call.id for call in reading.calls if call.id not in self._by_id}))
        for call in reading.calls:
            if call.ts is not None:
                position = position_of(call.ts)
            else:
                position = self._next_seq if position is None else position + 1
            call.order = order_of(call, position)
            if holder := self._by_id.get(call.id):
                self._take_namesake(call, holder)
            else:
                self._add(call, body_key(call.prompt))
        return position

    def finish(self) -> None:
        self._join_threads()
        self._db.set_note("next_seq", self._next_seq)

    def _name_anonymous(self, reading: Reading) -> None:
        source = reading.source.key
        if reading.from_start:
            self._db.execute("DELETE FROM occurrences WHERE source = ?", (source,))
        if not (anonymous := [call for call in reading.calls if call.anonymous]):
            return
        seen = Counter[str](dict(self._db.execute(
            "SELECT content, count FROM occurrences WHERE source = ? AND content IN (SELECT value FROM json_each(?))",
            (source, as_json(call.id for call in anonymous)),
        )))  # fmt: skip
        for call in anonymous:
            seen[call.id] += 1
            call.id, call.anonymous = f"{call.id}-{seen[call.id]}", False
        self._db.executemany(
            "INSERT OR REPLACE INTO occurrences VALUES (?, ?, ?)", [(source, *pair) for pair in seen.items()]
        )

    def _take_namesake(self, call: Call, holder: Stored) -> None:
        body = body_key(call.prompt)
        if is_same_call(holder.call, holder.body, call, body):
            self._merge(holder, call, body)
        elif twin := self._find(name := twin_id(call.id, call, body)):
            self._merge(twin, call, body)
        else:
            holder_name = twin_id(call.id, holder.call, holder.body)
            if call.ts is not None and (call.order[0], name) < (holder.call.order[0], holder_name):
                self._put(Stored(holder.seq, replace(holder.call, id=holder_name), holder.body), holder)
            else:
                call.id = name
                call.order = order_of(call, call.order[0])
            self._add(call, body)

    def _find(self, name: str) -> Stored | None:
        return self._by_id.get(name) or self._calls.named([name]).get(name)

    def _add(self, call: Call, body: int) -> None:
        stored = self.changed[self._next_seq] = self._by_id[call.id] = Stored(self._next_seq, call, body)
        self._calls.hold(stored)
        self._next_seq += 1

    def _merge(self, known: Stored, call: Call, body: int) -> None:
        if (both := merged(known.call, call)) != known.call:
            self._put(Stored(known.seq, both, known.body or body), known)

    def _put(self, stored: Stored, before: Stored) -> None:
        call = stored.call
        call.order = order_of(call, call.order[0] if call.ts is None else position_of(call.ts))
        if before.seq < self.first_new:
            self.previous.setdefault(before.seq, before.call)
        self.changed[stored.seq] = self._by_id[call.id] = stored
        self._calls.hold(stored)

    def _join_threads(self) -> None:
        """Rebuilds the prompts of requests that sent only their new messages, whichever part came first."""
        with_bodies = [each for each in self.changed.values() if each.call.prompt]
        waiting = [each for each in with_bodies if not whole_prompt(each.call)]
        ready = [each.call.id for each in with_bodies if whole_prompt(each.call)]
        while waiting or ready:
            if ready:
                waiting += self._calls.where("awaits IN (SELECT value FROM json_each(?))", as_json(ready))
            ready, waiting = self._join(waiting)
            if not ready:
                return

    def _join(self, waiting: Sequence[Stored]) -> tuple[list[str], list[Stored]]:
        joined, left = [], []
        for seq in sorted({each.seq for each in waiting}, key=lambda seq: self._calls.at(seq).call.order):
            stored = self._calls.at(seq)
            tail = stored.call.prompt
            if tail is None or tail.continues is None:
                continue
            parent = self._find(tail.continues)
            if parent and (head := whole_prompt(parent.call)):
                self._put(Stored(seq, replace(stored.call, prompt=join_prompts(head, tail)), stored.body), stored)
                joined.append(stored.call.id)
            else:
                left.append(stored)
        return joined, left
