"""What `cachetop whatif` prints."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachetop.app.output.console import terminal
from cachetop.app.output.lines import show
from cachetop.app.text.plans import plan_lines
from cachetop.app.text.sizing import calibration_text, print_sizing
from cachetop.app.text.tables import screen_width, wrapped
from cachetop.explain.savings.forecast import Forecast, PricedChange, ServiceFacts
from cachetop.explain.wording import a_month, dollars, percent, plural, printable
from cachetop.whatif.options.plan import WORTH_A_STEP

_SERVICES_SHOWN = 8
_SAVINGS_SHOWN = 6
_SMALLEST_AMOUNT = 0.00005
_WIDEST_ADVICE = 84


def print_forecast(result: Forecast, *, everything: bool, how_to_apply: Sequence[str]) -> None:
    """Prints the plans, then the single changes that save something or, with `everything`, all of them."""
    console, baseline = terminal(), result.baseline
    if not baseline.requests:
        for trace in result.servers:
            print_sizing(console, trace)
        if not result.servers:
            console.print("No request to replay. `cachetop doctor` shows where cachetop looked.")
        return
    shows_the_replay = everything or not result.is_all_agents
    if result.distrust and shows_the_replay:
        console.print(Text(f"! {result.distrust}\n", "bold yellow"))
    if result.plans:
        show(*plan_lines(result.plans[:_SERVICES_SHOWN], screen_width()))
    elif result.services or result.servers:
        console.print(f"There is no plan{_why_no_plan(result)}\n")
    console.print(_bills(result), "", sep="\n")
    for line in how_to_apply:
        show(*wrapped(line, screen_width()), "")
    for server in result.servers:
        print_sizing(console, server)
    shown = _print_changes(console, result, everything=everything)
    for note in result.notes:
        console.print(Text(f"! {printable(note)}", "yellow"))
    if shows_the_replay and result.services:
        console.print(calibration_text(result.calibration))
    if shown or result.servers:
        console.print(Text("Each single change is priced alone, on all the traffic. Do not add their savings.", "dim"))
    more = (
        "" if everything or not result.services else " --all lists every single change, also those that save nothing."
    )
    console.print(Text(f"~ is an estimate.{more}", "dim"))


def _why_no_plan(result: Forecast) -> str:
    if not result.services:
        return ": no change that the log bears out saves enough prefill."
    least = (result.baseline.spend or 0) * WORTH_A_STEP
    if any(change.saving > least and change.relevance != "out_of_reach" for change in result.changes):
        return ". A plan leaves out pings, single slips, what has stopped, and what rests on too few calls."
    return f": no change that you can make saves {WORTH_A_STEP:.0%} of the spend."


def _bills(result: Forecast) -> Table:
    baseline, table = result.baseline, Table.grid(padding=(0, 3))
    ratio = Text.assemble(("hit ratio ", "dim"), percent(baseline.hit_ratio))
    table.add_row("As billed", Text(dollars(baseline.spend), "bold"), ratio, plural(baseline.requests, "request"))
    if result.plans:
        if baseline.spend is not None and 0 < result.automatic_saving < result.saving:
            automatic = dollars(baseline.spend - result.automatic_saving, estimated=True)
            table.add_row("With the automatic steps", Text(automatic, "bold"))
        ratio = Text.assemble(("hit ratio ", "dim"), f"~{percent(result.hit_ratio)}")
        spend = None if baseline.spend is None else baseline.spend - result.saving
        table.add_row("With the plan", Text(dollars(spend, estimated=True), "bold green"), ratio)
    table.columns[1].justify = "right"
    return table


def _print_changes(console: Console, result: Forecast, *, everything: bool) -> bool:
    """Returns whether there were any. A change that is its service's whole plan has been shown already."""
    one_step = {plan.name for plan in result.plans if len(plan.steps) == 1}
    by_name: dict[str | None, list[PricedChange]] = {}
    for change in result.changes:
        others = by_name.get(name := change.agent or change.service, [])
        is_repeat = (change.is_planned and (change.agent or name in one_step)) or any(
            each.advice.startswith(change.advice) for each in others
        )
        is_news = change.saving >= _SMALLEST_AMOUNT and not is_repeat and change.relevance == "own"
        if is_news or (everything and change.relevance != "out_of_reach"):
            by_name[name] = [*others, change]
    for name, changes in list(by_name.items())[:_SERVICES_SHOWN]:
        console.print(_service_heading(name, result.services.get(name)), _options_table(changes), "", sep="\n")
    if (unshown := max(len(by_name), len(result.plans)) - _SERVICES_SHOWN) > 0:
        console.print(f"and {plural(unshown, 'more service')} with less to gain: see --service or --json\n")
    return bool(by_name)


def _service_heading(name: str | None, service: ServiceFacts | None) -> Text:
    facts = plural(service.requests, "request") if service else "in all its projects"
    if service and service.payback and service.payback.reads is not None:
        facts = f"{facts}, {service.payback}"
    return Text.assemble(
        ("Single changes", "bold"),
        *((" for ", (printable(name), "bold cyan")) if name else ()),
        (f"  {facts}", "dim"),
    )


def _options_table(options: Sequence[PricedChange]) -> Table:
    """What saves money comes with its advice, unless the plan has given that. The rest take one line."""
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column(no_wrap=True, min_width=13)
    for heading in ("Spend", "Hit"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=6)
    table.add_column("Change", overflow="fold", max_width=_WIDEST_ADVICE)
    saving = [option for option in options if option.saving >= _SMALLEST_AMOUNT]
    for option in (*saving[:_SAVINGS_SHOWN], *options[len(saving) :]):
        saves, monthly = option.saving >= _SMALLEST_AMOUNT, option.usd_per_month or 0
        change = Text(printable(option.title), "bold" if saves else "")
        if abs(monthly) >= 0.01:
            verb, colour = ("saves", "green") if monthly > 0 else ("costs", "red")
            change.append(f"  {verb} {a_month(abs(monthly))}", f"not bold {colour}")
        if (saves and not option.is_planned) or option.advice.startswith("Leave it"):
            change.append(f"\n{printable(option.advice)}", "not bold")
        table.add_row(_difference(option), dollars(option.spend), percent(option.hit_ratio), change)
    if (unshown := len(saving) - _SAVINGS_SHOWN) > 0:
        table.add_row("", "", "", Text(f"and {plural(unshown, 'smaller saving')} in --json", "dim"))
    return table


def _difference(option: PricedChange) -> Text:
    amount = dollars(abs(option.saving), estimated=True)
    if abs(option.saving) < _SMALLEST_AMOUNT:
        return Text("the same", "dim")
    return Text(f"saves {amount}", "bold green") if option.saving > 0 else Text(f"costs {amount}", "red")
