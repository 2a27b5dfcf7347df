"""The prefixes that are alive, each with its countdown."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.pages import Narrowing, Page
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.session_names import full_name, under_parents
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.dashboard.tables.table import Table
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.prompts.rules import rules_for
from cachetop.explain.wording import dollars, plural, span
from cachetop.history.reading.listings import MOST_WARM, soonest_to_expire
from cachetop.history.reading.results import JudgedCall

_URGENT_SECONDS, _SOON_SECONDS = 30, 90
_BAR = 8


def _tokens(record: JudgedCall) -> int:
    marked = rules_for(record.provider, record.model).marked
    return (record.read or 0) + (record.write or 0) if marked else record.prompt


class WarmTable(Table[JudgedCall]):
    _now = 0.0
    """When the rows were last counted down."""
    _is_cut = False
    _names: Mapping[str, SessionNames] = {}

    def columns(self) -> Sequence[Column[JudgedCall]]:
        bar = _BAR - 2 if self.is_slim else _BAR if self.size.width < 90 else 2 * _BAR
        return (
            Column("Left", 5, self._left, right=True, grows_to=7, order=soonest_to_expire),
            Column("", bar, lambda row: self._bar(row, bar), optional=3),
            Column("TTL", 3, _ttl, right=True, optional=6),
            Column("Session", 22, lambda row: full_name(row, self._names), grows_to=36),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=16, optional=5),
            amount_column("Size", 5, _tokens, cells.count, optional=4),
            amount_column("Risk", 6, lambda row: row.at_risk, cells.money, grows_to=9),
        )

    def arranged(self, rows: Sequence[JudgedCall]) -> Sequence[JudgedCall]:
        def parent_of(row: JudgedCall) -> str | None:
            names = self._names.get(row.session or "")
            return (names and names.parent) or (row.session if row.subagent else None)

        return under_parents(rows, lambda row: None if row.subagent else row.session, parent_of)

    def key_of(self, row: JudgedCall) -> object:
        # Each turn of a conversation is a new request, and the cursor stays with the conversation.
        current = self.current
        return current.entry if current and row.replaces == current.entry else row.entry

    def title(self) -> Text:
        risks = [row.at_risk for row in self.rows if row.at_risk is not None]
        at_risk = f" · {dollars(sum(risks))} at risk" if risks else ""
        count = f"{'top ' if self._is_cut else ''}{plural(len(self.rows), 'prefix')}"
        return cells.title("Warm", count + at_risk if self.rows else "")

    def when_empty(self) -> str:
        return "No prefix is warm now"

    def open(self, row: JudgedCall) -> None:
        self.post_message(Explain(row, Narrowing()))

    def ask(self) -> None:
        self.live.sums.watch(self.show_warm, questions.warm)

    def show_warm(self, page: Page) -> None:
        self._is_cut, self._names = len(page.rows) == MOST_WARM, page.names
        self.show_rows(page.rows)

    def show_rows(self, rows: Sequence[JudgedCall]) -> None:
        self._now = self.live.clock()
        super().show_rows([row for row in rows if row.expires_at is None or row.expires_at > self._now])
        self.redraw()

    def tick(self) -> None:
        if self.rows and not self.live.paused:
            self.show_rows(self.rows)

    def _left(self, row: JudgedCall) -> Text:
        if row.expires_at is None:
            return Text(f"+{cells.countdown(self._now - (row.ts or 0))}", MUTED)
        left = row.expires_at - self._now
        floor = "≥" if rules_for(row.provider, row.model).at_least else ""
        return Text(floor + cells.countdown(left), f"bold {_urgency(left)}")

    def _bar(self, row: JudgedCall, width: int) -> Text:
        if row.expires_at is None or not row.ttl:
            return Text("old", MUTED)
        left = row.expires_at - self._now
        return cells.gauge(left / row.ttl, width, _urgency(left))


def _ttl(record: JudgedCall) -> Text:
    return Text(span(record.ttl), MUTED) if record.ttl else cells.nothing()


def _urgency(left: float) -> str:
    return BAD if left < _URGENT_SECONDS else WARNING if left < _SOON_SECONDS else GOOD
