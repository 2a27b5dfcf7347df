"""The base of every widget that shows something from the history."""

from collections.abc import Callable
from typing import Any

from rich.text import Text
from textual.content import Content
from textual.widget import Widget

from cachetop.app.dashboard.data.live import Live


class Panel(Widget):
    """It has its questions answered only while it can be seen."""

    ALLOW_SELECT = False

    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live = live
        self.is_seen = False
        self._captions: tuple[Text, Text] | None = None

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        """The methods that `ask` has answers sent to."""
        return ()

    def ask(self) -> None:
        """Puts its questions to the lanes. Asking the same again costs nothing."""

    def tick(self) -> None:
        """Called once a second while it can be seen."""

    def wake(self) -> None:
        self.is_seen = True
        self.ask()

    def rest(self) -> None:
        self.is_seen = False
        for lane in self.live.lanes:
            for show in self.shows:
                lane.forget(show)

    def on_show(self) -> None:
        self.wake()

    def on_hide(self) -> None:
        self.rest()

    def on_unmount(self) -> None:
        self.rest()

    def caption(self, title: Text, subtitle: Text) -> None:
        """Sets the text in the border, which repaints the whole panel, only if it has changed."""
        if (title, subtitle) != self._captions:
            self._captions = (title, subtitle)
            # Assembled, since Textual would read a whole text's style as its own markup, and fail at each repaint.
            self.border_title, self.border_subtitle = (
                Content.from_rich_text(Text.assemble(each), self.app.console) for each in self._captions
            )
