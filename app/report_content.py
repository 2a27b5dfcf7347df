"""What a report holds, whichever form it is printed in."""

import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachetop.app.traffic import Traffic
from cachetop.domain.problems.problem import Problem
from cachetop.domain.problems.shares import Share
from cachetop.domain.problems.totals import Totals
from cachetop.domain.prompts.prompt import shared_length
from cachetop.errors import CachetopError
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.caveats import caveats, service_warnings
from cachetop.explain.limits import Rise, rise_sentence, rises, standing
from cachetop.explain.problem_advice import Adviser, with_whose
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.problems.releases import RELEASE, in_order_of_release
from cachetop.explain.wording import UNKNOWN, capitalised, dollars, percent, plural, printable, short_count, span, waste
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.periods import PERIODS
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Group

if TYPE_CHECKING:
    from cachetop.explain.context.all_sessions import Spending
    from cachetop.explain.savings.plans import Plan

FIGURES = ("Requests", "Hit", "Read", "Write", "Uncached", "Output", "Spend", "Wasted")
"""The headings of a group's figures."""
WASTE_RATE = "Of spend"
FOOTNOTE = (
    "Dollars are list prices, or the cost that a biller states. A subscription is not billed by the token. "
    "~ and dollars a month are estimates."
)
SHARE_NAMES: dict[Share, str] = {
    "yours": "Yours to change",
    "not_yours": "Not yours to change",
    "unexplained": "Unexplained",
}
_ALWAYS_KNOWN = (*PERIODS, "model", "session", "service", "release", "host", "env", "tenant")
_SHORT_ID = 8


class Figure(NamedTuple):
    name: str
    value: str
    note: str
    tone: str = ""
    """`good`, `bad` or nothing."""


class Report(Struct, frozen=True, kw_only=True):
    """Any text in it may be logged text."""

    queries: Queries
    """For the examples and the fixes, which only the problems that are shown need."""
    filter: Filter
    totals: Totals
    by: str
    groups: list[Group]
    titles: dict[str, str]
    """The agents' own titles, where the groups are sessions."""
    problems: list[Problem]
    adviser: Adviser
    spending: "Spending | None"
    """The parts of coding agents' sessions, if there are any."""
    limits: list[Rise]
    warnings: list[str]
    skipped_lines: int
    redact: bool
    """Whether prompt text is to be left out."""

    @property
    def notes(self) -> list[str]:
        """The warnings, and a sentence on any lines that were skipped."""
        skipped = f"{plural(self.skipped_lines, 'line')} skipped: `cachetop doctor` lists them."
        return [*self.warnings, skipped] if self.skipped_lines else self.warnings


def gather_report(traffic: Traffic, by: str, *, redact: bool = False) -> Report:
    """Raises `CachetopError` if `by` is a label that no request has."""
    queries, chosen = traffic.queries, traffic.selection.filter
    _require_known(queries, by)
    totals, groups = queries.totals(chosen), queries.groups(chosen, by)
    # An agent makes a title from the user's first words.
    names = queries.session_names([each.key for each in groups if each.key]) if by == "session" and not redact else {}
    problems = with_whose(queries, find_problems(queries, chosen))
    return Report(
        queries=queries,
        filter=chosen,
        totals=totals,
        by=by,
        groups=in_order_of_release(groups) if by == RELEASE else groups,
        titles={session: each.title for session, each in names.items() if each.title},
        problems=problems,
        adviser=Adviser(queries, chosen, problems),
        spending=_spending(queries, chosen, redact=redact),
        # The windows are those of now, whatever the filters, so a report on the past leaves them out.
        limits=rises(queries, time.time()) if chosen.until is None else [],
        warnings=[*service_warnings(queries, chosen), *caveats(queries, chosen, totals)],
        skipped_lines=queries.skipped_lines(),
        redact=redact,
    )


def _spending(queries: Queries, chosen: Filter, *, redact: bool) -> "Spending | None":
    if not queries.newest(of_agents := replace(chosen, of_agents=True), 1):
        return None
    from cachetop.explain.context.all_sessions import MOST_IN_A_REPORT, spending

    found = spending(queries, of_agents, MOST_IN_A_REPORT)
    return (found.without_text() if redact else found) if found.usd else None


def limit_sentences(report: Report) -> list[tuple[str, str]]:
    """Each window of a subscription: how it stands, and who took its rise."""
    now = time.time()
    return [(standing(rise.window, now), rise_sentence(rise, with_titles=not report.redact)) for rise in report.limits]


def _require_known(queries: Queries, by: str) -> None:
    if by not in _ALWAYS_KNOWN and by not in (labels := queries.label_sizes()):
        choices = ", ".join([*_ALWAYS_KNOWN, *sorted(labels.keys() - _ALWAYS_KNOWN)[:20]])
        raise CachetopError(f"no request has the label {by!r}; --by takes {choices}")


def diagnosed(report: Report, problems: Sequence[Problem]) -> list[tuple[Problem, Diagnosis]]:
    """These problems, each with its name and fix. Only these two are redacted, and not the problem's path."""
    diagnoses = map(report.adviser.diagnose, problems)
    return list(zip(problems, (each.redacted() if report.redact else each for each in diagnoses), strict=True))


def planned(report: Report) -> "list[Plan]":
    """The plans of the services that have most to gain."""
    return [plan.redacted() if report.redact else plan for plan in report.adviser.plans()]


def wasted_text(totals: Totals) -> str:
    """The waste in dollars, marked where some of it is an estimate, or in seconds where it has no price."""
    return waste(totals.wasted, totals.wasted_seconds, estimated=totals.estimated > 0)


def misses_text(totals: Totals) -> str:
    """What follows `wasted_text`: such as "in 12 misses", with any seconds that they lost."""
    misses, seconds = f"in {plural(totals.misses, 'miss')}", totals.wasted_seconds
    if not seconds:
        return misses
    return f"of prefill {misses}" if totals.wasted is None else f"and ~{span(seconds)} {misses}"


def share_text(totals: Totals) -> str:
    """Such as "$4.51 in 12 misses", for one share of the waste. Nothing where it has no miss."""
    return f"{wasted_text(totals)} {misses_text(totals)}" if totals.misses else ""


def headline_figures(totals: Totals) -> list[Figure]:
    """Spend, hit ratio, saving and waste."""
    tone = "good" if totals.usd_saved >= 0 else "bad"
    return [
        Figure("Spend", dollars(totals.spend), f"on {plural(totals.requests, 'request')}"),
        Figure("Hit ratio", percent(totals.hit_ratio), f"{short_count(totals.read)} tokens read"),
        Figure("Saved", dollars(totals.saved), "against no caching", "" if totals.saved is None else tone),
        Figure("Wasted", wasted_text(totals), misses_text(totals), "bad" if totals.misses else ""),
    ]


def group_rows(report: Report, groups: list[Group]) -> Iterator[tuple[str, ...]]:
    """The headings, then a printable row for each of these groups: its names, and then its figures."""
    titles, has_rate = report.titles, report.by == RELEASE
    second = ["Title"] if titles else ["Dates"] if report.by == "week" else []
    has_writes = report.totals.write > 0  # Most caches that need no breakpoint count none.
    figures = [name for name in FIGURES if name != "Write" or has_writes]
    yield printable(capitalised(report.by)), *second, *figures, *[WASTE_RATE] * has_rate
    short = _short_ids([group.key or "" for group in report.groups]) if titles else {}
    for group in groups:
        name, totals = group.key or UNKNOWN, group.totals
        names = (name[: short[name]], titles[name]) if name in titles else (name, "") if titles else (name,)
        if report.by == "week":
            names = (name, _dates_of_week(name))
        rate = percent(totals.waste_rate) if totals.misses else ""
        yield (
            *map(printable, names), f"{totals.requests:,}", percent(totals.hit_ratio),
            *map(short_count, (totals.read, *[totals.write] * has_writes, totals.uncached, totals.output)),
            dollars(totals.spend), wasted_text(totals) if totals.misses else "", *[rate] * has_rate,
        )  # fmt: skip


def name_columns(headings: Sequence[str]) -> int:
    """How many of the columns of `group_rows` hold names."""
    return headings.index(FIGURES[0], 1)


def _dates_of_week(name: str) -> str:
    try:
        monday = date.fromisoformat(f"{name}-1")
    except ValueError:  # The requests with no time, or several weeks as one.
        return ""
    return f"{monday:%b %d} to {monday + timedelta(6):%b %d}"


def _short_ids(ids: list[str]) -> dict[str, int]:
    """How much of each id tells it from the others, so that `--session` takes it."""
    lengths = dict.fromkeys(ids, _SHORT_ID)
    for pair in pairwise(sorted(ids)):
        if pair[0][:_SHORT_ID] == pair[1][:_SHORT_ID]:
            needed = shared_length(*pair) + 1
            lengths |= {each: max(lengths[each], needed) for each in pair}
    return lengths
