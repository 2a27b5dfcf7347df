"""Finds the requests that hold a word in their id, session or path, in one scan that every panel shares.

Rollups know the other columns that a word is looked for in, so with these few requests they answer a word filter.
"""

import threading
from collections.abc import Sequence

from cachetop.history.engine import Engine
from cachetop.history.tables.rollups import DIMENSIONS

SUMMED_COLUMNS = ("service", "model", "outcome", "cause", "kind")
UNSUMMED_COLUMNS = ("session", "id", "path")
_MOST_MATCHES = 20_000
"""Past this many, listing them costs more than it saves."""
_LOOKED_AT_AGAIN = 5000
"""The latest requests, whose verdict or session a later line may still change."""
_WORDS_KEPT = 16


class WordSearch:
    """Share one between the connections to a history. It may be used from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: dict[str, tuple[int, list[int]]] = {}
        """For each word, the last seq that was scanned, and the matches."""

    def matches_that_sums_miss(self, engine: Engine, words: Sequence[str]) -> list[int] | None:
        """The seqs of the requests that hold some word where rollups cannot see it. None where they are too many."""
        matches: set[int] = set()
        for word in words:
            with self._lock:
                matches.update(self._matches(engine, word))
        return sorted(matches) if len(matches) <= _MOST_MATCHES else None

    def _matches(self, engine: Engine, word: str) -> list[int]:
        scanned, matches = self._found.get(word, (0, []))
        if len(matches) <= _MOST_MATCHES:
            start, scanned = scanned - _LOOKED_AT_AGAIN, engine.value("SELECT max(seq) FROM calls") or 0
            # Rollups have the cause and kind of misses alone.
            anywhere = engine.holding(word, ("cause", "kind", *UNSUMMED_COLUMNS))
            summed = engine.holding(word, [DIMENSIONS[name] for name in SUMMED_COLUMNS])
            rows = engine.rows(
                f"SELECT seq FROM calls WHERE seq > ? AND {anywhere.text} AND NOT {summed.text} LIMIT ?",
                (start, *anywhere.values, *summed.values, _MOST_MATCHES + 1),
            )
            matches = [seq for seq in matches if seq <= start] + [seq for (seq,) in rows]
        self._found.pop(word, None)
        self._found[word] = scanned, matches
        if len(self._found) > _WORDS_KEPT:
            del self._found[next(iter(self._found))]
        return matches
