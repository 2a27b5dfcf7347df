"""`cachetop ingest`."""

from contextlib import closing
from pathlib import Path

import click

from cachetop.app.options import Labels, Selection, db_option, label_option, paths_argument
from cachetop.app.output.lines import show, warn
from cachetop.app.output.progress import Progress
from cachetop.app.traffic import Traffic, open_traffic
from cachetop.errors import CachetopError
from cachetop.explain.wording import plural
from cachetop.history.opening import History, is_history_file
from cachetop.history.reading.filters import Filter
from cachetop.settings import database_path


@click.command("ingest")
@paths_argument
@db_option
@label_option
def command(paths: tuple[str, ...], db: str | None, labels: Labels) -> None:
    """Add logs to the stored history, and exit.

    A PATH that is a cachetop database is merged in. With no PATH and no --db it takes in the hook's spool and this
    computer's agent logs.
    """
    databases = list(filter(is_history_file, paths))
    logs = tuple(path for path in paths if path not in databases)
    target = db or (str(database_path()) if paths else None)
    if any(Path(path).resolve() == Path(target or "").resolve() for path in databases):
        raise CachetopError("a database cannot be merged into itself: name the other one with --db")
    with open_traffic(Selection(logs, target, labels=labels), keep=True) as traffic:
        history = traffic.history
        before = history.queries.last_arrival()
        traffic.catch_up()
        traffic.require_records()
        traffic.warn_of_sources()
        for path in databases:
            _merge(traffic, path)
        after = history.queries.totals(Filter()).requests
        added = history.queries.count_after(Filter(collector=history.collector), before)
        show(f"Added {plural(added, 'request')}; {history.name} holds {after:,}.")


def _merge(traffic: Traffic, path: str) -> None:
    said = len(traffic.collector.warnings)
    with closing(History(path, writable=False, copied=True)) as other, Progress() as progress:
        done, total = 0, other.queries.totals(Filter()).requests
        for count, faults in traffic.collector.merge(other):
            for fault in faults:
                warn(fault)
            done += count
            progress.show("Merging", done, total)
    for warning in list(traffic.collector.warnings)[said:]:
        warn(warning)
