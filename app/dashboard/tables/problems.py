"""Misses with one cause at one place, the costliest first."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.advice import problem_label
from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, FAINT, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.tables.columns import Column, latest_first
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.summary import wasted_text
from cachetop.app.wording import printable, short_count
from cachetop.store.results import Problem, ProblemKey

_ONGOING_SECONDS = 3600


def _wasted(problem: Problem) -> Text:
    if not problem.totals.lost:
        return Text(cells.NOTHING, FAINT)
    return Text(wasted_text(problem.totals), MUTED if problem.stopped else f"bold {BAD}")


def _costliest(problem: Problem) -> tuple[float, int]:
    return -problem.totals.usd_wasted, -problem.totals.lost


def _times(problem: Problem) -> Text:
    return Text(f"{short_count(problem.totals.requests)}×")


class ProblemTable(Table[Problem]):
    def columns(self) -> Sequence[Column[Problem]]:
        return (
            Column("Wasted", 7, _wasted, right=True, grows_to=11, order=_costliest),
            Column("Seen", 5, _times, right=True, order=lambda row: -row.totals.requests),
            Column("Problem", 18, lambda row: Text(printable(problem_label(row))), grows_to=40),
            Column("Service", 8, lambda row: cells.name(row.key.service, MUTED), grows_to=20, optional=2),
            Column("Lost", 5, lambda row: cells.count(row.totals.lost), right=True, optional=8),
            Column("Began", 8, lambda row: self.when(row.totals.first_seen), grows_to=12, optional=6),
            Column("Last", 8, lambda row: self.when(row.totals.last_seen), grows_to=12, optional=7, order=latest_first),
            Column("State", 7, self._state, optional=4),
        )

    def _is_ongoing(self, problem: Problem) -> bool:
        return not problem.stopped and self.live.clock() - (problem.totals.last_seen or 0) < _ONGOING_SECONDS

    def _state(self, problem: Problem) -> Text:
        """Without later traffic, nothing shows that a problem is over."""
        if self._is_ongoing(problem):
            return Text("ongoing", WARNING)
        return Text("stopped" if problem.stopped else "dormant", MUTED)

    def key_of(self, row: Problem) -> ProblemKey:
        return row.key

    def title(self) -> Text:
        ongoing = sum(map(self._is_ongoing, self.rows))
        return Text.assemble(
            ("Problems", "bold"), (f"  {ongoing:,} of {len(self.rows):,} ongoing" if self.rows else "", MUTED)
        )

    def when_empty(self) -> str:
        return "No miss in this window"

    def open(self, row: Problem) -> None:
        self.post_message(Explain(None, Narrowing(problem=row.key)))

    def ask(self) -> None:
        self.live.sums.watch(self.show_rows, questions.problems)
