"""How far each source has been read. A machine sees only its own, since many may have a log at one path."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping

import msgspec

from cachetop.domain.calls.sources import Source
from cachetop.history.engine import Engine, many, overwriting

_SOURCE = msgspec.json.Decoder(Source)


class SourceRow(msgspec.Struct, kw_only=True):
    """A row of `sources`. Its `state` is a `Source` as JSON."""

    key: str
    state: bytes
    position: int | None
    saved: int
    machine: str


class _Place(msgspec.Struct):
    path: str


_PLACE = msgspec.json.Decoder(_Place)


def read_sources(
    engine: Engine, machine: str | None = None, wanted: Callable[[str], bool] | None = None
) -> dict[str, Source]:
    """Those of one machine or of all, at the `wanted` paths or at any."""
    rows = engine.rows("SELECT key, state FROM sources WHERE machine = coalesce(?, machine)", (machine,))
    rows = [row for row in rows if wanted(_PLACE.decode(row[1]).path)] if wanted else rows
    return {key: _SOURCE.decode(state) for key, state in rows}


class Sources:
    """The sources of one machine, as a writer changes them."""

    def __init__(self, engine: Engine, machine: str) -> None:
        self._engine, self._machine = engine, machine

    def all(self, wanted: Callable[[str], bool] | None = None) -> dict[str, Source]:
        """With `wanted`, only those whose paths it accepts."""
        return read_sources(self._engine, self._machine, wanted)

    def stored(self, keys: Collection[str]) -> dict[str, tuple[Source, int | None]]:
        """Each with the position of its last call, which a call with no time comes just after."""
        rows = self._engine.rows("SELECT key, state, position FROM sources WHERE key IN TEXTS(?)", (many(keys),))
        return {key: (_SOURCE.decode(state), position) for key, state, position in rows}

    def saved_at(self, keys: Collection[str]) -> list[tuple[Source, int]]:
        """Each with the time at which this machine last stored it."""
        rows = self._engine.rows("SELECT state, coalesce(saved, 0) FROM sources WHERE key IN TEXTS(?)", (many(keys),))
        return [(_SOURCE.decode(state), saved) for state, saved in rows]

    def save(self, sources: Collection[tuple[Source, int | None]]) -> None:
        now, encode = int(time.time()), msgspec.json.encode
        rows = [
            SourceRow(key=source.key, state=encode(source), position=position, saved=now, machine=self._machine)
            for source, position in sources
        ]
        self._engine.insert_named("sources", rows, overwriting("key", "state", "position", "saved"))

    def drop(self, keys: Collection[str]) -> None:
        self._engine.change("DELETE FROM sources WHERE key IN TEXTS(?)", (many(keys),))
        self.reset_occurrences(keys)

    def occurrences(self, key: str, contents: Collection[str]) -> Counter[str]:
        """How often a source has held each of these records that have no id."""
        query = "SELECT content, count FROM occurrences WHERE source = ? AND content IN TEXTS(?)"
        return Counter(dict(self._engine.rows(query, (key, many(contents)))))

    def save_occurrences(self, key: str, counts: Mapping[str, int]) -> None:
        rows = [(key, content, count) for content, count in counts.items()]
        self._engine.insert(
            "occurrences", ("source", "content", "count"), rows, overwriting("source, content", "count")
        )

    def reset_occurrences(self, keys: Collection[str]) -> None:
        self._engine.change("DELETE FROM occurrences WHERE source IN TEXTS(?)", (many(keys),))
