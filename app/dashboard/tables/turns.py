"""The requests of one session."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import MUTED
from cachetop.app.dashboard.session_names import session_name
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.requests import RequestTable, cached_count, in_stored_order
from cachetop.history.reading.results import JudgedCall


def _maker(row: JudgedCall) -> Text:
    return cells.name(f"↳ {row.subagent}", MUTED) if row.subagent else cells.model(row.model)


class TurnTable(RequestTable):
    def names(self) -> Sequence[Column[JudgedCall]]:
        return (Column("Model", 10, _maker, grows_to=14, optional=4),)

    def tokens(self) -> Sequence[Column[JudgedCall]]:
        return (
            Column(
                "Prompt", 7, lambda row: cells.count(row.known_prompt), right=True, optional=5, order=in_stored_order
            ),
            Column("Read", 5, lambda row: cached_count(row, row.read), right=True),
            Column("Write", 5, lambda row: cached_count(row, row.write), right=True),
            Column("Uncached", 8, lambda row: cells.count(row.uncached), right=True),
        )

    def title(self) -> Text:
        name = session_name(session := self.narrowing.session, self.session_names.get(session or ""), MUTED)
        return Text.assemble(("Misses" if self.narrowing.misses else "Turns", "bold"), "  ", name)
