"""The report as text for a terminal."""

import time
from collections.abc import Iterator, Sequence

from cachetop.app.output.lines import style, unstyled
from cachetop.app.report_content import (
    FOOTNOTE,
    SHARE_NAMES,
    Report,
    diagnosed,
    group_rows,
    headline_figures,
    limit_sentences,
    misses_text,
    name_columns,
    planned,
    share_text,
    wasted_text,
)
from cachetop.app.text.plans import HOW_TO_APPLY, plan_lines
from cachetop.app.text.problems import services_text, when_seen, whereabouts_text, whose_text
from cachetop.app.text.tables import indented, screen_width, table_lines, wrapped
from cachetop.domain.problems.problem import Problem
from cachetop.domain.problems.shares import Share, problems_by_share, waste_by_share
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.advice.unexplained import observations
from cachetop.explain.wording import capitalised, days_between
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.periods import PERIODS

GETTING_DATA_IN = (
    ("cachetop demo", "see it on simulated traffic"),
    ("cachetop run -- python app.py", "record any program, prompt bytes included"),
    ("cachetop PATH", "read a log file or folder, or - for a pipe"),
    ("cachetop doctor", "see where it looked"),
)
_PROBLEMS_SHOWN = 10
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
    yield from _headline(report.totals, width)
    if report.by not in PERIODS and (days := days_between(report.totals.first_seen, report.totals.last_seen)):
        yield style(days, dim=True)
    yield ""
    yield from table_lines(
        rows,
        names=name_columns(rows[0]),
        width=width,
        optional=("Uncached", "Output", "Write", "Read"),
        last_colour="red",
    )
    yield ""
    yield from _agents(report, width)
    yield from plan_lines(plans := planned(report), width)
    yield from _problems(report, width)
    yield from _notes(report, width)
    hint = "`cachetop why` explains the costliest miss, and `cachetop whatif` prices the fixes."
    hints = [hint] if report.totals.misses else []
    if report.spending:
        from cachetop.app.text.spending import WHAT_NEXT

        hints = [*["`cachetop why` explains the costliest miss."] * len(hints), WHAT_NEXT]
    for note in (*hints, *([HOW_TO_APPLY] if any(plan.saved for plan in plans) else ()), FOOTNOTE):
        yield from (style(line, dim=True) for line in wrapped(note, width))


def _agents(report: Report, width: int | None) -> Iterator[str]:
    for standing, rise in limit_sentences(report):
        yield from (style(line, bold=True) for line in wrapped(standing, width))
        yield from (f" {line}" for line in wrapped(rise, width and width - 1) if line)
    yield from [""] * bool(report.limits)
    if found := report.spending:
        from cachetop.app.text.spending import BRIEF, HEADING, extent, outline, outline_lines

        yield style(HEADING, bold=True) + style(f"  {extent(found)} of coding agents", dim=True)
        yield from (*outline_lines(outline(found, BRIEF), width), "")


def _headline(totals: Totals, width: int | None) -> Sequence[str]:
    spend, ratio, saved, wasted = (
        f"{style(figure.name, dim=True)} {style(figure.value, fg=_COLOURS.get(figure.tone), bold=True)}"
        for figure in headline_figures(totals)
    )
    halves = f"{ratio}   {spend}", f"{saved}   {wasted} {misses_text(totals)}"
    line = "   ".join(halves)
    return halves if width and len(unstyled(line)) > width else [line]


def _problems(report: Report, width: int | None) -> Iterator[str]:
    """Each share of the waste under its own heading, which gives its sum."""
    waste = waste_by_share(report.problems)
    for share, problems in problems_by_share(report.problems).items():
        if not problems:
            continue
        amount, shown = share_text(waste[share]), diagnosed(report, problems[:_PROBLEMS_SHOWN])
        yield style(SHARE_NAMES[share], bold=True) + style(amount and f"  {amount}", dim=True)
        yield from _listed(shown, share, width)
        if len(problems) > _PROBLEMS_SHOWN:
            yield from (f" and {len(problems) - _PROBLEMS_SHOWN:,} smaller; --json lists them all", "")


def _listed(shown: Sequence[tuple[Problem, Diagnosis]], share: Share, width: int | None) -> Iterator[str]:
    costs = [(wasted_text(problem.totals), f"{problem.totals.requests:,}x") for problem, _ in shown]
    sizes = [max(map(len, column)) for column in zip(*costs, strict=True)]
    indent = sum(sizes) + 3
    for (problem, diagnosis), (wasted, times) in zip(shown, costs, strict=True):
        cost = style(wasted.rjust(sizes[0]), fg="red" if share == "yours" else None)
        where = style(f"  {services}", fg="cyan") if (services := services_text(problem)) else ""
        yield f" {cost} {times.rjust(sizes[1])} {style(diagnosis.label, bold=True)}{where}"
        if share == "not_yours":
            remark, details = f"{capitalised(whose_text(problem) or '')}. {diagnosis.fix}", []
        else:
            remark = ", ".join(filter(None, (whose_text(problem), when_seen(problem, time.time()))))
            details = [whereabouts_text(problem), *observations(problem), f"Fix: {diagnosis.fix}"]
        yield from (style(line, dim=True) for line in indented(remark, indent, width))
        yield from (line for detail in filter(None, details) for line in indented(detail, indent, width))
        yield ""
