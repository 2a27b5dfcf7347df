"""Traffic grouped by any label, with the charts of the value under the cursor."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from cachetop.app.dashboard.charts.over_time import HitRatioChart, SpendChart, TimeChart
from cachetop.app.dashboard.chrome.bars import Bar, button
from cachetop.app.dashboard.colours import ACCENT, FAINT, MUTED
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.tables.labels import LabelTable
from cachetop.app.dashboard.views.view import View
from cachetop.explain.wording import printable, short_count

_FIRST = ("release", "host", "tenant", "env")
_ALWAYS = ("service", "model")


def _in_order(labels: Mapping[str, int]) -> list[str]:
    """What can be grouped by: the usual labels, then the others, then the service and the model."""
    others = sorted(labels.keys() - {*_FIRST, *_ALWAYS})
    return [*(name for name in _FIRST if name in labels), *others, *_ALWAYS]


class LabelBar(Bar, Panel):
    """A line with every label and its number of values. It begins further on where the chosen one would not fit."""

    chosen = ""

    def tick(self) -> None:
        self.redraw_if_changed()

    def draw(self) -> list[Text]:
        names = _in_order(self.live.labels)
        chips = [button(self._chip(name), action=f"group_by({at})") for at, name in enumerate(names)]
        reach = names.index(self.chosen) + 1 if self.chosen in names else 1
        fitting = (at for at in range(reach) if sum(each.cell_len for each in chips[at:reach]) < self.size.width)
        first = next(fitting, reach - 1)
        line = Text.assemble(("…" if first else "", MUTED), *chips[first:])
        line.truncate(self.size.width, overflow="ellipsis")
        return [line]

    def _chip(self, name: str) -> Text:
        values = f" {short_count(self.live.labels[name])}" if name in self.live.labels else ""
        if name == self.chosen:
            return Text.assemble(" ", (printable(name), f"bold underline {ACCENT}"), (values, MUTED), " ")
        return Text.assemble(" ", (printable(name), MUTED), (values, FAINT), " ")


class Labels(View):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("l", "step_label(1)"), Binding("L", "step_label(-1)")]
    main_table: LabelTable
    hints = (("l", "next label"), ("enter", "only this"))

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._bar, self.main_table = LabelBar(live), LabelTable(live)
        self._bar.chosen = self.main_table.by = _in_order(live.labels)[0]

    def compose(self) -> ComposeResult:
        yield from (self._bar, self.main_table)
        yield Horizontal(HitRatioChart(self.live), SpendChart(self.live), id="charts")

    def on_highlighted(self) -> None:
        row = self.main_table.current
        for chart in self.query(TimeChart):
            chart.narrow((self.main_table.by, row.key) if row and row.key else None)

    def action_step_label(self, step: int) -> None:
        names = _in_order(self.live.labels)
        self.action_group_by((names.index(self.main_table.by) if self.main_table.by in names else 0) + step)

    def action_group_by(self, index: int) -> None:
        names = _in_order(self.live.labels)
        self._bar.chosen = names[index % len(names)]
        self._bar.redraw()
        self.main_table.group_by(self._bar.chosen)
