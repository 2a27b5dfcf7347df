"""Tables and wrapped lines as plain strings. Rich's own table is too slow for a report of 100,000 rows."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from cachetop.app.output.lines import style
from cachetop.explain.wording import printable

_GAP = "  "
_NARROWEST, _NARROWEST_TEXT = 12, 24


def screen_width() -> int | None:
    """None for a pipe or a file, where nothing is wrapped or cut."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def wrapped(text: str, width: int | None) -> list[str]:
    """Logged text as printable lines."""
    return textwrap.wrap(printable(text), width, break_on_hyphens=False) if width else [printable(text)]


def indented(text: str, indent: int, width: int | None) -> list[str]:
    return [" " * indent + line for line in wrapped(text, width and max(_NARROWEST_TEXT, width - indent))]


def fitted(text: str, width: int) -> str:
    """Padded to this many cells, or cut with an ellipsis."""
    spare = width - _cells(text)
    return text + " " * spare if spare >= 0 else set_cell_size(text, width - 1) + "…"


def table_lines(
    rows: Sequence[Sequence[str]],
    *,
    names: int = 1,
    width: int | None = None,
    optional: Sequence[str] = (),
    last_colour: str | None = None,
) -> Iterator[str]:
    """The first row is the headings. The first `names` columns are set left, and the rest, which are ASCII, right.

    To fit in `width`, the `optional` columns are dropped in order, and then the last column of names is cut.
    """
    headings = rows[0]
    sizes = {at: max(map(_cells if at < names else len, column)) for at, column in enumerate(zip(*rows, strict=True))}

    def excess() -> int:
        return sum(sizes.values()) + len(_GAP) * (len(sizes) - 1) - width if width else 0

    for heading in optional:
        if excess() > 0 and heading in headings[names:]:
            del sizes[headings.index(heading, names)]
    sizes[names - 1] = min(sizes[names - 1], max(_NARROWEST, sizes[names - 1] - excess()))
    *fields, last = (f"{{{at}}}" if at < names else f"{{{at}:>{size}}}" for at, size in sizes.items())
    plain = _GAP.join([*fields, last])
    coloured = _GAP.join([*fields, style(last, fg=last_colour)]) if last_colour else plain
    yield style(plain.format(*_padded(headings, sizes, names)), bold=True)
    yield style("─" * (sum(sizes.values()) + len(_GAP) * (len(sizes) - 1)), dim=True)
    for row in rows[1:]:
        yield (coloured if row[-1] else plain).format(*_padded(row, sizes, names)).rstrip()


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _padded(row: Sequence[str], sizes: Mapping[int, int], names: int) -> list[str]:
    return [*(fitted(row[at], sizes[at]) for at in range(names)), *row[names:]]
