"""`cachetop check`."""

import math
import sys
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import click

from cachetop.app.options import Selection, selects_traffic
from cachetop.app.output.lines import show, warn
from cachetop.app.report_content import wasted_text
from cachetop.app.traffic import NothingRecognised, read_traffic
from cachetop.domain.calls.verdict import CAUSES, TENANT_BLEED
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.causes import problem_label
from cachetop.explain.advice.unexplained import observations
from cachetop.explain.caveats import caveats
from cachetop.explain.comparison.sides import problems_beyond
from cachetop.explain.problem_advice import Adviser
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.wording import dollars, percent, plural

FINDING, NOTHING_TO_JUDGE = 1, 3
_GATED_CAUSES = [cause for cause in (*CAUSES, TENANT_BLEED) if cause != "compaction"]
_PROBLEMS_SHOWN = 5


class _Recording(NamedTuple):
    totals: Totals
    problems: list[Problem]
    fixes: dict[ProblemKey, str]
    caveats: list[str]
    services: int
    without_usage: int
    """Requests that succeeded with no usage, in any of which a miss may hide."""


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
@click.option("--baseline", metavar="PATH", help="Fail on a problem that this recording lacks.")
def command(
    selection: Selection, min_hit_ratio: float | None, max_wasted: float | None, fail_on: set[str], baseline: str | None
) -> None:
    """Gate CI on recorded traffic. With no option, any miss fails.

    Exits 0 on a pass, 1 on a finding, and 3 when there was nothing to judge or some requests have no usage.
    """
    if baseline == "-" and "-" in selection.paths:
        raise click.UsageError("only one of the recording and its baseline can be standard input")
    now = _read(selection)
    totals = now.totals
    if totals.hit_ratio is None:
        _cannot_judge(" ".join(now.caveats) if totals.requests else "there are no requests")
    new = [] if baseline is None else _beyond_baseline(now, baseline)
    failures = list(_failures(totals, now.problems, min_hit_ratio, max_wasted, fail_on))
    if new:
        failures.append(f"{plural(len(new), 'problem')} that the baseline lacks")
    if min_hit_ratio is None and max_wasted is None and not fail_on and baseline is None and totals.misses:
        failures.append("no miss is allowed")
    if not failures and max_wasted is not None and any(map(_has_unknown_waste, now.problems)):
        _cannot_judge("some misses are unpriced, so the waste is unknown; add their model to prices.toml")
    if not failures and now.without_usage:
        reason = f"a miss could hide in {plural(now.without_usage, 'request')} with no usage"
        _cannot_judge(" ".join([f"{reason}.", *now.caveats]), "cannot pass")
    show(
        f"{'FAIL' if failures else 'PASS'}: {plural(totals.requests, 'request')}, hit ratio "
        f"{percent(totals.hit_ratio)}, wasted {wasted_text(totals)} in {plural(totals.misses, 'miss')}"
    )
    gated_first = sorted(now.problems, key=lambda each: each not in new and each.key.cause not in fail_on)
    problems = [_problem_line(each, now, is_new=each in new) for each in gated_first[:_PROBLEMS_SHOWN]]
    for line in (*failures, *(problems if failures else ()), *(f"! {caveat}" for caveat in now.caveats)):
        show(f"  {line}")
    if failures:
        sys.exit(FINDING)


def _has_unknown_waste(problem: Problem) -> bool:
    return problem.totals.unpriced + problem.totals.unknown_waste > 0


def _read(selection: Selection) -> _Recording:
    try:
        with read_traffic(selection, prints_warnings=True) as traffic:
            queries, chosen = traffic.queries, selection.filter
            totals, problems = queries.totals(chosen), find_problems(queries, chosen, located=False)
            adviser = Adviser(queries, chosen, problems)
            fixes = {problem.key: adviser.diagnose(problem).fix for problem in problems}
            services = len(queries.grouped(chosen, ("service",)))
            without_usage = sum(each.requests for each in queries.uncounted(chosen) if each.gap == "usage")
            return _Recording(totals, problems, fixes, caveats(queries, chosen, totals), services, without_usage)
    except NothingRecognised as error:
        _cannot_judge(str(error))


def _beyond_baseline(now: _Recording, path: str) -> list[Problem]:
    known = _read(Selection((path,)))
    if known.totals.hit_ratio is None:
        _cannot_judge(f"the baseline {path} has no request with cache counts")
    # One program's recordings may name its service differently, such as after the file.
    return problems_beyond(now.problems, known.problems, by_service=max(now.services, known.services) > 1)


def _problem_line(problem: Problem, recording: _Recording, *, is_new: bool) -> str:
    times = f"{'new: ' if is_new else ''}{wasted_text(problem.totals)} {problem.totals.requests:,}x"
    contrast = f" ({text})" if (text := "; ".join(observations(problem))) else ""
    where = f", in {problem.key.service}" if problem.key.service and recording.services > 1 else ""
    return f"{times} {problem.key.cause}: {problem_label(problem)}{where}{contrast}. {recording.fixes[problem.key]}"


def _failures(
    totals: Totals, problems: list[Problem], min_hit_ratio: float | None, max_wasted: float | None, fail_on: set[str]
) -> Iterator[str]:
    if min_hit_ratio is not None and (totals.hit_ratio or 0) < min_hit_ratio:
        yield f"the hit ratio is below {percent(min_hit_ratio)}"
    if max_wasted is not None and totals.usd_wasted > max_wasted:
        yield f"the waste is above {dollars(max_wasted)}"
    for cause in sorted(fail_on & {problem.key.cause for problem in problems}):
        yield f"{cause} occurred"


def _cannot_judge(reason: str, heading: str = "nothing to judge") -> NoReturn:
    warn(f"{heading}: {reason}")
    sys.exit(NOTHING_TO_JUDGE)
