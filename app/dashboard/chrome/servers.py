"""The line of a scraped server."""

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, MUTED, WARNING
from cachetop.app.dashboard.data.servers import Server
from cachetop.errors import CachetopError
from cachetop.explain.wording import UNKNOWN, printable, span


def server_line(server: Server) -> Text:
    latest, address = server.latest, printable(server.address)
    if latest is None:
        return Text(f"◇ {address}: asking", MUTED)
    if isinstance(latest, CachetopError):
        return Text(f"◇ {printable(str(latest))}", WARNING)
    first_token = UNKNOWN if latest.ttft_ms is None else span(latest.ttft_ms / 1000)
    return Text.assemble(
        (f"◆ {latest.server}", f"bold {ACCENT}"), ("  hit ratio ", MUTED), cells.ratio(latest.hit_ratio),
        ("  TTFT ", MUTED), first_token, *(("  " + size, MUTED) for size in latest.sizes),
        (f"  {address}: all its clients since it started, aborted requests too", MUTED),
    )  # fmt: skip
