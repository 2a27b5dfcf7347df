"""The columns that every table of totals has."""

from collections.abc import Callable
from typing import Any

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, FAINT
from cachetop.app.dashboard.tables.columns import Column, Summed
from cachetop.domain.problems.totals import Totals

_BAR = 10


def sum_columns() -> list[Column[Any]]:
    """Spend, waste, misses, calls and hit ratio, for rows that have `totals`."""
    return [
        _column("Spend", 7, lambda sums: cells.money(sums.spend), lambda sums: sums.spend),
        _column("Wasted", 7, cells.wasted, lambda sums: sums.wasted),
        _column("Misses", 7, _misses, lambda sums: sums.misses, optional=6),
        _column("Calls", 6, lambda sums: cells.count(sums.requests), lambda sums: sums.requests, optional=5),
        _column("Hit", 6, lambda sums: cells.ratio(sums.hit_ratio), lambda sums: -(sums.hit_ratio or 0)),
        Column("", _BAR, _bar, optional=6),
    ]


def _column(
    title: str, width: int, cell: Callable[[Totals], Text], size: Callable[[Totals], float | None], optional: int = 0
) -> Column[Summed]:
    return Column(
        title,
        width,
        lambda row: cell(row.totals),
        right=True,
        grows_to=12,
        optional=optional,
        order=lambda row: -(size(row.totals) or 0),
    )


def _misses(totals: Totals) -> Text:
    return Text(f"✗ {totals.misses:,}", BAD) if totals.misses else Text(cells.NOTHING, FAINT)


def _bar(row: Summed) -> Text:
    return cells.prompt_bar((row.totals.read, row.totals.write, row.totals.uncached), _BAR)
