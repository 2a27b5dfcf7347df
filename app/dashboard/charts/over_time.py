"""Hit ratio and spend over the window."""

from collections.abc import Callable
from typing import Any

from rich.text import Text

from cachetop.app.dashboard.charts.axes import dollar_label, round_top, time_ticks
from cachetop.app.dashboard.charts.chart import LAYERS, Chart
from cachetop.app.dashboard.charts.plot import Ink, load_plotext
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.questions import Timeline
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.themes import BAD, GOOD, MUTED
from cachetop.app.wording import span
from cachetop.store.queries import Queries
from cachetop.store.results import Totals

_LONGEST_GAP_JOINED = 3
"""In buckets. Across a longer silence there is no line."""


def _timeline(queries: Queries, scope: Scope, most_buckets: int) -> Timeline:
    load_plotext()
    return questions.timeline(queries, scope, most_buckets)


class TimeChart(Chart):
    timeline: Timeline | None = None

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_timeline,)

    def ask(self) -> None:
        # Side by side, the two may differ by a cell, and should still have one step.
        self.live.sums.watch(self.show_timeline, _timeline, max(1, self.screen.size.width // 2 - 12))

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

    def draw(self) -> Text:
        if not self.timeline or not any(bucket.requests for bucket in self.timeline.buckets):
            return self.remark("No request with a time in this window")
        return self.draw_timeline(self.timeline)

    def draw_timeline(self, timeline: Timeline) -> Text:
        raise NotImplementedError


class HitRatioChart(TimeChart):
    def captions(self) -> tuple[Text, Text]:
        return Text("Hit ratio", "bold"), Text.assemble(("✗", BAD), (" misses", MUTED))

    def draw_timeline(self, timeline: Timeline) -> Text:
        plot, width = self.new_plot(), self.columns / len(timeline.buckets)
        ratios = [(at, each.hit_ratio) for at, each in enumerate(timeline.buckets) if each.hit_ratio is not None]
        if not ratios:
            return self.remark("No cache counts were reported")
        runs: list[list[tuple[float, float]]] = []
        for index, (at, ratio) in enumerate(ratios):
            if not index or at - ratios[index - 1][0] > _LONGEST_GAP_JOINED + 1:
                runs.append([((at + 0.1) * width, ratio * self.rows)])
            runs[-1].append(((at + 0.5) * width, ratio * self.rows))
        for run in runs:
            plot.line([*run, (run[-1][0] + 0.4 * width, run[-1][1])], GOOD)
        for at, bucket in enumerate(timeline.buckets):
            if bucket.misses:
                plot.put(int((at + 0.5) * width), 0, Ink("✗", BAD))
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), self.row_labels("0%", "50%", "100%"))


def _dollars(totals: Totals) -> tuple[float, ...]:
    return totals.usd_read, totals.usd_write, totals.usd_uncached, totals.usd_output


class SpendChart(TimeChart):
    def captions(self) -> tuple[Text, Text]:
        step = f"  per {span(self.timeline.step).replace('.0', '')}" if self.timeline else ""
        return Text.assemble(("Spend", "bold"), (step, MUTED)), self.legend(LAYERS)

    def draw_timeline(self, timeline: Timeline) -> Text:
        if not (largest := max(sum(_dollars(bucket)) for bucket in timeline.buckets)):
            return self.remark("Nothing here has a price")
        plot, top = self.new_plot(), round_top(largest)
        for column in range(self.columns):
            bucket = timeline.buckets[column * len(timeline.buckets) // self.columns]
            heights = [amount / top * self.rows for amount in _dollars(bucket)]
            plot.stack(column, heights, LAYERS, textured=self.app.no_color)
        labels = self.row_labels(*(dollar_label(amount, top) for amount in (0, top / 2, top)))
        return plot.text(time_ticks(timeline.start, timeline.end, self.columns), labels)
