"""Deleting old data: text when its time is up, and anything else only when a command or a setting asks."""

from collections import deque
from collections.abc import Collection
from itertools import chain

from cachetop.history.engine import Engine, many
from cachetop.history.tables import erasing
from cachetop.history.tables.history_days import HistoryDays
from cachetop.history.tables.limits import drop_limits
from cachetop.history.tables.old_calls import delete_calls, delete_listings
from cachetop.history.tables.session_names import WRITTEN
from cachetop.history.tables.steps import Steps
from cachetop.history.tables.sweeping import sweep
from cachetop.history.tables.texts import Texts

_EXPIRED_AT_ONCE = 2000
_SEARCHED_AT_ONCE = 20_000
_FORGET_TEXT = "UPDATE calls SET text_since = NULL, text_until = NULL"


class Retention:
    """Hashes, usage and verdicts outlive the text."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def expire_text(self, now: float, *, may_take_long: bool = True) -> bool:
        """Deletes the text whose time is up, in short transactions that run beside others. True if there was any.

        Unless it `may_take_long`, it takes one step, and leaves the rest for the next time.
        """
        engine, has_deleted = self._engine, False
        for table, key, end, change in (
            ("blocks", "digest", "kept_until", "DELETE FROM blocks"),
            ("calls", "seq", "text_until", _FORGET_TEXT),
        ):
            due = f"SELECT {key} FROM {table} WHERE {end} <= ? LIMIT {_EXPIRED_AT_ONCE}"
            while rows := engine.rows(due, (int(now),)):
                with engine.writing():
                    # The end is checked again, since another collector may just have put it off.
                    keys = many(sorted(row[0] for row in rows))
                    engine.change(f"{change} WHERE {key} IN INTEGERS(?) AND {end} <= ?", (keys, int(now)))
                    if table == "blocks":
                        has_deleted = True
                        erasing.note_deleted_text(engine, now)
                if not may_take_long:
                    break
        erasing.erase_if_due(engine, now, may_take_long=may_take_long)
        return has_deleted

    def prune_text(self, before: float) -> int:
        """Deletes the text that only calls and sessions ingested up to `before` use, and counts those calls.

        Collectors go on meanwhile, and what they store is kept. If it is stopped, the next one does the rest.
        """
        engine, steps, requests = self._engine, Steps(self._engine), 0
        with engine.step():
            first, last = (engine.value(f"SELECT {end}(seq) FROM calls") or 0 for end in ("min", "max"))
            for name in WRITTEN:
                forget = f"UPDATE session_names SET {name}_key = NULL, {name}_since = NULL WHERE {name}_since <= ?"
                engine.change(forget, (int(before),))
        due = "seq >= ? AND seq <= ? AND text_since <= ?"
        while first <= last:
            end = min(last, first + _SEARCHED_AT_ONCE)
            query = f"SELECT seq FROM calls WHERE {due} ORDER BY seq LIMIT {steps.rows}"
            if seqs := engine.rows(query, (first, end, int(before))):
                end = seqs[-1][0]
                with steps.step():
                    requests += engine.change(f"{_FORGET_TEXT} WHERE {due}", (seqs[0][0], end, int(before)))
            first = end + 1
        deque(sweep(engine, links=False, text=True), 0)
        return requests

    def prune_history(self, before: float) -> int:
        """Deletes and counts the requests that started before then. Their sources stay read, so they stay gone.

        As with `prune_text`, collectors go on, and it may be stopped.
        """
        engine = self._engine
        requests = sum(delete_calls(engine, before))
        with engine.writing():
            drop_limits(engine, before)
        deque(chain(delete_listings(engine, before), sweep(engine, links=True, text=True)), 0)
        return requests

    def history_days(self, collector: int, days: int) -> HistoryDays:
        return HistoryDays(self._engine, collector, days)

    def erase(self) -> bool:
        """Frees the space of what was deleted, and leaves no copy of it. False if a reader is in the way."""
        return erasing.erase(self._engine)

    def without_an_end(self, seqs: Collection[int]) -> dict[int, int]:
        """When each of these calls was ingested, for those whose text has no end yet, after a migration."""
        unfixed = "text_since IS NOT NULL AND text_until IS NULL"
        query = f"SELECT seq, text_since FROM calls WHERE seq IN INTEGERS(?) AND {unfixed}"
        return dict(self._engine.rows(query, (many(seqs),)))

    def set_end(self, seqs: Collection[int], digests: Collection[int], until: int) -> None:
        """Fixes how long these calls keep their text, which is that of the blocks with these digests."""
        self._engine.change("UPDATE calls SET text_until = ? WHERE seq IN INTEGERS(?)", (until, many(seqs)))
        Texts(self._engine).keep(digests, until)

    def end_the_rest(self, until: int) -> None:
        """Gives an end to all the text that a migration left without one."""
        self._engine.change("UPDATE blocks SET kept_until = ? WHERE kept_until IS NULL", (until,))
