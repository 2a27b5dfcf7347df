"""Tell which API a response belongs to, and read it."""

from functools import partial
from typing import Protocol

from cachetop.collectors.apis import anthropic, chat, converse, gemini, interactions, responses
from cachetop.collectors.apis.base import Json, Response, as_object, dig, error_name, objects
from cachetop.collectors.wire import streams
from cachetop.collectors.wire.assembly import BODY_OF, api_of_event
from cachetop.domain.prompts.jsontext import ANY, decode


class _Api(Protocol):
    def is_body(self, body: Json) -> bool: ...
    def is_usage(self, usage: Json) -> bool: ...
    def read_body(self, body: Json) -> Response: ...


# Responses comes before Anthropic: both have `input_tokens`, and only one of them includes the cache.
_APIS: dict[str, _Api] = {
    "chat": chat, "responses": responses, "anthropic": anthropic,
    "gemini": gemini, "interactions": interactions, "converse": converse,
}  # fmt: skip
_STREAM_READERS = {"anthropic": anthropic.read_events, "chat": chat.read_events}
"""These streams say more than the body that is put together from them."""
_decode = partial(decode, ANY)


def is_body(body: Json) -> bool:
    """Whether the object declares itself a response, rather than merely holding usage."""
    return any(api.is_body(body) for api in _APIS.values())


def parsed(response: object) -> object:
    """A body or a list of events, for a response that was logged as text or bytes."""
    if isinstance(response, str):
        response = response.encode()
    return streams.parse(response, _decode) if isinstance(response, bytes) else response


def read_response(response: object) -> Response | None:
    """Read a body, a usage object or a stream. None where it is no model's response."""
    response = parsed(response)
    if isinstance(response, dict):
        return _read_object(response)
    return _read_events(events_in(response))


def error_in(response: object) -> str | None:
    """The kind of error that an API's error body, or a stream of one error, states."""
    response = parsed(response)
    return _first_error([response] if isinstance(response, dict) else objects(response))


def events_in(stream: object) -> list[Json]:
    """The model's own events in a stream that has been `parsed`, whatever a logger or Bedrock put round each."""
    return [_payload(event) for event in objects(stream)]


def _payload(event: Json) -> Json:
    """Loggers keep a server-sent event as its name and its data."""
    return as_object(parsed(event["data"])) if "event" in event and "data" in event else streams.unwrap(event, _decode)


def _read_object(body: Json) -> Response | None:
    for api in _APIS.values():
        if api.is_body(body):
            response = api.read_body(body)
            return _with_error(response, [body]) if body.get("error") else response
    usage = as_object(body.get("usage"))
    for api in _APIS.values():
        if api.is_usage(usage):
            return api.read_body(body)
    for api in _APIS.values():
        if api.is_usage(body):
            return api.read_body({"usage": body, "model": body.get("model")})
    return None


def _read_events(events: list[Json]) -> Response | None:
    if not (name := next(filter(None, map(api_of_event, events)), None)):
        return None
    read = _STREAM_READERS.get(name)
    return _with_error(read(events) if read else _APIS[name].read_body(BODY_OF[name](events)), events)


def _first_error(events: list[Json]) -> str | None:
    for event in events:
        if error := event.get("error") or dig(event, "response", "error"):
            return error_name(error)
    return None


def _with_error(response: Response, events: list[Json]) -> Response:
    if error := _first_error(events):
        response.note(error=error)
    return response
