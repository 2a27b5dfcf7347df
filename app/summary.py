"""The report as text for a terminal."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from cachetop.app.plain_text import print_styled, screen_width, table_lines, wrapped
from cachetop.app.problem_text import when_seen, whereabouts_text
from cachetop.app.report_content import FIGURES, FOOTNOTE, Report, diagnosed, gather_report, group_rows, wasted_text
from cachetop.app.traffic import Traffic
from cachetop.domain.totals import Totals
from cachetop.explain.causes import contrast_text
from cachetop.explain.wording import dollars, percent, plural, printable
from cachetop.history.filters import Filter
from cachetop.history.queries import Queries

if TYPE_CHECKING:
    from rich.console import Console

GETTING_DATA_IN = (
    ("cachetop demo", "see it on simulated traffic"),
    ("cachetop run -- python app.py", "record any program, prompt bytes included"),
    ("cachetop PATH", "read a log file or folder, or - for a pipe"),
    ("cachetop doctor", "see where it looked"),
)
_PROBLEMS_SHOWN = 10
_PIPE_WIDTH = 120
_NARROWEST_TEXT = 24


def terminal() -> "Console":
    """A console for standard output that takes no logged text for markup."""
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    return console


def print_report(traffic: Traffic, by: str = "day") -> None:
    """Prints what `cachetop report` would."""
    print_styled(report_text(traffic.queries, gather_report(traffic, by)))


def report_text(queries: Queries, report: Report) -> str:
    """With colour codes, for `print_styled`."""
    if report.totals.requests:
        return "\n".join(_lines(queries, report))
    if queries.totals(Filter()).requests:
        return "No request matches these filters."
    if report.notes:
        return "\n".join(["No request could be counted.", *_notes(report, screen_width())])
    ways = (f"  {click.style(f'{command:<32}', bold=True)}{purpose}" for command, purpose in GETTING_DATA_IN)
    return "\n".join(["No requests yet. To get some in:", *ways])


def _notes(report: Report, width: int | None) -> Iterator[str]:
    for warning in report.notes:
        yield from (click.style(line, fg="yellow") for line in wrapped(f"! {warning}", width))


def _lines(queries: Queries, report: Report) -> Iterator[str]:
    width = screen_width()
    rows = list(group_rows(report, report.groups))
    yield from (_headline(report.totals, width), "")
    yield from table_lines(
        rows,
        names=len(rows[0]) - len(FIGURES),
        width=width,
        optional=("Uncached", "Output", "Write", "Read"),
        last_colour="red",
    )
    yield ""
    yield from _problems(queries, report, width)
    yield from _notes(report, width)
    hint = "`cachetop why` explains the costliest miss, and `cachetop whatif` prices the fixes."
    for note in (hint, FOOTNOTE) if report.totals.misses else (FOOTNOTE,):
        yield from (click.style(line, dim=True) for line in wrapped(note, width))


def _headline(totals: Totals, width: int | None) -> str:
    figures = (
        ("Hit ratio", percent(totals.hit_ratio), None),
        ("Spend", dollars(totals.spend), None),
        ("Saved", dollars(totals.saved), "green" if totals.usd_saved >= 0 else "red"),
        ("Wasted", wasted_text(totals), "red" if totals.misses else None),
    )
    ratio, spend, saved, wasted = (
        f"{click.style(name, dim=True)} {click.style(text, fg=colour, bold=True)}" for name, text, colour in figures
    )
    halves = f"{ratio}   {spend}", f"{saved}   {wasted} in {plural(totals.misses, 'miss')}"
    line = "   ".join(halves)
    return "\n".join(halves) if width and len(click.unstyle(line)) > width else line


def _problems(queries: Queries, report: Report, width: int | None) -> Iterator[str]:
    shown = diagnosed(queries, report, _PROBLEMS_SHOWN)
    if not shown:
        return
    yield click.style("Problems", bold=True)
    costs = [(wasted_text(problem.totals), f"{problem.totals.requests:,}x") for problem, _ in shown]
    sizes = [max(map(len, column)) for column in zip(*costs, strict=True)]
    indent = " " * (sum(sizes) + 3)
    room = width and max(_NARROWEST_TEXT, width - len(indent))
    for (problem, diagnosis), (wasted, times) in zip(shown, costs, strict=True):
        yield (
            f" {click.style(wasted.rjust(sizes[0]), fg='red')} {times.rjust(sizes[1])} "
            + click.style(printable(diagnosis.label), bold=True)
            + (click.style(f"  {printable(problem.key.service)}", fg="cyan") if problem.key.service else "")
        )
        yield from (indent + click.style(line, dim=True) for line in wrapped(when_seen(problem, time.time()), room))
        for detail in filter(None, (whereabouts_text(problem), contrast_text(problem), f"Fix: {diagnosis.fix}")):
            yield from (indent + line for line in wrapped(detail, room))
        yield ""
    if len(report.problems) > _PROBLEMS_SHOWN:
        yield from (f"{indent}and {len(report.problems) - _PROBLEMS_SHOWN:,} smaller; --json lists them all", "")
