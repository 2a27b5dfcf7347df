"""Settles which of the arriving calls are new, which complete calls that are stored, and which continue others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from cachetop.domain.calls.identity import body_key, is_same_call, merged, twin_id
from cachetop.domain.calls.records import Call, position_of
from cachetop.domain.calls.witness import LOG_LINE
from cachetop.domain.matching.index import order_of, whole_prompt
from cachetop.domain.prompts.joining import join_prompts
from cachetop.domain.prompts.limits import LONGEST_ID, LONGEST_NAME, shortened
from cachetop.domain.prompts.prompt import key_of
from cachetop.history.engine import without_nul
from cachetop.history.store import Store
from cachetop.history.tables.calls import Stored
from cachetop.ingest.counting_once import Repeat, totals_that_yield, witnesses_to_join


class Batch:
    """The calls of one transaction. Call `expect` with all of them, then `take` for each source, then `finish`."""

    def __init__(self, store: Store, collector: int, bodies: Mapping[str, int] = {}) -> None:
        """`bodies` gives the `body_key` of calls whose prompt is no longer as it was sent."""
        self._store, self._calls, self._collector, self._bodies = store, store.calls, collector, bodies
        self._by_id: dict[str, Stored] = {}
        self._claimed: set[str] = set()
        self._arrived: set[int] = set()
        self._follows: dict[int, int] = {}
        """The position of the call before each in its source."""
        self._removed: dict[int, int] = {}
        """Each with the call that it became a witness of, or with itself."""
        self._added = 0
        self.changed: dict[int, Stored] = {}
        self.previous: dict[int, Call] = {}
        """How the stored calls among `changed` and `deleted` were before."""

    def expect(self, calls: Sequence[Call]) -> None:
        """Keeps other collectors away from these calls' ids, and looks them up."""
        for call in calls:
            names = f"{call.id}{call.model}{call.service}{call.session}{call.tenant}"
            if "\0" in names or len(names) > LONGEST_NAME or not names.isascii():
                _make_storable(call)
        ids = {call.id for call in calls}
        self._claim(chain(ids, (call.prompt.continues for call in calls if call.prompt and call.prompt.continues)))
        self._by_id.update(self._calls.named(ids))

    def take(self, calls: Iterable[Call], position: int | None) -> int | None:
        """`position` is that of the source's previous call, which a call with no time comes just after."""
        for call in calls:
            before = position
            if call.ts is not None:
                position = position_of(call.ts)
            else:
                position = self._store.next_seq() + self._added if position is None else position + 1
            call.order = order_of(call, position)
            body = (self._bodies.get(call.id) or body_key(call)) if call.prompt else 0
            holder = self._by_id.get(call.id)
            stored = self._take_namesake(call, body, holder) if holder else self._add(call, body)
            self._arrived.add(stored.seq)
            if before is not None and (call.ts is None or (call.witnesses and call.witnesses[0].kind == LOG_LINE)):
                self._follows[stored.seq] = before
                position = stored.call.order[0] if call.ts is None else position
        return position

    def finish(self) -> None:
        """Counts each call once, and rebuilds the prompts of requests that sent only their new messages."""
        self._remove(list(totals_that_yield(self._store, self._arrivals())))
        self._remove(list(witnesses_to_join(self._store, self._arrivals(), self._follows)))
        with_bodies = [each for each in self.changed.values() if each.call.prompt]
        waiting = [each for each in with_bodies if not whole_prompt(each.call)]
        ready = [each.call.id for each in with_bodies if whole_prompt(each.call)]
        left: dict[str, list[Stored]] = {}
        while waiting or ready:
            if ready:
                self._claim(ready)
                waiting += (each for each in self._calls.awaiting(ready) if each.seq not in self._removed)
            ready = self._join(waiting, left)
            waiting = [each for name in ready for each in left.pop(name, ())]
        if self._removed:
            self._number_again()

    @property
    def deleted(self) -> list[int]:
        """The stored calls that have proved to be no calls of their own."""
        return [seq for seq in self._removed if seq > 0]

    def _arrivals(self) -> dict[int, Call]:
        return {seq: self._calls.at(seq).call for seq in self._arrived}

    def _remove(self, repeats: Sequence[Repeat]) -> None:
        """Takes each call away, into the call that it is a witness of, if any."""
        named = dict(each for pair in repeats for each in pair if each)
        self._claim(named.values())
        self._calls.fetch(named)
        # Another collector may have joined one of them to something else before the claim.
        known = {seq for seq, name in named.items() if self._calls.has(seq) and self._calls.at(seq).call.id == name}
        for (seq, _), witnessed in repeats:
            if not known.issuperset((seq, witnessed[0]) if witnessed else (seq,)):
                continue
            gone = self._calls.at(self._now(seq))
            if witnessed and (kept := self._calls.at(self._now(witnessed[0]))) is not gone:
                # The stored one stays, so that whoever follows arrivals sees the call once.
                kept, gone = sorted((kept, gone), key=lambda each: (each.seq < 0, abs(each.seq)))
                self._forget(gone, kept.seq)
                self._by_id.pop(kept.call.id, None)
                self._put(kept, merged(kept.call, gone.call), gone.body)
                self._arrived.add(kept.seq)
            elif not witnessed:
                self._forget(gone, gone.seq)
                known.discard(seq)

    def _now(self, seq: int) -> int:
        while (later := self._removed.get(seq, seq)) != seq:
            seq = later
        return seq

    def _forget(self, stored: Stored, successor: int) -> None:
        if stored.seq > 0:
            self.previous.setdefault(stored.seq, stored.call)
        self._removed[stored.seq] = successor
        self._arrived.discard(stored.seq)
        self.changed.pop(stored.seq, None)
        self._by_id.pop(stored.call.id, None)

    def _number_again(self) -> None:
        """New calls are numbered -1, -2 and so on, with no gap."""
        new = [self.changed.pop(seq) for seq in sorted(self.changed, reverse=True) if seq < 0]
        for seq in range(-self._added, 0):
            self._calls.release(seq)
        for number, stored in enumerate(new, 1):
            stored.seq, self.changed[-number] = -number, stored
            self._calls.hold(stored)

    def _claim(self, ids: Iterable[str]) -> None:
        def keys() -> Iterator[int]:
            for name in ids:
                if name not in self._claimed:
                    self._claimed.add(name)
                    yield key_of(f"id {name}".encode())

        self._store.claim(keys())

    def _take_namesake(self, call: Call, body: int, holder: Stored) -> Stored:
        if is_same_call(holder.call, holder.body, call, body):
            return self._merge(holder, call, body)
        name = twin_id(call.id, call, body)
        if twin := self._find(name):
            return self._merge(twin, replace(call, id=name), body)
        holder_name = twin_id(call.id, holder.call, holder.body)
        is_first = call.ts is not None and (call.order[0], name) < (holder.call.order[0], holder_name)
        if is_first and len(holder.call.witnesses) < 2:
            self._put(holder, replace(holder.call, id=holder_name))
        else:
            call.id = name
            call.order = order_of(call, call.order[0])
        return self._add(call, body)

    def _find(self, name: str) -> Stored | None:
        stored = self._by_id.get(name) or self._calls.named([name]).get(name)
        return stored if stored and stored.call.id == name and stored.seq not in self._removed else None

    def _add(self, call: Call, body: int) -> Stored:
        self._added += 1
        stored = self.changed[-self._added] = self._by_id[call.id] = Stored(-self._added, call, body, self._collector)
        self._calls.hold(stored)
        return stored

    def _merge(self, known: Stored, call: Call, body: int) -> Stored:
        return known if (both := merged(known.call, call)) == known.call else self._put(known, both, body)

    def _put(self, before: Stored, call: Call, body: int = 0) -> Stored:
        call.order = order_of(call, call.order[0] if call.ts is None else position_of(call.ts))
        if before.seq > 0:
            self.previous.setdefault(before.seq, before.call)
        stored = Stored(before.seq, call, before.body or body, before.collector)
        self.changed[stored.seq] = self._by_id[call.id] = stored
        self._calls.hold(stored)
        return stored

    def _join(self, waiting: Sequence[Stored], left: dict[str, list[Stored]]) -> list[str]:
        """Returns the ids of those that are now whole. The others go into `left`, under the id that they wait for."""
        joined = []
        for seq in sorted({each.seq for each in waiting}, key=lambda seq: self._calls.at(seq).call.order):
            stored = self._calls.at(seq)
            tail = stored.call.prompt
            if tail is None or tail.continues is None:
                continue
            parent = self._find(tail.continues)
            if parent and (head := whole_prompt(parent.call)):
                self._put(stored, replace(stored.call, prompt=join_prompts(head, tail)))
                joined.append(stored.call.id)
            else:
                left.setdefault(tail.continues, []).append(stored)
        return joined


def _make_storable(call: Call) -> None:
    call.id = shortened(without_nul(call.id), LONGEST_ID)
    call.session = call.session and shortened(without_nul(call.session), LONGEST_ID)
    names = (call.model, call.service, call.tenant)
    call.model, call.service, call.tenant = (name and shortened(without_nul(name)) for name in names)
