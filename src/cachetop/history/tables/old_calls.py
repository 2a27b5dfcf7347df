"""Deletes old calls a few at a time, each time with their share of the sums, and then the rows that list them."""

from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from cachetop.domain.calls.records import position_of
from cachetop.history.engine import Engine, many
from cachetop.history.tables import rollups
from cachetop.history.tables.notes import NEXT_SEQ, PRUNINGS, add_to_note, read_notes
from cachetop.history.tables.steps import Steps
from cachetop.history.tables.sweeping import PAGE

_FIRST = -(2**63)
_HAS_NO_CALL = "NOT EXISTS (SELECT 1 FROM calls WHERE calls.session = session_names.session)"
_ENTRY = "key, position, tie, seq"
_ENTRIES = f"""
SELECT {_ENTRY}, CASE WHEN position < ? THEN (SELECT count(*) FROM calls WHERE calls.seq = call_keys.seq) END
FROM call_keys WHERE ({_ENTRY}) > (?, ?, ?, ?) ORDER BY {_ENTRY} LIMIT {PAGE}
"""
# The sum keeps the seqs out of the search of the index, which would otherwise try each under each key.
_DELETE_ENTRIES = """
DELETE FROM call_keys WHERE key IN INTEGERS(?) AND position BETWEEN ? AND ? AND seq + 0 IN INTEGERS(?)
"""


class OldCall(Struct, gc=False):
    """What decides whether a call goes, and what goes with it."""

    seq: int
    position: int
    tie: int
    ts: float | None
    collector: int
    session: str | None
    labels: str | None


Choice = Callable[[Sequence[OldCall]], Sequence[OldCall]]
"""Picks the calls that are to go."""


def delete_calls(engine: Engine, before: float, choose: Choice = list) -> Iterator[int]:
    """Oldest first, and yields how many each piece of the work took. A call with no time stays."""
    steps, end, place = Steps(engine), position_of(before), (_FIRST, 0, 0)

    def chosen(calls: Sequence[OldCall]) -> Sequence[OldCall]:
        old = [call for call in calls if call.ts is not None and call.position < end]
        return old and choose(old)

    later = "calls WHERE (position, tie, seq) > (?, ?, ?) AND position < ? ORDER BY position, tie, seq LIMIT ?"
    while page := engine.select(OldCall, later, (*place, end, PAGE)):
        place, seqs = (page[-1].position, page[-1].tie, page[-1].seq), [call.seq for call in chosen(page)]
        while seqs:
            some, seqs = seqs[: steps.rows], seqs[steps.rows :]
            with steps.step():  # A collector may have changed them since they were read.
                _delete(engine, due := chosen(engine.select(OldCall, "calls WHERE seq IN INTEGERS(?)", (many(some),))))
            yield len(due)
        yield 0


def delete_listings(engine: Engine, before: float) -> Iterator[None]:
    """Deletes the keys and session names from before then that lead to no call. Judging passes over such keys."""
    steps, end = Steps(engine), position_of(before)
    dead: list[Sequence[int]] = []
    page = engine.rows(_ENTRIES, (end, _FIRST, _FIRST, 0, 0))
    while page:
        dead += (row[:-1] for row in page if row[-1] == 0)
        page = engine.rows(_ENTRIES, (end, *page[-1][:-1]))
        while len(dead) >= (steps.rows if page else 1):
            some, dead = dead[: steps.rows], dead[steps.rows :]
            keys, positions, _, seqs = map(set, zip(*some, strict=True))
            with steps.step():
                engine.change(_DELETE_ENTRIES, (many(keys), min(positions), max(positions), many(seqs)))
            yield
        yield
    # A session is named just before its first call, so a newer name may yet get one.
    named_earlier = "coalesce(title_since, branch_since, 0) < ?"
    unused = f"SELECT session FROM session_names WHERE {named_earlier} AND {_HAS_NO_CALL}"
    sessions = [session for (session,) in engine.rows(unused, (int(before),))]
    for start in range(0, len(sessions), PAGE):
        with steps.step():
            _delete_names(engine, sessions[start : start + PAGE])
        yield


def _delete(engine: Engine, calls: Sequence[OldCall]) -> None:
    seqs, next_seq = [call.seq for call in calls], read_notes(engine, NEXT_SEQ)[0] or 1
    with rollups.changing(engine, seqs, next_seq, [call.position for call in calls]):
        engine.change("DELETE FROM calls WHERE seq IN INTEGERS(?)", (many(seqs),))
    rollups.drop_unused_values(engine, {call.labels for call in calls})
    _delete_names(engine, {call.session for call in calls if call.session})
    add_to_note(engine, PRUNINGS, 1)


def _delete_names(engine: Engine, sessions: Collection[str]) -> None:
    engine.change(f"DELETE FROM session_names WHERE session IN TEXTS(?) AND {_HAS_NO_CALL}", (many(sessions),))
