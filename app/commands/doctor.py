"""`cachetop doctor`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from cachetop import __version__
from cachetop.app.disk import write_fault
from cachetop.app.options import Selection, selects_traffic
from cachetop.app.output.lines import show
from cachetop.app.text.spools import spool_lines
from cachetop.app.traffic import Traffic, open_traffic
from cachetop.domain.calls.sources import Source
from cachetop.explain.caveats import CAPTURE_HINT, caveats
from cachetop.explain.wording import plural
from cachetop.settings import home, load_settings, prices_path, settings_path

_MEGABYTE = 2**20


@click.command("doctor")
@selects_traffic
def command(selection: Selection) -> None:
    """Say what was found, read and skipped."""
    for line in _about_setup():
        show(line)
    with open_traffic(selection) as traffic:
        traffic.catch_up(warnings=False)
        for line in (*_about_history(traffic), *_about_sources(traffic)):
            show(line)


def _about_setup() -> Iterator[str]:
    settings = load_settings()
    yield f"cachetop {__version__} on Python {sys.version.split()[0]}"
    fault = home().exists() and write_fault(home())
    yield f"Home      {home()}{f'  not writable ({fault}): calls may go unrecorded' if fault else ''}"
    text = (
        f"prompt text, that of agents' transcripts too, is kept {plural(settings.text_days, 'day')}"
        if settings.keep_text
        else "no prompt text is kept"
    )
    yield f"Settings  {text}{f' ({settings_path()})' if settings_path().exists() else ''}"
    yield f"Prices    genai-prices{f', and {prices_path()}' if prices_path().exists() else ''}"
    for index, line in enumerate(spool_lines(settings)):
        yield f"{'' if index else 'Spool':<10}{line}"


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
    yield ""
    yield plural(len(sources), "source")
    for source in sources:
        yield f"  {source.path}"
        yield f"    {_summary(source)}"
        yield from (f"    line {skip.line}: {skip.reason}" for skip in source.skips)
        yield from (f"    ! {warning}" for warning in source.warnings)
    if any(source.records for source in sources) and not any(source.with_bodies for source in sources):
        yield ""
        yield CAPTURE_HINT


def _summary(source: Source) -> str:
    read = f"{plural(source.lines, 'line')} read, {source.skipped:,} skipped"
    if not source.formats:
        return f"nothing recognisable; {read}"
    bodies = f"prompt bytes in {source.with_bodies:,}" if source.with_bodies else "no prompt bytes"
    return f"{', '.join(source.formats)}; {read}; {plural(source.records, 'record')}, {bodies}"
