"""Sessions, and the turns of one."""

from textual.app import ComposeResult

from cachetop.app.dashboard.charts.turns import TurnChart
from cachetop.app.dashboard.chrome.bars import Hint
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import OpenSession
from cachetop.app.dashboard.tables.groups import SessionTable
from cachetop.app.dashboard.tables.turns import TurnTable
from cachetop.app.dashboard.views.view import View


class Sessions(View):
    TITLE = "Sessions"

    def compose(self) -> ComposeResult:
        self._sessions, self._turns = SessionTable(self.live), TurnTable(self.live)
        self._chart = TurnChart(self.live)
        self._turns.display = False
        yield from (self._chart, self._sessions, self._turns)

    @property
    def main_table(self) -> SessionTable | TurnTable:
        return self._turns if self._turns.display else self._sessions

    @property
    def hints(self) -> list[Hint]:
        return (
            [Hint("escape", "sessions", "esc"), *super().hints]
            if self._turns.display
            else [Hint("enter", "turns", "⏎")]
        )

    def on_open_session(self, message: OpenSession) -> None:
        self._turns.narrow(Narrowing(session=message.session))
        self._drill(down=True)

    def on_highlighted(self) -> None:
        turns, session = self._turns, self._sessions.current
        if turns.display:
            self._chart.choose(turns.narrowing.session, None if turns.following else turns.current)
        else:
            self._chart.choose(session.session if session else None)

    def back(self) -> bool:
        if was_down := self._turns.display:
            self._drill(down=False)
        return was_down

    def _drill(self, *, down: bool) -> None:
        self._sessions.following = False
        self._sessions.display, self._turns.display = not down, down
        self.main_table.focus()
        self.on_highlighted()
