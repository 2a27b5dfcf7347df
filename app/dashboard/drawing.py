"""Widgets that are a few lines of styled text."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget


def strip_of(widget: Widget, line: Text, style: Style | None = None) -> Strip:
    """Cut or padded to the widget's width."""
    segments = Text.assemble(line, end="").render(widget.app.console)
    return Strip(segments).adjust_cell_length(widget.size.width).apply_style(style or widget.rich_style)


class Drawing(Widget):
    """Drawn when it is next painted, and kept until its size or what it shows has changed."""

    ALLOW_SELECT = False
    _drawn: tuple[object, Sequence[Text]] | None = None

    def draw(self) -> Sequence[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def redraw_if_changed(self) -> None:
        if self._drawn and self._drawn != (drawn := (self.size, self.draw())):
            self._drawn = drawn
            self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._drawn is None or self._drawn[0] != self.size:
            self._drawn = (self.size, self.draw())
        lines = self._drawn[1]
        return strip_of(self, lines[y] if y < len(lines) else Text())
