"""The arguments that every command reading traffic shares."""

import functools
import re
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import click

from cachetop.store.filters import Filter

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw])", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

Command = Callable[..., None]


class Selection(NamedTuple):
    """Which traffic a command is about."""

    paths: tuple[str, ...] = ()
    db: Path | None = None
    filter: Filter = Filter()


class _Moment(click.ParamType[float]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        if ago := _AGO.fullmatch(text):
            return max(0.0, time.time() - float(ago[1]) * _SECONDS[ago[2].lower()])
        try:
            return datetime.fromisoformat(text.upper()).timestamp()
        except (ValueError, OverflowError):
            self.fail(f"{text!r} is not a time such as 2026-12-01, 2026-12-01T09:30Z, 15m, 2h or 7d")


MOMENT = _Moment()
paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...")
db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Use this database; any PATH is added to it.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_FILTERS = (
    click.option("--since", type=MOMENT, help="From this time: ISO (local unless it has a zone), or 15m, 2h, 7d."),
    click.option("--until", type=MOMENT, help="Before this time."),
    click.option("--model", help="Only this model, or those whose name holds this."),
    click.option("--service", help="Only this service or project."),
    click.option("--session", help="Only this session; the start of its id is enough."),
)


def selects_traffic(command: Command) -> Command:
    """Adds `[PATH]...`, `--db` and the filters, and passes them on as a `Selection` in first place."""

    @functools.wraps(command)
    def with_selection(paths: tuple[str, ...], db: Path | None, **options: Any) -> None:
        chosen = Filter(**{name: options.pop(name) for name in ("since", "until", "model", "service", "session")})
        command(Selection(paths, db, chosen), **options)

    decorated: Command = with_selection
    for add in reversed((paths_argument, db_option, *_FILTERS)):
        decorated = add(decorated)
    return decorated
