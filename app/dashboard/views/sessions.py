"""Sessions, and the turns or the context of one."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.turns import TurnChart
from cachetop.app.dashboard.chrome.bars import Hints
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import OpenSession
from cachetop.app.dashboard.tables.context import ContextTable
from cachetop.app.dashboard.tables.sessions import SessionTable
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.dashboard.tables.turns import TurnTable
from cachetop.app.dashboard.views.view import View


class Sessions(View):
    """It shows one of three tables at a time, under the chart of the chosen session."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("x", "context")]

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._sessions, self._turns, self._parts = SessionTable(live), TurnTable(live), ContextTable(live)
        self._chart, self._carry_on = TurnChart(live), Static(id="carry-on")
        self._hints_of: dict[Table[Any], Hints] = {
            self._sessions: (("enter", "turns"), ("x", "context")),
            self._turns: (("x", "context"), ("escape", "sessions"), *View.hints),
            self._parts: (("x", "turns"), ("escape", "sessions")),
        }
        self.main_table, self.hints = self._sessions, self._hints_of[self._sessions]
        self._sentences: Sequence[str] = ()
        self._turns.display = self._parts.display = self._carry_on.display = False

    def compose(self) -> ComposeResult:
        yield from (self._chart, self._sessions, self._turns, self._parts, self._carry_on)

    def on_open_session(self, message: OpenSession) -> None:
        self._open(message.session, self._turns)

    def action_context(self) -> None:
        if self.main_table is not self._sessions:
            self._show(self._parts if self.main_table is self._turns else self._turns)
        elif row := self._sessions.current:
            self._open(row.of.session, self._parts)

    def on_context_table_carry_on(self, message: ContextTable.CarryOn) -> None:
        if message.sentences != self._sentences:
            self._sentences = message.sentences
            self._carry_on.update(cells.sentence(" ".join(message.sentences)))
            self._carry_on.display = self.main_table is self._parts and bool(self._sentences)

    def on_highlighted(self) -> None:
        turns, row = self._turns, self._sessions.current
        if self.main_table is self._sessions:
            self._chart.choose(row.of.session if row else None)
        else:
            self._chart.choose(turns.narrowing.session, None if turns.following else turns.current)

    def back(self) -> bool:
        if was_open := self.main_table is not self._sessions:
            self._show(self._sessions)
        return was_open

    def _open(self, session: str, table: Table[Any]) -> None:
        self._sessions.following = False
        self._turns.narrow(Narrowing(session=session))
        self._parts.choose(session)
        self._show(table)

    def _show(self, table: Table[Any]) -> None:
        self.main_table.display, table.display = False, True
        self.main_table, self.hints = table, self._hints_of[table]
        self._carry_on.display = table is self._parts and bool(self._sentences)
        table.focus()
        self.on_highlighted()
