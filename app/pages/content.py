"""The words of a report's page, which its Markdown and its HTML share. Any string may hold logged text."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cachetop.app.report_content import (
    FOOTNOTE,
    SHARE_NAMES,
    Figure,
    Report,
    diagnosed,
    group_rows,
    headline_figures,
    limit_sentences,
    name_columns,
    planned,
    share_text,
    wasted_text,
)
from cachetop.app.text import spending
from cachetop.app.text.plans import HOW_TO_APPLY, PlanText, plan_text
from cachetop.app.text.problems import monthly_text, services_text, whereabouts_phrases, whose_text
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.shares import Share, problems_by_share, waste_by_share
from cachetop.domain.problems.totals import Totals, added
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.advice.unexplained import observations
from cachetop.explain.postmortem.load import postmortem_of
from cachetop.explain.postmortem.model import Postmortem, Step
from cachetop.explain.problem_advice import typical_case
from cachetop.explain.problems.releases import RELEASE
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.periods import PERIODS
from cachetop.history.reading.results import Group

_PROBLEMS_SHOWN = 20
_GROUPS_SHOWN = 50
_DIFFERENCES_SHOWN = 2


class ProblemCard(NamedTuple):
    key: ProblemKey | None
    """None where the card stands for several services."""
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


class Section(NamedTuple):
    """One share of the waste, and its problems."""

    share: Share
    title: str
    amount: str
    problems: list[ProblemCard]
    more: str | None


class Parts(NamedTuple):
    """Where the money of coding agents went."""

    title: str
    extent: str
    rows: list[spending.Row]
    note: str


class Page(NamedTuple):
    """Sentences may hold `code` between backticks."""

    period: str
    filters: list[str]
    figures: list[Figure]
    warnings: list[str]
    limits: list[tuple[str, str]]
    parts: Parts | None
    plans: list[PlanText]
    how_to_apply: str | None
    sections: list[Section]
    no_problem: str
    by: str
    rows: list[tuple[str, ...]]
    """The headings, then the groups."""
    names: int
    """How many columns hold names and not figures."""
    footnote: str


def page_of(report: Report) -> Page:
    """Adds to the report an example of each problem that is shown."""
    totals, waste = report.totals, waste_by_share(report.problems)
    shares = problems_by_share(report.problems)
    rows = list(group_rows(report, _groups(report)))
    plans = planned(report)
    looked_at = plural(totals.requests - totals.unjudged, "request")
    return Page(
        period=_period(totals),
        filters=_filters(report.filter),
        figures=headline_figures(totals),
        warnings=report.notes,
        limits=limit_sentences(report),
        parts=_parts(report),
        plans=list(map(plan_text, plans)),
        how_to_apply=HOW_TO_APPLY if any(plan.saved for plan in plans) else None,
        sections=[_section(report, share, problems, waste[share]) for share, problems in shares.items() if problems],
        no_problem=f"No miss was found in {looked_at}{' that could be judged' if totals.unjudged else ''}.",
        by=report.by,
        rows=rows,
        names=name_columns(rows[0]),
        footnote=f"{FOOTNOTE}{' Prompt text is left out.' if report.redact else ''} Made by cachetop.",
    )


def _parts(report: Report) -> Parts | None:
    if (found := report.spending) is None:
        return None
    rows, note = spending.outline(found, spending.FULL), f"{spending.HOW_IT_IS_SHARED} {spending.WHAT_NEXT}"
    return Parts(spending.HEADING, f"{spending.extent(found)} of coding agents", rows, note)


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
    """The latest periods or releases, or the dearest groups, and the rest as one."""
    groups = report.groups
    if len(groups) <= _GROUPS_SHOWN + 1:
        return groups
    if report.by in (*PERIODS, RELEASE):
        earlier = groups[:-_GROUPS_SHOWN]
        return [Group(f"{len(earlier):,} earlier", added(each.totals for each in earlier)), *groups[-_GROUPS_SHOWN:]]
    rest = groups[_GROUPS_SHOWN:]
    return [*groups[:_GROUPS_SHOWN], Group(f"{len(rest):,} more", added(each.totals for each in rest))]


def _section(report: Report, share: Share, problems: list[Problem], totals: Totals) -> Section:
    unshown = len(problems) - _PROBLEMS_SHOWN
    return Section(
        share=share,
        title=SHARE_NAMES[share],
        amount=share_text(totals),
        problems=[_card(report, *each) for each in diagnosed(report, problems[:_PROBLEMS_SHOWN])],
        more=f"And {unshown:,} smaller, which `cachetop report --json` lists." if unshown > 0 else None,
    )


def _card(report: Report, problem: Problem, diagnosis: Diagnosis) -> ProblemCard:
    post = _example(report, problem) if problem.whose == "yours" else None
    gauge = post.gauge if post else None
    return ProblemCard(
        key=problem.key if problem.services == 1 else None,
        title=diagnosis.label,
        service=services_text(problem),
        stopped=problem.stopped,
        seen=", ".join(filter(None, (plural(problem.totals.requests, "miss"), _between(problem.totals)))),
        wasted=wasted_text(problem.totals),
        monthly=monthly_text(problem),
        findings=list(filter(None, (whose_text(problem), *whereabouts_phrases(problem), *observations(problem)))),
        differences=post.steps[:_DIFFERENCES_SHOWN] if post else (),
        measures=f"In one of them: {'; '.join(f'{each.name} {each.spelled}' for each in gauge)}." if gauge else None,
        fix=diagnosis.fix,
    )


def _example(report: Report, problem: Problem) -> Postmortem | None:
    """The miss that its fix is worded for."""
    case = typical_case(report.queries, problem)
    post = postmortem_of(case, None, time.time()) if case else None
    return post.redacted() if post and report.redact else post
