"""The first view: charts, warm prefixes, problems and the feed of requests."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from cachetop.app.dashboard.charts.over_time import HitRatioChart, PartsChart, SpendChart
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.tables.labels import ServiceTable
from cachetop.app.dashboard.tables.problems import ProblemTable
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.tables.warm import WarmTable
from cachetop.app.dashboard.views.view import View


class Charts(Panel):
    """The spend, beside the hit ratio or, where that has nothing to show, the parts."""

    def compose(self) -> ComposeResult:
        self._ratio, self._parts = HitRatioChart(self.live), PartsChart(self.live)
        self._parts.display = False
        yield from (self._ratio, self._parts, SpendChart(self.live))

    def ask(self) -> None:
        self.live.sums.watch(self._choose, questions.parts_say_more)

    def _choose(self, parts_say_more: bool) -> None:
        self._ratio.display, self._parts.display = not parts_say_more, parts_say_more


class Overview(View):
    hints = (("enter", "why"), ("n", "next miss"), ("tab", "panel"))

    def compose(self) -> ComposeResult:
        live, self.main_table = self.live, RequestTable(self.live)
        yield Charts(live, "charts")
        yield Horizontal(WarmTable(live), ProblemTable(live), ServiceTable(live), id="lists")
        yield self.main_table
