"""The report as text for a terminal."""

import time
from collections.abc import Iterator, Sequence

from cachetop.app.output.lines import style, unstyled
from cachetop.app.report_content import FIGURES, FOOTNOTE, Report, diagnosed, group_rows, headline_figures, wasted_text
from cachetop.app.text.problems import when_seen, whereabouts_text
from cachetop.app.text.tables import screen_width, table_lines, wrapped
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.causes import contrast_text
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter

GETTING_DATA_IN = (
    ("cachetop demo", "see it on simulated traffic"),
    ("cachetop run -- python app.py", "record any program, prompt bytes included"),
    ("cachetop PATH", "read a log file or folder, or - for a pipe"),
    ("cachetop doctor", "see where it looked"),
)
_PROBLEMS_SHOWN = 10
_NARROWEST_TEXT = 24
_COLOURS = {"good": "green", "bad": "red"}


def report_lines(report: Report) -> list[str]:
    """With colours, for `show`."""
    if report.totals.requests:
        return list(_lines(report))
    if report.queries.totals(Filter()).requests:
        return ["No request matches these filters."]
    if report.notes:
        return ["No request could be counted.", *_notes(report, screen_width())]
    ways = (f"  {style(f'{command:<32}', bold=True)}{purpose}" for command, purpose in GETTING_DATA_IN)
    return ["No requests yet. To get some in:", *ways]


def _notes(report: Report, width: int | None) -> Iterator[str]:
    for warning in report.notes:
        yield from (style(line, fg="yellow") for line in wrapped(f"! {warning}", width))


def _lines(report: Report) -> Iterator[str]:
    width = screen_width()
    rows = list(group_rows(report, report.groups))
    yield from (*_headline(report.totals, width), "")
    yield from table_lines(
        rows,
        names=len(rows[0]) - len(FIGURES),
        width=width,
        optional=("Uncached", "Output", "Write", "Read"),
        last_colour="red",
    )
    yield ""
    yield from _problems(report, width)
    yield from _notes(report, width)
    hint = "`cachetop why` explains the costliest miss, and `cachetop whatif` prices the fixes."
    for note in (hint, FOOTNOTE) if report.totals.misses else (FOOTNOTE,):
        yield from (style(line, dim=True) for line in wrapped(note, width))


def _headline(totals: Totals, width: int | None) -> Sequence[str]:
    spend, ratio, saved, wasted = (
        f"{style(figure.name, dim=True)} {style(figure.value, fg=_COLOURS.get(figure.tone), bold=True)}"
        for figure in headline_figures(totals)
    )
    halves = f"{ratio}   {spend}", f"{saved}   {wasted} in {plural(totals.misses, 'miss')}"
    line = "   ".join(halves)
    return halves if width and len(unstyled(line)) > width else [line]


def _problems(report: Report, width: int | None) -> Iterator[str]:
    shown = diagnosed(report, _PROBLEMS_SHOWN)
    if not shown:
        return
    yield style("Problems", bold=True)
    costs = [(wasted_text(problem.totals), f"{problem.totals.requests:,}x") for problem, _ in shown]
    sizes = [max(map(len, column)) for column in zip(*costs, strict=True)]
    indent = " " * (sum(sizes) + 3)
    room = width and max(_NARROWEST_TEXT, width - len(indent))
    for (problem, diagnosis), (wasted, times) in zip(shown, costs, strict=True):
        yield (
            f" {style(wasted.rjust(sizes[0]), fg='red')} {times.rjust(sizes[1])} "
            + style(diagnosis.label, bold=True)
            + (style(f"  {problem.key.service}", fg="cyan") if problem.key.service else "")
        )
        yield from (indent + style(line, dim=True) for line in wrapped(when_seen(problem, time.time()), room))
        for detail in filter(None, (whereabouts_text(problem), contrast_text(problem), f"Fix: {diagnosis.fix}")):
            yield from (indent + line for line in wrapped(detail, room))
        yield ""
    if len(report.problems) > _PROBLEMS_SHOWN:
        yield from (f"{indent}and {len(report.problems) - _PROBLEMS_SHOWN:,} smaller; --json lists them all", "")
