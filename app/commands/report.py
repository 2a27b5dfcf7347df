"""`cachetop report`."""

from typing import get_args

import click

from cachetop.app import public
from cachetop.app.advice import caveats, problem_fix, service_warnings
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.traffic import Traffic, read_traffic
from cachetop.store.summaries import Grouping


@click.command("report")
@selects_traffic
@click.option("--by", type=click.Choice(get_args(Grouping)), default="day", show_default=True, help="How to group.")
@json_option
def command(selection: Selection, by: Grouping, as_json: bool) -> None:
    """Print totals and problems."""
    with read_traffic(selection) as traffic:
        if as_json:
            click.echo(public.as_json(_report_json(traffic, by), indent=2))
        else:
            from cachetop.app.summary import print_report

            print_report(traffic, by)


def _report_json(traffic: Traffic, by: Grouping) -> public.Json:
    queries, chosen = traffic.queries, traffic.selection.filter
    totals = queries.totals(chosen)
    return {
        "totals": public.totals_json(totals),
        "groups": [{"key": group.key, **public.totals_json(group.totals)} for group in queries.groups(chosen, by)],
        "problems": [public.problem_json(each, problem_fix(queries, each)) for each in queries.problems(chosen)],
        "warnings": service_warnings(queries, chosen) + caveats(queries, chosen, totals),
        "skipped_lines": traffic.skipped_lines(),
    }
