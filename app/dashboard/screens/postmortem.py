"""The post-mortem of one request, with keys for its differences and for the misses round it."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.over_time import ProblemChart
from cachetop.app.dashboard.charts.turns import TurnChart
from cachetop.app.dashboard.chrome.bars import KeyBar
from cachetop.app.dashboard.colours import MUTED
from cachetop.app.dashboard.data import pages, questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.panel import border_title
from cachetop.app.dashboard.screens.sizes import SizedScreen
from cachetop.app.dashboard.tables.requests import outcome_cell
from cachetop.app.postmortem.markdown import postmortem_markdown
from cachetop.app.postmortem.view import PostmortemView
from cachetop.explain.postmortem.load import load_postmortem
from cachetop.explain.postmortem.model import Postmortem
from cachetop.explain.savings.predictions import Prediction
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall


def postmortem_of(
    queries: Queries, scope: Scope, record: JudgedCall | None, among: pages.Narrowing
) -> Postmortem | None:
    """The post-mortem of a request or, with no record, of the newest one in the list."""
    record = record or next(iter(queries.newest(among.within(scope), 1)), None)
    return load_postmortem(queries, record.id, scope.clock()) if record else None


def _of_next(
    queries: Queries, scope: Scope, start: JudgedCall, among: pages.Narrowing, older: bool
) -> Postmortem | None:
    record = pages.next_miss(queries, scope, among, start, older)
    return postmortem_of(queries, scope, record, among) if record else None


class PostmortemScreen(SizedScreen[JudgedCall]):
    """Shows one post-mortem at a time, and closes with the request that it showed last."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter,backspace", "close"),
        Binding("right,l,tab", "step(1)", priority=True),
        Binding("left,h,shift+tab", "step(-1)", priority=True),
        Binding("j", "scroll(1)"),
        Binding("k", "scroll(-1)"),
        Binding("x", "hex"),
        Binding("n", "next_miss(True)"),
        Binding("N", "next_miss(False)"),
        Binding("c,y", "copy(False)"),
        Binding("C,Y", "copy(True)"),
    ]

    def __init__(self, live: Live, post: Postmortem, among: pages.Narrowing) -> None:
        super().__init__()
        self._live, self.post, self._among = live, post, among
        self._body, self._keys = Static(), KeyBar(remark="simulated" if live.simulated else "")
        self._page = VerticalScroll(self._body)
        self._turns, self._misses = TurnChart(live), ProblemChart(live)
        self._step = 0
        self._as_hex = False
        self._prediction: Prediction | None = None

    def compose(self) -> ComposeResult:
        self._draw()
        yield from (self._page, Horizontal(self._turns, self._misses), self._keys)

    def on_mount(self) -> None:
        self.call_after_refresh(self._predict)

    def on_unmount(self) -> None:
        self._live.rows.forget(self._show)
        self._live.replays.forget(self._show_prediction)

    def _show(self, post: Postmortem | None) -> None:
        if post is None:
            self.notify("No further miss in this window.", timeout=2)
            return
        before, self.post, self._step = self.post, post, 0
        if before.record.problem != post.record.problem:
            self._predict()
        self._page.scroll_home(animate=False)
        self._draw()

    def _predict(self) -> None:
        self._prediction = None
        self._live.replays.forget(self._show_prediction)
        if problem := self.post.record.problem:
            self._live.replays.once(self._show_prediction, questions.prediction, problem)

    def _show_prediction(self, prediction: Prediction | None) -> None:
        self._prediction = prediction
        self._draw()

    def _draw(self) -> None:
        post, record = self.post.with_prediction(self._prediction), self.post.record
        title = Text.assemble(
            ("Post-mortem  ", "bold"), outcome_cell(record), "  ", cells.name(record.service or record.model),
            (f"  {cells.moment(record.ts, self._live.clock())}", MUTED),
        )  # fmt: skip
        self._page.border_title = border_title(self, title)
        self._body.update(PostmortemView(post, step=self._step, hex_view=self._as_hex))
        self._turns.display = record.session is not None
        self._turns.choose(record.session, record)
        self._misses.choose(record.problem)
        quotes_bytes = any(step.now.start is not None for step in post.steps)
        self._keys.hints = (
            *([("right", "difference")] if len(post.steps) > 1 else []),
            *([("x", "text" if self._as_hex else "hex")] if quotes_bytes else []),
            ("n", "older miss"), ("N", "newer"), ("c", "copy"), ("C", "copy redacted"),
            ("question_mark", "help"), ("escape", "back"),
        )  # fmt: skip
        self._keys.redraw()

    def action_close(self) -> None:
        self.dismiss(self.post.record)

    def action_step(self, step: int) -> None:
        self._step = (self._step + step) % max(1, len(self.post.steps))
        self._draw()

    def action_scroll(self, lines: int) -> None:
        self._page.scroll_relative(y=lines, animate=False)

    def action_hex(self) -> None:
        self._as_hex = not self._as_hex
        self._draw()

    def action_next_miss(self, older: bool) -> None:
        self._live.rows.once(self._show, _of_next, self.post.record, self._among, older)

    def action_copy(self, redact: bool) -> None:
        self.app.copy_to_clipboard(postmortem_markdown(self.post.with_prediction(self._prediction), redact=redact))
        self.notify(f"As Markdown, with {'no' if redact else 'its'} prompt text.", title="Copied", timeout=2)
