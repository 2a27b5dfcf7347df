"""A screen that takes style classes by the size of the terminal."""

from typing import TypeVar

from textual import events, on
from textual.screen import Screen

Result = TypeVar("Result")

SLIM_BELOW = 72
"""With fewer columns than this, panels are stacked and have only a top border."""
_WIDTHS = {"-slim": 0, "-narrow": SLIM_BELOW, "-medium": 100, "-broad": 116, "-wide": 180}
_HEIGHTS = {"-tiny": 0, "-short": 20, "-middling": 30, "-tall": 40, "-towering": 52}


class SizedScreen(Screen[Result]):
    """Textual's own breakpoints apply only after a first frame has been painted, and not to a covered screen."""

    @on(events.Compose)
    @on(events.Resize)
    @on(events.ScreenResume)
    def fit(self) -> None:
        """Takes one class for the width and one for the height."""
        reached = [
            max((name for name in starts if starts[name] <= cells), key=starts.__getitem__)
            for starts, cells in zip((_WIDTHS, _HEIGHTS), self.app.size, strict=True)
        ]
        self.update_classes({name: name in reached for name in (*_WIDTHS, *_HEIGHTS)}, animate=False)
