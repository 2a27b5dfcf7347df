"""Totals for each session, with its subagents below it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.messages import OpenSession
from cachetop.app.dashboard.session_names import session_name, under_parents
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.sums import latest_first, sum_columns
from cachetop.app.dashboard.tables.table import Table
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.problems.totals import Totals, added
from cachetop.explain.wording import plural, printable
from cachetop.history.reading.results import Session

_SUBAGENTS_LISTED = 3


class SessionRow(NamedTuple):
    """A session or, with `subagent`, the part of it that a subagent made."""

    of: Session
    totals: Totals
    subagent: str | None = None

    @property
    def names(self) -> SessionNames:
        return self.of.names or SessionNames(session=self.of.session)


def _rows_of(session: Session) -> Iterator[SessionRow]:
    yield SessionRow(session, session.totals)
    parts = sorted(session.subagents, key=lambda each: -(each.totals.spend or 0))
    if session.names and session.names.parent:
        return  # It is a subagent's own session.
    listed = parts if len(parts) <= _SUBAGENTS_LISTED else parts[: _SUBAGENTS_LISTED - 1]
    yield from (SessionRow(session, each.totals, each.key) for each in listed)
    if rest := parts[len(listed) :]:
        yield SessionRow(session, added(each.totals for each in rest), plural(len(rest), "more subagent"))


def _name(row: SessionRow) -> Text:
    if row.subagent:
        return Text.assemble(("↳ ", MUTED), cells.name(row.subagent), (" (included)", MUTED))
    start = ("↳ " if row.names.parent else "") + (f"{cells.SUMMED} " if row.of.summed else "")
    # A subagent's own session seldom has a title, and its kind says more than its id.
    kind = row.of.subagents[0].key if row.names.parent and row.of.subagents and not row.names.title else None
    name = cells.name(kind) if kind else session_name(row.of.session, row.names)
    return Text.assemble((start, MUTED), name, (" (totals)" if row.of.summed else "", MUTED))


def _calls(row: SessionRow) -> Text:
    """A total stands for several requests, so with one the number of records is only the least."""
    return Text.assemble("≥" if row.of.summed else "", cells.count(row.totals.requests))


def _of_parent(cell: Callable[[SessionRow], Text]) -> Callable[[SessionRow], Text]:
    return lambda row: Text() if row.subagent else cell(row)


def _parent_key(row: SessionRow) -> tuple[str | None, None]:
    return row.of.session if row.subagent else row.names.parent, None


class SessionTable(Table[SessionRow]):
    _has_agents = _has_branches = False
    _count = 0

    def columns(self) -> Sequence[Column[SessionRow]]:
        width = self.size.width
        sums = [replace(each, cell=_calls) if each.title == "Calls" else each for each in sum_columns()]
        service = _of_parent(lambda row: cells.name(row.of.service, MUTED))
        branch = _of_parent(lambda row: cells.name(row.names.branch, MUTED))
        agent = _of_parent(lambda row: cells.name(row.names.agent, MUTED))
        model = _of_parent(lambda row: cells.model(row.of.model))
        name = Column("Session", 16, _name, grows_to=48 if width > 170 else 30 if width > 110 else 25)
        if self.is_slim:
            return (Column("Last", 5, self._last_seen, grows_to=6, order=latest_first), name, *sums[:2])
        return (
            Column("Active", 8, self._last_seen, grows_to=12, order=latest_first),
            name,
            Column("Project" if self._has_agents else "Service", 11, service, grows_to=20, optional=1),
            *([Column("Branch", 8, branch, grows_to=18, optional=4)] if self._has_branches else []),
            *([Column("Agent", 6, agent, grows_to=12, optional=5)] if self._has_agents else []),
            Column("Model", 10, model, grows_to=16, optional=7),
            *sums,
            Column("Read", 5, lambda row: cells.count(row.totals.read), right=True, optional=8),
            Column("Write", 5, lambda row: cells.count(row.totals.write), right=True, optional=8),
            Column("Saved", 7, lambda row: cells.money(row.totals.saved), right=True, grows_to=12, optional=9),
        )

    def _last_seen(self, row: SessionRow) -> Text:
        return self.when(row.totals.last_seen)

    def key_of(self, row: SessionRow) -> tuple[str, str | None]:
        return row.of.session, row.subagent

    def arranged(self, rows: Sequence[SessionRow]) -> Sequence[SessionRow]:
        return under_parents(rows, self.key_of, _parent_key)

    def title(self) -> Text:
        cut = f"the {self._count} latest" if self._count == questions.SESSIONS else ""
        return cells.title("Sessions", cut)

    def subtitle(self) -> Text:
        """What the columns have no room for, of the session under the cursor."""
        if (row := self.current) is None:
            return Text()
        facts = {"Agent": row.names.agent, "Branch": row.names.branch}
        if self.is_slim:
            facts = {"Project": row.of.service} | facts
        hidden = [fact for column, fact in facts.items() if fact and not self.shows_column(column)]
        position = [] if self.is_slim or not (count := super().subtitle()) else [count]
        return Text(" · ", MUTED).join([*(cells.name(fact, MUTED) for fact in hidden), *position])

    def when_empty(self) -> str:
        return "No request in this window names a session"

    def open(self, row: SessionRow) -> None:
        self.post_message(OpenSession(row.of.session))

    def copied(self, row: SessionRow) -> str:
        return printable(row.of.session)

    def ask(self) -> None:
        self.live.sums.watch(self.show_sessions, questions.sessions)

    def show_sessions(self, sessions: Sequence[Session]) -> None:
        rows = [row for session in sessions for row in _rows_of(session)]
        self._count = len(sessions)
        self._has_agents = any(row.names.agent for row in rows)
        self._has_branches = any(row.names.branch for row in rows)
        self.show_rows(rows)
