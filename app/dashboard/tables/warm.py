"""The prefixes that are alive, each with its countdown."""

from collections.abc import Collection, Mapping, Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.session_names import full_name, under_parents
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.dashboard.tables.table import Table
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.problems.lifetime import Lifetime
from cachetop.domain.prompts.rules import rules_for
from cachetop.explain.wording import dollars, plural, rough_span, span
from cachetop.history.reading.listings import MOST_WARM, soonest_to_expire
from cachetop.history.reading.results import JudgedCall, Route

_URGENT_SECONDS, _SOON_SECONDS = 30, 90
_BAR = 8
_NO_COUNTDOWN = ("too few pauses", "learning", "old")
"""What stands beside a prefix's age where its route has too little history: the longest that fits."""


def _tokens(record: JudgedCall) -> int:
    marked = rules_for(record.provider, record.model).marked
    return (record.read or 0) + (record.write or 0) if marked else record.prompt


def _risk(amount: float | None) -> Text:
    """The column is too narrow for the word "unpriced"."""
    return cells.nothing() if amount is None else cells.money(amount)


class WarmTable(Table[JudgedCall]):
    _now = 0.0
    """When the rows were last counted down."""
    _is_cut = False
    _names: Mapping[str, SessionNames] = {}
    _lifetimes: Mapping[Route, Lifetime] = {}
    _own_routes: Collection[Route] = ()

    def columns(self) -> Sequence[Column[JudgedCall]]:
        bar = _BAR - 2 if self.is_slim else _BAR if self.size.width < 90 else 2 * _BAR
        return (
            Column("Left", 5, self._left, right=True, grows_to=7, order=self._soonest),
            Column("", bar, lambda row: self._bar(row, bar), optional=3),
            Column("TTL", 5 if self._lifetimes else 3, self._ttl, right=True, optional=6),
            Column("Session", 22, lambda row: full_name(row, self._names), grows_to=36),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=16, optional=5),
            amount_column("Size", 5, _tokens, cells.count, optional=4),
            amount_column("Risk", 6, lambda row: row.at_risk, _risk, grows_to=9),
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

    def show_warm(self, warm: questions.Warm) -> None:
        page, self._lifetimes, self._own_routes = warm
        self._is_cut, self._names = len(page.rows) == MOST_WARM, page.names
        self.show_rows(sorted(page.rows, key=self._soonest))

    def show_rows(self, rows: Sequence[JudgedCall]) -> None:
        self._now = self.live.clock()
        super().show_rows([row for row in rows if not self._is_cold(row)])
        self.redraw()

    def tick(self) -> None:
        if self.rows and not self.live.paused:
            self.show_rows(self.rows)

    def _learnt(self, row: JudgedCall) -> Lifetime | None:
        """The lifetime that stands in for a promised one. A mere lower bound does so only until it has passed."""
        lifetime = self._lifetimes.get(row.route) if row.expires_at is None else None
        has_passed = lifetime and lifetime.at_least and (row.ts or 0) + lifetime.seconds <= self._now
        return None if has_passed else lifetime

    def _end(self, row: JudgedCall) -> float | None:
        return (row.ts or 0) + lifetime.seconds if (lifetime := self._learnt(row)) else row.expires_at

    def _is_cold(self, row: JudgedCall) -> bool:
        return (end := self._end(row)) is not None and end <= self._now

    def _soonest(self, row: JudgedCall) -> tuple[bool, float]:
        return (False, end) if (end := self._end(row)) else soonest_to_expire(row)

    def _left(self, row: JudgedCall) -> Text:
        if (end := self._end(row)) is None:
            return Text(f"+{cells.countdown(self._now - (row.ts or 0))}", MUTED)
        left = end - self._now
        if lifetime := self._learnt(row):
            return Text(_estimate(left, lifetime), _urgency(left))
        floor = "≥" if rules_for(row.provider, row.model).at_least else ""
        return Text(floor + cells.countdown(left), f"bold {_urgency(left)}")

    def _bar(self, row: JudgedCall, width: int) -> Text:
        if row.route in self._own_routes:
            return Text("no TTL", MUTED)
        lifetime, end = self._learnt(row), self._end(row)
        if end is None or not (whole := lifetime.seconds if lifetime else row.ttl):
            return Text(next(words for words in _NO_COUNTDOWN if len(words) <= width), MUTED)
        return cells.gauge((end - self._now) / whole, width, _urgency(end - self._now))

    def _ttl(self, row: JudgedCall) -> Text:
        if lifetime := self._learnt(row):
            return Text(_estimate(lifetime.seconds, lifetime), MUTED)
        return Text(span(row.ttl), MUTED) if row.ttl else cells.nothing()


def _estimate(seconds: float, lifetime: Lifetime) -> str:
    return rough_span(seconds) + ("+" if lifetime.at_least else "")


def _urgency(left: float) -> str:
    return BAD if left < _URGENT_SECONDS else WARNING if left < _SOON_SECONDS else GOOD
