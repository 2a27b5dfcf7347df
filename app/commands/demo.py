"""`cachetop demo`."""

import time

import click

from cachetop.app.options import Selection
from cachetop.app.output.lines import show


@click.command("demo")
def command() -> None:
    """Open the dashboard on simulated traffic.

    It needs no key and no network, and leaves your history alone. With no terminal, it prints the report.
    """
    from cachetop.app.dashboard.data.scope import LAST_HOUR
    from cachetop.app.dashboard.launch import has_terminal, print_instead, show_dashboard, tidy_on_signals
    from cachetop.app.demo.log import DemoLog
    from cachetop.collectors.scratch import scratch_folder

    with tidy_on_signals(), scratch_folder() as folder:
        log, selection = DemoLog(folder, time.time()), Selection((str(folder),))
        log.write_until(time.time())
        if has_terminal():
            with log.kept_going():
                show_dashboard(selection, simulated=True, window=LAST_HOUR)
        else:
            show("Simulated traffic: no request was sent, and nothing was billed.", "")
            print_instead(selection)
