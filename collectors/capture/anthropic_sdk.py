"""Taps an Anthropic client, through the SDK's middleware."""

from typing import Any

from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware

from cachetop.collectors.capture.exchange import Exchange
from cachetop.collectors.capture.tap import Tap


class _Recording(Middleware):
    def __init__(self, tap: Tap) -> None:
        self.tap = tap

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        exchange = Exchange()
        try:
            response = call_next(request)
        except Exception as error:
            self.tap.failed(exchange, getattr(error, "request", None), error)
            raise
        self.tap.answered(exchange, getattr(response, "http_response", None))
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        exchange = Exchange()
        try:
            response = await call_next(request)
        except Exception as error:
            self.tap.failed(exchange, getattr(error, "request", None), error)
            raise
        self.tap.answered(exchange, getattr(response, "http_response", None))
        return response


def tap_of(client: Any) -> Tap | None:
    return next((entry.tap for entry in client.middleware if isinstance(entry, _Recording)), None)


def set_tap(client: Any, tap: Tap | None) -> None:
    """In place, where `with_middleware` would copy. Last in the list, so that it sees every attempt."""
    others = [entry for entry in client.middleware if not isinstance(entry, _Recording)]
    build_chain = client._build_middleware_chain
    client._middleware = (*others, _Recording(tap)) if tap else tuple(others)
    client._middleware_chain = build_chain()
