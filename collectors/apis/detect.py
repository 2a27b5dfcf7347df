"""Tell which API a response belongs to, and read it."""

from typing import Protocol

from msgspec.structs import replace

from cachetop.collectors.apis import anthropic, chat, converse, gemini, responses, streams
from cachetop.collectors.apis.base import Json, Response, as_object, dig, error_name, objects


class _Api(Protocol):
    def is_body(self, body: Json) -> bool: ...
    def is_usage(self, usage: Json) -> bool: ...
    def is_event(self, event: Json) -> bool: ...
    def read_body(self, body: Json) -> Response: ...
    def read_events(self, events: list[Json]) -> Response: ...


# Responses comes before Anthropic: both have `input_tokens`, and only one of them includes the cache.
_APIS: tuple[_Api, ...] = (chat, responses, anthropic, gemini, converse)


def is_body(body: Json) -> bool:
    """Whether the object declares itself a response, rather than merely holding usage."""
    return any(api.is_body(body) for api in _APIS)


def read_response(response: object) -> Response | None:
    """Read a body, a usage object or a stream. None where it is no model's response."""
    response = _parsed(response)
    if isinstance(response, dict):
        return _read_object(response)
    return _read_events([streams.unwrap(event) for event in objects(response)])


def error_in(response: object) -> str | None:
    """The kind of error that an API's error body, or a stream of one error, states."""
    response = _parsed(response)
    return _first_error([response] if isinstance(response, dict) else objects(response))


def _parsed(response: object) -> object:
    if isinstance(response, str):
        response = response.encode()
    return streams.parse(response) if isinstance(response, bytes) else response


def _read_object(body: Json) -> Response | None:
    usage = as_object(body.get("usage"))
    for api in _APIS:
        if api.is_body(body):
            return _with_error(api.read_body(body), [body])
    for api in _APIS:
        if api.is_usage(usage):
            return api.read_body(body)
    for api in _APIS:
        if api.is_usage(body):
            return api.read_body({"usage": body})
    return None


def _read_events(events: list[Json]) -> Response | None:
    for event in events:
        for api in _APIS:
            if api.is_event(event):
                return _with_error(api.read_events(events), events)
    return None


def _first_error(events: list[Json]) -> str | None:
    for event in events:
        if error := event.get("error") or dig(event, "response", "error"):
            return error_name(error)
    return None


def _with_error(response: Response, events: list[Json]) -> Response:
    if error := _first_error(events):
        response.details = replace(response.details, error=error)
    return response
