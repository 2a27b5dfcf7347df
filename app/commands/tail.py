"""`cachetop tail`, which collects and prints requests without a screen."""

import re
import sys
from typing import Any

import click

from cachetop.app.options import Selection, json_option, label_option, selects_traffic

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:\[\]]+)):)?(?P<port>[0-9]{1,5})")


class _Address(click.ParamType[tuple[str, int]]):
    name = "address"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, int]:
        found = _ADDRESS.fullmatch(str(value).strip())
        if not found or int(found["port"]) > 65535:
            self.fail(f"{value!r} is not a port or an address, such as 9464, 0.0.0.0:9464 or [::]:9464")
        return found["bracketed"] or found["host"] or _LOOPBACK, int(found["port"])


@click.command("tail")
@selects_traffic
@click.option("--misses", is_flag=True, help="Print only the misses.")
@json_option
@click.option(
    "--metrics",
    type=_Address(),
    metavar="[HOST:]PORT",
    help="Serve Prometheus metrics, on loopback unless HOST is given.",
)
@click.option(
    "--listen",
    type=_Address(),
    metavar="[HOST:]PORT",
    help="Take OpenTelemetry data and log lines over HTTP. A HOST other than loopback needs CACHETOP_TOKEN.",
)
@label_option
@click.option("--scrape", metavar="URL", help="Also print a vLLM or SGLang server's own hit ratio.")
def command(
    selection: Selection,
    misses: bool,
    as_json: bool,
    metrics: tuple[str, int] | None,
    listen: tuple[str, int] | None,
    scrape: str | None,
) -> None:
    """Print one line a request, and follow.

    It prints what the paths hold, oldest first, and then each new request once. With --db as well, a restart
    goes on where the last run stopped. With no path it starts from now, or from --since.
    """
    from cachetop.app.tailing.follow import follow

    if not follow(selection, misses=misses, as_json=as_json, metrics=metrics, scrape=scrape, listen=listen):
        sys.exit(1)
