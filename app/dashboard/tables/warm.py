"""The prefixes that are alive, each with its countdown."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, FAINT, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.wording import dollars, plural, span
from cachetop.domain.rules import rules_for
from cachetop.store.listings import MOST_WARM
from cachetop.store.results import Record

_URGENT_SECONDS, _SOON_SECONDS = 30, 90
_BAR = 8


def _soonest(record: Record) -> tuple[bool, float]:
    return record.expires_at is None, record.expires_at or -record.position


def _tokens(record: Record) -> int:
    marked = rules_for(record.provider, record.model).marked
    return (record.read or 0) + (record.write or 0) if marked else record.prompt


class WarmTable(Table[Record]):
    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._now = live.clock()
        self._is_cut = False

    def columns(self) -> Sequence[Column[Record]]:
        bar = _BAR if self.size.width < 80 else 2 * _BAR
        return (
            Column("Left", 5, self._left, right=True, grows_to=7, order=_soonest),
            Column("", bar, lambda row: self._bar(row, bar), optional=3),
            Column("TTL", 3, _ttl, right=True, optional=6),
            Column("Service", 8, lambda row: cells.name(row.service or row.session), grows_to=16),
            Column("Session", 8, lambda row: cells.name(row.session, MUTED), grows_to=18, optional=5),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=16, optional=1),
            Column(
                "Size",
                5,
                lambda row: cells.count(_tokens(row)),
                right=True,
                optional=4,
                order=lambda row: -_tokens(row),
            ),
            Column(
                "Risk",
                6,
                lambda row: cells.money(row.at_risk),
                right=True,
                grows_to=9,
                order=lambda row: -(row.at_risk or 0),
            ),
        )

    def key_of(self, row: Record) -> object:
        # Each turn of a conversation is a new request, and the cursor stays with the conversation.
        current = self.current
        return current.entry if current and row.replaces == current.entry else row.entry

    def title(self) -> Text:
        if not self.rows:
            return Text("Warm", "bold")
        risks = [row.at_risk for row in self.rows if row.at_risk is not None]
        at_risk = f" · {dollars(sum(risks))} at risk" if risks else ""
        return Text.assemble(
            ("Warm", "bold"), (f"  {'top ' if self._is_cut else ''}{plural(len(self.rows), 'prefix')}{at_risk}", MUTED)
        )

    def when_empty(self) -> str:
        return "No prefix is warm now"

    def open(self, row: Record) -> None:
        self.post_message(Explain(row, Narrowing()))

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_warm,)

    def ask(self) -> None:
        self.live.sums.watch(self.show_warm, questions.warm)

    def show_warm(self, rows: Sequence[Record]) -> None:
        self._is_cut = len(rows) == MOST_WARM
        self.show_rows(rows)

    def show_rows(self, rows: Sequence[Record]) -> None:
        self._now = self.live.clock()
        super().show_rows([row for row in rows if self._is_alive(row)])
        self.redraw()

    def tick(self) -> None:
        if self.rows and not self.live.paused:
            self.show_rows(self.rows)

    def _is_alive(self, row: Record) -> bool:
        return row.expires_at is None or row.expires_at > self._now

    def _left(self, row: Record) -> Text:
        if row.expires_at is None:
            return Text(f"+{cells.countdown(self._now - (row.ts or 0))}", MUTED)
        left = row.expires_at - self._now
        floor = "≥" if rules_for(row.provider, row.model).at_least else ""
        return Text(floor + cells.countdown(left), f"bold {_urgency(left)}")

    def _bar(self, row: Record, width: int) -> Text:
        if row.expires_at is None or not row.ttl:
            return Text("old", MUTED)
        left = row.expires_at - self._now
        return cells.gauge(left / row.ttl, width, _urgency(left))


def _ttl(record: Record) -> Text:
    return Text(span(record.ttl), MUTED) if record.ttl else Text(cells.NOTHING, FAINT)


def _urgency(left: float) -> str:
    return BAD if left < _URGENT_SECONDS else WARNING if left < _SOON_SECONDS else GOOD
