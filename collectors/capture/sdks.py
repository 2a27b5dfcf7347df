"""Taps one client, by wrapping the method that sends an attempt, beneath its retries and any middleware.

Anthropic's own middleware would add a header to each request, and a third to the cost of recording it.
"""

import sys
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from cachetop.collectors.capture.exchange import Exchange
from cachetop.collectors.capture.tap import Tap
from cachetop.collectors.capture.trouble import contained
from cachetop.errors import CachetopError

_TAP = "_cachetop_tap"
_WAYS_TO_COPY = ("__reduce_ex__", "__reduce__", "__getstate__")


class Sdk(NamedTuple):
    name: str
    sender: str
    response_in: Callable[[Any], Any]
    """The HTTP response, from what the sender returns."""
    request_in: Callable[[Any, Exception], Any]
    """The HTTP request, from what the sender was given and what it raised."""
    needs: tuple[str, ...] = ()
    """Other methods, which came with the oldest release that can be tapped."""

    def base_clients(self) -> tuple[type, ...]:
        """Nothing for an SDK that the host has not imported."""
        module = sys.modules.get(f"{self.name}._base_client")
        return (module.SyncAPIClient, module.AsyncAPIClient) if module else ()

    def can_be_tapped(self) -> bool:
        return any(all(hasattr(base, name) for name in (self.sender, *self.needs)) for base in self.base_clients())


SDKS = {
    "anthropic": Sdk(
        "anthropic",
        "_attempt_request",
        response_in=lambda result: result[0],
        request_in=lambda _, error: getattr(error, "request", None),
        needs=("_prepare_stream_response",),
    ),
    "openai": Sdk("openai", "_send_request", response_in=lambda result: result, request_in=lambda given, _: given),
}


def sdk_of(client: object) -> Sdk:
    for sdk in SDKS.values():
        if isinstance(client, sdk.base_clients()):
            if not sdk.can_be_tapped():
                raise CachetopError(f"this release of {sdk.name} is too old; upgrade it, or use `cachetop proxy`")
            return sdk
    raise CachetopError(f"{type(client).__name__} is not an Anthropic or OpenAI client")


def tap_of(client: object) -> Tap | None:
    tap: Tap | None = vars(client).get(_TAP)
    return tap


def set_tap(client: Any, sdk: Sdk, tap: Tap | None) -> None:
    overrides = (_TAP, sdk.sender, "copy", "with_options")
    for name in (*overrides, "__reduce_ex__"):
        vars(client).pop(name, None)
    if tap is None:
        return
    send, copy = getattr(client, sdk.sender), client.copy

    def tapped_copy(**options: Any) -> Any:
        copied = copy(**options)
        set_tap(copied, sdk, tap)
        return copied

    tapped_send = (_async_sender if iscoroutinefunction(client.request) else _sender)(sdk, tap, send)
    vars(client).update(zip(overrides, (tap, tapped_send, tapped_copy, tapped_copy), strict=True))
    # Or `copy.copy` would take these functions along, and the copy would send with this client's URL and key.
    if all(getattr(type(client), name) is getattr(object, name) for name in _WAYS_TO_COPY):
        vars(client)["__reduce_ex__"] = lambda _: (_tapped_twin, (type(client), vars(client)))


def _tapped_twin(kind: type[object], members: dict[str, object]) -> object:
    twin = object.__new__(kind)
    vars(twin).update(members)
    set_tap(twin, sdk_of(twin), tap_of(twin))
    return twin


class _Sending:
    """One call of an SDK's sender. Its outcome goes to the tap, and no trouble with that reaches the host."""

    def __init__(self, sdk: Sdk, tap: Tap, given: object) -> None:
        self._sdk, self._tap, self._given = sdk, tap, given
        self._exchange = Exchange()
        self.result: object = None

    def __enter__(self) -> "_Sending":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with contained("record a call"):
            if error is None:
                self._tap.answered(self._exchange, self._sdk.response_in(self.result))
            elif isinstance(error, Exception):
                self._tap.failed(self._exchange, self._sdk.request_in(self._given, error), error)


def _sender(sdk: Sdk, tap: Tap, send: Callable[..., Any]) -> Callable[..., Any]:
    def tapped(given: Any, /, **options: Any) -> Any:
        with _Sending(sdk, tap, given) as sending:
            sending.result = send(given, **options)
        return sending.result

    return tapped


def _async_sender(sdk: Sdk, tap: Tap, send: Callable[..., Any]) -> Callable[..., Any]:
    async def tapped(given: Any, /, **options: Any) -> Any:
        with _Sending(sdk, tap, given) as sending:
            sending.result = await send(given, **options)
        return sending.result

    return tapped
