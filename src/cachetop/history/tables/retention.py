"""Deleting old data: text when its time is up, and anything else only when asked."""

import time
from collections.abc import Collection, Iterable, Iterator

from cachetop.domain.calls.records import position_of
from cachetop.domain.calls.text_keys import keys_of_names
from cachetop.domain.prompts.params import hidden_keys
from cachetop.history.engine import Engine, many
from cachetop.history.tables import erasing, rollups
from cachetop.history.tables.calls import FACTS, Facts
from cachetop.history.tables.limits import drop_limits
from cachetop.history.tables.notes import PRUNINGS, add_to_note
from cachetop.history.tables.session_names import WRITTEN
from cachetop.history.tables.texts import Texts

_EXPIRED_AT_ONCE = 2000
_FORGET_TEXT = "UPDATE calls SET text_since = NULL, text_until = NULL"
_REACHED = """
WITH RECURSIVE reached(key) AS (
    SELECT key FROM links WHERE key IN INTEGERS(?) UNION SELECT parent FROM links JOIN reached USING (key)
) SELECT key, digest FROM reached JOIN links USING (key)
"""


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
        """Deletes the text that only calls and sessions ingested up to `before` use, and counts those calls."""
        with self._engine.writing(alone=True):
            for name in WRITTEN:
                forget = f"UPDATE session_names SET {name}_key = NULL, {name}_since = NULL WHERE {name}_since <= ?"
                self._engine.change(forget, (int(before),))
            requests = self._engine.change(f"{_FORGET_TEXT} WHERE text_since <= ?", (int(before),))
            self._drop_unused_text()
        return requests

    def prune_history(self, before: float) -> int:
        """Deletes and counts the requests that started before then. Their sources stay read, so they stay gone."""
        engine, old = self._engine, "position < ? AND ts IS NOT NULL"
        with engine.writing(alone=True):
            engine.change(
                f"DELETE FROM call_keys WHERE seq IN (SELECT seq FROM calls WHERE {old})", (position_of(before),)
            )
            requests = engine.change(f"DELETE FROM calls WHERE {old}", (position_of(before),))
            used = self._links_of(self._facts_of("""strpos(facts, '"tails"') > 0"""))
            unused = (key for (key,) in engine.rows("SELECT key FROM links") if key not in used)
            engine.change("DELETE FROM links WHERE key IN INTEGERS(?)", (many(unused),))
            in_use = "SELECT 1 FROM calls WHERE calls.session = session_names.session"
            engine.change(f"DELETE FROM session_names WHERE NOT EXISTS ({in_use})")
            drop_limits(engine, before)
            rollups.rebuild(engine)
            self._drop_unused_text()
        return requests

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

    def _drop_unused_text(self) -> None:
        engine, keys, with_prompts = self._engine, set[int](), []
        for facts in self._facts_of("text_since IS NOT NULL"):
            keys.update(keys_of_names(facts.details))
            if facts.prompt:
                keys.update(hidden_keys(facts.prompt.params))
                with_prompts.append(facts)
        keys.update(key for row in engine.rows("SELECT title_key, branch_key FROM session_names") for key in row)
        Texts(engine).drop_all_but(keys.union(self._links_of(with_prompts).values()))
        add_to_note(engine, PRUNINGS, 1)
        erasing.note_deleted_text(engine, time.time())

    def _facts_of(self, condition: str) -> Iterator[Facts]:
        return (FACTS.decode(facts) for (facts,) in self._engine.rows(f"SELECT facts FROM calls WHERE {condition}"))

    def _links_of(self, calls: Iterable[Facts]) -> dict[int, int]:
        """The key and digest of each link in the prompts of these calls."""
        tails = {tail for facts in calls if facts.prompt for tail in facts.prompt.tails}
        return dict(self._engine.rows(_REACHED, (many(tails),)))
