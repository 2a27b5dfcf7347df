"""The one way into the database: calls, their verdicts and the position in their source, committed together."""

import time
from collections.abc import Collection, Sequence

import msgspec

from cachetop.domain.shadow import judge
from cachetop.domain.sources import Reading, Source
from cachetop.store import rollups
from cachetop.store.batch import Batch
from cachetop.store.calls import FACT_COLUMNS, Calls
from cachetop.store.database import Database, as_json
from cachetop.store.filings import Filings
from cachetop.store.pricing import load_prices, reprice
from cachetop.store.sources import read_sources
from cachetop.store.verdicts import SUMMED_COLUMNS, VERDICT_COLUMNS, verdict_row

_COLUMNS = (*FACT_COLUMNS, "awaits", "text_since", *VERDICT_COLUMNS)
_PUT = f"INSERT OR REPLACE INTO calls ({', '.join(_COLUMNS)})"
_REVISE = f"UPDATE calls SET {', '.join(f'{name} = ?' for name in VERDICT_COLUMNS)} WHERE seq = ?"


class Writer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._calls = Calls(db)
        self._prices, self._fingerprint = load_prices()
        with db.explained():
            self._version = db.outside_version()
            self.sources = read_sources(db)
            """Each source as this writer last saw it stored."""

    def add(self, readings: Sequence[Reading]) -> list[Source]:
        """Returns the sources that another process has read on in meanwhile. Their readings are left out."""
        try:
            with self._db.writing():
                overtaken = self._overtaken({reading.source.key for reading in readings})
                fresh = [reading for reading in readings if reading.source.key not in overtaken]
                batch = Batch(self._db, self._calls)
                for reading in fresh:
                    self._take(batch, reading)
                batch.finish()
                self._write(batch)
        except BaseException:
            self._calls.forget()
            raise
        self.sources.update({reading.source.key: reading.source for reading in fresh} | overtaken)
        self._calls.trim()
        return list(overtaken.values())

    def refresh_prices(self) -> None:
        """Brings stored dollars in line with today's prices."""
        prices, fingerprint = load_prices()
        if fingerprint != self._fingerprint:
            self._prices, self._fingerprint = prices, fingerprint
        with self._db.explained():
            if self._db.note("prices") == fingerprint:
                return
        with self._db.writing():
            reprice(self._db, self._prices)
            self._db.set_note("prices", fingerprint)

    def drop_sources(self, keys: Collection[str]) -> None:
        """Of files that will never come back. Their calls stay."""
        with self._db.writing():
            for table, column in (("sources", "key"), ("occurrences", "source")):
                self._db.execute(
                    f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (as_json(keys),)
                )
        self.sources = {key: source for key, source in self.sources.items() if key not in keys}

    def forget(self) -> None:
        """After rows were deleted on this same connection."""
        self._calls.forget()

    def _overtaken(self, keys: set[str]) -> dict[str, Source]:
        if (version := self._db.outside_version()) != self._version:
            self._version = version
            self._calls.forget()
        stored = read_sources(self._db, keys)
        return {key: source for key, source in stored.items() if source != self.sources.get(key)}

    def _take(self, batch: Batch, reading: Reading) -> None:
        key = reading.source.key
        row = self._db.execute("SELECT position FROM sources WHERE key = ?", (key,)).fetchone()
        position = batch.take(reading, row[0] if row else None)
        self._db.execute(
            "INSERT OR REPLACE INTO sources VALUES (?, ?, ?)",
            (key, msgspec.json.encode(reading.source), position),
        )

    def _write(self, batch: Batch) -> None:
        if not batch.changed:
            return
        filings = Filings(self._db, self._calls, batch.changed.values(), batch.previous)
        now, rows = int(time.time()), []
        for each in batch.changed.values():
            call = each.call
            prompt_columns = (call.prompt.continues, now) if call.prompt else (None, None)
            verdict = judge(call, filings.earlier_than(call))
            rows.append(self._calls.fact_row(each) + prompt_columns + verdict_row(call, verdict, self._prices))
        self._db.insert_rows(_PUT, rows)
        hours = rollups.starts_of(rollups.HOUR, (each.call.order[0] for each in batch.changed.values()))
        rollups.add_calls(self._db, batch.first_new, hours)
        moved = [call.order[0] for seq, was in batch.previous.items() for call in (was, batch.changed[seq].call)]
        rollups.recount(self._db, moved + self._revise(filings.affected - batch.changed.keys(), filings))

    def _revise(self, seqs: set[int], filings: Filings) -> list[int]:
        """Judges stored calls again, and returns the positions of those whose sums changed."""
        stored = self._db.execute(
            f"SELECT seq, {', '.join(VERDICT_COLUMNS)} FROM calls WHERE seq IN (SELECT value FROM json_each(?))",
            (as_json(seqs),),
        ).fetchall()
        positions, summed = [], len(SUMMED_COLUMNS)
        for seq, *was in stored:
            call = self._calls.at(seq).call
            if call.prompt and any(block.data is None for block in call.prompt.blocks):
                continue  # Its text is pruned, so a fresh verdict would know less than the stored one.
            now = list(verdict_row(call, judge(call, filings.earlier_than(call)), self._prices))
            if now != was:
                self._db.execute(_REVISE, (*now, seq))
            if now[:summed] != was[:summed]:
                positions.append(call.order[0])
        return positions
