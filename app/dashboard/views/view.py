"""The base of the views."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from textual.containers import Container

from cachetop.app.dashboard.chrome.bars import Hints
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.tables.table import Table

VIEWS = ("Overview", "Sessions", "Problems", "Requests", "Labels", "Plan")
"""The titles, in order. Each is the name of a class, in the module of that name."""


def view_class(title: str) -> "type[View]":
    """Imports a view when it is first needed, so that the first frame does not wait for the others."""
    kind: type[View] = getattr(import_module(f"{__package__}.{title.lower()}"), title)
    return kind


class View(Container):
    """What fills the screen between the figures and the key bar."""

    main_table: Table[Any]
    """The table that has the focus at first. Each view sets it by the time that it is composed."""
    hints: Hints = (("enter", "why"), ("n", "next miss"), ("m", "misses"))
    """The keys of this view, for the key bar."""

    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live, self.title = live, type(self).__name__

    def list_warnings(self, warnings: Sequence[str]) -> bool:
        """Returns whether this view shows them itself."""
        return False

    def back(self) -> bool:
        """Leaves a drill-down, and returns whether it was in one."""
        return False
