"""The base of every widget that shows something from the history."""

from rich.text import Text
from textual.content import Content
from textual.widget import Widget

from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.query_thread import Show
from cachetop.app.dashboard.screens.sizes import SLIM_BELOW


def border_title(widget: Widget, text: Text) -> Content:
    """Text for a widget's border. A rule with no corners needs spaces round it, which Textual does not add."""
    gap = " " if text and widget.app.size.width < SLIM_BELOW else ""
    # Assembled, since Textual would read a whole text's style as its own markup, and fail at each repaint.
    return Content.from_rich_text(Text.assemble(gap, text, gap), widget.app.console)


class Panel(Widget):
    """A widget that queries the history, and only while it can be seen."""

    ALLOW_SELECT = False

    def __init__(self, live: Live, id: str | None = None) -> None:
        super().__init__(id=id)
        self.live = live
        self.is_seen = False
        self._captions = self._drawn_captions = (Text(), Text())

    @property
    def is_slim(self) -> bool:
        """The terminal is as narrow as a side pane."""
        return self.app.size.width < SLIM_BELOW

    def owns(self, show: Show) -> bool:
        """Whether the panel dims while this `show` waits for its answer, and drops that question out of view."""
        return getattr(show, "__self__", None) is self

    def ask(self) -> None:
        """Puts its questions to the query threads. Asking the same again costs nothing."""

    def ask_if_seen(self) -> None:
        """Call it when the questions have changed. Out of view, they wait for `wake`."""
        if self.is_seen:
            self.ask()

    def tick(self) -> None:
        """Called once a second while it can be seen."""

    def wake(self) -> None:
        """Starts asking, as it comes into view."""
        self.is_seen = True
        self.ask()

    def rest(self) -> None:
        """Stops asking, as it goes out of view."""
        self.is_seen = False
        for thread in self.live.query_threads:
            for show in filter(self.owns, thread.shows()):
                thread.forget(show)

    def on_show(self) -> None:
        self.wake()

    def on_hide(self) -> None:
        self.rest()

    def on_unmount(self) -> None:
        self.rest()

    def on_resize(self) -> None:
        self.caption(*self._captions)

    def caption(self, title: Text, subtitle: Text) -> None:
        """Sets the text in the border, which repaints the whole panel, only if it has changed."""
        self._captions = captions = (title, subtitle)
        if self.is_slim:
            # A slim panel has no bottom border.
            captions = (Text.assemble(title, "  " if subtitle else "", subtitle), Text())
        if captions != self._drawn_captions:
            self._drawn_captions = captions
            self.border_title, self.border_subtitle = (border_title(self, each) for each in captions)
