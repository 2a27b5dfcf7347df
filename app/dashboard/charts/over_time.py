"""Hit ratio, spend and the misses of a problem, over the window."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, TypeVar

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.axes import Scale, count_labels, dollar_label, scale_for, time_ticks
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

Step = TypeVar("Step")
_FEWEST_MISSES_SCALED = 4
_ROOM_FOR_FIVE_NAMES = 112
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
    extent = ""
    """Says so where it charts only some of the window."""
    _only: tuple[str, str] | None = None

    def ask(self) -> None:
        if not load_plotext.cache_info().currsize:
            # A question of its own, since a question that was slow is not asked again for a while.
            self.live.sums.once(_loaded, _load)
        # Side by side, two charts may differ by a cell, and should still have one step.
        most_buckets = self.screen.size.width // (1 if self.is_slim else 2) - AXIS_WIDTH - self.gutter.width
        self.ask_for_steps(max(1, most_buckets))

    def ask_for_steps(self, most: int) -> None:
        self.live.sums.watch(self.show_timeline, questions.timeline, most, self.problem, self._only)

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

    def on_resize(self) -> None:
        self._set_caption()

    @property
    def heading(self) -> str:
        return self.HEADING

    def _set_caption(self) -> None:
        step = f"  per {span(self.timeline.step).replace('.0', '')}{self.extent}" if self.timeline else ""
        only = Text.assemble("  ", cells.name(self._only[1], ACCENT)) if self._only else ""
        self.caption(Text.assemble((self.heading, "bold"), only, (step, MUTED)), self.legend(self.LEGEND))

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

    def by_column(self, steps: Sequence[Step]) -> Iterator[tuple[int, Step]]:
        for column in range(self.columns):
            yield column, steps[int((column + 0.5) * len(steps) / self.columns)]

    def stacked_dollars(self, timeline: Timeline, steps: Sequence[Sequence[float]]) -> Text:
        if not (largest := max(map(sum, steps))):
            return self.remark("Nothing here has a price")
        scale = scale_for(max(largest, _SMALLEST_SCALE), self.rows)
        labels = {row: dollar_label(amount, scale) for row, amount in scale.marks.items()}
        return self.finished(self.stacked(steps, scale), timeline, labels)

    def stacked(self, steps: Sequence[Sequence[float]], scale: Scale) -> Plot:
        """Each step's amounts, in the layers of the legend."""
        plot = self.new_plot()
        for column, amounts in self.by_column(steps):
            heights = [amount / scale.row for amount in amounts]
            plot.stack(column, heights, self.LEGEND[: len(heights)], textured=self.app.no_color)
        return plot


class HitRatioChart(TimeChart):
    HEADING = "Hit ratio"

    def draw_timeline(self, timeline: Timeline) -> Text:
        if all(bucket.hit_ratio is None for bucket in timeline.buckets):
            return self.remark("No cache counts were reported")
        plot = self.new_plot()
        for column, bucket in self.by_column(timeline.buckets):
            if (ratio := bucket.hit_ratio) is not None:
                plot.dotted_bar(column, 1, 1 + ratio * (self.rows - 1), cells.ratio_style(ratio))
        for at, bucket in enumerate(timeline.buckets):
            if bucket.misses:
                plot.put(int((at + 0.5) * self.columns / len(timeline.buckets)), 0, Ink("✗", BAD))
        labels = {0: "miss", self.rows // 2: "50%", 1: "0%", self.rows - 1: "100%"}
        return self.finished(plot, timeline, labels, lowest_row=1)


def _dollars(totals: Totals) -> tuple[float, ...]:
    return totals.usd_read, totals.usd_write, totals.usd_uncached, totals.usd_output


def _has_only_tokens(timeline: Timeline) -> bool:
    return any(each.prompt for each in timeline.buckets) and not any(each.priced for each in timeline.buckets)


class SpendChart(TimeChart):
    """Where nothing has a price, as on a server of one's own, it has the tokens."""

    HEADING, LEGEND = "Spend", LAYERS

    @property
    def heading(self) -> str:
        return "Tokens" if self.timeline and _has_only_tokens(self.timeline) else self.HEADING

    def draw_timeline(self, timeline: Timeline) -> Text:
        if not _has_only_tokens(timeline):
            return self.stacked_dollars(timeline, list(map(_dollars, timeline.buckets)))
        steps = [(each.read, each.write, each.uncached, each.output) for each in timeline.buckets]
        scale = scale_for(max(map(sum, steps)), self.rows)
        return self.finished(self.stacked(steps, scale), timeline, count_labels(scale))


class PartsChart(TimeChart):
    """For coding agents, whose money goes on reading the same context again."""

    HEADING = "Spend by part"
    LEGEND = (
        Layer("results", "bright_green", "█"),
        Layer("start", "bright_blue", "▒"),
        Layer("replies", "bright_magenta", "░"),
        Layer("subagents", "bright_yellow", "╱"),
        Layer("rest", MUTED, "╳"),
    )
    _dollars: Sequence[Sequence[float]] = ()

    def legend(self, layers: Sequence[Layer]) -> Text:
        """In half of a narrow terminal, there is room for four short names."""
        if self.screen.size.width >= _ROOM_FOR_FIVE_NAMES:
            return super().legend(layers)
        short = zip(layers, ("tools", "start", "replies", "agents"), strict=False)
        return super().legend([layer._replace(name=name) for layer, name in short])

    def ask_for_steps(self, most: int) -> None:
        self.live.groups.watch(self.show_parts, questions.parts_over_time, most)

    def show_parts(self, parts: questions.PartsTimeline) -> None:
        self._dollars, self.extent = parts.dollars, ", latest sessions" if parts.is_cut else ""
        self.show_timeline(parts.timeline)

    def draw_timeline(self, timeline: Timeline) -> Text:
        return self.stacked_dollars(timeline, self._dollars)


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
        for column, bucket in self.by_column(timeline.buckets):
            plot.stack(column, [bucket.requests / scale.row], self._MISSES, textured=False)
        return self.finished(plot, timeline, count_labels(scale))
