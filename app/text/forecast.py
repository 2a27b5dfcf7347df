"""What `cachetop whatif` prints."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from cachetop.app.output.console import terminal
from cachetop.explain.savings.forecast import Forecast, PricedChange, ServiceFacts
from cachetop.explain.wording import a_month, dollars, percent, plural, printable
from cachetop.whatif.simulator.replay import Calibration

_SERVICES_SHOWN = 8
_SAVINGS_SHOWN = 6
_SMALLEST_AMOUNT = 0.00005
_WIDEST_ADVICE = 84


def print_forecast(result: Forecast) -> None:
    """Prints the calibration, then each service's changes, the greatest saving first."""
    console, baseline = terminal(), result.baseline
    if not baseline.requests:
        console.print("No request to replay. `cachetop doctor` shows where cachetop looked.")
        return
    console.print(_calibration_text(result.calibration))
    if result.distrust:
        console.print(Text(f"! {result.distrust}", "bold yellow"))
    console.print(
        Text.assemble(
            ("\nAs billed  ", "bold"), ("hit ratio ", "dim"), (percent(baseline.hit_ratio), "bold"),
            ("   spend ", "dim"), (dollars(baseline.spend), "bold"), f"   {plural(baseline.requests, 'request')}\n",
        )
    )  # fmt: skip
    names = list(dict.fromkeys(option.service for option in result.changes))
    for name in names[:_SERVICES_SHOWN]:
        options = [option for option in result.changes if option.service == name]
        console.print(_service_heading(name, result.services[name]), _options_table(options), "", sep="\n")
    if len(names) > _SERVICES_SHOWN:
        more = plural(len(names) - _SERVICES_SHOWN, "more service")
        console.print(f"and {more} with less to gain: see --service or --json\n")
    for note in result.notes:
        console.print(Text(f"! {printable(note)}", "yellow"))
    if result.changes:
        console.print(
            Text("Each row is all the traffic with that one change. Savings overlap: do not add them.", "dim")
        )
    if any(each.usd_per_month is not None for each in result.changes):
        console.print(Text("~ is an estimate. A month is 30 days at the rate of the service's latest day.", "dim"))


def _calibration_text(calibration: Calibration) -> Text:
    share = f"{calibration.reproduced:,} of {plural(calibration.of, 'billed read')}"
    text = Text.assemble("The unchanged replay reproduces ", (share, "bold"), ".")
    others = (
        (calibration.read_more, "read more than this traffic explains"),
        (calibration.read_less, "read less than the rules promise"),
        (calibration.untestable, "could not be tested"),
    )
    if kept := [f"{count:,} {what}" for count, what in others if count]:
        text.append(f"\nKept as billed: {', '.join(kept)}.", "dim")
    return text


def _service_heading(name: str | None, service: ServiceFacts) -> Text:
    facts = plural(service.requests, "request")
    return Text.assemble(
        (printable(name or "traffic with no service name"), "bold cyan"),
        (f"  {facts}" if service.payback.reads is None else f"  {facts}, {service.payback}", "dim"),
    )


def _options_table(options: Sequence[PricedChange]) -> Table:
    """What saves money comes with its advice. What does not takes one line."""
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
        if saves or option.advice.startswith("Leave it"):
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
