"""Hit ratio, spend and the misses of a problem, over the window."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.axes import count_labels, dollar_label, scale_for, time_ticks
from cachetop.app.dashboard.charts.chart import LAYERS, Chart
from cachetop.app.dashboard.charts.plot import AXIS_WIDTH, Ink, Layer, load_plotext
from cachetop.app.dashboard.colours import BAD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.questions import Timeline
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.wording import span
from cachetop.store.queries import Queries
from cachetop.store.results import ProblemKey, Totals

_FEWEST_MISSES_SCALED = 4
_SMALLEST_SCALE = 0.002
"""In dollars. The labels of a smaller one would not fit."""


def _timeline(queries: Queries, scope: Scope, most_buckets: int, problem: ProblemKey | None) -> Timeline:
    load_plotext()
    return questions.timeline(queries, scope, most_buckets, problem)


class TimeChart(Chart):
    timeline: Timeline | None = None
    problem: ProblemKey | None = None

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_timeline,)

    @property
    def most_buckets(self) -> int:
        # Side by side, two charts may differ by a cell, and should still have one step.
        return self.screen.size.width // 2 - AXIS_WIDTH - self.gutter.width

    def ask(self) -> None:
        self.live.sums.watch(self.show_timeline, _timeline, max(1, self.most_buckets), self.problem)

    def show_timeline(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.caption(*self.captions())
        self.redraw()

    def on_mount(self) -> None:
        self.caption(*self.captions())

    def captions(self) -> tuple[Text, Text]:
        raise NotImplementedError

    def has_answer(self) -> bool:
        return self.timeline is not None

    def plotted(self) -> Text:
        if not self.timeline or not any(bucket.requests for bucket in self.timeline.buckets):
            return self.remark("Nothing to chart in this window")
        return self.draw_timeline(self.timeline)

    def draw_timeline(self, timeline: Timeline) -> Text:
        raise NotImplementedError

    def titled(self, name: str) -> Text:
        step = f"  per {span(self.timeline.step).replace('.0', '')}" if self.timeline else ""
        return Text.assemble((name, "bold"), (step, MUTED))

    def by_column(self, timeline: Timeline) -> Iterator[tuple[int, Totals]]:
        for column in range(self.columns):
            yield column, timeline.buckets[int((column + 0.5) * len(timeline.buckets) / self.columns)]


class HitRatioChart(TimeChart):
    def captions(self) -> tuple[Text, Text]:
        return self.titled("Hit ratio"), Text()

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
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), labels)


def _dollars(totals: Totals) -> tuple[float, ...]:
    return totals.usd_read, totals.usd_write, totals.usd_uncached, totals.usd_output


class SpendChart(TimeChart):
    def captions(self) -> tuple[Text, Text]:
        return self.titled("Spend"), self.legend(LAYERS)

    def draw_timeline(self, timeline: Timeline) -> Text:
        if not (largest := max(sum(_dollars(bucket)) for bucket in timeline.buckets)):
            return self.remark("Nothing here has a price")
        plot, scale = self.new_plot(), scale_for(max(largest, _SMALLEST_SCALE), self.rows)
        for column, bucket in self.by_column(timeline):
            plot.stack(column, [amount / scale.row for amount in _dollars(bucket)], LAYERS, textured=self.app.no_color)
        labels = {row: dollar_label(amount, scale) for row, amount in scale.marks.items()}
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), labels)


class ProblemChart(TimeChart):
    """Shows when a problem began, and whether it has stopped."""

    _MISSES = (Layer("misses", "bright_red", "█"),)

    def choose(self, problem: ProblemKey | None) -> None:
        self.problem = problem
        self.set_class(problem is not None, "-chosen")
        if self.is_seen:
            self.ask()

    def captions(self) -> tuple[Text, Text]:
        return self.titled("Misses of this problem"), Text()

    def draw_timeline(self, timeline: Timeline) -> Text:
        largest = max(_FEWEST_MISSES_SCALED, *(bucket.requests for bucket in timeline.buckets))
        plot, scale = self.new_plot(), scale_for(largest, self.rows)
        for column, bucket in self.by_column(timeline):
            plot.stack(column, [bucket.requests / scale.row], self._MISSES, textured=False)
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), count_labels(scale))
