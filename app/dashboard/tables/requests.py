"""The feed of requests, which pages through any number of them."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from cachetop.app.advice import record_label
from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, BAD, FAINT, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import pages
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.wording import dollars, printable, span
from cachetop.store.listings import Ranking
from cachetop.store.results import Record

_OUTCOMES = {
    "hit": ("✓ hit", GOOD),
    "miss": ("✗ MISS", f"bold {BAD}"),
    "cold": ("○ cold", "blue"),
    "uncached": ("· none", MUTED),
    "unreported": ("? n/a", MUTED),
    "failed": ("! fail", WARNING),
}
_REMARKS = {"uncached": "not cached", "unreported": "no cache counts reported", "failed": "failed, with no usage"}
_RANKINGS: dict[str, Ranking] = {"Wasted": "wasted", "Spend": "spend", "Prompt": "prompt", "TTFT": "ttft_ms"}
_NEAR_EDGE = 70
_BAR = 10


def in_stored_order(record: Record) -> int:
    """The order of a column that the store sorts."""
    return 0


def outcome_cell(record: Record) -> Text:
    return Text(*_OUTCOMES[record.outcome])


def _wasted(record: Record) -> Text:
    if record.outcome != "miss":
        return Text()
    return Text(dollars(record.wasted, estimated=record.estimated), MUTED if record.wasted is None else BAD)


def _cause(record: Record) -> Text:
    if record.bleed_from and not record.cause:
        return Text("read another tenant's prefix", WARNING)
    label = printable(record_label(record)) or _REMARKS.get(record.outcome, "")
    return Text(label, "" if record.outcome == "miss" else MUTED)


def cached_count(record: Record, tokens: int | None) -> Text:
    return cells.count(None if record.outcome == "unreported" else tokens)


def _first_token(record: Record) -> Text:
    return Text(cells.NOTHING, FAINT) if record.ttft_ms is None else Text(span(record.ttft_ms / 1000), MUTED)


def _spend(record: Record) -> Text:
    return Text(cells.NOTHING, FAINT) if record.outcome == "failed" else cells.money(record.spend)


class RequestTable(Table[Record]):
    """It holds the newest requests while it follows, and otherwise a page on each side of an anchor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "only_misses"),
    ]

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self.narrowing = pages.Narrowing()
        self._anchor: Record | None = None
        self._jumping = False

    def columns(self) -> Sequence[Column[Record]]:
        return (
            Column("Time", 8, lambda row: self.when(row.ts), grows_to=12, order=in_stored_order),
            *self.names(),
            Column("Result", 6, outcome_cell),
            *self.tokens(),
            Column("Output", 6, lambda row: cells.count(row.output, MUTED), right=True, optional=9),
            Column("TTFT", 5, _first_token, right=True, optional=7, order=in_stored_order),
            Column("Spend", 7, _spend, right=True, grows_to=10, optional=5, order=in_stored_order),
            Column("Wasted", 7, _wasted, right=True, grows_to=10, order=in_stored_order),
            Column("Cause", 22, _cause, grows_to=56),
        )

    def names(self) -> Sequence[Column[Record]]:
        return (
            Column(
                "Service",
                8,
                lambda row: cells.name(row.service or row.session),
                grows_to=16 if self.size.width < 120 else 28,
            ),
            Column("Session", 12, lambda row: cells.name(row.session, MUTED), grows_to=20, optional=10),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=20, optional=6),
        )

    def tokens(self) -> Sequence[Column[Record]]:
        return (
            Column("Prompt", 7, lambda row: cells.count(row.prompt), right=True, order=in_stored_order),
            Column("", _BAR, lambda row: cells.prompt_bar((row.read, row.write, row.uncached), _BAR), optional=4),
            Column("Read", 5, lambda row: cached_count(row, row.read), right=True, optional=8),
            Column("Write", 5, lambda row: cached_count(row, row.write), right=True, optional=8),
        )

    def key_of(self, row: Record) -> int:
        return row.seq

    def title(self) -> Text:
        return Text("Misses" if self.narrowing.misses else "Requests", "bold")

    def subtitle(self) -> Text:
        if self._ranking:
            return Text(f"{self.cursor + 1:,} of the top {len(self.rows):,}", MUTED)
        if self.following:
            return Text("following" if self.rows else "", MUTED)
        return Text.assemble(("held", WARNING), (" · ", MUTED), ("home", ACCENT), (" follows", MUTED))

    def when_empty(self) -> str:
        return "No miss in this window" if self.narrowing.misses else "No request matches: w widens the window"

    def open(self, row: Record) -> None:
        self.post_message(Explain(row, self.narrowing))

    def copied(self, row: Record) -> str:
        return printable(row.id)

    @property
    def _ranking(self) -> Ranking | None:
        return _RANKINGS.get(self.sorted_by or "")

    def ask(self) -> None:
        if not self.is_seen:
            return
        if self._ranking:
            self.live.rows.forget(self.show_rows)
            self.live.sums.watch(self.show_rows, pages.ranked, self.narrowing, self._ranking)
            return
        self.live.sums.forget(self.show_rows)
        if self._anchor:
            self.live.rows.watch(self.show_rows, pages.around, self.narrowing, self._anchor)
        else:
            self.live.rows.watch(self.show_rows, pages.newest, self.narrowing, self.app.size.height)

    def show_rows(self, rows: Sequence[Record]) -> None:
        onto, self._jumping = self._anchor if self._jumping else None, False
        self.place(rows, onto)

    def moved(self) -> None:
        if self.following or self._ranking:
            self._anchor, self._jumping = None, False
        elif not self._jumping and self._is_far_from_anchor():
            self._anchor = self.current
        self.ask()

    def _is_far_from_anchor(self) -> bool:
        near = self.rows[max(0, self.cursor - _NEAR_EDGE) : self.cursor + _NEAR_EDGE]
        return self._anchor is None or all(row.seq != self._anchor.seq for row in near)

    def action_end(self) -> None:
        if self._ranking:
            super().action_end()
        else:
            self.live.rows.once(self.jump_to, pages.oldest, self.narrowing)

    def action_only_misses(self) -> None:
        self.narrow(self.narrowing._replace(misses=not self.narrowing.misses))

    def narrow(self, narrowing: pages.Narrowing) -> None:
        if narrowing.session != self.narrowing.session:
            self.rows, self.answered = (), False
        self.narrowing = narrowing
        self.action_follow()

    def next_miss(self, *, older: bool) -> None:
        step = 1 if older else -1
        first = self.cursor if self.following and older else self.cursor + step
        for index in range(first, len(self.rows) if older else -1, step):
            if self.rows[index].outcome == "miss":
                self.following = False
                self.go_to(index)
                return
        if self._ranking:
            self.jump_to(None)
        else:
            self.live.rows.once(self.jump_to, pages.next_miss, self.narrowing, self.current, older)

    def jump_to(self, record: Record | None) -> None:
        if record is None:
            self.notify("No further miss in this window.", timeout=2)
        elif record in self.rows:
            self.following = False
            self.go_to(self.rows.index(record))
        else:
            self.following, self._anchor, self._jumping = False, record, True
            self.ask()
