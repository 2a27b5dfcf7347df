"""A table that draws only its visible lines, and keeps the cursor on its row when the rows change."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, MUTED
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.drawing import Lines
from cachetop.app.dashboard.messages import Highlighted
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.tables.columns import Column, Layout, Row, aligned, lay_out

_WHEEL_LINES = 3
_MARGINS = 2


class Table(Panel, Lines, Generic[Row], can_focus=True):
    """Until the cursor is moved it follows: it stays on the first line, whichever row comes to be there."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup,ctrl+u", "page(-1)"),
        Binding("pagedown,ctrl+d", "page(1)"),
        Binding("home,g", "follow"),
        Binding("end,G", "end"),
        Binding("enter", "open"),
        Binding("s", "sort"),
        Binding("c,y", "copy"),
    ]

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self.rows: Sequence[Row] = ()
        self.cursor = 0
        self.following = True
        self.sorted_by: str | None = None
        self.answered = False
        self._top = 0
        self._said_when_empty = ""
        self._layout = Layout({})
        self._fitted: list[tuple[Column[Row], int]] = []
        self._longest: dict[str, int] = {}
        self._lines: dict[tuple[Hashable, bool], tuple[Row, Strip]] = {}

    # What each table fills in.

    def columns(self) -> Sequence[Column[Row]]:
        """The columns at this width. The table starts sorted by the first one that has an order."""
        raise NotImplementedError

    def key_of(self, row: Row) -> Hashable:
        """What stays the same when a row's figures change, so that the cursor can stay on it."""
        raise NotImplementedError

    def title(self) -> Text:
        """The text in the top border."""
        raise NotImplementedError

    def when_empty(self) -> str:
        """What to say in place of rows."""
        return "No request in this window"

    def open(self, row: Row) -> None:
        """Answers Enter or a double click."""

    def copied(self, row: Row) -> str:
        """What the key `c` puts on the clipboard."""
        return "  ".join(column.cell(row).plain.strip() for column in self.columns() if column.title).strip()

    def subtitle(self) -> Text:
        """The text in the bottom border."""
        more = len(self.rows) > self.page_size
        return Text(f"{self.cursor + 1:,} of {len(self.rows):,}" if more else "", MUTED)

    def moved(self) -> None:
        """Called whenever the cursor may have come to another row."""
        self.post_message(Highlighted())

    def arranged(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The sorted rows in the order in which they are shown."""
        return rows

    # The rows and the cursor.

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def page_size(self) -> int:
        return max(1, self.size.height - 1)

    @property
    def visible_rows(self) -> Sequence[Row]:
        return self.rows[self._top : self._top + self.page_size]

    def show_rows(self, rows: Sequence[Row]) -> None:
        """Shows rows, sorted by the chosen column."""
        order = self.sort_column.order
        self.place(self.arranged(sorted(rows, key=order) if order else rows))

    def clear(self) -> None:
        """Drops the rows and the widths that they needed, until others come."""
        self.rows, self.answered = (), False
        self._longest.clear()
        self._lines.clear()
        self.action_follow()

    def place(self, rows: Sequence[Row], onto: Row | None = None) -> None:
        """Shows rows in the order given, with the cursor on `onto` or else on the row that it was on."""
        kept = onto or (None if self.following else self.current)
        line = self.page_size // 2 if onto else self.cursor - self._top
        self.rows, self.answered = rows, True
        if kept is not None:
            key = self.key_of(kept)
            self.cursor = next((at for at, row in enumerate(rows) if self.key_of(row) == key), self.cursor)
        self._top = self.cursor - line
        self.go_to(self.cursor)

    def go_to(self, index: int) -> None:
        """Moves the cursor to a row, and scrolls it into view."""
        self.cursor = max(0, min(index, len(self.rows) - 1))
        top = min(max(self._top, self.cursor - self.page_size + 1), self.cursor)
        self._top = max(0, min(top, len(self.rows) - self.page_size))
        self.caption(self.title(), self.subtitle())
        self.refresh()
        self.moved()

    def hold_at(self, index: int) -> None:
        """Stops following, and moves the cursor to a row."""
        self.following = False
        self.go_to(index)

    def action_move(self, lines: int) -> None:
        if lines < 0 and self.cursor == 0:
            self.action_follow()
        elif self.rows:
            self.hold_at(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self._top += pages * self.page_size
        self.action_move(pages * self.page_size)

    def action_follow(self) -> None:
        self.following = True
        self.go_to(0)

    def action_end(self) -> None:
        self.action_move(len(self.rows))

    def action_open(self) -> None:
        if self.current is not None:
            self.open(self.current)

    def action_copy(self) -> None:
        if self.current is not None:
            self.app.copy_to_clipboard(text := self.copied(self.current))
            self.notify(text, title="Copied", markup=False, timeout=2)

    # Sorting.

    @property
    def sortable(self) -> list[Column[Row]]:
        return [column for column in self.columns() if column.order]

    @property
    def sort_column(self) -> Column[Row]:
        return next((each for each in self.sortable if each.title == self.sorted_by), self.sortable[0])

    def action_sort(self) -> None:
        titles = [each.title for each in self.sortable]
        after = titles.index(self.sort_column.title) + 1
        self.sort(next((title for title in titles[after:] + titles[:after] if self.shows_column(title)), titles[0]))

    def sort(self, title: str) -> None:
        self.sorted_by = title
        self.action_follow()
        self.show_rows(self.rows)

    # The mouse.

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if offset.y == 0:
            self._click_heading(offset.x)
        elif (index := self._top + offset.y - 1) < len(self.rows):
            self.hold_at(index)
            if event.chain == 2:
                self.action_open()

    def _click_heading(self, x: int) -> None:
        for column, width in self._fitted:
            x -= width + self._layout.gap
            if x <= 0:
                if column.order:
                    self.sort(column.title)
                return

    def on_mouse_scroll_down(self) -> None:
        self._top += _WHEEL_LINES
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._top -= _WHEEL_LINES
        self.action_move(-_WHEEL_LINES)

    # Drawing.

    def when(self, ts: float | None) -> Text:
        """A cell with a time, which is shorter in a side pane."""
        return Text((cells.brief_moment if self.is_slim else cells.moment)(ts, self.live.clock()), MUTED)

    def on_resize(self) -> None:
        self._longest.clear()
        self.go_to(self.cursor)

    def tick(self) -> None:
        if not self.rows and self._said_when_empty != (said := self.when_empty()):
            self._said_when_empty = said
            self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._lines.clear()

    def shows_column(self, title: str) -> bool:
        """Whether there was room for this column when the table was last drawn."""
        return title in self._layout.widths

    def redraw(self) -> None:
        """Draws every line again, for cells that depend on more than their row, such as a countdown."""
        self._lines.clear()
        self.refresh()

    def _fit(self) -> None:
        """Columns widen for the rows in view and never narrow again, so that they do not twitch."""
        columns, visible = self.columns(), self.visible_rows
        for column in columns:
            if column.grows_to > (longest := self._longest.get(column.title, 0)):
                lengths = (column.cell(row).cell_len for row in visible)
                self._longest[column.title] = max(longest, max(lengths, default=0))
        if (layout := lay_out(columns, self._longest, self.size.width - _MARGINS)) != self._layout:
            self._layout = layout
            self.call_later(lambda: self.caption(self.title(), self.subtitle()))
            self._lines.clear()
        self._fitted = [(each, layout.widths[each.title]) for each in columns if each.title in layout.widths]

    def render_lines(self, crop: Region) -> list[Strip]:
        self._fit()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width, height = self.paper.size
        if not self.rows:
            said = self.when_empty() if self.answered and y == (height - 1) // 2 else ""
            return self.strip_of(Text(said.center(width), MUTED))
        if y == 0:
            return self.strip_of(*self._line(" ", self._headings()))
        if (index := self._top + y - 1) >= len(self.rows):
            return self.strip_of()
        row, selected = self.rows[index], index == self.cursor and self.has_focus
        if len(self._lines) > 4 * height:
            self._lines.clear()
        place = (self.key_of(row), selected)
        if place not in self._lines or self._lines[place][0] != row:
            line = self._line("▌" if selected else " ", [column.cell(row) for column, _ in self._fitted])
            style = self.get_component_rich_style("table--cursor") if selected else None
            self._lines[place] = (row, self.strip_of(*line, style=style))
        return self._lines[place][1]

    def _headings(self) -> list[Text]:
        by = self.sort_column
        marked = Text(f"▾{by.title}" if by.right else f"{by.title}▾", f"bold {MUTED}")
        return [marked if column.title == by.title else Text(column.title, MUTED) for column, _ in self._fitted]

    def _line(self, marker: str, texts: list[Text]) -> list[Text]:
        parts, gap = [Text(marker, ACCENT)], Text(" " * self._layout.gap)
        for cell, (column, width) in zip(texts, self._fitted, strict=True):
            parts += (aligned(cell, width, right=column.right), gap)
        return parts[:-1]
