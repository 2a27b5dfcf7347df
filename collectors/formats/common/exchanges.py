"""What came back from an HTTP request to a model, failures included."""

import re

from msgspec import Raw

from cachetop.collectors.apis.base import Response, as_object, dig, error_name, label, objects
from cachetop.collectors.apis.detect import error_in, read_response
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.common.base import Context, Record, opens_with
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.gemini_caches import note_expiry
from cachetop.collectors.formats.common.unfinished import note_gap, note_prompt_estimate
from cachetop.collectors.formats.common.witnesses import on_the_wire
from cachetop.collectors.wire.agents import AGENTS
from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.jsontext import ANY, decode

UNREADABLE = "the response of a model's API is compressed, cut short or otherwise unreadable"
_SESSION_HEADERS = [name for agent in AGENTS for name in agent.session_headers]


def request_body(request: Raw | None) -> bytes | Raw | None:
    """The body's bytes, whether it was logged as JSON or as a string of JSON."""
    if request is not None and opens_with(request, b'"'):
        return str(decode(ANY, request)).encode()
    return request if request is not None and opens_with(request, b"{") else None


def response_of(body: object, envelope: Envelope, status: object, error: object) -> Response | None:
    """The response in a body, or a failure where a model was called in vain. None for any other traffic."""
    if not endpoint_of(envelope.url).generates:
        return None
    response, failure = read_response(body), error_name(error)
    if response is None:
        refusal = f"HTTP {status}" if type(status) is int and status >= 400 else None
        failure = error_in(body) or failure or refusal
        if not failure or (response := _failed(body, envelope)) is None:
            return None
    if failure and not response.details.error:
        response.note(error=failure)
    note_gap(response, body)
    return response


def _failed(body: object, envelope: Envelope) -> Response | None:
    """An error says little of its API, so the URL or the request must show that a model was called."""
    from cachetop.domain.prompts.split import guess_api

    api, request = endpoint_of(envelope.url).api, bytes(envelope.request or b"")
    if api is None and dig(body, "type") == "error":
        api = "anthropic"
    if api is None and envelope.url is None and re.search(rb'^\{.*"(?:model|contents)"', request, re.DOTALL):
        try:
            api = guess_api(request)
        except ValueError:  # Loggers cut long strings short.
            api = "chat"
    return api and Response(api=api)


def is_for_a_model(envelope: Envelope) -> bool:
    """Whether the URL and the request show that a model was called, so that a response ought to have usage."""
    endpoint = endpoint_of(envelope.url)
    return bool(endpoint.api and (endpoint.provider or re.search(rb'"(?:model|contents)"', envelope.request or b"")))


def note_headers(response: Response, envelope: Envelope, sent: Record, received: Record) -> None:
    """Take the betas, the session, the workspace and Bedrock's request id. Other headers may hold credentials."""
    ours, theirs = _headers(sent), _headers(received)
    envelope.betas = ours.get("anthropic-beta", "").replace(",", " ").split()
    envelope.session = next((label(ours[name]) for name in _SESSION_HEADERS if name in ours), None)
    envelope.scope = label(theirs.get("anthropic-workspace-id"))
    response.id = response.id or label(theirs.get("x-amzn-requestid"))


def _headers(message: Record) -> dict[str, str]:
    """By lower-case name, from an object or from HAR's list of pairs."""
    headers, found = message.get("headers"), dict[str, str]()
    pairs = [(pair.get("name"), pair.get("value")) for pair in objects(headers)]
    for name, value in pairs or as_object(headers).items():
        values = [found.get(str(name).lower()), *(value if isinstance(value, list) else [value])]
        found[str(name).lower()] = ",".join(map(str, filter(None, values)))
    return found


def exchange_call(response: Response, envelope: Envelope, record: Record, context: Context) -> Call:
    """As `make_call`, with what only a record of both the request and the response can say."""
    call = make_call(response, envelope, record, context)
    call.witnesses = on_the_wire(envelope.url, response.api, names_its_server=response.details.server is not None)
    note_prompt_estimate(call)
    if response.api == "gemini":
        note_expiry(call, envelope, context)
    return call
