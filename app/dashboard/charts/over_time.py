"""Hit ratio, spend and the misses of a problem, over the window."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.axes import count_labels, dollar_label, scale_for, time_ticks
from cachetop.app.dashboard.charts.chart import LAYERS, Chart
from cachetop.app.dashboard.charts.plot import AXIS_WIDTH, Ink, Layer, Plot, load_plotext
from cachetop.app.dashboard.colours import ACCENT, BAD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.questions import Timeline
from cachetop.app.dashboard.data.scope import Scope
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.explain.wording import span
from cachetop.history.reading.queries import Queries

_FEWEST_MISSES_SCALED = 4
_SMALLEST_SCALE = 0.002
"""In dollars. The labels of a smaller one would not fit."""


def _load(queries: Queries, scope: Scope) -> None:
    load_plotext()


def _loaded(_: None) -> None:
    pass


class TimeChart(Chart):
    """The base of the charts that have time across. Each new release is marked with a line and its name."""

    HEADING: ClassVar[str]
    LEGEND: ClassVar[Sequence[Layer]] = ()
    timeline: Timeline | None = None
    problem: ProblemKey | None = None
    _only: tuple[str, str] | None = None

    def ask(self) -> None:
        if not load_plotext.cache_info().currsize:
            # A question of its own, since a question that was slow is not asked again for a while.
            self.live.sums.once(_loaded, _load)
        # Side by side, two charts may differ by a cell, and should still have one step.
        most_buckets = self.screen.size.width // (1 if self.is_slim else 2) - AXIS_WIDTH - self.gutter.width
        self.live.sums.watch(self.show_timeline, questions.timeline, max(1, most_buckets), self.problem, self._only)

    def narrow(self, only: tuple[str, str] | None) -> None:
        """Charts only the requests that have this value of this label."""
        self._only = only
        self.ask_if_seen()

    def show_timeline(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._set_caption()
        self.redraw()

    def on_mount(self) -> None:
        self._set_caption()

    def _set_caption(self) -> None:
        step = f"  per {span(self.timeline.step).replace('.0', '')}" if self.timeline else ""
        only = Text.assemble("  ", cells.name(self._only[1], ACCENT)) if self._only else ""
        self.caption(Text.assemble((self.HEADING, "bold"), only, (step, MUTED)), self.legend(self.LEGEND))

    def plotted(self) -> Text:
        if self.timeline is None:
            return Text()
        if not any(bucket.requests for bucket in self.timeline.buckets):
            return self.remark("Nothing to chart in this window")
        return self.draw_timeline(self.timeline)

    def draw_timeline(self, timeline: Timeline) -> Text:
        raise NotImplementedError

    def finished(self, plot: Plot, timeline: Timeline, labels: dict[int, str], lowest_row: int = 0) -> Text:
        """The plot as text, with its releases and its axes."""
        marks: dict[int, str] = {}
        for ts, release in timeline.deploys:
            if timeline.start <= ts < timeline.end and release not in marks.values():
                # At the start of its step, or the misses that it caused would seem to come before it.
                step = (ts - timeline.start) // timeline.step
                marks[math.ceil(step * self.columns / len(timeline.buckets) - 0.5)] = release
        plot.mark(marks, lowest_row)
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), labels)

    def by_column(self, timeline: Timeline) -> Iterator[tuple[int, Totals]]:
        for column in range(self.columns):
            yield column, timeline.buckets[int((column + 0.5) * len(timeline.buckets) / self.columns)]


class HitRatioChart(TimeChart):
    HEADING = "Hit ratio"

    def draw_timeline(self, timeline: Timeline) -> Text:
        if all(bucket.hit_ratio is None for bucket in timeline.buckets):
            return self.remark("No cache counts were reported")
        plot = self.new_plot()
        for column, bucket in self.by_column(timeline):
            if (ratio := bucket.hit_ratio) is not None:
                plot.dotted_bar(column, 1, 1 + ratio * (self.rows - 1), cells.ratio_style(ratio))
        for at, bucket in enumerate(timeline.buckets):
            if bucket.misses:
                plot.put(int((at + 0.5) * self.columns / len(timeline.buckets)), 0, Ink("✗", BAD))
        labels = {0: "miss", self.rows // 2: "50%", 1: "0%", self.rows - 1: "100%"}
        return self.finished(plot, timeline, labels, lowest_row=1)


def _dollars(totals: Totals) -> tuple[float, ...]:
    return totals.usd_read, totals.usd_write, totals.usd_uncached, totals.usd_output


class SpendChart(TimeChart):
    HEADING, LEGEND = "Spend", LAYERS

    def draw_timeline(self, timeline: Timeline) -> Text:
        if not (largest := max(sum(_dollars(bucket)) for bucket in timeline.buckets)):
            return self.remark("Nothing here has a price")
        plot, scale = self.new_plot(), scale_for(max(largest, _SMALLEST_SCALE), self.rows)
        for column, bucket in self.by_column(timeline):
            plot.stack(column, [amount / scale.row for amount in _dollars(bucket)], LAYERS, textured=self.app.no_color)
        labels = {row: dollar_label(amount, scale) for row, amount in scale.marks.items()}
        return self.finished(plot, timeline, labels)


class ProblemChart(TimeChart):
    """Shows when a problem began, and whether it has stopped."""

    HEADING = "Misses of this problem"
    _MISSES = (Layer("misses", "bright_red", "█"),)

    def choose(self, problem: ProblemKey | None) -> None:
        self.problem = problem
        self.set_class(problem is not None, "-chosen")
        self.ask_if_seen()

    def draw_timeline(self, timeline: Timeline) -> Text:
        largest = max(_FEWEST_MISSES_SCALED, *(bucket.requests for bucket in timeline.buckets))
        plot, scale = self.new_plot(), scale_for(largest, self.rows)
        for column, bucket in self.by_column(timeline):
            plot.stack(column, [bucket.requests / scale.row], self._MISSES, textured=False)
        return self.finished(plot, timeline, count_labels(scale))
