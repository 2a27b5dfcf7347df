"""The first and last lines of a screen. Everything in them can be clicked."""

from collections.abc import Sequence
from datetime import datetime

from rich.style import Style
from rich.text import Text
from textual import events

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.scope import WINDOWS
from cachetop.app.dashboard.drawing import Drawing
from cachetop.app.dashboard.screens.sizes import SLIM_BELOW
from cachetop.explain.wording import plural

Hints = Sequence[tuple[str, str]]
"""Keys, each with what it does."""
_KEY_SIGNS = {"slash": "/", "question_mark": "?", "enter": "⏎", "escape": "esc", "ctrl+p": "^p", "right": "←→"}


def button(text: Text, key: str | None = None, action: str | None = None) -> Text:
    """Makes text in a `Bar` press a key or run an action when it is clicked."""
    text.stylize(Style(meta={"key": key, "action": action}))
    return text


class Bar(Drawing):
    """One line of text with buttons in it. Their actions are those of the widget's parent."""

    async def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)
        elif action := event.style.meta.get("action"):
            await self.app.run_action(action, self.parent)


class KeyBar(Bar):
    """Hints at the keys. The last two always stay, and the others are dropped from the right as room runs out."""

    _ALWAYS = 2

    def __init__(self, remark: str, short_remark: str = "") -> None:
        super().__init__()
        self.hints: Hints = ()
        self._remark, self._short_remark = remark, short_remark or remark

    def draw(self) -> list[Text]:
        remark = Text(self._remark if self.size.width >= SLIM_BELOW - 2 else self._short_remark, MUTED)
        shown = [
            button(Text.assemble((_KEY_SIGNS.get(key, key), f"bold {ACCENT}"), (f" {does}", MUTED)), key)
            for key, does in self.hints
        ]
        while len(shown) > self._ALWAYS and sum(len(each) + 2 for each in shown) + len(remark) > self.size.width:
            del shown[-self._ALWAYS - 1]
        return [cells.spread(Text("  ").join(shown), remark, self.size.width)]


class TopBar(Bar):
    """The views, the state of the collector, the window and the time."""

    def __init__(self, live: Live, views: Sequence[str]) -> None:
        super().__init__()
        self._live, self._views = live, views
        self.view = views[0]
        self.sources = 0
        self.warnings = 0
        """How many there are, where no line can be spared for them."""
        self.bell = False
        self.slow = False

    def draw(self) -> list[Text]:
        """The fullest wording that fits."""
        for brevity in range(7):
            name = "cachetop  " if brevity < 4 else ""
            left = Text.assemble((name, f"bold {ACCENT}"), self._tabs(brevity))
            parts = (self._state(brevity), *self._labels(brevity), self._windows(brevity), self._clock(brevity))
            right = Text("  " if brevity else "   ").join(part for part in parts if part)
            if left.cell_len + right.cell_len < self.size.width:
                break
        return [cells.spread(left, right, self.size.width)]

    def _tabs(self, brevity: int) -> Text:
        tabs = Text()
        for number, name in enumerate(self._views, 1):
            if name == self.view:
                tab = Text(f" {number} {name} ", f"bold reverse {ACCENT}")
            else:
                shown = f"{name} " if brevity < 4 else name if brevity < 5 else ""
                tab = Text.assemble((f" {number} ", ACCENT), (shown, MUTED))
            tabs.append_text(button(tab, str(number)))
        return tabs

    def _state(self, brevity: int) -> Text:
        live, status = self._live, self._live.collector.status
        if live.unreachable:
            return Text("◌ reconnecting", f"bold {WARNING}")
        if status.error:
            return Text("! retrying", f"bold {BAD}")
        if live.paused:
            return button(Text("‖ paused", f"bold {WARNING}"), "p")
        if status.loading:
            return Text(f"◐ {f'{status.activity} ' if brevity < 6 else ''}{status.loaded:.0%}", WARNING)
        if self.slow:
            return Text("◐ summing", WARNING)
        if live.simulated:
            return button(Text("● simulated", WARNING), "p")
        return Text("■ ended", MUTED) if status.ended else button(Text("● live", GOOD), "p")

    def _labels(self, brevity: int) -> list[Text]:
        labels = [Text("♪ bell" if brevity < 2 else "♪", WARNING)] if self.bell else []
        if self.warnings:
            labels.append(button(Text(f"▲{self.warnings}", WARNING), "3"))
        if self._live.simulated or brevity > 5:
            return labels
        if brevity < 1:
            labels.append(Text(plural(self.sources, "source"), MUTED))
        return labels if self._live.kept else [*labels, Text("nothing is kept" if brevity < 2 else "not kept", MUTED)]

    def _windows(self, brevity: int) -> Text:
        chosen = self._live.scope.window
        if brevity > 1:
            return button(Text(chosen.phrase if brevity < 3 else chosen.name, "bold"), "w")
        return Text(" ").join(
            button(
                Text(each.name, f"bold underline {ACCENT}" if each is chosen else MUTED),
                action=f"window('{each.name}')",
            )
            for each in WINDOWS
        )

    def _clock(self, brevity: int) -> Text:
        return Text(f"{datetime.fromtimestamp(self._live.clock()):%H:%M:%S}" if brevity < 3 else "")
