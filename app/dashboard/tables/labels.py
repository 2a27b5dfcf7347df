"""Totals for each value of a label, or for each service or model."""

from collections.abc import Sequence

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import FAINT
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.search import with_condition
from cachetop.app.dashboard.messages import Search
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.dashboard.tables.sums import sum_columns
from cachetop.app.dashboard.tables.table import Table
from cachetop.explain.comparison.spend_change import per_request
from cachetop.explain.wording import printable
from cachetop.history.reading.results import Group


def _newest(row: Group) -> int:
    return -(row.totals.first_position or 0)


class GroupTable(Table[Group]):
    """One row for each value of `by`. Enter adds that value to the filter."""

    by = "service"

    def _value(self, row: Group) -> Text:
        return cells.name(row.key) if row.key else Text(f"no {printable(self.by)}", FAINT)

    def arranged(self, rows: Sequence[Group]) -> Sequence[Group]:
        return sorted(rows, key=lambda row: row.key is None)

    def key_of(self, row: Group) -> str | None:
        return row.key

    def open(self, row: Group) -> None:
        if row.key:
            self.post_message(Search(with_condition(self.live.scope.search, self.by, printable(row.key))))

    def ask(self) -> None:
        self.live.groups.watch(self.show_rows, questions.groups, self.by)


class ServiceTable(GroupTable):
    def columns(self) -> Sequence[Column[Group]]:
        return (Column("Service", 12, self._value, grows_to=30), *sum_columns())

    def title(self) -> Text:
        return cells.title("Services")


class LabelTable(GroupTable):
    """The values of any label, with the columns that compare two releases or hosts."""

    def group_by(self, name: str) -> None:
        """Shows the values of another label."""
        if name != self.by:
            self.by = name
            self.clear()
            self.ask_if_seen()

    def columns(self) -> Sequence[Column[Group]]:
        def seen(row: Group, ts: float | None) -> Text:
            # The history does not know exactly when the requests without a label began and ended.
            return self.when(ts) if row.key else Text()

        return (
            Column("Value", 12, self._value, grows_to=36),
            *sum_columns(),
            amount_column("Per call", 9, lambda row: per_request(row.totals).spend_usd, cells.money, optional=4),
            Column("First", 8, lambda row: seen(row, row.totals.first_seen), grows_to=12, optional=7, order=_newest),
            Column("Last", 8, lambda row: seen(row, row.totals.last_seen), grows_to=12, optional=8),
        )

    def title(self) -> Text:
        cut = f"the {len(self.rows)} dearest" if len(self.rows) == questions.MOST_GROUPS else ""
        return cells.title(f"By {printable(self.by)}", cut)

    def copied(self, row: Group) -> str:
        return printable(row.key or "")
