"""`cachetop demo`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from cachetop.app.options import Selection


@click.command("demo")
def command() -> None:
    """Open the dashboard on simulated traffic.

    It needs no key and no network, and leaves your history alone. With no terminal, it prints the report.
    """
    from cachetop.app.dashboard.data.scope import LAST_HOUR
    from cachetop.app.dashboard.launch import has_terminal, print_instead, show_dashboard, tidy_on_signals
    from cachetop.app.demo.log import DemoLog

    with tidy_on_signals(), TemporaryDirectory(prefix="cachetop-demo-") as folder:
        log, selection = DemoLog(Path(folder), time.time()), Selection((folder,))
        log.write_until(time.time())
        if has_terminal():
            with log.kept_going():
                show_dashboard(selection, simulated=True, window=LAST_HOUR)
        else:
            click.echo("Simulated traffic: no request was sent, and nothing was billed.\n")
            print_instead(selection)
