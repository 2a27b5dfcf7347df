"""`cachetop tail`, which collects and prints requests without a screen."""

import re
import sys
from typing import Any

import click

from cachetop.app.options import Selection, json_option, label_option, selects_traffic

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:\[\]]+)):)?(?P<port>[0-9]{1,5})")


def _address(typed: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(typed.strip())
    if not found or int(found["port"]) > 65535:
        raise click.BadParameter(f"{typed!r} is not a port or an address, such as 9464, 0.0.0.0:9464 or [::]:9464")
    return found["bracketed"] or found["host"] or _LOOPBACK, int(found["port"])


@click.command("tail")
@selects_traffic
@click.option("--misses", is_flag=True, help="Print only the misses.")
@json_option
@click.option(
    "--metrics",
    type=_address,
    metavar="[HOST:]PORT",
    help="Serve Prometheus metrics, on loopback unless HOST is given.",
)
@click.option(
    "--listen",
    type=_address,
    metavar="[HOST:]PORT",
    help="Take OpenTelemetry data and log lines over HTTP. A HOST other than loopback needs CACHETOP_TOKEN.",
)
@label_option
@click.option("--scrape", metavar="URL", help="Also print a vLLM or SGLang server's own hit ratio.")
def command(selection: Selection, **options: Any) -> None:
    """Print one line a request, and follow.

    It prints what the paths hold, oldest first, and then each new request once. With --db as well, a restart
    goes on where the last run stopped. With no path it starts from now, or from --since.
    """
    from cachetop.app.tailing.follow import follow

    if not follow(selection, **options):
        sys.exit(1)
