"""The report as Markdown. Logged text is escaped or stands in code, so that it stays text."""

from collections.abc import Iterator

from cachetop.app.output import markdown
from cachetop.app.output.markdown import bullets, code, filled, joined, prose
from cachetop.app.pages.content import Page, Parts, ProblemCard, page_of
from cachetop.app.postmortem.markdown import difference_paragraphs
from cachetop.app.report_content import Report
from cachetop.app.text.plans import PlanText
from cachetop.explain.wording import capitalised


def report_markdown(report: Report) -> str:
    """The totals, each problem with its diff and fix, and the groups."""
    return markdown.page(_paragraphs(page_of(report)))


def _paragraphs(page: Page) -> Iterator[str]:
    yield filled("# Prompt cache report")
    yield ", ".join([page.period, *page.filters])
    yield bullets(filled("{}: **{}** ({})", each.name, each.value, each.note) for each in page.figures)
    yield from (filled("> Note: {}", prose(warning)) for warning in page.warnings)
    if page.limits:
        yield bullets(filled("**{}**{}", standing, rise and f". {rise}") for standing, rise in page.limits)
    if page.parts:
        yield from _parts(page.parts)
    for plan in page.plans:
        yield from _plan(plan)
    if page.how_to_apply:
        yield prose(page.how_to_apply)
    for section in page.sections:
        yield filled("## {}{}", section.title, section.amount and filled(": {}", section.amount))
        if section.share == "not_yours":
            yield bullets(map(_one_line, section.problems))
        else:
            yield from (line for rank, problem in enumerate(section.problems, 1) for line in _problem(rank, problem))
        if section.more:
            yield prose(section.more)
    if not page.sections:
        yield from (filled("## Problems"), prose(page.no_problem))
    if len(page.rows) > 1:
        yield filled("## By {}", page.by)
        headings, *rows = (filled("| {} |", joined(" | ", row)) for row in page.rows)
        sides = ["---"] * page.names + ["--:"] * (len(page.rows[0]) - page.names)
        yield joined("\n", [headings, filled("|{}|", joined("|", sides)), *rows])
    yield page.footnote


def _parts(parts: Parts) -> Iterator[str]:
    yield filled("## {}: {}", parts.title, parts.extent)
    rows = (
        filled(
            "{}- {} ({}) {}{}",
            "  " * row.depth,
            row.usd,
            f"{row.share:.0%}",
            code(row.name) if row.depth else filled("**{}**", row.name),
            row.note and f", {row.note}",
        )
        for row in parts.rows
    )
    yield from (joined("\n", rows), prose(parts.note))


def _plan(plan: PlanText) -> Iterator[str]:
    yield filled("## The plan{} saves {}", plan.service and filled(" for {}", code(plan.service)), plan.saves)
    if plan.remark:
        yield filled("{}.", capitalised(plan.remark))
    steps = (
        filled(
            "{}. **{}** ({}). {}",
            number,
            step.title,
            ", ".join(filter(None, (step.adds, step.whose))),
            prose(step.advice),
        )
        for number, step in enumerate(plan.steps, 1)
    )
    yield joined("\n", steps)


def _problem(rank: int, problem: ProblemCard) -> Iterator[str]:
    yield filled("### {}. {}{}", rank, problem.title, problem.service and filled(" ({})", code(problem.service)))
    cost = filled("**{}** wasted in {}{}", problem.wasted, problem.seen, "; it has stopped" if problem.stopped else "")
    yield bullets(filter(None, (cost, *problem.findings, problem.monthly, problem.measures)))
    for step in problem.differences:
        yield from difference_paragraphs(step)
    yield filled("**Fix:** {}", prose(problem.fix))


def _one_line(problem: ProblemCard) -> str:
    where = problem.service and filled(" ({})", code(problem.service))
    return filled("**{}** {}{}: {}. {}", problem.wasted, problem.title, where, problem.findings[0], prose(problem.fix))
