"""`cachetop context`."""

import time

import click
from msgspec.structs import asdict

from cachetop.app import public
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.output.lines import show, show_json
from cachetop.app.traffic import read_traffic
from cachetop.cycles import without_cycle_search
from cachetop.explain.compactions import thrashing_warning
from cachetop.explain.context.all_sessions import spending
from cachetop.explain.context.carry_on import CarryOn
from cachetop.explain.context.session import Context, latest_context

_NOTHING = "No session with a bill for each request. `cachetop doctor` shows where cachetop looked."


@click.command("context")
@selects_traffic
@click.option("--all", "everything", is_flag=True, help="Sum the parts over all the selected sessions.")
@json_option
def command(selection: Selection, everything: bool, as_json: bool) -> None:
    """Show what fills a session's context, or where the money of all went."""
    if everything:
        _show_all(selection, as_json)
        return
    with read_traffic(selection) as traffic:
        context = latest_context(traffic.queries, selection.filter, time.time())
    if context is None:
        show(_NOTHING, err=as_json)
    if as_json:
        show_json(_as_json(context))
    elif context:
        from cachetop.app.text.context import print_context

        print_context(context)


def _show_all(selection: Selection, as_json: bool) -> None:
    with read_traffic(selection) as traffic, without_cycle_search():
        found, totals = spending(traffic.queries, selection.filter), traffic.queries.totals(selection.filter)
        warning = thrashing_warning(traffic.queries, selection.filter)
    if not found.requests:
        show(_NOTHING, err=as_json)
    if as_json:
        show_json(public.spending_json(found) | {"warnings": [warning] if warning else []})
    elif found.requests:
        from cachetop.app.text.spending import all_sessions_lines

        show(*all_sessions_lines(found, totals, warning))


def _as_json(context: Context | None) -> public.Json:
    if context is None:
        return {"session": None, "tokens": None, "usd": None, "parts": [], "carry_on": None}
    return {
        "session": context.session,
        "tokens": context.tokens,
        "usd": public.usd(context.usd),
        "parts": [asdict(part) | {"usd": public.usd(part.usd)} for part in context.parts],
        "carry_on": _carry_on_json(context.carry_on) if context.carry_on else None,
    }


def _carry_on_json(costs: CarryOn) -> public.Json:
    return {
        "now_usd": public.usd(costs.now),
        "cold_usd": public.usd(costs.cold),
        "compacting_usd": public.usd(costs.compacting.usd) if costs.compacting else None,
        "after_compacting_usd": public.usd(costs.compacting.next_usd) if costs.compacting else None,
        "after_clearing_usd": public.usd(costs.after_clearing),
    }
