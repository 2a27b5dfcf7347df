"""The report as one HTML page that loads nothing and runs nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from cachetop.app.pages import charts
from cachetop.app.pages.content import page_of
from cachetop.app.postmortem.glyphs import quoted, step_title
from cachetop.app.report_content import Report
from cachetop.explain.problems.trend import trend
from cachetop.explain.wording import printable


def report_html(report: Report) -> str:
    """The whole page. The template escapes every value, so logged text stays text."""
    page, over_time = page_of(report), trend(report.queries, report.filter, report.totals)
    templates = Environment(
        loader=PackageLoader("cachetop.app.pages", ""),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("report.html.jinja").render(
        page=page,
        quoted=quoted,
        step_title=step_title,
        spend=over_time and charts.spend_chart(over_time),
        hit_ratio=over_time and charts.hit_ratio_chart(over_time),
        servers=[(server, charts.capacity_chart(server)) for server in report.adviser.servers],
        misses_chart=lambda key: over_time and key and charts.misses_chart(over_time, key),
    )


def _printable(value: object) -> object:
    """The page may be printed to a terminal. What a macro has made is a subclass of `str`, and is left alone."""
    return printable(value) if type(value) is str else value
