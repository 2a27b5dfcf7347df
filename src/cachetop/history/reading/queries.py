"""Everything that commands and widgets may ask of the history."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Source
from cachetop.domain.matching.index import DEPTH, Earlier
from cachetop.history.engine import Sql, all_of
from cachetop.history.reading.agent_sessions import AgentSessions
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.results import JudgedCall
from cachetop.history.reading.summaries import Summaries
from cachetop.history.tables.calls import Calls
from cachetop.history.tables.key_index import KeyIndex
from cachetop.history.tables.notes import NEXT_SEQ, SET_ASIDE, has_our_rules, read_notes
from cachetop.history.tables.sources import read_sources
from cachetop.history.tables.texts import Texts

_CALLS_PAGE = 500


class Past(NamedTuple):
    """A stored call, its stored baseline, and the view of history that it was judged with."""

    call: Call
    against: Call | None
    earlier: Earlier


class Queries(Summaries, AgentSessions):
    """Reads only, for one thread at a time. Every method may raise `CachetopError`."""

    @property
    def can_read_text(self) -> bool:
        """False for a database user who has not been granted the text of prompts."""
        return self._engine.can_read_text

    def version(self) -> int:
        """Changes when another connection commits, so an idle screen can skip its queries."""
        return self._engine.version()

    def interrupt(self) -> None:
        """From any thread: the query that is running raises `QueryInterrupted`."""
        self._engine.interrupt()

    def sources(self) -> list[Source]:
        """Every file and stream that has been read, on any machine."""
        return sorted(read_sources(self._engine).values(), key=lambda source: source.path)

    def skipped_lines(self) -> int:
        return sum(source.skipped for source in self.sources())

    def texts(self, keys: Collection[int]) -> dict[int, str]:
        """The short texts with these keys that are still kept, for a user who may read text."""
        return Texts(self._engine).load_short(keys)

    def set_aside(self) -> int:
        """How many records could not be stored."""
        return read_notes(self._engine, SET_ASIDE)[0] or 0

    def last_arrival(self) -> int:
        """The `seq` of the request that was stored last, or 0."""
        return (read_notes(self._engine, NEXT_SEQ)[0] or 1) - 1

    def call_named(self, name: str) -> Call | None:
        """The call with exactly this id, and its prompt."""
        return _call_named(Calls(self._engine), name)

    def past_of(self, record: JudgedCall) -> Past | None:
        """What it takes to judge a stored call again. None for one that has just been deleted."""
        calls, index = Calls(self._engine), KeyIndex(self._engine)
        if (call := _call_named(calls, record.id)) is None:
            return None
        if (against := _call_named(calls, record.against)) is None:
            return Past(call, None, lambda key: ())
        if not has_our_rules(self._engine):
            # The keys are another release's, so the baseline and its own baselines stand for all earlier calls.
            chain = [against]
            while (
                len(chain) < DEPTH and (row := self.record(chain[-1].id)) and (older := _call_named(calls, row.against))
            ):
                chain.append(older)
            return Past(call, against, lambda key: chain)

        def earlier(key: int) -> list[Call]:
            (entries,) = index.before([(key, *call.order)])
            calls.fetch(seq for _, _, seq in entries)
            return [calls.at(seq).call for _, _, seq in sorted(entries, reverse=True) if calls.has(seq)]

        return Past(call, against, earlier)

    def calls(self, chosen: Filter) -> Iterator[Call]:
        """Calls with their prompts, in order of start. Prompts share their blocks."""
        calls, conditions = Calls(self._engine), self._conditions(chosen)
        where = conditions.over_calls()
        while page := calls.where(where, f"ORDER BY position, tie, seq LIMIT {_CALLS_PAGE}"):
            yield from (stored.call for stored in page)
            last = (*page[-1].call.order, page[-1].seq)
            where = all_of(conditions.over_calls(last[0]), Sql("(position, tie, seq) > (?, ?, ?)", last))
            calls.trim()


def _call_named(calls: Calls, name: str | None) -> Call | None:
    return next((stored.call for stored in calls.named([name] if name else []).values()), None)
