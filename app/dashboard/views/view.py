"""The base of the views."""

from typing import Any, ClassVar

from textual.containers import Container

from cachetop.app.dashboard.chrome.bars import Hint
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.tables.table import Table


class View(Container):
    TITLE: ClassVar[str]

    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live = live

    @property
    def main_table(self) -> Table[Any]:
        """The one that has the focus at first."""
        raise NotImplementedError

    @property
    def request_table(self) -> RequestTable | None:
        """The one in which `n` finds the next miss."""
        table = self.main_table
        return table if isinstance(table, RequestTable) else None

    @property
    def hints(self) -> list[Hint]:
        return [Hint("enter", "why", "⏎"), Hint("n", "next miss"), Hint("m", "misses")]

    def back(self) -> bool:
        """Leaves a drill-down, if it is in one."""
        return False
