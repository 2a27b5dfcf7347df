"""`cachetop proxy`: record any client that can set a base URL."""

import os
import signal
import socket

import click

from cachetop.collectors.capture import upstreams
from cachetop.collectors.capture.recorder import Recorder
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
@click.option("--upstream", metavar="URL", help="Forward everything here, instead of to Anthropic and OpenAI.")
def command(port: int, upstream: str | None) -> None:
    """Record any client that can set a base URL.

    A reverse proxy on loopback for Anthropic Messages, OpenAI Chat and Responses, and compatible servers.
    """
    from cachetop.collectors.capture.proxy import serve_until_readable

    route = upstreams.by_vendor if upstream is None else upstreams.fixed(upstream)
    recorder = Recorder(spool_path(), load_settings())
    stop, stopper = socket.socketpair()
    with stop, stopper, _listen(port) as listener:
        port = listener.getsockname()[1]
        if upstream and upstreams.is_loopback_port(upstream, port):
            raise CachetopError("the upstream is the proxy itself: choose another --port")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopper.close())
        address = f"http://{upstreams.LOOPBACK}:{port}"
        click.echo(
            f"Recording on {address}, forwarding to {upstream or 'Anthropic and OpenAI'}. Give the client\n"
            f"  ANTHROPIC_BASE_URL={address}  or  OPENAI_BASE_URL={address}/v1\n"
            "Run `cachetop` in another terminal to watch. Ctrl-C stops.",
            err=True,
        )
        serve_until_readable(stop, {listener: route}, recorder)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((upstreams.LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise CachetopError(f"cannot listen on port {port}: {reason}; choose another --port") from error
