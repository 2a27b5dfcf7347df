"""Deletes the links and the text that no call uses any more, while collectors go on storing calls.

Reading finds what is in use, and holds nobody up. Each step that deletes is alone in the history, and first adds
what calls have come to use since. After it, collectors forget what they took to be stored, and send it again.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from cachetop.domain.calls.text_keys import keys_of_names
from cachetop.domain.prompts.params import hidden_keys
from cachetop.errors import HistoryUnreachable
from cachetop.history.engine import Engine, Sql, many
from cachetop.history.tables import erasing
from cachetop.history.tables.calls import FACTS
from cachetop.history.tables.notes import NEXT_SEQ, PRUNINGS, add_to_note, read_notes
from cachetop.history.tables.rewrites import Rewrites
from cachetop.history.tables.steps import Steps
from cachetop.history.tables.texts import Texts

PAGE = 2000
"""Rows that are read at once."""
CAUGHT_UP = 200
"""A step reads up to so many calls that have just been stored. More are read first, while collectors go on."""
_BELOW_ALL = -(2**63)
_MAY_USE_SOME = """(text_since IS NOT NULL OR strpos(facts, '"tails"') > 0)"""
_REACHED = """
WITH RECURSIVE reached(key, parent, digest) AS (
    SELECT key, parent, digest FROM links WHERE key IN INTEGERS(?)
    UNION SELECT links.key, links.parent, links.digest FROM reached JOIN links ON links.key = reached.parent
) SELECT key, digest FROM reached
"""


class _Rows(NamedTuple):
    """Rows that are swept together."""

    table: Literal["links", "blocks"]
    key: str
    condition: str = "TRUE"


_LINKS = _Rows("links", "key")
# A collector that finds a long text takes its pieces to be there, so they go after it.
_TEXT = _Rows("blocks", "digest", "pieces IS NOT NULL"), _Rows("blocks", "digest", "pieces IS NULL")


def sweep(engine: Engine, *, links: bool, text: bool) -> Iterator[None]:
    """Yields after each short piece of the work. Wherever it stops, all that is in use is whole."""
    return _Sweep(engine, [*([_LINKS] if links else ()), *(_TEXT if text else ())]).run()


class _Sweep:
    def __init__(self, engine: Engine, swept: Sequence[_Rows]) -> None:
        self._engine, self._swept = engine, swept
        self._used: dict[str, set[int]] = {rows.table: set() for rows in swept}
        self._read_until = 0
        """The calls before this seq have been read."""

    def run(self) -> Iterator[None]:
        engine = self._engine
        with engine.step():
            rewrites, end = Rewrites(engine), self._next_seq()
        start = engine.value("SELECT min(seq) FROM calls") or end
        for first in range(start, end, PAGE):
            self._mark(Sql("seq >= ? AND seq < ?", (first, first + PAGE)))
            yield
        self._read_until = end
        self._mark_titles(Sql("TRUE"))
        for rows in self._swept:
            yield from self._delete_unused(rows, rewrites)
        with engine.step():
            rewrites.close()

    def _delete_unused(self, rows: _Rows, rewrites: Rewrites) -> Iterator[None]:
        steps, used, unused = Steps(self._engine), self._used[rows.table], list[int]()
        columns = f"{rows.key}, {rows.condition}"
        query = f"SELECT {columns} FROM {rows.table} WHERE {rows.key} > ? ORDER BY {rows.key} LIMIT {PAGE}"
        page = self._engine.rows(query, (_BELOW_ALL,))
        while page:
            unused += (key for key, is_swept in page if is_swept and key not in used)
            page = self._engine.rows(query, (page[-1][0],))
            while len(unused) >= (steps.rows if page else 1):
                some, unused = unused[: steps.rows], unused[steps.rows :]
                self._delete(rows, some, steps, rewrites)
                yield
            yield

    def _delete(self, rows: _Rows, keys: Collection[int], steps: Steps, rewrites: Rewrites) -> None:
        engine, patience = self._engine, CAUGHT_UP
        while True:
            with steps.step():
                if (rewritten := rewrites.take()) is None:
                    raise HistoryUnreachable(f"the pruning of {engine.name} was cut short: prune again")
                seqs = [*rewritten, *range(self._read_until, end := self._next_seq())]
                self._read_until = end
                if len(seqs) <= patience:
                    self._mark_fresh(seqs)
                    self._delete_if_unused(rows, keys)
                    return
            self._mark_fresh(seqs)
            patience *= 2  # Or a fleet that stores faster than this reads would keep it out for ever.

    def _delete_if_unused(self, rows: _Rows, keys: Collection[int]) -> None:
        engine, is_text = self._engine, rows.table == "blocks"
        if is_text:
            self._mark_titles(Sql("title_key IN INTEGERS(?) OR branch_key IN INTEGERS(?)", (many(keys),) * 2))
        unused = many(key for key in keys if key not in self._used[rows.table])
        if engine.change(f"DELETE FROM {rows.table} WHERE {rows.key} IN INTEGERS(?)", (unused,)):
            add_to_note(engine, PRUNINGS, 1)
            if is_text:
                erasing.note_deleted_text(engine, time.time())

    def _mark_fresh(self, seqs: Sequence[int]) -> None:
        for start in range(0, len(seqs), PAGE):
            self._mark(Sql("seq IN INTEGERS(?)", (many(seqs[start : start + PAGE]),)))

    def _mark(self, calls: Sql) -> None:
        """Notes what these calls use. One whose text has been pruned still uses its links."""
        query = f"SELECT facts, text_since FROM calls WHERE {calls.text} AND {_MAY_USE_SOME}"
        with_text, without_text, texts = set[int](), set[int](), set[int]()
        for stored, text_since in self._engine.rows(query, calls.values):
            facts, has_text = FACTS.decode(stored), text_since is not None
            if facts.prompt:
                (with_text if has_text else without_text).update(facts.prompt.tails)
            if has_text:
                texts.update(keys_of_names(facts.details), hidden_keys(facts.prompt.params) if facts.prompt else ())
        reached = self._reached(with_text)
        if "links" in self._used:
            self._used["links"].update(reached, self._reached(without_text))
        self._mark_texts(texts.union(reached.values()))

    def _mark_titles(self, sessions: Sql) -> None:
        if "blocks" in self._used:
            query = f"SELECT title_key, branch_key FROM session_names WHERE {sessions.text}"
            self._mark_texts({key for row in self._engine.rows(query, sessions.values) for key in row if key})

    def _mark_texts(self, digests: set[int]) -> None:
        if digests and "blocks" in self._used:
            self._used["blocks"].update(digests, Texts(self._engine).pieces_of(digests))

    def _reached(self, tails: Collection[int]) -> dict[int, int]:
        """The key and digest of each link in these chains."""
        return dict(self._engine.rows(_REACHED, (many(tails),))) if tails else {}

    def _next_seq(self) -> int:
        return read_notes(self._engine, NEXT_SEQ)[0] or 1
