"""A response, a usage object or one event of a stream, logged with no exchange round it."""

import re

from cachetop.collectors.apis import anthropic
from cachetop.collectors.apis.base import Response, dig, error_name, label, milliseconds
from cachetop.collectors.apis.detect import is_body, read_response
from cachetop.collectors.apis.endpoints import endpoint_of
from cachetop.collectors.formats.base import Context, Format, Record
from cachetop.collectors.formats.calls import Envelope, make_call
from cachetop.collectors.formats.outcome import request_body
from cachetop.domain.records import Call, Details

_BODY_SIGNS = frozenset({"usage", "usageMetadata", "usage_metadata", "choices"})
_USAGE_SIGNS = frozenset(
    {"usage", "input_tokens", "prompt_tokens", "inputTokens", "promptTokenCount", "prompt_token_count"}
)
_RESPONSE_IDS = ("msg_", "chatcmpl-", "resp_", "gen-")
_OPEN_STREAM = "open stream"
_OPEN_GEMINI_STREAM = "gemini stream"
_KEPT_OF_A_STREAM = ("type", "id", "model", "usage", "diagnostics", "context_management")


def read_body(record: Record, context: Context) -> list[Call] | None:
    kind = record.get("type")
    if kind in ("message_start", "message_delta"):
        return _read_event(record, context)
    if kind == "error" and str(dig(record.get("error"), "type")).endswith("_error"):
        details = Details(error=error_name(record.get("error")))
        return [_call(Response(api="anthropic", usage=None, details=details), record, context)]
    if _BODY_SIGNS.isdisjoint(record.members):
        return None
    body = record.whole()
    response = read_response(body) if is_body(body) else None
    if response is None:
        return None
    if response.usage is None:
        return []
    call = _call(response, record, context)
    call.restated = not call.anonymous and (
        body.get("object") == "chat.completion.chunk" or _is_chunk(record, context, call)
    )
    return [call]


def _is_chunk(record: Record, context: Context, call: Call) -> bool:
    """Gemini's chunks look like whole responses, but only the last says why it finished."""
    if "candidates" not in record:
        return False
    continues = context.memory.pop(_OPEN_GEMINI_STREAM, None) == call.id
    if re.search(rb'"finish_?[rR]eason"\s*:\s*["\d]', record.members["candidates"]):
        return bool(continues)
    context.memory[_OPEN_GEMINI_STREAM] = call.id
    return True


def read_usage(record: Record, context: Context) -> list[Call] | None:
    if _USAGE_SIGNS.isdisjoint(record.members):
        return None
    response = read_response(record.whole())
    if response is None or response.usage is None:
        return None
    # A plain `id` may be a user's or a job's, and would fold many calls into one.
    ids = (label(record.get(name)) for name in ("id", "response_id", "message_id"))
    response.id = next((found for found in ids if found and found.startswith(_RESPONSE_IDS)), None)
    return [_call(response, record, context)]


def _read_event(record: Record, context: Context) -> list[Call]:
    """A `message_delta` names no message, so it belongs to the last `message_start`."""
    message = anthropic.apply_event(context.memory.pop(_OPEN_STREAM, {}), record.whole())
    response = anthropic.read_body(message)
    if response.usage is None or response.id is None:
        return []
    context.memory[_OPEN_STREAM] = {name: message.get(name) for name in _KEPT_OF_A_STREAM}
    call = _call(response, record, context)
    call.restated = True
    return [call]


def _call(response: Response, record: Record, context: Context) -> Call:
    envelope = Envelope()
    for level in filter(None, (record.outer, record)):
        url = level.get("url")
        if isinstance(url, str) and endpoint_of(url).api:  # Any other is the URL that the program itself serves.
            envelope.url = url
        envelope.request = request_body(level.members.get("request")) or envelope.request
        envelope.ttft_ms = milliseconds(level.get("ttft_ms")) or envelope.ttft_ms
        envelope.duration_ms = milliseconds(level.get("duration_ms")) or envelope.duration_ms
    return make_call(response, envelope, record, context)


BODY = Format("response", read_body)
USAGE = Format("usage", read_usage)
