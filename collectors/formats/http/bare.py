"""A response or one event of a stream, logged with no exchange round it."""

import re

from cachetop.collectors.apis import anthropic
from cachetop.collectors.apis.base import Response, dig, error_name, tier
from cachetop.collectors.apis.detect import is_body, read_response
from cachetop.collectors.apis.endpoints import endpoint_of, other_vendor_named
from cachetop.collectors.capture.exchanges.replies import bill_of
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.exchanges import request_body
from cachetop.collectors.formats.common.surroundings import Surroundings
from cachetop.collectors.formats.common.witnesses import in_a_line
from cachetop.collectors.wire.assembly import apply_message_event
from cachetop.domain.calls.records import Call, Details

_BODY_SIGNS = frozenset({"usage", "usageMetadata", "usage_metadata", "choices"})
_OPEN_STREAM = "open stream"
_OPEN_GEMINI_STREAM = "gemini stream"
_OPEN_UNNAMED_STREAM = "unnamed gemini stream"
_FINISHED = re.compile(rb'"finish_?[rR]eason"\s*:\s*["\d]')


def read(record: Record, context: Context) -> list[Call] | None:
    kind = record.get("type")
    if kind in ("message_start", "message_delta"):
        return _read_event(record, context)
    if kind == "error" and str(dig(record.get("error"), "type")).endswith("_error"):
        details = Details(error=error_name(record.get("error")))
        return [bare_call(Response(api="anthropic", details=details), record, context)]
    if _BODY_SIGNS.isdisjoint(record.members):
        return None
    body = record.whole()
    response = read_response(body) if is_body(body) else None
    if response is None:
        return None
    if response.usage is None:
        return []
    call = bare_call(response, record, context)
    if call.anonymous:
        _join_unnamed_chunk(record, context, call)
    else:
        call.restated = body.get("object") == "chat.completion.chunk" or _is_chunk(record, context, call)
    return [call]


def _join_unnamed_chunk(record: Record, context: Context, call: Call) -> None:
    """Gemini's chunks once had no id. One continues an unfinished answer if its prompt is the same and it is longer."""
    if "candidates" not in record or call.usage is None:
        return
    name, prompt, output = context.memory.pop(_OPEN_UNNAMED_STREAM, (None, None, 0))
    if prompt == call.usage.prompt and output <= call.usage.output:
        call.id, call.anonymous, call.restated = name, False, True
    if b'"content"' in bytes(record.members["candidates"]) and not _FINISHED.search(record.members["candidates"]):
        call.anonymous, call.restated = False, True
        context.memory[_OPEN_UNNAMED_STREAM] = [call.id, call.usage.prompt, call.usage.output]


def _is_chunk(record: Record, context: Context, call: Call) -> bool:
    """Gemini's chunks look like whole responses, but only the last says why it finished."""
    if "candidates" not in record:
        return False
    continues = context.memory.pop(_OPEN_GEMINI_STREAM, None) == call.id
    if _FINISHED.search(record.members["candidates"]):
        return bool(continues)
    context.memory[_OPEN_GEMINI_STREAM] = call.id
    return True


def _read_event(record: Record, context: Context) -> list[Call]:
    """A `message_delta` names no message, so it belongs to the last `message_start`."""
    message = apply_message_event(context.memory.pop(_OPEN_STREAM, {}), record.whole())
    response = anthropic.read_body(message)
    if response.usage is None or response.id is None:
        return []
    context.memory[_OPEN_STREAM] = bill_of(message)
    call = bare_call(response, record, context)
    call.restated = True
    return [call]


def bare_call(response: Response, record: Record, context: Context) -> Call:
    """The call for a response or usage, with the URL, request and timings that stand beside it."""
    if context.path.endswith((".yaml", ".yml")):
        context.warn("YAML is not decoded: only the responses that stand in it as plain JSON are counted")
    around = Surroundings(record)
    envelope = Envelope(ttft_ms=around.length("ttft"), duration_ms=around.length("duration"))
    for level in (record,) if record.outer is None or record.listed else (record.outer, record):
        url = level.get("url")
        if isinstance(url, str) and endpoint_of(url).api:  # Any other is the URL that the program itself serves.
            envelope.url = url
        envelope.request = request_body(level.members.get("request")) or envelope.request
    if response.provider is None and (seller := around.named("vendor")):
        envelope.vendor = other_vendor_named(seller)
    if response.details.tier is None and "service_tier" not in record and (named := tier(around.named("tier"))):
        response.note(tier=named)
    call = make_call(response, envelope, record, context)
    call.witnesses = in_a_line(record)
    if call.ts is None and call.usage:
        context.warn("some calls have no time that is understood, so they belong to no day and no expiry is seen")
    return call


FORMAT = Format("response", read, signs=_BODY_SIGNS | {"type"})
