"""Sets up the environment in which a command is recorded: the hook for Python, and proxies for the rest."""

import os
import re
import select
import shutil
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult

import cachetop
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.hook import boot
from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.proxy.upstreams import LOOPBACK
from cachetop.collectors.capture.run import agents
from cachetop.collectors.capture.run.child import run_command, signals_held
from cachetop.collectors.capture.spool import run_plan
from cachetop.collectors.capture.spool.failures import say_once
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.capture.spool.run_plan import RunPlan
from cachetop.errors import CachetopError
from cachetop.settings import Settings, spool_path


class _BaseUrl(NamedTuple):
    variable: str
    default: str
    rivals: tuple[str, ...] = ()
    """Other ways to choose a server, which setting `variable` would overrule."""


_BASE_URLS = (
    _BaseUrl("ANTHROPIC_BASE_URL", upstreams.ANTHROPIC, ("ANTHROPIC_PROFILE",)),
    _BaseUrl("OPENAI_BASE_URL", f"{upstreams.OPENAI}/v1", ("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT")),
    _BaseUrl("GOOGLE_GEMINI_BASE_URL", upstreams.GEMINI),
)
_SCRIPT_OPENING = 256
"""Bytes. Where Python's path is long, pip's scripts name it on their second line."""


class RunFiles(NamedTuple):
    """Where a run keeps its own account, as `RunPlan` describes."""

    log: Path
    log_is_kept: bool
    folder: Path | None
    tally: Path


class _Listeners:
    """The sockets of a run's proxies, one for each upstream."""

    def __init__(self, stack: ExitStack) -> None:
        self.routes: dict[socket.socket, upstreams.Route] = {}
        self.origins: dict[str, str] = {}
        self._stack = stack

    def stand_in_for(self, url: SplitResult, route: Callable[[str], upstreams.Route] = upstreams.fixed) -> str:
        """The URL with only its origin swapped: any password, path and query stay with the client."""
        listener = self._stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN))
        address = f"{LOOPBACK}:{listener.getsockname()[1]}"
        user, at, host = url.netloc.rpartition("@")
        self.origins[address] = f"{url.scheme}://{host}"
        self.routes[listener] = route(self.origins[address])
        return url._replace(scheme="http", netloc=user + at + address).geturl()


def record_command(
    command: Sequence[str], files: RunFiles, settings: Settings, labels: Mapping[str, str], applier: Applier | None
) -> int:
    """Runs the command to its end, and returns its status as `run_command` does."""
    with ExitStack() as stack:
        listeners = _Listeners(stack)
        proxied = {variable: listeners.stand_in_for(url) for variable, url in _base_urls_to_proxy(command)}
        command = agents.prepared(command, proxied, listeners.stand_in_for)
        plan = RunPlan(
            package=cachetop.__file__,
            spool=str(spool_path().absolute()),
            log=str(files.log.absolute()),
            log_is_kept=files.log_is_kept,
            keep_text=settings.keep_text,
            spool_megabytes=settings.spool_megabytes,
            upstreams=listeners.origins,
            folder=str(files.folder) if files.folder else None,
            labels=dict(labels),
            tally=str(files.tally),
            variables={variable: (_own_value(variable), url) for variable, url in proxied.items()},
            applying=str(applier.folder) if applier else None,
        )
        recorder = Recorder.of_run(plan)
        recorder.applier = applier
        with signals_held(), _proxies(listeners.routes, recorder):
            return run_command(command, os.environ | proxied | _hook_variables(plan) | _proxy_exemptions())


def is_python(program: str) -> bool:
    """Whether the command is Python or a script for it, so that the hook has seen all its own calls."""
    with suppress(OSError), Path(shutil.which(program) or program).open("rb") as file:
        opening = file.read(_SCRIPT_OPENING)
        return Path(program).name.startswith(("python", "pypy")) or (opening.startswith(b"#!") and b"python" in opening)
    return False


def _own_value(variable: str) -> str | None:
    """What the variable would hold without a run that this one is inside."""
    outer, value = run_plan.current_plan(), os.environ.get(variable)
    before, proxied = (outer.variables if outer else {}).get(variable, (value, value))
    return before if value == proxied else value


def _base_urls_to_proxy(command: Sequence[str]) -> Iterator[tuple[str, SplitResult]]:
    for base in _BASE_URLS:
        url = _own_value(base.variable)
        if not url and (rival := _rival_of(base, command)):
            say_once(f"leaving {base.variable} unset because of {rival}; only Python clients are recorded")
        elif url or agents.may_set(base.variable, command):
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
    has_proxy = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ)
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if not has_proxy or exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{LOOPBACK}" if exempt else LOOPBACK)


@contextmanager
def _proxies(routes: Mapping[socket.socket, upstreams.Route], recorder: Recorder) -> Iterator[None]:
    stop, stopper = socket.socketpair()

    def serve_once_needed() -> None:
        # aiohttp is slow to import, and a hooked program never connects.
        if select.select([stop, *routes], [], [])[0] != [stop]:
            from cachetop.collectors.capture.proxy.server import serve_until_readable

            serve_until_readable(stop, routes, recorder)

    thread = threading.Thread(target=serve_once_needed)
    thread.start()
    try:
        yield
    finally:
        stopper.close()
        thread.join()
        stop.close()
