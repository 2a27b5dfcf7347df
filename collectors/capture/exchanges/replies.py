"""What is kept of a response: all of it, its bill with hashes of its content, or its bill alone."""

import json
import re
from contextlib import suppress

from cachetop.collectors.capture.exchanges.jsonbytes import encode, one_line
from cachetop.collectors.capture.exchanges.scrubbing import scrub, scrub_events
from cachetop.collectors.wire import streams
from cachetop.collectors.wire.assembly import assemble
from cachetop.collectors.wire.streams import Json
from cachetop.domain.prompts.hashed_text import hash_text

_BILL = frozenset(
    {"id", "type", "object", "model", "usage", "service_tier", "provider", "created", "created_at"}
    | {"diagnostics", "prompt_cache_diagnostics", "context_management", "stop_reason", "status", "background"}
    | {"system_fingerprint", "timings", "x_groq"}
    | {"usageMetadata", "modelVersion", "responseId", "createTime", "name", "expireTime"}
    | {"stopReason", "metrics", "serviceTier", "performanceConfig", "amazon-bedrock-invocationMetrics"}
)
_CONTENT = frozenset({"role", "content", "output"})
_WORD = re.compile(r"[a-zA-Z_]{1,48}")


def reply_in(body: bytes) -> Json:
    """The response as one object, whether it came streamed or not. Raises `ValueError`."""
    parsed = streams.parse(body)
    if isinstance(parsed, dict):
        return parsed
    if not parsed:
        raise ValueError("no JSON")
    return assemble(parsed)


def as_received(body: bytes) -> bytes:
    """JSON on one line, without credentials: the body itself, or its stream as a string. Raises `ValueError`."""
    if streams.is_framed(body):
        body = b"".join(b"data: " + encode(event) + b"\n\n" for event in streams.parse(body))
    if streams.is_event_stream(body):
        return encode(scrub_events(_whole_events(body)).decode(errors="replace"))
    json.loads(body.decode())  # What is spliced into a line must be valid.
    return one_line(scrub(body))


def bill_of(reply: Json) -> Json:
    """Id, model, usage and what the API says about the cache: nothing that anyone wrote."""
    bill = {key: value for key, value in reply.items() if key in _BILL}
    if "stop_details" in reply:  # A refusal's category says whether it was billed. Its explanation is text.
        stop = reply["stop_details"]
        bill["stop_details"] = {"category": stop.get("category")} if isinstance(stop, dict) else None
    return bill


def hashed(reply: Json) -> Json:
    """The bill, and hashes of the content, which is part of the next prompt in a thread."""
    return bill_of(reply) | {key: hash_text(value) for key, value in reply.items() if key in _CONTENT}


def error_name(reply: Json) -> str | None:
    """The API's name for an error. Never its message, which may quote a key or a prompt."""
    error = reply.get("error")
    name = (error.get("type") or error.get("status") or error.get("code")) if isinstance(error, dict) else None
    return name if isinstance(name, str) and _WORD.fullmatch(name) else None


def _whole_events(stream: bytes) -> bytes:
    """Without the half event that an abandoned stream may end in."""
    if stream.endswith(b"\n"):
        return stream
    head, _, last = stream.rpartition(b"\n")
    with suppress(ValueError):
        json.loads(last.removeprefix(b"data:").replace(b"[DONE]", b"0"))
        return stream
    return head + b"\n"
