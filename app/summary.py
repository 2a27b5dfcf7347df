"""Totals and problems as text: the report."""

import time

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachetop.app.advice import caveats, problem_fix, problem_label, service_warnings
from cachetop.app.traffic import Traffic
from cachetop.app.wording import UNKNOWN, dollars, local_time, percent, plural, printable, short_count
from cachetop.store.filters import Filter
from cachetop.store.queries import Queries
from cachetop.store.results import Group, Problem, Totals
from cachetop.store.summaries import Grouping

GETTING_DATA_IN = (
    ("cachetop demo", "see it on simulated traffic"),
    ("cachetop run -- python app.py", "record any program, prompt bytes included"),
    ("cachetop PATH", "read a log file or folder, or - for a pipe"),
    ("cachetop doctor", "see where it looked"),
)
_PROBLEMS_SHOWN = 10
_PIPE_WIDTH = 120


def terminal() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    return console


def wasted_text(totals: Totals) -> str:
    return dollars(totals.wasted, estimated=totals.estimated > 0)


def print_report(traffic: Traffic, by: Grouping = "day") -> None:
    queries, chosen, console = traffic.queries, traffic.selection.filter, terminal()
    totals = queries.totals(chosen)
    if not totals.requests:
        _print_empty(console, filtered=bool(queries.totals(Filter()).requests))
        return
    console.print(_headline(totals), _groups_table(queries.groups(chosen, by), by), sep="\n")
    if problems := queries.problems(chosen):
        console.print(Text("Problems", "bold"))
        console.print(_problems_table(queries, problems))
    for warning in (*service_warnings(queries, chosen), *caveats(queries, chosen, totals)):
        console.print(Text(f"! {printable(warning)}", "yellow"))
    if skipped := traffic.skipped_lines():
        console.print(Text(f"! {plural(skipped, 'line')} skipped: `cachetop doctor` lists them.", "yellow"))
    if totals.misses:
        console.print(
            Text("`cachetop why` explains the costliest miss, and `cachetop whatif` prices the fixes.", "dim")
        )
    console.print(Text("Dollars are list prices: a subscription is not billed by the token. ~ is an estimate.", "dim"))


def _print_empty(console: Console, *, filtered: bool) -> None:
    if filtered:
        console.print("No request matches these filters.")
        return
    console.print("No requests yet. To get some in:")
    for command, purpose in GETTING_DATA_IN:
        console.print(Text.assemble((f"  {command:<32}", "bold"), purpose))


def _headline(totals: Totals) -> Text:
    return Text.assemble(
        ("Hit ratio ", "dim"), (percent(totals.hit_ratio), "bold"),
        ("   Spend ", "dim"), (dollars(totals.spend), "bold"),
        ("   Saved ", "dim"), (dollars(totals.saved), "bold green" if totals.usd_saved >= 0 else "bold red"),
        ("   Wasted ", "dim"), (wasted_text(totals), "bold red" if totals.misses else "bold"),
        f" in {plural(totals.misses, 'miss')}",
    )  # fmt: skip


def _groups_table(groups: list[Group], by: Grouping) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    table.add_column(by.capitalize(), overflow="fold", min_width=10)
    for heading in ("Requests", "Hit", "Read", "Write", "Uncached", "Output", "Spend", "Wasted"):
        table.add_column(heading, justify="right", no_wrap=True)
    for group in groups:
        totals = group.totals
        counts = map(short_count, (totals.read, totals.write, totals.uncached, totals.output))
        table.add_row(
            Text(printable(group.key or UNKNOWN)), f"{totals.requests:,}", percent(totals.hit_ratio), *counts,
            dollars(totals.spend), Text(wasted_text(totals), "red") if totals.misses else "",
        )  # fmt: skip
    return table


def _problems_table(queries: Queries, problems: list[Problem]) -> Table:
    table = Table.grid(padding=(0, 1), pad_edge=True)
    for _ in range(2):
        table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for problem in problems[:_PROBLEMS_SHOWN]:
        text = Text(printable(problem_label(problem)), "bold")
        if problem.key.service:
            text.append(f"  {printable(problem.key.service)}", "not bold cyan")
        text.append(f"\n{when_seen(problem, time.time())}", "not bold dim")
        text.append(f"\nFix: {printable(problem_fix(queries, problem))}\n", "not bold")
        table.add_row(Text(wasted_text(problem.totals), "red"), f"{problem.totals.requests:,}x", text)
    if len(problems) > _PROBLEMS_SHOWN:
        table.add_row("", "", f"and {len(problems) - _PROBLEMS_SHOWN:,} smaller; --json lists them all\n")
    return table


def when_seen(problem: Problem, now: float) -> str:
    first, last = (local_time(ts, now) for ts in (problem.totals.first_seen, problem.totals.last_seen))
    seen = f"at {first}" if first == last else f"from {first} to {last}"
    if problem.totals.last_seen is None:
        return "at an unknown time"
    return f"{seen}, and has stopped" if problem.stopped else seen
