"""Taps an OpenAI client. That SDK has no middleware, so this wraps the method that sends one attempt."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any

from cachetop.collectors.capture.exchange import Exchange
from cachetop.collectors.capture.tap import Tap

_OVERRIDES = ("_cachetop_tap", "_send_request", "copy", "with_options")


def tap_of(client: Any) -> Tap | None:
    tap: Tap | None = vars(client).get("_cachetop_tap")
    return tap


def set_tap(client: Any, tap: Tap | None) -> None:
    for name in _OVERRIDES:
        vars(client).pop(name, None)
    if tap is None:
        return
    send, copy = client._send_request, client.copy

    def tapped_copy(**options: Any) -> Any:
        copied = copy(**options)
        set_tap(copied, tap)
        return copied

    tapped_send = (_async_sender if iscoroutinefunction(client.request) else _sender)(tap, send)
    vars(client).update(zip(_OVERRIDES, (tap, tapped_send, tapped_copy, tapped_copy), strict=True))


def _sender(tap: Tap, send: Callable[..., Any]) -> Callable[..., Any]:
    def tapped(request: Any, **options: Any) -> Any:
        exchange = Exchange()
        try:
            response = send(request, **options)
        except Exception as error:
            tap.failed(exchange, request, error)
            raise
        tap.answered(exchange, response)
        return response

    return tapped


def _async_sender(tap: Tap, send: Callable[..., Any]) -> Callable[..., Any]:
    async def tapped(request: Any, **options: Any) -> Any:
        exchange = Exchange()
        try:
            response = await send(request, **options)
        except Exception as error:
            tap.failed(exchange, request, error)
            raise
        tap.answered(exchange, response)
        return response

    return tapped
