"""`cachetop whatif`."""

import gc
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from cachetop.app import public
from cachetop.app.advice import label
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.predictions import Forecast, forecast, hit_ratio
from cachetop.app.traffic import read_traffic, warn
from cachetop.app.wording import dollars, percent, plural, printable
from cachetop.whatif.lifetimes import payback
from cachetop.whatif.option import Option
from cachetop.whatif.replay import Calibration, Service

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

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


@click.command("whatif")
@selects_traffic
@json_option
def command(selection: Selection, as_json: bool) -> None:
    """Price each possible change on the recorded traffic."""
    with read_traffic(selection) as traffic:
        # The replay makes no cycles, and the collector would walk all its prefixes again and again.
        gc.disable()
        try:
            result = forecast(traffic.queries, selection.filter)
        finally:
            gc.enable()
    if not as_json:
        _print(result)
        return
    click.echo(public.as_json(_as_json(result), indent=2))
    for warning in (*_distrust(result.calibration), *result.notes):
        warn(warning)


def _as_json(result: Forecast) -> public.Json:
    return {
        "calibration": {"reproduced": result.calibration.reproduced, "of": result.calibration.of},
        "baseline": {"hit_ratio": result.baseline.hit_ratio, "spend_usd": public.usd(result.baseline.spend)},
        "options": [
            {
                "change": option.change,
                "service": option.service,
                "path": option.path,
                "hit_ratio": hit_ratio(result.baseline, option),
                "spend_usd": public.usd(result.spend(option)),
                "saving_usd": public.usd(option.saving),
                "advice": option.advice,
            }
            for option in result.options
        ],
    }


def _distrust(calibration: Calibration) -> list[str]:
    if calibration.is_trusted:
        return []
    return [
        f"The replay reproduces too few billed reads ({calibration.reproduced:,} of {calibration.of:,}) to trust "
        "these predictions. Is traffic missing from the recording, or is a gateway in between?"
    ]


def _print(result: Forecast) -> None:
    from rich.text import Text

    from cachetop.app.summary import terminal

    console, baseline = terminal(), result.baseline
    if not baseline.requests:
        console.print("No request to replay. `cachetop doctor` shows where cachetop looked.")
        return
    console.print(_calibration_text(result.calibration))
    for warning in _distrust(result.calibration):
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


def _calibration_text(calibration: Calibration) -> "Text":
    from rich.text import Text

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


def _service_heading(service: Service) -> "Text":
    from rich.text import Text

    facts, reads = plural(len(service.requests), "request"), payback(service)
    return Text.assemble(
        (printable(service.name or "traffic with no service name"), "bold cyan"),
        (f"  {facts}" if reads.reads is None else f"  {facts}, {reads}", "dim"),
    )


def _options_table(result: Forecast, options: Sequence[Option]) -> "Table":
    """What saves money comes with its advice. What does not takes one line."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for heading in ("Saving", "Spend", "Hit"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=7)
    table.add_column("Change", overflow="fold")
    saving = [option for option in options if option.saving >= _SMALLEST_AMOUNT]
    for option in (*saving[:_SAVINGS_SHOWN], *options[len(saving) :]):
        amount, change = Text(dollars(option.saving, estimated=True), "red"), Text(printable(_title(option)))
        if option in saving:
            amount.style = "bold green"
            change = Text.assemble((change.plain, "bold"), f"\n{printable(option.advice)}")
        elif option.saving > -_SMALLEST_AMOUNT:
            amount = Text("none", "dim")
        ratio = percent(hit_ratio(result.baseline, option))
        table.add_row(amount, dollars(result.spend(option)), ratio, change)
    if len(saving) > _SAVINGS_SHOWN:
        table.add_row(
            "", "", "", Text(f"and {plural(len(saving) - _SAVINGS_SHOWN, 'smaller saving')} in --json", "dim")
        )
    return table


def _title(option: Option) -> str:
    if not option.problems:
        return _TITLES[option.change]
    cause, kind, _ = option.problems[0]
    return f"fix: {label(cause, kind, option.path)}"
