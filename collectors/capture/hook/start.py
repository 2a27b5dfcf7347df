"""The three ways to start listening: `watch` for good, `observe` for a while, and `watch_run` under `cachetop run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar, overload

from cachetop.collectors.capture.exchanges.exchange import Exchange
from cachetop.collectors.capture.hook.carrying import with_labels
from cachetop.collectors.capture.hook.libraries import hook_libraries
from cachetop.collectors.capture.hook.watches import WHOLE_PROCESS, Watch, set_watch, targets_in, watch_of
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.collectors.capture.spool.run_plan import current_plan

Client = TypeVar("Client")
_NO_CLIENT = object()


@overload
def watch(*, service: str | None = None, **labels: object) -> None: ...
@overload
def watch(client: Client, *, service: str | None = None, **labels: object) -> Client: ...
def watch(client: object = _NO_CLIENT, *, service: str | None = None, **labels: object) -> object:
    """Record the model calls that `client` makes, and return it. With no client, record the whole process.

    `client` is an SDK's or an HTTP library's client, a framework's model or agent, or the `litellm` module.
    `service` names the program in reports, and any other keyword is a label, such as `release="v42"`.
    Nothing is raised: a failure is one line on standard error.
    """
    with contained("watch this client"):
        targets = [WHOLE_PROCESS] if client is _NO_CLIENT else targets_in(client)
        hook_libraries()
        recorder = Recorder.of_host()
        for target in targets:
            earlier = watch_of(target) or Watch()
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
            set_watch(WHOLE_PROCESS, watch_of(WHOLE_PROCESS) or Watch(Recorder.of_run(plan)))
            hide_proxies(plan.variables)
