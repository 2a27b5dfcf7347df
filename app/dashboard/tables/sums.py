"""The columns that every table of totals has."""

from typing import Any

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, FAINT
from cachetop.app.dashboard.tables.columns import Column, Summed, amount_column

_BAR, _WIDEST = 10, 12


def sum_columns() -> list[Column[Any]]:
    """Spend, waste, misses, calls and hit ratio, for rows that have `totals`."""
    return [
        amount_column("Spend", 7, lambda row: row.totals.spend, cells.money, grows_to=_WIDEST),
        Column("Wasted", 7, _wasted, right=True, grows_to=_WIDEST, order=lambda row: -(row.totals.wasted or 0)),
        amount_column("Misses", 7, lambda row: row.totals.misses, _misses, grows_to=_WIDEST, optional=6),
        amount_column("Calls", 6, lambda row: row.totals.requests, cells.count, grows_to=_WIDEST, optional=5),
        Column("Hit", 6, _hit_ratio, right=True, grows_to=_WIDEST, order=lambda row: row.totals.hit_ratio or 0),
        Column("", _BAR, _bar, optional=6),
    ]


def _wasted(row: Summed) -> Text:
    return cells.wasted(row.totals)


def _misses(count: int) -> Text:
    return Text(f"✗ {count:,}", BAD) if count else Text(cells.NOTHING, FAINT)


def _hit_ratio(row: Summed) -> Text:
    return cells.ratio(row.totals.hit_ratio)


def _bar(row: Summed) -> Text:
    return cells.prompt_bar((row.totals.read, row.totals.write, row.totals.uncached), _BAR)
