"""`cachetop check`."""

import math
import sys
from collections.abc import Iterator
from typing import NoReturn

import click

from cachetop.app.advice import UNREPORTED_HINT, problem_fix, problem_label
from cachetop.app.options import Selection, selects_traffic
from cachetop.app.summary import wasted_text
from cachetop.app.traffic import NothingRecognised, read_traffic, warn
from cachetop.app.wording import dollars, percent, plural, printable
from cachetop.domain.verdict import CAUSES, TENANT_BLEED
from cachetop.store.results import Problem, Totals

FINDING, NOTHING_TO_JUDGE = 1, 3
_GATED_CAUSES = [cause for cause in (*CAUSES, TENANT_BLEED) if cause != "compaction"]
_PROBLEMS_SHOWN = 5


def _split_causes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> set[str]:
    choice = click.Choice(_GATED_CAUSES)
    return {choice.convert(cause.strip(), param, ctx) for value in values for cause in value.split(",")}


def _a_number(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is no limit")
    return value


@click.command("check")
@selects_traffic
@click.option(
    "--min-hit-ratio", type=click.FloatRange(0, 1), callback=_a_number, metavar="R", help="Fail below this ratio."
)
@click.option(
    "--max-wasted", type=click.FloatRange(0), callback=_a_number, metavar="USD", help="Fail above this waste."
)
@click.option(
    "--fail-on", multiple=True, callback=_split_causes, metavar="CAUSE", help="Fail on this cause; may be repeated."
)
def command(selection: Selection, min_hit_ratio: float | None, max_wasted: float | None, fail_on: set[str]) -> None:
    """Gate CI on recorded traffic. With no option, any miss fails.

    Exits 0 on a pass, 1 on a finding, and 3 when there was nothing to judge.
    """
    try:
        with read_traffic(selection) as traffic:
            totals = traffic.queries.totals(selection.filter)
            problems = traffic.queries.problems(selection.filter)
            fixes = [problem_fix(traffic.queries, problem) for problem in problems]
    except NothingRecognised as error:
        _cannot_judge(str(error))
    if totals.hit_ratio is None:
        _cannot_judge(UNREPORTED_HINT if totals.requests else "there are no requests")
    failures = list(_failures(totals, problems, min_hit_ratio, max_wasted, fail_on))
    if not failures and max_wasted is not None and any(each.totals.unpriced for each in problems):
        _cannot_judge("some misses are unpriced, so the waste is unknown; add their model to prices.toml")
    click.echo(
        f"{'FAIL' if failures else 'PASS'}: {plural(totals.requests, 'request')}, hit ratio "
        f"{percent(totals.hit_ratio)}, wasted {wasted_text(totals)} in {plural(totals.misses, 'miss')}"
    )
    if not failures:
        return
    for failure in failures:
        click.echo(f"  {failure}")
    gated_first = sorted(zip(problems, fixes, strict=True), key=lambda pair: pair[0].key.cause not in fail_on)
    for problem, fix in gated_first[:_PROBLEMS_SHOWN]:
        times = f"{wasted_text(problem.totals)} {problem.totals.requests:,}x"
        click.echo(printable(f"  {times} {problem.key.cause}: {problem_label(problem)}. {fix}"))
    sys.exit(FINDING)


def _failures(
    totals: Totals, problems: list[Problem], min_hit_ratio: float | None, max_wasted: float | None, fail_on: set[str]
) -> Iterator[str]:
    if min_hit_ratio is not None and (totals.hit_ratio or 0) < min_hit_ratio:
        yield f"the hit ratio is below {percent(min_hit_ratio)}"
    if max_wasted is not None and totals.usd_wasted > max_wasted:
        yield f"the waste is above {dollars(max_wasted)}"
    for cause in sorted(fail_on & {problem.key.cause for problem in problems}):
        yield f"{cause} occurred"
    if min_hit_ratio is None and max_wasted is None and not fail_on and totals.misses:
        yield "no miss is allowed"


def _cannot_judge(reason: str) -> NoReturn:
    warn(f"nothing to judge: {reason}")
    sys.exit(NOTHING_TO_JUDGE)
