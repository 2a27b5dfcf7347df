"""The words of a report's page, which its Markdown and its HTML share. Any string may hold logged text."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cachetop.app.report_content import (
    FIGURES,
    FOOTNOTE,
    Figure,
    Report,
    diagnosed,
    group_rows,
    headline_figures,
    wasted_text,
)
from cachetop.app.text.problems import monthly_text, whereabouts_phrases
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.totals import Totals, added
from cachetop.explain.advice.case import load_case
from cachetop.explain.advice.causes import contrast_text
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.postmortem.load import postmortem_of
from cachetop.explain.postmortem.model import Postmortem, Step
from cachetop.explain.problems.misses import latest_misses
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.periods import PERIODS
from cachetop.history.reading.results import Group

_PROBLEMS_SHOWN = 20
_GROUPS_SHOWN = 50
_DIFFERENCES_SHOWN = 2


class ProblemCard(NamedTuple):
    key: ProblemKey
    title: str
    service: str
    stopped: bool
    seen: str
    wasted: str
    monthly: str | None
    findings: list[str]
    differences: Sequence[Step]
    measures: str | None
    """For a cause with no diff: what happened, and what the cache allows."""
    fix: str


class Page(NamedTuple):
    """Sentences may hold `code` between backticks."""

    period: str
    filters: list[str]
    figures: list[Figure]
    warnings: list[str]
    problems: list[ProblemCard]
    no_problem: str
    more_problems: str | None
    by: str
    rows: list[tuple[str, ...]]
    """The headings, then the groups."""
    names: int
    """How many columns hold names and not figures."""
    footnote: str


def page_of(report: Report) -> Page:
    """Adds to the report an example of each problem that is shown."""
    totals, unshown = report.totals, len(report.problems) - _PROBLEMS_SHOWN
    rows = list(group_rows(report, _groups(report)))
    looked_at = plural(totals.requests - totals.unjudged, "request")
    return Page(
        period=_period(totals),
        filters=_filters(report.filter),
        figures=headline_figures(totals),
        warnings=report.notes,
        problems=[_card(report, *each) for each in diagnosed(report, _PROBLEMS_SHOWN)],
        no_problem=f"No miss was found in {looked_at}{' that could be judged' if totals.unjudged else ''}.",
        more_problems=f"And {unshown:,} smaller, which `cachetop report --json` lists." if unshown > 0 else None,
        by=report.by,
        rows=rows,
        names=len(rows[0]) - len(FIGURES),
        footnote=f"{FOOTNOTE}{' Prompt text is left out.' if report.redact else ''} Made by cachetop.",
    )


def _moment(ts: float) -> str:
    moment = datetime.fromtimestamp(ts)
    return f"{moment:%a} {moment.day} {moment:%b %Y %H:%M}"


def _between(totals: Totals) -> str | None:
    if totals.last_seen is None:
        return None
    first, last = _moment(totals.first_seen) if totals.first_seen else None, _moment(totals.last_seen)
    if first is None or first == last:
        return last if first else f"until {last}"
    return f"{first} to {last[-5:] if first[:-5] == last[:-5] else last}"


def _period(totals: Totals) -> str:
    between = _between(totals)
    if between is None:
        return "Requests with no times" if totals.requests else "No requests"
    return f"{between} {time.localtime(totals.last_seen).tm_zone}"


def _filters(chosen: Filter) -> list[str]:
    named = (("service", chosen.service), ("model", chosen.model), ("session", chosen.session), *chosen.labels)
    return [f"{name} {value}" for name, value in named if value]


def _groups(report: Report) -> list[Group]:
    """The latest periods or the dearest groups, and the rest as one."""
    groups = report.groups
    if len(groups) <= _GROUPS_SHOWN + 1:
        return groups
    if report.by in PERIODS:
        earlier = groups[:-_GROUPS_SHOWN]
        return [Group(f"{len(earlier):,} earlier", added(each.totals for each in earlier)), *groups[-_GROUPS_SHOWN:]]
    rest = groups[_GROUPS_SHOWN:]
    return [*groups[:_GROUPS_SHOWN], Group(f"{len(rest):,} more", added(each.totals for each in rest))]


def _card(report: Report, problem: Problem, diagnosis: Diagnosis) -> ProblemCard:
    post = _example(report, problem)
    gauge = post.gauge if post else None
    return ProblemCard(
        key=problem.key,
        title=diagnosis.label,
        service=problem.key.service or "",
        stopped=problem.stopped,
        seen=", ".join(filter(None, (plural(problem.totals.requests, "miss"), _between(problem.totals)))),
        wasted=wasted_text(problem.totals),
        monthly=monthly_text(problem),
        findings=[each for each in (*whereabouts_phrases(problem), contrast_text(problem)) if each],
        differences=post.steps[:_DIFFERENCES_SHOWN] if post else (),
        measures=f"In one of them: {'; '.join(f'{each.name} {each.spelled}' for each in gauge)}." if gauge else None,
        fix=diagnosis.fix,
    )


def _example(report: Report, problem: Problem) -> Postmortem | None:
    """A recent miss, whose text is the likeliest to be kept. The very last is often the fix's own arrival."""
    latest = latest_misses(report.queries, report.filter, problem.key, problem.totals, 20)
    if not latest:
        return None
    fixed_in = problem.whereabouts.fixed_in
    faulty = [each for each in latest if not fixed_in or each.labels.get("release") != fixed_in] or latest
    case = load_case(report.queries, faulty[len(faulty) // 2].id)
    post = postmortem_of(case, None, time.time()) if case else None
    return post.redacted() if post and report.redact else post
