"""Each problem with its fix and what the fix would save, and every warning."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.over_time import ProblemChart
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.panel import Panel, border_title
from cachetop.app.dashboard.tables.predictions import PredictedProblemTable, Replayed
from cachetop.app.dashboard.views.view import View
from cachetop.app.report_content import wasted_text
from cachetop.app.text.problems import monthly_text, when_seen, whereabouts_phrases, whose_text
from cachetop.domain.problems.problem import Problem
from cachetop.explain.advice.causes import is_a_place, problem_label
from cachetop.explain.advice.unexplained import observations
from cachetop.explain.wording import capitalised, plural, printable


class ProblemDetail(Panel):
    """What the problem under the cursor costs, where it occurs and how to fix it."""

    _problem: Problem | None = None
    _answer: questions.Advice | None = None
    _replayed: Replayed | None = None

    def choose(self, problem: Problem | None, replayed: Replayed | None) -> None:
        """Shows this problem, with the replay of its fix once there is one."""
        if (problem, replayed) == (self._problem, self._replayed):
            return
        self._problem, self._replayed = problem, replayed
        self.ask()
        self.refresh(layout=True)

    def ask(self) -> None:
        if problem := self._problem:
            self.live.rows.watch(self.show_advice, questions.advice, problem)

    def show_advice(self, answer: questions.Advice) -> None:
        self._answer = answer
        self.refresh(layout=True)

    def _advice(self) -> Iterator[tuple[Text, Text]]:
        prediction = self._replayed.prediction if self._replayed else None
        if self._answer:
            yield Text("Fix", GOOD), cells.sentence(self._answer.diagnosis.with_prediction(prediction).fix)
        if self._replayed is None:
            yield Text(), Text("replaying the traffic…", MUTED)
        elif prediction and not prediction.leave_it:
            yield Text(), _sentence(prediction.phrase, GOOD)

    def render(self) -> RenderableType:
        grid = Grid.grid(padding=(0, 1 if self.is_slim else 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        if problem := self._problem:
            fix = list(self._advice())
            facts = [(Text(name, MUTED), words) for name, words in _facts(problem, self.live.clock())]
            facts.append((Text("Read", MUTED), _sentence(self._answer.read_stop if self._answer else "")))
            # Where it has to scroll, the fix comes first.
            is_low = self.screen.has_class("-tiny") or self.screen.has_class("-short")
            for name, words in [*fix, *facts] if is_low else [*facts, *fix]:
                if words:
                    grid.add_row(name, words)
        return grid


def _facts(problem: Problem, now: float) -> Iterator[tuple[str, Text]]:
    totals = problem.totals
    tokens = f" for {totals.lost:,} tokens" if totals.lost else ""
    path = f", at {printable(problem.path)}" if problem.path and is_a_place(problem.key.cause, problem.path) else ""
    monthly = f"; {phrase}" if (phrase := monthly_text(problem)) else ""
    yield "Cost", Text.assemble((wasted_text(totals), BAD), tokens + path + monthly)
    yield "Seen", Text(f"{plural(totals.requests, 'time')} {when_seen(problem, now)}")
    yield "Whose", _sentence(whose_text(problem) or "") if problem.whose != "unknown" else Text()
    yield "Where", _sentence("; ".join(whereabouts_phrases(problem)), WARNING)
    yield "When", _sentence("; ".join(observations(problem)))


def _sentence(phrase: str, style: str = "") -> Text:
    return Text(printable(capitalised(phrase)), style)


class Problems(View):
    main_table: PredictedProblemTable
    hints = (("enter", "latest miss"), ("tab", "panel"))
    _title = Content()
    _warnings: Sequence[str] = ()

    def compose(self) -> ComposeResult:
        self.main_table = PredictedProblemTable(self.live)
        self._detail = VerticalScroll(ProblemDetail(self.live), id="detail")
        self._warning_list = VerticalScroll(Static(), id="warnings")
        self._detail.display = False
        yield from (self.main_table, self._detail, ProblemChart(self.live), self._warning_list)

    def on_highlighted(self) -> None:
        problem = self.main_table.current
        self._detail.display = problem is not None
        if problem and (title := self._title_of(problem)) != self._title:
            self._title = self._detail.border_title = title
            self._detail.scroll_home(animate=False)
        self.query_one(ProblemDetail).choose(problem, self.main_table.replayed(problem) if problem else None)
        self.query_one(ProblemChart).choose(problem.key if problem else None)

    def _title_of(self, problem: Problem) -> Content:
        service = Text.assemble("  ", cells.name(problem.key.service, MUTED)) if problem.key.service else ""
        return border_title(self, Text.assemble((printable(problem_label(problem)), "bold"), service))

    def list_warnings(self, warnings: Sequence[str]) -> bool:
        """Shows every warning in full, below the problems."""
        if warnings != self._warnings:
            self._warnings, grid = warnings, Grid.grid(padding=(0, 1))
            for warning in warnings:
                grid.add_row(Text("▲", WARNING), cells.sentence(warning))
            self.query_one(Static).update(grid)
            self._warning_list.border_title = border_title(self, Text("Warnings"))
            self._warning_list.set_class(bool(warnings), "-any")
        return True
