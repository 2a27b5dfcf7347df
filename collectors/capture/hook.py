"""The three ways onto a client: `watch` for one, `observe` for a while, and `watch_all` under `run`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import Any, Protocol, TypeVar, cast

from cachetop.collectors.capture.attempt import Attempt
from cachetop.collectors.capture.recorder import Recorder
from cachetop.collectors.capture.run_plan import RunPlan, current_plan
from cachetop.collectors.capture.tap import Tap
from cachetop.collectors.capture.trouble import contained, say_once
from cachetop.errors import CachetopError

Client = TypeVar("Client")

# A method of the SDK's base client that came with the oldest release that can be tapped.
_NEEDED = {"anthropic": "_prepare_stream_response", "openai": "_send_request"}


class _Adapter(Protocol):
    def tap_of(self, client: Any) -> Tap | None: ...
    def set_tap(self, client: Any, tap: Tap | None) -> None: ...


def watch(client: Client, *, service: str | None = None) -> Client:
    """Record the calls of an Anthropic or OpenAI client, and of copies made from now on. Returns it.

    `service` names the program in reports. Nothing is raised: trouble is one line on standard error.
    """
    with contained("watch this client"):
        adapter = _adapter_for(client)
        earlier = adapter.tap_of(client) or Tap()
        name = earlier.service if service is None else str(service)
        adapter.set_tap(client, Tap(Recorder.of_host(), name, earlier.observers))
    return client


@contextmanager
def observe(client: object) -> Iterator[list[bytes]]:
    """A list that, once the block ends, holds its calls as exchange-log lines, with text, in order of start.

    Nothing more is stored than would have been. Raises `CachetopError` for a client that cannot be tapped.
    """
    adapter = _adapter_for(client)
    earlier = adapter.tap_of(client)
    tap, key = earlier or Tap(), object()
    attempts: list[Attempt] = []
    lines: list[bytes] = []
    tap.observers[key] = attempts.append
    adapter.set_tap(client, tap)
    try:
        yield lines
    finally:
        del tap.observers[key]
        if not tap.recorder and not tap.observers and adapter.tap_of(client) is tap:
            adapter.set_tap(client, None)
        exchanges = sorted((attempt.so_far() for attempt in attempts), key=lambda each: each.ts or 0)
        lines += [b"".join(exchange.line("text")) for exchange in exchanges]


def watch_all(sdk: str) -> None:
    """Watches every client that this SDK makes. One too old for that is left to the run's proxy."""
    with contained(f"hook {sdk}"):
        plan = current_plan()
        if plan and _can_tap(sdk):
            for base in _base_clients(sdk):
                _watch_instances(base, _adapter(sdk), plan)
        elif plan:
            say_once(f"this {sdk} is too old to hook, so a client given its own base_url is not recorded")


def _watch_instances(base: Any, adapter: _Adapter, plan: RunPlan) -> None:
    construct, recorder = base.__init__, Recorder.of_run(plan)

    @wraps(construct)
    def construct_watched(client: Any, *args: Any, **options: Any) -> None:
        if plan.is_proxied(url := str(options.get("base_url"))):
            options["base_url"] = plan.direct(url)
        construct(client, *args, **options)
        with contained("watch a client"):
            adapter.set_tap(client, adapter.tap_of(client) or Tap(recorder))

    base.__init__ = construct_watched


def _adapter_for(client: object) -> _Adapter:
    for sdk in _NEEDED:
        if isinstance(client, _base_clients(sdk)):
            if not _can_tap(sdk):
                raise CachetopError(f"this release of {sdk} is too old; upgrade it, or use `cachetop proxy`")
            return _adapter(sdk)
    raise CachetopError(f"{type(client).__name__} is not an Anthropic or OpenAI client")


def _base_clients(sdk: str) -> tuple[type, ...]:
    """Nothing for an SDK that the host has not imported."""
    module = sys.modules.get(f"{sdk}._base_client")
    return (module.SyncAPIClient, module.AsyncAPIClient) if module else ()


def _can_tap(sdk: str) -> bool:
    return any(hasattr(base, _NEEDED[sdk]) for base in _base_clients(sdk))


def _adapter(sdk: str) -> _Adapter:
    return cast(_Adapter, import_module(f"cachetop.collectors.capture.{sdk}_sdk"))
