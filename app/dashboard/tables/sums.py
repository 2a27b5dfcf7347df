"""The columns and the order that tables of totals share."""

from typing import Any, Protocol

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, MUTED
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.report_content import wasted_text
from cachetop.domain.problems.totals import Totals
from cachetop.explain.wording import UNKNOWN

_BAR, _WIDEST = 10, 12


class Summed(Protocol):
    """A row that has totals."""

    @property
    def totals(self) -> Totals: ...


def latest_first(row: Summed) -> int:
    """A sort key that puts the row with the newest request first."""
    return -(row.totals.last_position or 0)


def sum_columns() -> list[Column[Any]]:
    """Spend, waste, misses, calls and hit ratio, for rows that have `totals`."""
    return [
        amount_column("Spend", 7, lambda row: row.totals.spend, cells.money, grows_to=_WIDEST),
        Column("Wasted", 7, _wasted, right=True, grows_to=_WIDEST, order=lambda row: row.totals.cost_rank),
        amount_column("Misses", 7, lambda row: row.totals.misses, _misses, grows_to=_WIDEST, optional=6),
        amount_column("Calls", 6, lambda row: row.totals.requests, cells.count, grows_to=_WIDEST, optional=5),
        Column("Hit", 6, _hit_ratio, right=True, grows_to=_WIDEST, order=lambda row: row.totals.hit_ratio or 0),
        Column("", _BAR, _bar, optional=6),
    ]


def _wasted(row: Summed) -> Text:
    if cells.is_waste_unknown(row.totals):
        return Text(UNKNOWN, MUTED)
    return Text(wasted_text(row.totals), BAD) if row.totals.misses else cells.nothing()


def _misses(count: int) -> Text:
    return Text(f"✗ {count:,}", BAD) if count else cells.nothing()


def _hit_ratio(row: Summed) -> Text:
    return cells.ratio(row.totals.hit_ratio)


def _bar(row: Summed) -> Text:
    return cells.prompt_bar((row.totals.read, row.totals.write, row.totals.uncached), _BAR)
