"""`cachetop prune`."""

import time
from pathlib import Path

import click

from cachetop.app.options import Selection, db_option, moment, time_option
from cachetop.app.output.lines import show, warn
from cachetop.app.traffic import open_traffic
from cachetop.collectors.capture.spool.folder import size_of
from cachetop.collectors.keeping.outbox import outboxes
from cachetop.collectors.keeping.owners import owner_of
from cachetop.durations import DAY
from cachetop.errors import CachetopError
from cachetop.explain.wording import plural
from cachetop.history.opening import is_url
from cachetop.settings import load_settings, spool_path

_KEPT_BY_THE_SERVER = (
    "PostgreSQL's own files keep deleted text until their space is used again, as do its log, replicas and backups."
)


def _checked(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    """It stays as it was typed, since `0s` is to count from when the logs have been read."""
    if value is not None:
        moment(value)
    return value


@click.command("prune")
@db_option
@click.option(
    "--older-than",
    metavar="TIME",
    callback=_checked,
    help="Delete text ingested before this, such as 7d, or 0s for all.  [default: the text_days setting]",
)
@time_option("--history-before", help="Also delete the requests that started before this, usage and all.")
def command(db: str | None, older_than: str | None, history_before: float | None) -> None:
    """Delete old prompt text. Usage, verdicts and dollars stay."""
    if db and not is_url(db) and not Path(db).exists():
        raise CachetopError(f"there is no database at {db}")
    with open_traffic(Selection(db=db), keep=True) as traffic:
        history, retention = traffic.history, traffic.history.store.retention
        # A spool holds text too, and is emptied by reading it.
        traffic.collector.take_in_spools()
        traffic.catch_up()
        before = time.time() - load_settings().days_of_text * DAY if older_than is None else moment(older_than)
        traffic.collector.prune_spools(before)
        show(f"Deleted the prompt text of {plural(retention.prune_text(before), 'request')}.")
        if history_before is not None:
            show(f"Deleted {plural(retention.prune_history(history_before), 'request')}.")
        if history.is_shared:
            show(_KEPT_BY_THE_SERVER)
        for spool in filter(size_of, (spool_path(), *outboxes())):
            if (owner := owner_of(spool)) != history.address:
                warn(f"{spool} keeps its text: it belongs to {owner}, so prune that database from this machine")
        if not retention.erase():
            raise CachetopError(f"a program is reading {history.name}, so its log still holds copies: prune again")
