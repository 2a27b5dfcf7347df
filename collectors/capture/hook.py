"""The three ways onto a client: `watch` for one, `observe` for a while, and `watch_all` under `run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from cachetop.collectors.capture.attempt import Attempt
from cachetop.collectors.capture.recorder import Recorder
from cachetop.collectors.capture.run_plan import RunPlan, current_plan
from cachetop.collectors.capture.sdks import SDKS, Sdk, sdk_of, set_tap, tap_of
from cachetop.collectors.capture.tap import Tap
from cachetop.collectors.capture.trouble import contained, say_once

Client = TypeVar("Client")


def watch(client: Client, *, service: str | None = None) -> Client:
    """Record the calls of an Anthropic or OpenAI client, and of copies made from now on. Returns it.

    `service` names the program in reports. Nothing is raised: trouble is one line on standard error.
    """
    with contained("watch this client"):
        sdk = sdk_of(client)
        earlier = tap_of(client) or Tap()
        name = earlier.service if service is None else str(service)
        set_tap(client, sdk, Tap(Recorder.of_host(), name, earlier.observers))
    return client


@contextmanager
def observe(client: object) -> Iterator[list[bytes]]:
    """A list that, once the block ends, holds its calls as exchange-log lines, with text, in order of start.

    Nothing more is stored than would have been. Raises `CachetopError` for a client that cannot be tapped.
    """
    sdk = sdk_of(client)
    earlier = tap_of(client)
    tap, key = earlier or Tap(), object()
    attempts: list[Attempt] = []
    lines: list[bytes] = []
    tap.observers[key] = attempts.append
    set_tap(client, sdk, tap)
    try:
        yield lines
    finally:
        del tap.observers[key]
        if not tap.recorder and not tap.observers and tap_of(client) is tap:
            set_tap(client, sdk, None)
        exchanges = sorted((attempt.so_far() for attempt in attempts), key=lambda each: each.ts or 0)
        lines += [b"".join(exchange.line("text")) for exchange in exchanges]


def watch_all(name: str) -> None:
    """Watches every client that this SDK makes. One too old for that is left to the run's proxy."""
    with contained(f"hook {name}"):
        plan, sdk = current_plan(), SDKS[name]
        if plan and sdk.can_be_tapped():
            for base in sdk.base_clients():
                _watch_instances(base, sdk, plan)
        elif plan:
            say_once(f"this {name} is too old to hook, so a client given its own base_url is not recorded")


def _watch_instances(base: Any, sdk: Sdk, plan: RunPlan) -> None:
    construct, recorder = base.__init__, Recorder.of_run(plan)

    @wraps(construct)
    def construct_watched(client: Any, *args: Any, **options: Any) -> None:
        if plan.is_proxied(url := str(options.get("base_url"))):
            options["base_url"] = plan.direct(url)
        construct(client, *args, **options)
        with contained("watch a client"):
            set_tap(client, sdk, tap_of(client) or Tap(recorder))

    base.__init__ = construct_watched
