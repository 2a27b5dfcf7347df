"""The arguments that every command reading traffic shares."""

import functools
import re
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from pathlib import Path
from typing import Any, NamedTuple

import click

from cachetop.app.output.lines import warn
from cachetop.domain.calls.labels import within_limits
from cachetop.durations import DAY, HOUR
from cachetop.history.reading.filters import Filter
from cachetop.settings import environment_labels

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw])", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
_TOKENS = re.compile(r"(\d{1,12}|\d{1,3}(?:,\d{3}){1,3}|\d{1,6}\.\d+(?=[km]))([km]?)", re.IGNORECASE)
_UNITS = {"": 1, "k": 10**3, "m": 10**6}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_NAMED_FIELDS = ("model", "service", "session")

Command = Callable[..., None]
Labels = tuple[tuple[str, str], ...]


class Selection(NamedTuple):
    """Which traffic a command is about."""

    paths: tuple[str, ...] = ()
    db: str | Path | None = None
    """A file or a URL. A URL may hold a password, so print `History.name` in its place."""
    filter: Filter = Filter()
    labels: Labels = ()
    """To add to each call that is collected."""


def moment(typed: str) -> float:
    """The time that an option names, in epoch seconds."""
    text = typed.strip()
    if ago := _AGO.fullmatch(text):
        return max(0.0, time.time() - float(ago[1]) * _SECONDS[ago[2].lower()])
    if text.lower() in _DAYS_AGO:
        return datetime.combine(date.today() - timedelta(_DAYS_AGO[text.lower()]), time_of_day()).timestamp()
    try:
        return datetime.fromisoformat(text.upper()).timestamp()
    except (ValueError, OverflowError):
        examples = "today, 2026-12-01, 2026-12-01T09:30Z, 15m, 2h or 7d"
        raise click.BadParameter(f"{text!r} is not a time such as {examples}") from None


def token_count(typed: str) -> int:
    """Such as `32768`, `32,768`, `500k` or `1.5M`."""
    found = _TOKENS.fullmatch(typed.strip())
    if not found or (tokens := round(float(found[1].replace(",", "")) * _UNITS[found[2].lower()])) < 1:
        raise click.BadParameter(f"{typed!r} is not a number of tokens such as 32768, 500k or 1.5M")
    return tokens


def _label(typed: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in typed.partition("="))
    if not name or not value:
        raise click.BadParameter(f"{typed!r} is not a label and its value, such as release=v42")
    return name, value


def _one_database(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(set(values)) > 1:
        raise click.BadParameter("it takes one database; `cachetop ingest OTHER.db --db ONE.db` merges two")
    if values and Path(values[0]).is_dir():
        raise click.BadParameter(f"{values[0]!r} is a directory")
    return values[0] if values else None


class _DatabaseOption(click.Option):
    """It is repeatable only so that a repeat can be refused. The variable is one name, spaces and all."""

    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)
        return value and [value]


def _with_environment(ctx: click.Context, param: click.Parameter, pairs: Labels) -> Labels:
    given = dict(pairs)
    return tuple(within_limits(given | environment_labels() | given, warn).items())


time_option = functools.partial(click.option, type=moment, metavar="TIME")
_labels_option = functools.partial(click.option, type=_label, metavar="NAME=VALUE", multiple=True)
paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...")
db_option = click.option(
    "--db",
    cls=_DatabaseOption,
    multiple=True,
    callback=_one_database,
    envvar="CACHETOP_DB",
    metavar="FILE|URL",
    help="Use this SQLite file or postgresql:// URL; any PATH is added to it.  [env: CACHETOP_DB]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
redact_option = click.option("--redact", is_flag=True, help="Leave out all prompt text.")
label_option = _labels_option(
    "--label",
    "labels",
    callback=_with_environment,
    help="Put this label on each request; may be repeated.  [env: CACHETOP_LABELS]",
)
"""Passes `labels`, which holds those of the environment too."""
_FILTERS = (
    time_option("--since", help="From this time: ISO (local unless it has a zone), today, or 15m, 2h, 7d."),
    time_option("--until", help="Before this time."),
    click.option("--model", help="Only this model, or those whose name holds this."),
    click.option("--service", help="Only this service or project."),
    click.option("--session", help="Only this session; the start of its id is enough."),
    _labels_option("--where", help="Only requests with this label; may be repeated."),
)


def selects_traffic(command: Command) -> Command:
    """Adds `[PATH]...`, `--db` and the filters, and passes them on as a `Selection` in first place.

    Where the command has `label_option`, its labels go into the selection too.
    """

    @functools.wraps(command)
    def with_selection(
        paths: tuple[str, ...], db: str | None, where: Labels, labels: Labels = (), **options: Any
    ) -> None:
        fields = {name: options.pop(name) for name in ("since", "until", *_NAMED_FIELDS)}
        wanted: dict[str, Any] = {name: fields[name] for name in _NAMED_FIELDS if fields[name]}
        for name, value in where:
            if wanted.setdefault(name, value) != value:
                raise click.UsageError(f"no request has both {name}={wanted[name]} and {name}={value}")
        fields |= {name: wanted.pop(name, None) for name in _NAMED_FIELDS}
        command(Selection(paths, db, Filter(labels=tuple(wanted.items()), **fields), labels), **options)

    decorated: Command = with_selection
    for add in reversed((paths_argument, db_option, *_FILTERS)):
        decorated = add(decorated)
    return decorated
