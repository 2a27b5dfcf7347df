"""Everything that commands and widgets may ask of the history."""

from collections.abc import Iterator

from cachetop.domain.index import Earlier
from cachetop.domain.records import Call
from cachetop.domain.sources import Source
from cachetop.store.calls import Calls
from cachetop.store.database import Database
from cachetop.store.filters import Filter, over_calls
from cachetop.store.listings import Listings
from cachetop.store.sources import read_sources
from cachetop.store.summaries import Summaries


class Queries(Summaries, Listings):
    """Reads only. Like its `Database`, it is for one thread at a time."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def version(self) -> int:
        """Changes when another connection commits, so an idle screen can skip its queries."""
        return self._db.outside_version()

    def sources(self) -> list[Source]:
        return sorted(read_sources(self._db).values(), key=lambda source: source.path)

    def call_with_past(self, name: str) -> tuple[Call, Earlier] | None:
        """A call with its prompt, and the view of history that it was judged with."""
        calls = Calls(self._db)
        stored = calls.named([name]).get(name)
        return (stored.call, lambda key: calls.earlier(key, stored.call)) if stored else None

    def calls(self, chosen: Filter) -> Iterator[Call]:
        """Calls with their prompts, in order of start. Prompts share their blocks."""
        calls = Calls(self._db)
        where = over_calls(self._db, chosen, *chosen.positions)
        for stored in calls.where(f"{where.text} ORDER BY position, tie", *where.values):
            yield stored.call
            calls.trim()
