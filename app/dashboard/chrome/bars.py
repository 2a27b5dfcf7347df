"""The first and last lines of a screen. Everything in them can be clicked."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.scope import WINDOWS
from cachetop.app.dashboard.drawing import Drawing
from cachetop.app.wording import plural


class Hint(NamedTuple):
    key: str
    does: str
    shown_as: str | None = None


def _button(text: Text, key: str | None = None, action: str | None = None) -> Text:
    text.stylize(Style(meta={"key": key, "action": action}))
    return text


class Bar(Drawing):
    def line(self) -> Text:
        raise NotImplementedError

    def draw(self) -> list[Text]:
        return [self.line()]

    async def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)
        elif action := event.style.meta.get("action"):
            await self.screen.run_action(action)


class KeyBar(Bar):
    """The last hints always stay, and those before them go from the right as room runs out."""

    _ALWAYS = 2

    def __init__(self, remark: str) -> None:
        super().__init__()
        self.hints: Sequence[Hint] = ()
        self._remark = remark

    def line(self) -> Text:
        remark = Text(self._remark, MUTED)
        shown = [
            _button(Text.assemble((hint.shown_as or hint.key, f"bold {ACCENT}"), (f" {hint.does}", MUTED)), hint.key)
            for hint in self.hints
        ]
        while len(shown) > self._ALWAYS and sum(len(each) + 2 for each in shown) + len(remark) > self.size.width:
            del shown[-self._ALWAYS - 1]
        return cells.spread(Text("  ").join(shown), remark, self.size.width)


class TopBar(Bar):
    def __init__(self, live: Live, views: Sequence[str]) -> None:
        super().__init__()
        self._live, self._views = live, views
        self.view = views[0]
        self.sources = 0
        self.bell = False
        self.slow = False

    def line(self) -> Text:
        """The fullest wording that fits."""
        for brevity in range(6):
            left = Text.assemble(("cachetop  " if brevity < 5 else "", f"bold {ACCENT}"), self._tabs(brevity))
            parts = (self._state(), *self._labels(brevity), self._windows(brevity), self._clock(brevity))
            right = Text("  " if brevity else "   ").join(part for part in parts if part)
            if left.cell_len + right.cell_len <= self.size.width:
                break
        return cells.spread(left, right, self.size.width)

    def _tabs(self, brevity: int) -> Text:
        tabs = Text()
        for number, name in enumerate(self._views, 1):
            if name == self.view:
                tab = Text(f" {number} {name} ", f"bold reverse {ACCENT}")
            else:
                tab = Text.assemble((f" {number} ", ACCENT), (f"{name} " if brevity < 4 else "", MUTED))
            tabs.append_text(_button(tab, str(number)))
        return tabs

    def _state(self) -> Text:
        live, status = self._live, self._live.intake.status
        if status.error:
            return Text("! retrying", f"bold {BAD}")
        if live.paused:
            return _button(Text("‖ paused", f"bold {WARNING}"), "p")
        if status.loading:
            return Text(f"◐ reading {status.loaded:.0%}", WARNING)
        if self.slow:
            return Text("◐ summing", WARNING)
        if self._live.simulated:
            return _button(Text("● simulated", WARNING), "p")
        return Text("■ ended", MUTED) if status.ended else _button(Text("● live", GOOD), "p")

    def _labels(self, brevity: int) -> list[Text]:
        labels = [Text("♪ bell" if brevity < 2 else "♪", WARNING)] if self.bell else []
        if self._live.simulated:
            return labels
        if brevity < 1:
            labels.append(Text(plural(self.sources, "source"), MUTED))
        return labels if self._live.kept else [*labels, Text("nothing is kept" if brevity < 2 else "not kept", MUTED)]

    def _windows(self, brevity: int) -> Text:
        chosen = self._live.scope.window
        if brevity > 1:
            return _button(Text(chosen.phrase if brevity < 3 else chosen.name, "bold"), "w")
        return Text(" ").join(
            _button(
                Text(each.name, f"bold underline {ACCENT}" if each is chosen else MUTED),
                action=f"window('{each.name}')",
            )
            for each in WINDOWS
        )

    def _clock(self, brevity: int) -> Text:
        return Text(f"{datetime.fromtimestamp(self._live.clock()):%H:%M:%S}" if brevity < 3 else "")
