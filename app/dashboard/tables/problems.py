"""Misses with one cause at one place, the costliest first."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import Explain
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.dashboard.tables.sums import latest_first
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.report_content import wasted_text
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.shares import Share, share_of, waste_by_share
from cachetop.durations import HOUR
from cachetop.explain.advice.causes import problem_label
from cachetop.explain.problems.finding import costliest_first
from cachetop.explain.wording import plural, printable, short_count

_ONGOING_SECONDS = HOUR
_WIDEST_STATE = 20
_SHARES: dict[Share, str] = {"yours": "yours", "not_yours": "not yours", "unexplained": "unexplained"}


def _wasted(problem: Problem) -> Text:
    if not problem.totals.lost:
        return cells.nothing()
    is_pressing = not problem.stopped and share_of(problem) != "not_yours"
    return Text(wasted_text(problem.totals), f"bold {BAD}" if is_pressing else MUTED)


class ProblemTable(Table[Problem]):
    _state_width = 0

    def columns(self) -> Sequence[Column[Problem]]:
        width = self.size.width
        widest_name, service_rank = 27 if 60 <= width < 90 else 44, 4 if width < 60 else 2
        return (
            Column("Wasted", 7, _wasted, right=True, grows_to=11, order=costliest_first),
            amount_column("Seen", 5, lambda row: row.totals.requests, lambda n: Text(f"{short_count(n)}×"), optional=4),
            Column("Problem", 18, lambda row: Text(printable(problem_label(row))), grows_to=widest_name),
            Column("Service", 8, lambda row: cells.name(row.key.service, MUTED), grows_to=20, optional=service_rank),
            amount_column("A month", 7, lambda row: row.usd_per_month, cells.monthly, grows_to=11, optional=5),
            Column("Lost", 5, lambda row: cells.count(row.totals.lost), right=True, optional=8),
            Column("Began", 8, lambda row: self.when(row.totals.first_seen), grows_to=12, optional=6),
            Column("Last", 8, lambda row: self.when(row.totals.last_seen), grows_to=12, optional=7, order=latest_first),
            Column("State", self._state_width, self._state, optional=3),
        )

    def _is_ongoing(self, problem: Problem) -> bool:
        return not problem.stopped and self.live.clock() - (problem.totals.last_seen or 0) < _ONGOING_SECONDS

    def _state(self, problem: Problem) -> Text:
        where = problem.whereabouts
        if share_of(problem) == "not_yours":
            return Text(f"{problem.whose}'s", MUTED)
        if problem.stopped:
            return cells.name(f"fixed in {where.fixed_in}" if where.fixed_in else "stopped", MUTED)
        if not self._is_ongoing(problem):
            # Without later traffic, nothing shows that a problem is over.
            return Text("dormant", MUTED)
        if where.regression:
            return Text("regression", f"bold {BAD}")
        if hosts := where.still_in.get("host"):
            return cells.name(f"still on {hosts[0] if len(hosts) == 1 else plural(len(hosts), 'host')}", WARNING)
        return cells.name(f"since {where.began_with}" if where.began_with else "ongoing", WARNING)

    def show_rows(self, rows: Sequence[Problem]) -> None:
        # A state is shown whole or not at all, since its end names the host or the release.
        self._state_width = min(_WIDEST_STATE, max((self._state(row).cell_len for row in rows), default=0))
        super().show_rows(rows)

    def key_of(self, row: Problem) -> ProblemKey:
        return row.key

    def title(self) -> Text:
        ongoing = sum(map(self._is_ongoing, self.rows))
        count = f"{ongoing:,} of {len(self.rows):,} ongoing" if self.rows else ""
        if all(share_of(row) == "yours" for row in self.rows):
            return cells.title("Problems", count)
        waste = waste_by_share(self.rows).items()
        shares = ", ".join(f"{wasted_text(totals)} {_SHARES[share]}" for share, totals in waste if totals.misses)
        # Where both do not fit, the split says more.
        both = cells.title("Problems", f"{count} · {shares}")
        return both if both.cell_len + 4 <= self.size.width else cells.title("Problems", shares)

    def when_empty(self) -> str:
        return cells.no_miss(self.live.totals)

    def open(self, row: Problem) -> None:
        self.post_message(Explain(None, Narrowing(problem=row.key)))

    def ask(self) -> None:
        # The first frame does not wait for the whereabouts and the dollars a month.
        self.live.groups.watch(self.show_rows, questions.problems, self.live.has_started)

    def tick(self) -> None:
        super().tick()
        self.ask()
