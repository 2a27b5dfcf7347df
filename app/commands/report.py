"""`cachetop report`."""

from pathlib import Path

import click

from cachetop.app import public
from cachetop.app.options import Selection, json_option, redact_option, selects_traffic
from cachetop.app.output.lines import show, show_json
from cachetop.app.report_content import Report, diagnosed, gather_report, planned
from cachetop.app.traffic import read_traffic
from cachetop.cycles import without_cycle_search
from cachetop.domain.problems.shares import waste_by_share
from cachetop.errors import CachetopError, reason_for
from cachetop.explain.advice.diagnosis import redacted_path

_PARTS_IN_JSON = 50


@click.command("report")
@selects_traffic
@click.option(
    "--by",
    default="day",
    show_default=True,
    metavar="WHAT",
    help="Group by hour, day, week, month, model, session, service, or a label such as release or tenant.",
)
@json_option
@click.option("--markdown", is_flag=True, help="Print Markdown, for a ticket or a wiki.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, allow_dash=True),
    metavar="FILE",
    help="Write one self-contained page with charts.",
)
@redact_option
def command(selection: Selection, by: str, as_json: bool, markdown: bool, html: str | None, redact: bool) -> None:
    """Print totals and problems."""
    if as_json + markdown + (html is not None) > 1:
        raise click.UsageError("choose one of --json, --markdown and --html")
    if html is not None:
        _refuse_to_replace_data(html)
    # Each form is imported only when asked for, since imports are most of a repeated report's time.
    prints_warnings = not as_json and html is None
    with read_traffic(selection, prints_warnings=prints_warnings, whole=False) as traffic, without_cycle_search():
        report = gather_report(traffic, by, redact=redact)
        if as_json:
            show_json(_report_json(report))
        elif markdown:
            from cachetop.app.pages.markdown import report_markdown

            show(*report_markdown(report).splitlines())
        elif html is not None:
            from cachetop.app.pages.html import report_html

            _write(html, report_html(report))
        else:
            from cachetop.app.text.report import report_lines

            show(*report_lines(report))


def _refuse_to_replace_data(name: str) -> None:
    """`report --html app.jsonl`, with the page's name forgotten, must not destroy the log."""
    path = Path(name)
    if name != "-" and path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise CachetopError(f"--html would replace {name}, which is no .html file; name the page: --html report.html")


def _write(name: str, page: str) -> None:
    try:
        with click.open_file(name, "w", encoding="utf-8") as file:
            file.write(page)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CachetopError(f"cannot write {name}: {reason_for(error)}") from error
    if name != "-":
        show(f"Wrote {click.format_filename(name)}", err=True)


def _report_json(report: Report) -> public.Json:
    groups = [{"key": group.key, **public.totals_json(group.totals)} for group in report.groups]
    if report.by == "session":
        for group, fields in zip(report.groups, groups, strict=True):
            fields["title"] = report.titles.get(group.key or "")
    plans, problems = planned(report), []
    for problem, diagnosis in diagnosed(report, report.problems):
        problems.append(public.problem_json(problem, diagnosis))
        if report.redact and problem.path:
            problems[-1]["path"] = redacted_path(problem.path)
    return {
        "totals": public.totals_json(report.totals),
        "waste": {
            share: {
                "misses": totals.misses,
                "wasted_usd": public.usd(totals.wasted),
                "wasted_seconds": public.seconds(totals.wasted_seconds),
            }
            for share, totals in waste_by_share(report.problems).items()
        },
        "plan": public.plan_json(plans, report.totals),
        "context": report.spending and public.spending_json(report.spending, _PARTS_IN_JSON),
        "limits": [public.rise_json(rise, with_titles=not report.redact) for rise in report.limits],
        "groups": groups,
        "problems": problems,
        "warnings": report.warnings,
        "skipped_lines": report.skipped_lines,
    }
