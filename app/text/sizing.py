"""What `cachetop whatif` prints for a server of one's own, or for a trace."""

from math import ceil

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachetop.app.dashboard.charts.plot import AXIS_WIDTH, Plot
from cachetop.app.dashboard.colours import GOOD
from cachetop.app.text.curves import capacity_ticks, todays_place
from cachetop.explain.savings.plans import Prefill
from cachetop.explain.savings.sizing import Resizing, Sizing
from cachetop.explain.wording import dollars, percent, plural, printable
from cachetop.whatif.simulator.replay import Calibration

_NARROWEST, _WIDEST_CURVE, _CURVE_ROWS = 10, 100, 10
_CELLS_A_LABEL = 7
_ASSUMED = "It assumes one request at a time, and a log that has them all."


def print_sizing(console: Console, server: Sizing) -> None:
    """Its capacity, the curve, and each single change."""
    facts = plural(server.requests, "request") + f" on {server.replicas:,} replicas" * (server.replicas > 1)
    name = ("The cache of ", "bold"), (printable(server.model or ""), "bold cyan")
    console.print(Text.assemble(*name if server.model else [("The trace", "bold")], (f"  {facts}", "dim")))
    if server.model:
        console.print(Text.assemble(("Capacity ", "dim"), server.today))
    console.print(Text("\nHit ratio by capacity, in tokens", "dim"))
    console.print(_curve(server, min(console.width, _WIDEST_CURVE)), "", _table(server), "", sep="\n")
    for note in server.notes:
        console.print(Text(f"! {printable(note)}", "yellow"))
    if server.calibration:
        console.print(calibration_text(server.calibration), Text(_ASSUMED, "dim"), "", sep="\n")


def _curve(server: Sizing, width: int) -> Text:
    """Above its rows stands the name of today's place."""
    rows = _CURVE_ROWS
    columns, ratios = max(_NARROWEST, width - AXIS_WIDTH), [ratio for _, ratio in server.curve]
    top = max(1, ceil(max(ratios) * 5)) / 5
    today = todays_place(server)
    plot = Plot(columns, rows + bool(today))
    for column in range(columns):
        plot.dotted_bar(column, 0, ratios[round((column + 0.5) / columns * (len(ratios) - 1))] / top * rows, GOOD)
    if today:
        plot.mark({min(columns - 1, int(today[0] * columns)): today[1]}, 0)
    ticks = [(int(at * columns) + 0.5, text) for at, text in capacity_ticks(server, columns // _CELLS_A_LABEL)]
    return plot.text(ticks, {row - 1: f"{top * row / rows:.0%}" for row in (rows // 2, rows)})


def _table(server: Sizing) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("Hit", justify="right", no_wrap=True)
    if server.model:
        table.add_column("Spend" if server.is_priced else "Prefill", no_wrap=True)
    table.add_column("Change", overflow="fold")
    if server.model:
        table.add_row(percent(server.hit_ratio), "", Text("today", "cyan"))
    for option in server.options:
        title = Text.assemble(printable(option.title), (f"  {printable(option.service or '')}".rstrip(), "cyan"))
        table.add_row(f"~{percent(option.hit_ratio)}", *[_difference(server, option)] * bool(server.model), title)
    return table


def _difference(server: Sizing, option: Resizing) -> Text:
    if not (tokens := option.effect.spared):
        return Text("the same", "dim")
    amount = str(Prefill(abs(tokens), option.seconds and abs(option.seconds)))
    amount = dollars(abs(option.effect.dollars), estimated=True) if server.is_priced else amount
    return Text(f"saves {amount}", "green") if tokens > 0 else Text(f"costs {amount}", "red")


def calibration_text(calibration: Calibration) -> Text:
    share = f"{calibration.reproduced:,} of {plural(calibration.of, 'billed read')}"
    text = Text.assemble("The unchanged replay reproduces ", (share, "bold"), ".", style="dim")
    others = (
        (calibration.read_more, "read more than this traffic explains"),
        (calibration.read_less, "read less than the rules promise"),
        (calibration.untestable, "could not be tested"),
    )
    if kept := [f"{count:,} {what}" for count, what in others if count]:
        text.append(f"\nKept as billed: {', '.join(kept)}.", "dim")
    return text
