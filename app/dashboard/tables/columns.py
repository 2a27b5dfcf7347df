"""Columns, and how they share the width of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from rich.text import Text

Row = TypeVar("Row")
Amount = TypeVar("Amount", bound=float | None)

_NARROW = 90
_WIDEST_GAP = 3
_MINOR = 4
_SHORTEST_PART = 9


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    width: int
    """The least that it needs."""
    cell: Callable[[Row], Text]
    right: bool = False
    grows_to: int = 0
    """It widens to hold its cells, up to this."""
    optional: int = 0
    """Where not all fit, those with the highest number go first. From 4 up, they go before a cell is cut."""
    order: Callable[[Row], Any] | None = None
    """The key that it sorts by, least first."""


def amount_column(
    title: str, width: int, amount: Callable[[Row], Amount], cell: Callable[[Amount], Text], **options: int
) -> Column[Row]:
    """Shows one number of each row, and sorts by it."""

    def largest_first(row: Row) -> float:
        size: float | None = amount(row)
        return -(size or 0)

    return Column(title, width, lambda row: cell(amount(row)), right=True, order=largest_first, **options)


class Layout(NamedTuple):
    widths: dict[str, int]
    """Of the columns that fit, by title."""
    gap: int = 1
    room: int = 0
    """So that a layout for another width differs, and the drawn lines are dropped."""


def lay_out(columns: Sequence[Column[Row]], longest: Mapping[str, int], room: int) -> Layout:
    """Shares `room` cells among the columns. `longest` has the length of the longest cell in each one that grows."""
    least = {each.title: each.width for each in columns}
    wanted = {each.title: max(each.width, min(each.grows_to, longest.get(each.title, 0))) for each in columns}
    roomy_gap = 1 if room < _NARROW else 2

    def spare(widths: Mapping[str, int], gap: int) -> int:
        return room + gap - sum(widths[title] + gap for title in least)

    for rank in sorted({each.optional for each in columns} - {0}, reverse=True):
        if (spare(wanted, roomy_gap) if rank >= _MINOR else spare(least, 1)) < 0:
            for column in columns:
                if column.optional == rank:
                    del least[column.title]
    gap = max((gap for gap in range(1, _WIDEST_GAP + 1) if spare(wanted, gap) >= 0), default=1)
    widths = dict(least)
    # Left to right, so that names are whole before the last column's sentence is.
    for title in widths:
        widths[title] += max(0, min(wanted[title] - widths[title], spare(widths, gap)))
    return Layout(widths, gap, room)


def aligned(text: Text, width: int, *, right: bool) -> Text:
    """The text, cut or padded to this width."""
    # A second part, which stands after two spaces, is left out where only a stump of it would show.
    if text.cell_len > width and (gap := text.plain.find("  ", max(0, width - _SHORTEST_PART), width)) > 0:
        text = text[:gap]
    text.truncate(width, overflow="ellipsis")
    (text.pad_left if right else text.pad_right)(width - text.cell_len)
    return text
