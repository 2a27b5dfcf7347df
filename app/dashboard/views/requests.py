"""The view that gives the whole screen to the list of requests."""

from textual.app import ComposeResult

from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.views.view import View


class Requests(View):
    def compose(self) -> ComposeResult:
        self.main_table = RequestTable(self.live)
        yield self.main_table
