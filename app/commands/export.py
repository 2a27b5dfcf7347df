"""`cachetop export`."""

import csv
import sys

import click

from cachetop.app.options import Selection, selects_traffic
from cachetop.app.output.lines import json_text
from cachetop.app.public import RECORD_FIELDS, record_json
from cachetop.app.traffic import read_traffic
from cachetop.explain.wording import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


@click.command("export")
@selects_traffic
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV instead of JSON lines.")
def command(selection: Selection, as_csv: bool) -> None:
    """Print one record a request, oldest first."""
    with read_traffic(selection, whole=False) as traffic:
        records = map(record_json, traffic.queries.in_order(selection.filter))
        if as_csv:
            table = csv.writer(sys.stdout, lineterminator="\n")
            table.writerow(RECORD_FIELDS)
            table.writerows([_cell(record[name]) for name in RECORD_FIELDS] for record in records)
        else:
            sys.stdout.writelines(f"{json_text(record)}\n" for record in records)
        sys.stdout.flush()


def _cell(value: object) -> object:
    """A spreadsheet must show logged text, not run it. The labels stand in one cell, as JSON."""
    if isinstance(value, dict):
        return json_text(value) if value else ""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
