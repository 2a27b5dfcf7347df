"""Each problem with its fix and what the fix would save, and every warning."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from cachetop.app.advice import problem_label
from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.over_time import ProblemChart
from cachetop.app.dashboard.chrome.bars import Hint
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.tables.predictions import PredictedProblemTable
from cachetop.app.dashboard.views.view import View
from cachetop.app.summary import wasted_text, when_seen
from cachetop.app.wording import plural, printable
from cachetop.store.results import Problem


class ProblemDetail(Panel):
    _problem: Problem | None = None
    _fix = ""
    _prediction = Text()

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_fix,)

    def choose(self, problem: Problem | None, prediction: Text) -> None:
        if (problem, prediction) == (self._problem, self._prediction):
            return
        self._problem, self._prediction, self.display = problem, prediction, problem is not None
        self.ask()
        self.refresh(layout=True)

    def ask(self) -> None:
        if problem := self._problem:
            self.live.rows.watch(self.show_fix, questions.fix, problem)
            service = cells.name(problem.key.service, MUTED) if problem.key.service else ""
            self.caption(Text.assemble((printable(problem_label(problem)), "bold"), "  ", service), Text())

    def show_fix(self, fix: str) -> None:
        self._fix = fix
        self.refresh(layout=True)

    def render(self) -> RenderableType:
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        if problem := self._problem:
            totals = problem.totals
            cost = f" for {totals.lost:,} tokens" if totals.lost else ""
            where = f", at {printable(problem.path)}" if problem.path else ""
            grid.add_row(Text("Cost", MUTED), Text.assemble((wasted_text(totals), BAD), cost + where))
            grid.add_row(
                Text("Seen", MUTED), Text(f"{plural(totals.requests, 'time')} {when_seen(problem, self.live.clock())}")
            )
            grid.add_row(Text("Fix", GOOD), cells.sentence(self._fix))
            grid.add_row("", self._prediction)
        return grid


class Problems(View):
    TITLE = "Problems"
    _warnings: Sequence[str] = ()

    def compose(self) -> ComposeResult:
        yield PredictedProblemTable(self.live)
        yield ProblemDetail(self.live)
        yield ProblemChart(self.live)
        yield VerticalScroll(Static(), id="warnings")

    def on_mount(self) -> None:
        self.query_one(ProblemDetail).display = False
        self.query_one(VerticalScroll).border_title = "Warnings"

    @property
    def main_table(self) -> PredictedProblemTable:
        return self.query_one(PredictedProblemTable)

    @property
    def hints(self) -> list[Hint]:
        return [Hint("enter", "latest miss", "⏎")]

    def on_highlighted(self) -> None:
        table = self.main_table
        problem = table.current
        self.query_one(ProblemDetail).choose(problem, table.prediction_of(problem) if problem else Text())
        self.query_one(ProblemChart).choose(problem.key if problem else None)

    def list_warnings(self, warnings: Sequence[str]) -> None:
        if warnings == self._warnings:
            return
        self._warnings, grid = warnings, Grid.grid(padding=(0, 1))
        for warning in warnings:
            grid.add_row(Text("▲", WARNING), cells.sentence(warning))
        self.query_one(Static).update(grid)
        self.query_one(VerticalScroll).set_class(bool(warnings), "-any")
