"""Totals for each session and for each service."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, FAINT, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.scope import search_for
from cachetop.app.dashboard.messages import Highlighted, OpenSession, Search
from cachetop.app.dashboard.tables.columns import Column, latest_first
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.wording import printable
from cachetop.store.results import Group, Session, Totals

Summed = TypeVar("Summed", Group, Session)

_BAR = 10


def _misses(totals: Totals) -> Text:
    return Text(f"✗ {totals.misses:,}", BAD) if totals.misses else Text(cells.NOTHING, FAINT)


def _bar(totals: Totals) -> Text:
    return cells.prompt_bar((totals.read, totals.write, totals.uncached), _BAR)


def _sums(kind: type[Summed]) -> list[Column[Summed]]:
    def column(
        title: str,
        width: int,
        cell: Callable[[Totals], Text],
        size: Callable[[Totals], float | None],
        optional: int = 0,
    ) -> Column[Summed]:
        return Column(
            title,
            width,
            lambda row: cell(row.totals),
            right=True,
            grows_to=12,
            optional=optional,
            order=lambda row: -(size(row.totals) or 0),
        )

    return [
        column("Spend", 7, lambda sums: cells.money(sums.spend), lambda sums: sums.spend),
        column("Wasted", 7, cells.wasted, lambda sums: sums.wasted),
        column("Misses", 7, _misses, lambda sums: sums.misses, optional=6),
        column("Calls", 6, lambda sums: cells.count(sums.requests), lambda sums: sums.requests, optional=5),
        column("Hit", 6, lambda sums: cells.ratio(sums.hit_ratio), lambda sums: -(sums.hit_ratio or 0)),
        Column("", _BAR, lambda row: _bar(row.totals), optional=4),
    ]


class ServiceTable(Table[Group]):
    def columns(self) -> Sequence[Column[Group]]:
        return (Column("Service", 12, lambda row: cells.name(row.key), grows_to=30), *_sums(Group))

    def key_of(self, row: Group) -> str | None:
        return row.key

    def title(self) -> Text:
        return Text("Services", "bold")

    def when_empty(self) -> str:
        return "No request in this window"

    def open(self, row: Group) -> None:
        if row.key:
            self.post_message(Search(search_for("service", printable(row.key))))

    def ask(self) -> None:
        self.live.sums.watch(self.show_rows, questions.services)


class SessionTable(Table[Session]):
    def columns(self) -> Sequence[Column[Session]]:
        return (
            Column("Active", 8, lambda row: self.when(row.totals.last_seen), grows_to=12, order=latest_first),
            Column("Session", 12, lambda row: cells.name(row.session), grows_to=38 if self.size.width > 150 else 18),
            Column("Service", 11, lambda row: cells.name(row.service, MUTED), grows_to=20, optional=1),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=16, optional=6),
            *_sums(Session),
            Column("Read", 5, lambda row: cells.count(row.totals.read), right=True, optional=7),
            Column("Write", 5, lambda row: cells.count(row.totals.write), right=True, optional=7),
            Column("Saved", 7, lambda row: cells.money(row.totals.saved), right=True, grows_to=12, optional=8),
        )

    def key_of(self, row: Session) -> str:
        return row.session

    def title(self) -> Text:
        cut = len(self.rows) == questions.SESSIONS
        return Text.assemble(("Sessions", "bold"), (f"  the {len(self.rows)} latest" if cut else "", MUTED))

    def when_empty(self) -> str:
        return "No request in this window names a session"

    def open(self, row: Session) -> None:
        self.post_message(OpenSession(row.session))

    def copied(self, row: Session) -> str:
        return printable(row.session)

    def moved(self) -> None:
        self.post_message(Highlighted())

    def ask(self) -> None:
        self.live.sums.watch(self.show_rows, questions.sessions)
