"""`cachetop proxy`: record any client that can set a base URL."""

import os
import signal
import socket
from pathlib import Path

import click

from cachetop.app.options import Labels, label_option
from cachetop.app.output.lines import show
from cachetop.app.recording import applied_lines, apply_option, counting_unrecorded, given_labels, service_option
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.plans import plans_with_steps
from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.errors import CachetopError
from cachetop.settings import load_settings, spool_path

DEFAULT_PORT = 8787


@click.command("proxy")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=DEFAULT_PORT,
    show_default=True,
    help="The port on 127.0.0.1; 0 takes a free one.",
)
@click.option("--upstream", metavar="URL", help="Forward everything here, instead of to each vendor.")
@apply_option
@service_option
@label_option
def command(port: int, upstream: str | None, plan_file: Path | None, service: str | None, labels: Labels) -> None:
    """Record any client that can set a base URL.

    A reverse proxy on loopback for the APIs of Anthropic, OpenAI and Gemini, and for compatible servers.
    """
    from cachetop.collectors.capture.proxy.server import serve_until_readable

    route = upstreams.by_vendor if upstream is None else upstreams.fixed(upstream)
    settings = load_settings()
    plans = plans_with_steps(plan_file) if plan_file else []
    stop, stopper = socket.socketpair()
    with stop, stopper, _listen(port) as listener, counting_unrecorded() as tally:
        recorder = Recorder(spool_path(), settings, labels=given_labels(labels, service), tally=str(tally))
        recorder.applier = Applier(plans) if plans else None
        port = listener.getsockname()[1]
        if upstream and upstreams.is_loopback_port(upstream, port):
            raise CachetopError("the upstream is the proxy itself: choose another --port")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopper.close())
        address = f"http://{upstreams.LOOPBACK}:{port}"
        show(
            f"Recording on {address}, forwarding to {upstream or 'Anthropic, OpenAI and Gemini'}.",
            "Give the client one of",
            f"  ANTHROPIC_BASE_URL={address}",
            f"  OPENAI_BASE_URL={address}/v1",
            f"  GOOGLE_GEMINI_BASE_URL={address}",
            "Run `cachetop` in another terminal to watch. Ctrl-C stops.",
            err=True,
        )
        serve_until_readable(stop, {listener: route}, recorder)
        if recorder.applier:
            show(*applied_lines(recorder.applier), err=True)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((upstreams.LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise CachetopError(f"cannot listen on port {port}: {reason}; choose another --port") from error
