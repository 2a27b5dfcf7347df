"""What `cachetop whatif` prints."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from cachetop.app.advice import label
from cachetop.app.predictions import Forecast, distrust, hit_ratio
from cachetop.app.summary import terminal
from cachetop.app.wording import dollars, percent, plural, printable
from cachetop.whatif.lifetimes import payback
from cachetop.whatif.option import Option
from cachetop.whatif.replay import Calibration, Service

_TITLES = {
    "ttl_5m": "5m TTL",
    "ttl_1h": "1h TTL",
    "keep_warm": "keep-warm pings",
    "no_cache": "no caching",
    "best_breakpoints": "best breakpoints",
}
_SERVICES_SHOWN = 8
_SAVINGS_SHOWN = 6
_SMALLEST_AMOUNT = 0.00005
_WIDEST_ADVICE = 84


def print_forecast(result: Forecast) -> None:
    console, baseline = terminal(), result.baseline
    if not baseline.requests:
        console.print("No request to replay. `cachetop doctor` shows where cachetop looked.")
        return
    console.print(_calibration_text(result.calibration))
    for warning in distrust(result.calibration):
        console.print(Text(f"! {warning}", "bold yellow"))
    console.print(
        Text.assemble(
            ("\nAs billed  ", "bold"), ("hit ratio ", "dim"), (percent(baseline.hit_ratio), "bold"),
            ("   spend ", "dim"), (dollars(baseline.spend), "bold"), f"   {plural(baseline.requests, 'request')}\n",
        )
    )  # fmt: skip
    services = {service.name: service for service in result.services}
    names = list(dict.fromkeys(option.service for option in result.options))
    for name in names[:_SERVICES_SHOWN]:
        options = [option for option in result.options if option.service == name]
        console.print(_service_heading(services[name]), _options_table(result, options), "", sep="\n")
    if len(names) > _SERVICES_SHOWN:
        more = plural(len(names) - _SERVICES_SHOWN, "more service")
        console.print(f"and {more} with less to gain: see --service or --json\n")
    for note in result.notes:
        console.print(Text(f"! {printable(note)}", "yellow"))
    if result.options:
        console.print(
            Text("Each row is all the traffic with that one change. Savings overlap: do not add them.", "dim")
        )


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


def _service_heading(service: Service) -> Text:
    facts, reads = plural(len(service.requests), "request"), payback(service)
    return Text.assemble(
        (printable(service.name or "traffic with no service name"), "bold cyan"),
        (f"  {facts}" if reads.reads is None else f"  {facts}, {reads}", "dim"),
    )


def _options_table(result: Forecast, options: Sequence[Option]) -> Table:
    """What saves money comes with its advice. What does not takes one line."""
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column(no_wrap=True, min_width=13)
    for heading in ("Spend", "Hit"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=6)
    table.add_column("Change", overflow="fold", max_width=_WIDEST_ADVICE)
    saving = [option for option in options if option.saving >= _SMALLEST_AMOUNT]
    for option in (*saving[:_SAVINGS_SHOWN], *options[len(saving) :]):
        title, saves = printable(_title(option)), option.saving >= _SMALLEST_AMOUNT
        change = Text.assemble((title, "bold"), f"\n{printable(option.advice)}") if saves else Text(title)
        ratio = percent(hit_ratio(result.baseline, option))
        table.add_row(_difference(option), dollars(result.spend(option)), ratio, change)
    if len(saving) > _SAVINGS_SHOWN:
        table.add_row(
            "", "", "", Text(f"and {plural(len(saving) - _SAVINGS_SHOWN, 'smaller saving')} in --json", "dim")
        )
    return table


def _difference(option: Option) -> Text:
    amount = dollars(abs(option.saving), estimated=True)
    if abs(option.saving) < _SMALLEST_AMOUNT:
        return Text("the same", "dim")
    return Text(f"saves {amount}", "bold green") if option.saving > 0 else Text(f"costs {amount}", "red")


def _title(option: Option) -> str:
    if not option.problems:
        return _TITLES[option.change]
    cause, kind, _ = option.problems[0]
    return f"fix: {label(cause, kind, option.path)}"
