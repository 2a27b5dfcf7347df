"""The last step before the screen, so that a field which no widget made printable still cannot drive the terminal."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from cachetop.explain.wording import CONTROLS


class WithoutControls(LineFilter):
    """They take no cell, so dropping them moves nothing."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            each if each.text.isprintable() else Segment(CONTROLS.sub("", each.text), each.style) for each in segments
        ]
