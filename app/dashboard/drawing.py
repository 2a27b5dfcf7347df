"""Widgets that are a few lines of styled text."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget


class Paper(NamedTuple):
    size: Size
    style: Style


class Lines(Widget):
    """Looks up its size and style once for each paint, since either costs as much as drawing a line."""

    ALLOW_SELECT = False
    _paper: Paper | None = None

    def render_lines(self, crop: Region) -> list[Strip]:
        self._paper = None
        return super().render_lines(crop)

    @property
    def paper(self) -> Paper:
        if self._paper is None:
            self._paper = Paper(self.size, self.rich_style)
        return self._paper

    def strip_of(self, *parts: Text, style: Style | None = None) -> Strip:
        """One line, cut or padded to the width."""
        width, base = self.paper.size.width, style or self.paper.style
        console, segments = self.app.console, []
        for part in parts:
            if part.spans:
                segments += [Segment(each.text, base + each.style) for each in part.render(console)]
            elif part:
                segments.append(Segment(part.plain, base + console.get_style(part.style)))
        return Strip(Segment.adjust_line_length(segments, width, base), width)


class Drawing(Lines):
    """Drawn when it is next painted, and kept until its size or what it shows has changed."""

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
        if self._drawn is None or self._drawn[0] != self.paper.size:
            self._drawn = (self.size, self.draw())
        lines = self._drawn[1]
        return self.strip_of(*lines[y : y + 1])
