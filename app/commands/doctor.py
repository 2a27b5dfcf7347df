"""`cachetop doctor`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from cachetop import __version__
from cachetop.app.disk import write_fault
from cachetop.app.options import Selection, selects_traffic
from cachetop.app.output.lines import show
from cachetop.app.traffic import Traffic, open_traffic
from cachetop.collectors.capture.spool.folder import cap_in_bytes, size_of
from cachetop.collectors.capture.spool.recorder import SHARE_FOR_BODIES
from cachetop.collectors.keeping.outbox import outboxes
from cachetop.collectors.keeping.owners import owner_of
from cachetop.domain.calls.sources import Source
from cachetop.explain.caveats import CAPTURE_HINT, caveats
from cachetop.explain.wording import plural
from cachetop.settings import Settings, database_path, home, load_settings, prices_path, settings_path, spool_path

_MEGABYTE = 2**20
_NO_ROOM_BYTES = 4096
"""Less than this may not hold a call's usage."""


@click.command("doctor")
@selects_traffic
def command(selection: Selection) -> None:
    """Say what was found, read and skipped."""
    for line in _about_setup():
        show(line)
    with open_traffic(selection) as traffic:
        traffic.catch_up(warnings=False)
        show(*_about_history(traffic), *_about_sources(traffic))


def _about_setup() -> Iterator[str]:
    settings = load_settings()
    yield f"cachetop {__version__} on Python {sys.version.split()[0]}"
    fault = home().exists() and write_fault(home())
    yield f"Home      {home()}{f'  not writable ({fault}): calls may go unrecorded' if fault else ''}"
    text = (
        f"prompt text, that of agents' transcripts too, is kept {plural(settings.days_of_text, 'day')}"
        if settings.keep_text
        else "no prompt text is kept"
    )
    yield f"Settings  {text}{f' ({settings_path()})' if settings_path().exists() else ''}"
    kept = f"for {plural(settings.history_days, 'day')}" if settings.history_days else "until you prune them"
    yield f"          requests that are collected here are kept {kept}"
    yield f"Prices    genai-prices{f', and {prices_path()}' if prices_path().exists() else ''}"
    for index, line in enumerate(_spool_lines(settings)):
        yield f"{'' if index else 'Spool':<10}{line}"


def _spool_lines(settings: Settings) -> Iterator[str]:
    """How full each spool is, and whose."""
    spool, cap = spool_path(), cap_in_bytes(settings)
    size, owner = size_of(spool), owner_of(spool)
    state = ""
    if size >= cap * SHARE_FOR_BODIES:
        state = ", full: calls go unrecorded" if size > cap - _NO_ROOM_BYTES else ", nearly full: bodies are dropped"
    yield f"{size / _MEGABYTE:,.1f} of {cap // _MEGABYTE:,} MB{state}; it belongs to {owner}"
    if owner != str(database_path().resolve()):
        yield f"Only that database empties it. `cachetop ingest {shlex.quote(str(spool))}` takes it back."
    for outbox in filter(size_of, outboxes()):
        yield f"{size_of(outbox) / _MEGABYTE:,.1f} MB from a pipe or --listen, which belongs to {owner_of(outbox)}"


def _about_history(traffic: Traffic) -> Iterator[str]:
    chosen, history = traffic.selection.filter, traffic.history
    totals = traffic.queries.totals(chosen)
    where = f"{history.name} ({history.size() / _MEGABYTE:,.1f} MB)" if traffic.kept else "a throwaway; nothing is kept"
    yield f"Database  {where}, {plural(totals.requests, 'request')}"
    for index, root in enumerate(traffic.collector.searched):
        found = any(Path("/").glob(root.lstrip("/"))) if "*" in root else Path(root).exists()
        yield f"{'' if index else 'Looked in':<10}{root}{'' if found else '  (not there)'}"
    yield from (f"! {note}" for note in caveats(traffic.queries, chosen, totals))


def _about_sources(traffic: Traffic) -> Iterator[str]:
    sources = traffic.queries.sources()
    yield from ("", plural(len(sources), "source"))
    for source in sources:
        yield f"  {source.path}"
        yield f"    {_summary(source)}"
        yield from (f"    line {skip.line}: {skip.reason}" for skip in source.skips)
        yield from (f"    ! {warning}" for warning in source.warnings)
    if any(source.records for source in sources) and not any(source.with_bodies for source in sources):
        yield from ("", CAPTURE_HINT)


def _summary(source: Source) -> str:
    read = f"{plural(source.lines, 'line')} read, {source.skipped:,} skipped"
    if not source.formats:
        return f"nothing recognisable; {read}"
    bodies = f"prompt bytes in {source.with_bodies:,}" if source.with_bodies else "no prompt bytes"
    return f"{', '.join(source.formats)}; {read}; {plural(source.records, 'record')}, {bodies}"
