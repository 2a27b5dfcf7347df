"""The keys, and what the figures and signs mean."""

from collections.abc import Mapping
from typing import ClassVar

from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from cachetop.app.dashboard.colours import ACCENT
from cachetop.app.dashboard.screens.sizes import SizedScreen

_KEYS = {
    "Move": (
        ("1-6 ← →", "change the view"),
        ("tab", "next panel"),
        ("↑ ↓ j k", "move, which holds the list"),
        ("home end", "follow again; go to the end"),
        ("enter", "post-mortem, or a session's turns"),
        ("n N", "older and newer miss"),
        ("esc", "back, follow, clear the filter"),
    ),
    "Choose": (
        ("/", "filter by words, or by NAME=VALUE"),
        ("w W", "wider and narrower window"),
        ("s", "sort by the next column"),
        ("m", "misses only"),
        ("x", "a session's context, in Sessions"),
        ("l L", "next and previous label, in Labels"),
        ("p space", "pause; logs are still read"),
        ("c", "copy the id or row"),
        ("b", "bell before a valuable prefix expires"),
        ("B", "the bell, and a desktop notification"),
        ("t", "light or dark"),
        ("ctrl+p", "all commands"),
        ("q", "quit"),
    ),
    "Post-mortem": (
        ("← →", "previous and next difference"),
        ("x", "hex view"),
        ("c C", "copy as Markdown; with no prompt text"),
    ),
}
_MEANINGS = {
    "Figures": (
        ("hit ratio", "share of prompt tokens read from cache"),
        ("saved", "against the same tokens with no caching"),
        ("wasted", "paid again for what could have been read"),
        ("at risk", "the cost of writing a warm prefix again"),
        ("TTFT", "mean time to first token"),
        ("$ list", "list prices: a subscription is not billed by the token"),
        ("$ stated", "the biller's own figure, where it gives one"),
        ("~", "estimated from bytes"),
    ),
    "Signs": (
        ("✓ hit", "read what it could"),
        ("✗ MISS", "paid again for the same prompt"),
        ("○ cold", "nothing to read yet"),
        ("· none", "no read and no write"),
        ("? n/a", "the source has no cache counts"),
        ("Σ sum", "a total over several requests"),
        ("↳", "a subagent"),
        ("━━╍╍┄┄", "read, written and uncached tokens"),
        ("≥12:30", "lives at least this long"),
        ("~12m", "likely cold by then, as past pauses show"),
        ("+2:10", "its age, with too few pauses for that"),
    ),
}


def _listing(sections: Mapping[str, tuple[tuple[str, str], ...]]) -> Grid:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(min_width=12, no_wrap=True)
    for heading, entries in sections.items():
        if grid.rows:
            grid.add_row()
        grid.add_row(Text(heading, "bold"))
        for term, meaning in entries:
            grid.add_row(Text(term, ACCENT), Text(meaning))
    return grid


class HelpScreen(SizedScreen[None], ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        page = VerticalScroll(Container(Static(_listing(_KEYS)), Static(_listing(_MEANINGS))))
        page.border_title, page.border_subtitle = "Help", "esc closes"
        yield page

    def on_click(self) -> None:
        self.dismiss()
