"""Runs the dashboard in this terminal."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cachetop.app.dashboard.chrome.servers import server_line
from cachetop.app.dashboard.data.scope import Window
from cachetop.app.dashboard.data.servers import Server
from cachetop.app.options import Selection
from cachetop.app.output.console import terminal
from cachetop.app.output.lines import show
from cachetop.app.report_content import gather_report
from cachetop.app.text.report import report_lines
from cachetop.app.traffic import open_traffic, read_traffic
from cachetop.cycles import exempt_from_cycle_search, search_cycles_between_keys
from cachetop.errors import CachetopError

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_SWITCH_SECONDS = 0.0005


def has_terminal() -> bool:
    """Whether there is a terminal to draw on, and one to read keys from."""
    if not (os.isatty(1) and os.isatty(2)) or os.environ.get("TERM") == "dumb":
        return False
    try:
        os.close(_open_keyboard())
    except OSError:
        return False
    return True


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """A signal that would end the process unwinds it, so that temporary files are removed."""

    def unwind(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    before = {number: signal.signal(number, unwind) for number in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def show_dashboard(
    selection: Selection, *, scrape: Sequence[str] = (), simulated: bool = False, window: Window | None = None
) -> None:
    """Runs the dashboard until the user quits. `scrape` has the addresses of servers whose counters it shows."""
    if "-" in selection.paths and os.isatty(0):
        raise CachetopError("- reads a pipe, as in `kubectl logs -f deploy/bot | cachetop -`, and there is none")
    servers = [Server(url) for url in dict.fromkeys(scrape)]
    with open_traffic(selection, live=True) as traffic:
        traffic.queries.last_arrival()  # A server that cannot be reached is an error, before the screen is taken.
        # The follower has its own copy of a pipe by now, so standard input can become the keyboard.
        os.dup2(keyboard := _open_keyboard(), 0)
        os.close(keyboard)
        # Or a key typed within 100 ms of Escape would be taken for the rest of a longer one.
        os.environ.setdefault("ESCDELAY", "25")
        # A key whose answer needs a query takes two frames, and would wait up to 16 ms for each.
        os.environ.setdefault("TEXTUAL_FPS", "240")
        loop, received = asyncio.new_event_loop(), []
        search_cycles_between_keys(loop)
        from cachetop.app.dashboard.app import Dashboard
        from cachetop.app.dashboard.patches import patch_textual

        patch_textual()
        app = Dashboard(traffic, servers=servers, simulated=simulated, window=window)
        exempt_from_cycle_search()
        # SQLite gives up the interpreter for each row, and by default would wait 5 ms to have it back from a load.
        sys.setswitchinterval(_SWITCH_SECONDS)

        def leave(number: int) -> None:
            received.append(number)
            app.exit()

        for number in _ENDING_SIGNALS:
            loop.add_signal_handler(number, leave, number)
        app.run(loop=loop)
        app.raise_failure()
    if received:
        raise SystemExit(128 + received[0])


def print_instead(selection: Selection, *, scrape: Sequence[str] = ()) -> None:
    """Prints the report and each server's counters, for when there is no terminal."""
    servers = [Server(url) for url in dict.fromkeys(scrape)]
    with read_traffic(selection, prints_warnings=True) as traffic:
        show(*report_lines(gather_report(traffic, "day")))
    for server in servers:
        server.sample()
        terminal().print(server_line(server))


def _open_keyboard() -> int:
    # macOS cannot poll /dev/tty, so the terminal is opened by its own name.
    return os.dup(0) if os.isatty(0) else os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
