"""`cachetop [PATH...]`: the live dashboard."""

import click

from cachetop.app.options import Selection, selects_traffic


@click.command("top")
@selects_traffic
@click.option(
    "--scrape",
    metavar="URL",
    multiple=True,
    help="Also show the Prometheus counters of this vLLM or SGLang server. May be repeated.",
)
def command(selection: Selection, scrape: tuple[str, ...]) -> None:
    """Open the live dashboard. This is the default command.

    With no terminal, it prints the report.
    """
    from cachetop.app.dashboard.launch import has_terminal, print_instead, show_dashboard, tidy_on_signals

    with tidy_on_signals():
        if has_terminal():
            show_dashboard(selection, scrape=scrape)
        else:
            print_instead(selection, scrape=scrape)
