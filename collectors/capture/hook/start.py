"""The three ways to start listening: `watch` for good, `observe` for a while, and `watch_run` under `cachetop run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, TypeVar, overload

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.hook.carrying import with_labels
from cachetop.collectors.capture.hook.libraries import hook_libraries
from cachetop.collectors.capture.hook.watches import WHOLE_PROCESS, Watch, set_watch, targets_in, watch_of
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.capture.spool.run_plan import current_plan

if TYPE_CHECKING:
    from cachetop.collectors.capture.applying.applier import Applier

Client = TypeVar("Client")
File = str | PathLike[str]
_NO_CLIENT = object()


@overload
def watch(*, service: str | None = None, apply: File | None = None, **labels: object) -> None: ...
@overload
def watch(client: Client, *, service: str | None = None, apply: File | None = None, **labels: object) -> Client: ...
def watch(
    client: object = _NO_CLIENT, *, service: str | None = None, apply: File | None = None, **labels: object
) -> object:
    """Record the model calls that `client` makes, and return it. With no client, record the whole process.

    `client` is an SDK's or an HTTP library's client, a framework's model or agent, or the `litellm` module.
    `service` names the program in reports, and any other keyword is a label, such as `release="v42"`.
    `apply` names a plan that `cachetop whatif --save` wrote, whose edits are then made to these calls.
    Nothing is raised: a failure is one line on standard error.
    """
    with contained("watch this client"):
        targets = [WHOLE_PROCESS] if client is _NO_CLIENT else targets_in(client)
        hook_libraries()
        applier = _applier(apply)
        for target in targets:
            earlier, recorder = watch_of(target) or Watch(), Recorder.of_host()
            recorder.applier = applier or (earlier.recorder.applier if earlier.recorder else None)
            given = with_labels(earlier.labels, {"service": service, **labels})
            set_watch(target, Watch(recorder, given, earlier.observers))
    return None if client is _NO_CLIENT else client


@contextmanager
def observe(client: object) -> Iterator[list[bytes]]:
    """A list that, once the block ends, holds the client's calls as exchange-log lines, with text, in order of start.

    Nothing more is stored than would have been. Raises `CachetopError` for what `watch` would not take.
    """
    watches = [(target, watch_of(target) or Watch()) for target in targets_in(client)]
    hook_libraries()
    key = object()
    exchanges: list[Exchange] = []
    lines: list[bytes] = []
    for target, observed in watches:
        observed.observers[key] = exchanges.append
        set_watch(target, observed)
    try:
        yield lines
    finally:
        for target, observed in watches:
            observed.observers.pop(key, None)
            if not observed.recorder and not observed.observers and watch_of(target) is observed:
                set_watch(target, None)
        lines += [b"".join(exchange.line("text")) for exchange in sorted(exchanges, key=lambda each: each.ts or 0)]


@cache
def watch_run() -> None:
    """Records this process for the `cachetop run` that started it."""
    with contained("hook this program"):
        if plan := current_plan():
            from cachetop.collectors.capture.hook.run_variables import hide_proxies

            hook_libraries()
            recorder = Recorder.of_run(plan)
            recorder.applier = _applier(None)
            set_watch(WHOLE_PROCESS, watch_of(WHOLE_PROCESS) or Watch(recorder))
            hide_proxies(plan.variables)


def _applier(file: File | None) -> "Applier | None":
    """The plan of `cachetop run --apply` overrules the program's own. With neither, nothing more is imported."""
    with contained("apply the plan"):
        run = current_plan()
        if run and run.applying:
            from cachetop.collectors.capture.hook.editors.start import applier_of_run

            return applier_of_run(run.applying)
        if file is not None:
            from cachetop.collectors.capture.hook.editors.start import applier_of_file

            return applier_of_file(file)
    return None
