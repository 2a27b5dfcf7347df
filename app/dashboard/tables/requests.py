"""The feed of requests, which pages through any number of them."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import pages
from cachetop.app.dashboard.data.query_thread import Show
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.session_names import full_name, session_name
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.table import Table
from cachetop.domain.calls.records import SessionNames
from cachetop.explain.advice.causes import record_label
from cachetop.explain.wording import plural, printable, span, waste
from cachetop.history.reading.listings import Ranking
from cachetop.history.reading.results import JudgedCall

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


def _in_stored_order(record: JudgedCall) -> int:
    """The sort key of a column that the history sorts, which leaves rows as they came."""
    return 0


def outcome_cell(record: JudgedCall) -> Text:
    """The outcome with its sign. A total over several requests has no outcome of its own."""
    return Text(f"{cells.SUMMED} sum", MUTED) if record.summed_calls is not None else Text(*_OUTCOMES[record.outcome])


def _sign(record: JudgedCall) -> Text:
    outcome = outcome_cell(record)
    return Text(outcome.plain[0], outcome.style)


def _wasted(record: JudgedCall) -> Text:
    if record.outcome != "miss":
        return Text()
    is_known = record.wasted is not None or record.wasted_seconds
    return Text(waste(record.wasted, record.wasted_seconds, estimated=record.estimated), BAD if is_known else MUTED)


def _cause(record: JudgedCall) -> Text:
    if (calls := record.summed_calls) is not None:
        return Text(f"the total of {plural(calls, 'request') if calls else 'several requests'}", MUTED)
    if record.bleed_from and not record.cause:
        return Text("read another tenant's prefix", WARNING)
    if record.outcome == "unreported" and record.output is None:
        return Text("no usage reported", MUTED)
    label = printable(record_label(record)) or _REMARKS.get(record.outcome, "")
    return Text(label, "" if record.outcome == "miss" else MUTED)


def _cached_count(record: JudgedCall, tokens: int | None) -> Text:
    return cells.count(None if record.outcome == "unreported" else tokens)


def _first_token(record: JudgedCall) -> Text:
    return cells.nothing() if record.ttft_ms is None else Text(span(record.ttft_ms / 1000), MUTED)


def _spend(record: JudgedCall) -> Text:
    return cells.nothing() if record.outcome == "failed" else cells.money(record.spend)


def _prompt_or_waste(record: JudgedCall) -> Text:
    """The one column for which a side pane has room."""
    if record.outcome == "miss":
        return Text.assemble(_wasted(record), " ", _cause(record))
    if record.summed_calls is not None:
        return _cause(record)
    size = cells.count(record.known_prompt, MUTED)
    size.align("right", 5)
    return Text.assemble(size, " ", _bar(record))


def _bar(record: JudgedCall) -> Text:
    return cells.prompt_bar((record.read, record.write, record.uncached), _BAR)


class RequestTable(Table[JudgedCall]):
    """While it follows, it holds only the newest requests. Otherwise it holds a page on each side of the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("m", "only_misses")]
    narrowing = pages.Narrowing()
    session_names: Mapping[str, SessionNames] = {}
    _anchor: JudgedCall | None = None
    _jumping = False
    _has_times = False
    """Some request has had a time to its first token. Agents' logs have none."""
    _has_writes = False
    """Some request has been billed for a write. Most caches that need no breakpoint count none."""

    def columns(self) -> Sequence[Column[JudgedCall]]:
        if self.is_slim:
            return (
                Column("Time", 5, lambda row: self.when(row.ts), grows_to=6, order=_in_stored_order),
                Column("", 1, _sign),
                *self.names(),
                Column("Prompt or cause", 24, _prompt_or_waste, grows_to=56),
            )
        first_token = Column("TTFT", 5, _first_token, right=True, optional=7, order=_in_stored_order)
        return (
            Column("Time", 8, lambda row: self.when(row.ts), grows_to=12, order=_in_stored_order),
            *self.names(),
            Column("Result", 6, outcome_cell),
            *self.tokens(),
            Column("Output", 6, lambda row: cells.count(row.output, MUTED), right=True, optional=10),
            *([first_token] if self._has_times else []),
            Column("Spend", 7, _spend, right=True, grows_to=10, optional=5, order=_in_stored_order),
            Column("Wasted", 7, _wasted, right=True, grows_to=10, order=_in_stored_order),
            Column("Cause", 22, _cause, grows_to=56),
        )

    def names(self) -> Sequence[Column[JudgedCall]]:
        """The columns that say who made a request."""
        if self.is_slim:
            widest = 13 if self.size.width < 60 else 20
            return (Column("Session", 11, lambda row: full_name(row, self.session_names), grows_to=widest),)
        return (
            Column("Service", 8, self._service, grows_to=16 if self.size.width < 120 else 28),
            Column("Session", 12, self._session, grows_to=26, optional=8),
            Column("Model", 10, lambda row: cells.model(row.model), grows_to=20, optional=6),
        )

    def _service(self, row: JudgedCall) -> Text:
        return cells.name(row.service) if row.service else self._session(row, "")

    def _session(self, row: JudgedCall, style: str = MUTED) -> Text:
        if row.subagent:
            return cells.name(f"↳ {row.subagent}", style)
        return session_name(row.session, self.session_names.get(row.session or ""), style)

    def tokens(self) -> Sequence[Column[JudgedCall]]:
        """The columns that count the prompt's tokens."""
        write = Column[JudgedCall]("Write", 5, lambda row: _cached_count(row, row.write), right=True, optional=9)
        return (
            Column("Prompt", 7, lambda row: cells.count(row.known_prompt), right=True, order=_in_stored_order),
            Column("", _BAR, _bar, optional=4),
            Column("Read", 5, lambda row: _cached_count(row, row.read), right=True, optional=9),
            *([write] if self._has_writes else []),
        )

    def key_of(self, row: JudgedCall) -> int:
        return row.seq

    def title(self) -> Text:
        return cells.title("Misses" if self.narrowing.misses else "Requests")

    def subtitle(self) -> Text:
        if self._ranking:
            return Text(f"{self.cursor + 1:,} of the top {len(self.rows):,}", MUTED)
        if self.following:
            return Text("following" if self.rows and not self.is_slim else "", MUTED)
        return Text.assemble(("held", WARNING), (" · ", MUTED), ("home", ACCENT), (" follows", MUTED))

    def when_empty(self) -> str:
        return cells.no_miss(self.live.totals) if self.narrowing.misses else "No request matches: w widens the window"

    def open(self, row: JudgedCall) -> None:
        self.post_message(Explain(row, self.narrowing))

    def copied(self, row: JudgedCall) -> str:
        return printable(row.id)

    @property
    def _ranking(self) -> Ranking | None:
        return _RANKINGS.get(self.sort_column.title) if self.sorted_by else None

    def ask(self) -> None:
        if self._ranking:
            self.live.rows.forget(self.show_page)
            self.live.sums.watch(self.show_page, pages.ranked, self.narrowing, self._ranking)
            return
        self.live.sums.forget(self.show_page)
        if self._anchor:
            self.live.rows.watch(self.show_page, pages.around, self.narrowing, self._anchor)
        else:
            self.live.rows.watch(self.show_page, pages.newest, self.narrowing, self.app.size.height)

    def owns(self, show: Show) -> bool:
        return show == self.show_page

    def show_page(self, page: pages.Page) -> None:
        has_times = self._has_times or any(row.ttft_ms is not None for row in page.rows)
        has_writes = self._has_writes or any(row.write for row in page.rows)
        if (page.names, has_times, has_writes) != (self.session_names, self._has_times, self._has_writes):
            self.session_names, self._has_times, self._has_writes = page.names, has_times, has_writes
            self.redraw()
        self.show_rows(page.rows)

    def show_rows(self, rows: Sequence[JudgedCall]) -> None:
        onto, self._jumping = self._anchor if self._jumping else None, False
        self.place(rows, onto)

    def moved(self) -> None:
        if self.following or self._ranking:
            self._anchor, self._jumping = None, False
        elif not self._jumping and self._is_far_from_anchor():
            self._anchor = self.current
        self.ask_if_seen()
        super().moved()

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
            self.rows, self.answered, self._has_writes = (), False, False
        self.narrowing = narrowing
        self.action_follow()

    def next_miss(self, *, older: bool) -> None:
        step = 1 if older else -1
        first = self.cursor if self.following and older else self.cursor + step
        for index in range(first, len(self.rows) if older else -1, step):
            if self.rows[index].outcome == "miss":
                self.hold_at(index)
                return
        if self._ranking:
            self.jump_to(None)
        else:
            self.live.rows.once(self.jump_to, pages.next_miss, self.narrowing, self.current, older)

    def jump_to(self, record: JudgedCall | None) -> None:
        if record is None:
            self.notify("No further miss in this window.", timeout=2)
        elif record in self.rows:
            self.hold_at(self.rows.index(record))
        else:
            self.following, self._anchor, self._jumping = False, record, True
            self.ask_if_seen()
