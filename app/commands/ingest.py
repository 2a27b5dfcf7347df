"""`cachetop ingest`."""

from pathlib import Path

import click

from cachetop.app.options import Selection, db_option, paths_argument
from cachetop.app.traffic import open_traffic
from cachetop.app.wording import plural, printable
from cachetop.store.filters import Filter


@click.command("ingest")
@paths_argument
@db_option
def command(paths: tuple[str, ...], db: Path | None) -> None:
    """Add logs to the stored history, and exit.

    With no PATH it takes in the hook's spool and this computer's agent logs.
    """
    with open_traffic(Selection(paths, db), keep=True) as traffic:
        before = traffic.queries.totals(Filter()).requests
        traffic.catch_up()
        traffic.require_records()
        after = traffic.queries.totals(Filter()).requests
        click.echo(printable(f"Added {plural(after - before, 'request')}; {traffic.db.path} holds {after:,}."))
