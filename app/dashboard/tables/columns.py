"""Columns, and how they share the width of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.text import Text

Row = TypeVar("Row")

GAP = 2
_NARROW = 100


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    width: int
    """The least that it needs."""
    cell: Callable[[Row], Text]
    right: bool = False
    grows_to: int = 0
    """It takes a share of spare width, up to this."""
    optional: int = 0
    """Where not all fit, those with the highest number go first."""
    order: Callable[[Row], Any] | None = None
    """The key that it sorts by, least first."""


def gap_at(width: int) -> int:
    return 1 if width < _NARROW else GAP


def fitted(columns: Sequence[Column[Row]], width: int) -> list[tuple[Column[Row], int]]:
    """The columns that fit, each with its width."""
    kept, gap = list(columns), gap_at(width)

    def spare() -> int:
        return width - sum(column.width + gap for column in kept) + gap

    while spare() < 0 and any(column.optional for column in kept):
        kept.remove(max(kept, key=lambda column: column.optional))
    widths, left = [column.width for column in kept], spare()
    while left > 0 and (growing := [at for at, column in enumerate(kept) if widths[at] < column.grows_to]):
        for at in growing[:left]:
            widths[at] += 1
        left -= len(growing)
    return list(zip(kept, widths, strict=True))


def aligned(text: Text, width: int, *, right: bool) -> Text:
    text.truncate(width, overflow="ellipsis")
    (text.pad_left if right else text.pad_right)(width - text.cell_len)
    return text
