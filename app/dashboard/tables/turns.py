"""The requests of one session."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import MUTED
from cachetop.app.dashboard.messages import Highlighted
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.requests import RequestTable, cached_count, in_stored_order
from cachetop.store.results import Record


class TurnTable(RequestTable):
    def names(self) -> Sequence[Column[Record]]:
        return (Column("Model", 10, lambda row: cells.model(row.model), grows_to=14, optional=4),)

    def tokens(self) -> Sequence[Column[Record]]:
        return (
            Column("Prompt", 7, lambda row: cells.count(row.prompt), right=True, optional=5, order=in_stored_order),
            Column("Read", 5, lambda row: cached_count(row, row.read), right=True),
            Column("Write", 5, lambda row: cached_count(row, row.write), right=True),
            Column("Uncached", 8, lambda row: cells.count(row.uncached), right=True),
        )

    def title(self) -> Text:
        return Text.assemble(
            ("Misses" if self.narrowing.misses else "Turns", "bold"), "  ", cells.name(self.narrowing.session, MUTED)
        )

    def moved(self) -> None:
        super().moved()
        self.post_message(Highlighted())
