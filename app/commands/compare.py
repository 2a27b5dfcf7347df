"""`cachetop compare`."""

import click

from cachetop.app import public
from cachetop.app.options import Selection, json_option, moment, selects_traffic
from cachetop.app.output.lines import show_json
from cachetop.app.text.comparison import part_name, print_comparison
from cachetop.app.traffic import read_traffic
from cachetop.cycles import without_cycle_search
from cachetop.domain.problems.problem import Problem
from cachetop.errors import CachetopError
from cachetop.explain.caveats import caveats, source_warnings
from cachetop.explain.comparison.sides import Comparison, OneSided, Part, Side, compare
from cachetop.explain.comparison.spend_change import per_request
from cachetop.explain.problem_advice import diagnose_problem
from cachetop.history.reading.queries import Queries


def _part(typed: str) -> Part:
    name, _, value = typed.partition("=")
    if name and value:
        return Part((name, value))
    start, dots, end = (text.strip() for text in typed.partition(".."))
    if not dots or not (start or end):
        forms = "NAME=VALUE, such as release=v42, nor SINCE..UNTIL, such as 14d..7d"
        raise click.BadParameter(f"{typed!r} is neither {forms}")
    since, until = (moment(text) if text else None for text in (start, end))
    if since is not None and until is not None and since >= until:
        raise click.BadParameter(f"{typed!r} ends before it starts")
    return Part(since=since, until=until)


@click.command("compare")
@selects_traffic
@click.option("--before", type=_part, metavar="S", help="NAME=VALUE, or SINCE..UNTIL with either end left open.")
@click.option("--after", type=_part, metavar="S", help="The same, for the other side.")
@json_option
def command(selection: Selection, before: Part | None, after: Part | None, as_json: bool) -> None:
    """Set two releases, label values or periods side by side.

    By default they are the latest two releases of the service that was deployed last. Where no service has two,
    they are the calls without and with --apply.
    """
    with read_traffic(selection) as traffic, without_cycle_search():
        queries = traffic.queries
        result = compare(queries, selection.filter, before, after)
        about_sources = source_warnings(queries)
        warnings = list(about_sources)
        for side in (result.before, result.after):
            if not side.totals.requests:
                raise CachetopError(f"no request matches {part_name(side.part)}, so there is nothing to compare")
            notes = caveats(queries, side.filter, side.totals)
            warnings += [f"{part_name(side.part)}: {note}" for note in notes if note not in about_sources]
        if as_json:
            show_json(_comparison_json(queries, result) | {"warnings": warnings})
        else:
            print_comparison(queries, result, warnings)


def _comparison_json(queries: Queries, result: Comparison) -> public.Json:
    def problem(each: Problem) -> public.Json:
        return public.problem_json(each, diagnose_problem(queries, each))

    def one_sided(each: OneSided) -> public.Json:
        return problem(each.problem) | {"sure": each.is_sure, "came_back": each.came_back}

    change = result.change
    return {
        "service": result.service,
        "before": _side_json(result.before),
        "after": _side_json(result.after),
        "spend_change_usd": change and {reason: public.usd(usd) for reason, usd in change._asdict().items()},
        "new_problems": list(map(one_sided, result.new_problems)),
        "gone_problems": list(map(one_sided, result.gone_problems)),
        "recurring_problems": [
            problem(each) | {"side": "after" if side is result.after else "before"}
            for each, side in result.recurring_problems
        ],
        "kept_problems": [problem(now) for _, now in result.kept_problems],
        "switching_problems": list(map(problem, result.switching_problems)),
    }


def _side_json(side: Side) -> public.Json:
    each = {name: public.usd(figure) for name, figure in per_request(side.totals)._asdict().items()}
    return {"key": part_name(side.part), **public.totals_json(side.totals), "per_request": each}
