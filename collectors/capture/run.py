"""Sets up the environment in which a command is recorded: the hook for Python, and proxies for the rest."""

import os
import re
import select
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult

import cachetop
from cachetop.collectors.capture import boot, run_plan, upstreams
from cachetop.collectors.capture.child import run_command, signals_held
from cachetop.collectors.capture.recorder import Recorder
from cachetop.collectors.capture.run_plan import RunPlan
from cachetop.collectors.capture.trouble import say_once
from cachetop.collectors.capture.upstreams import LOOPBACK
from cachetop.errors import CachetopError
from cachetop.settings import Settings, spool_path


class _BaseUrl(NamedTuple):
    variable: str
    default: str
    rivals: tuple[str, ...]
    """Other ways to choose a server, which setting `variable` would overrule."""


_BASE_URLS = (
    _BaseUrl("ANTHROPIC_BASE_URL", upstreams.ANTHROPIC, ("ANTHROPIC_PROFILE",)),
    _BaseUrl("OPENAI_BASE_URL", f"{upstreams.OPENAI}/v1", ("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT")),
)


def record_command(
    command: Sequence[str], log: Path, folder: Path | None, *, log_is_kept: bool, settings: Settings
) -> int:
    """Runs the command to its end, and returns its status as `run_command` does."""
    environment = dict(os.environ)
    routes: dict[socket.socket, upstreams.Route] = {}
    origins: dict[str, str] = {}
    with ExitStack() as stack:
        for variable, url in _base_urls_to_proxy(command):
            listener = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN))
            address = f"{LOOPBACK}:{listener.getsockname()[1]}"
            # Only the origin is swapped: any password, path and query stay with the client.
            user, at, host = url.netloc.rpartition("@")
            origins[address] = f"{url.scheme}://{host}"
            routes[listener] = upstreams.fixed(origins[address])
            environment[variable] = url._replace(scheme="http", netloc=user + at + address).geturl()
        plan = RunPlan(
            package=cachetop.__file__,
            spool=str(spool_path().absolute()),
            log=str(log.absolute()),
            log_is_kept=log_is_kept,
            keep_text=settings.keep_text,
            spool_megabytes=settings.spool_megabytes,
            upstreams=origins,
            folder=str(folder) if folder else None,
        )
        with signals_held(), _proxies(routes, Recorder.of_run(plan)):
            return run_command(command, environment | _hook_variables(plan) | _proxy_exemptions())


def _base_urls_to_proxy(command: Sequence[str]) -> Iterator[tuple[str, SplitResult]]:
    outer = run_plan.current_plan()
    for base in _BASE_URLS:
        url = os.environ.get(base.variable)
        if not url and (rival := _rival_of(base, command)):
            say_once(f"leaving {base.variable} unset because of {rival}; only Python clients are recorded")
            continue
        if url and outer:
            url = outer.direct(url)
        try:
            yield base.variable, upstreams.parse_upstream(url or base.default)
        except CachetopError:
            say_once(f"{base.variable} is not an http or https URL; only Python clients are recorded")


def _rival_of(base: _BaseUrl, command: Sequence[str]) -> str | None:
    """Overruling the program's own choice of server would send its prompts and key to another."""
    if rival := next((name for name in base.rivals if os.environ.get(name)), None):
        return rival
    names = "|".join((base.variable, *base.rivals)).encode()
    # Where dotenv libraries look: the working folder, those above it, and beside the script.
    folders = [Path(), *Path.cwd().parents, *(Path(argument).parent for argument in command[1:])]
    for file in (folder / name for folder in folders for name in (".env", ".env.local")):
        with suppress(OSError):
            if file.is_file() and re.search(rb"(?m)^[^#\n]*\b(%s)\s*=" % names, file.read_bytes()):
                return str(file)
    return None


def _hook_variables(plan: RunPlan) -> dict[str, str]:
    folders = [str(Path(boot.__file__).parent), os.environ.get("PYTHONPATH")]
    return {run_plan.VARIABLE: plan.dump(), "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def _proxy_exemptions() -> dict[str, str]:
    """A company's HTTP proxy cannot reach this computer's loopback."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{LOOPBACK}" if exempt else LOOPBACK)


@contextmanager
def _proxies(routes: Mapping[socket.socket, upstreams.Route], recorder: Recorder) -> Iterator[None]:
    stop, stopper = socket.socketpair()

    def serve_once_needed() -> None:
        # aiohttp is slow to import, and a hooked program never connects.
        if select.select([stop, *routes], [], [])[0] != [stop]:
            from cachetop.collectors.capture.proxy import serve_until_readable

            serve_until_readable(stop, routes, recorder)

    thread = threading.Thread(target=serve_once_needed)
    thread.start()
    try:
        yield
    finally:
        stopper.close()
        thread.join()
        stop.close()
