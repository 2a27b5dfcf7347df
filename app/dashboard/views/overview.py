"""The first view: charts, warm prefixes, problems and the feed of requests."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from cachetop.app.dashboard.charts.over_time import HitRatioChart, SpendChart
from cachetop.app.dashboard.tables.labels import ServiceTable
from cachetop.app.dashboard.tables.problems import ProblemTable
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.tables.warm import WarmTable
from cachetop.app.dashboard.views.view import View


class Overview(View):
    hints = (("enter", "why"), ("n", "next miss"), ("tab", "panel"))

    def compose(self) -> ComposeResult:
        live, self.main_table = self.live, RequestTable(self.live)
        yield Horizontal(HitRatioChart(live), SpendChart(live), id="charts")
        yield Horizontal(WarmTable(live), ProblemTable(live), ServiceTable(live), id="lists")
        yield self.main_table
