"""The requests of one session."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import MUTED
from cachetop.app.dashboard.session_names import session_name
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.history.reading.results import JudgedCall


def _maker(row: JudgedCall) -> Text:
    return cells.name(f"↳ {row.subagent}", MUTED) if row.subagent else cells.model(row.model)


class TurnTable(RequestTable):
    def names(self) -> Sequence[Column[JudgedCall]]:
        return (Column("Model", 10, _maker, grows_to=14, optional=4),)

    def tokens(self) -> Sequence[Column[JudgedCall]]:
        prompt, _, *cached = super().tokens()
        return (
            replace(prompt, optional=5),
            *(replace(column, optional=0) for column in cached),
            Column("Uncached", 8, lambda row: cells.count(row.uncached), right=True),
        )

    def title(self) -> Text:
        name = session_name(session := self.narrowing.session, self.session_names.get(session or ""), MUTED)
        return Text.assemble(("Misses" if self.narrowing.misses else "Turns", "bold"), "  ", name)
