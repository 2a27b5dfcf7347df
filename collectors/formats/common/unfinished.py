"""Tells a response that ended from a stream that was cut short, and estimates the tokens that neither counted."""

from collections.abc import Iterator

from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, Response, as_object, dig, objects
from cachetop.collectors.apis.detect import events_in, parsed
from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.uncounted import NO_USAGE

CUT_SHORT = "the stream was cut short"
_BYTES_A_TOKEN = 4
MOST_OPENING_TOKENS = 30
"""Anthropic's stream opens with a count of output that is no larger."""
_ENDINGS = frozenset({"finish_reason", "finishReason", "stop_reason", "stopReason"})
_LAST_EVENTS = ("message_delta", "response.completed", "response.incomplete")
_WRITTEN = frozenset(
    {"text", "content", "delta", "thinking", "reasoning", "reasoning_content", "partial_json", "arguments", "input"}
)
_DEEPEST = 8


def note_gap(response: Response, body: object) -> None:
    """Says in the response's details what its bill lacks, and about how many tokens the model had written."""
    usage, details = response.usage, response.details
    if response.pending or (usage and (response.api != "anthropic" or usage.output > MOST_OPENING_TOKENS)):
        return
    if usage and (body.get("stop_reason", True) if isinstance(body, dict) else "message_delta" in str(body)):
        return
    is_done, body = isinstance(body, str) and body.rstrip().endswith("[DONE]"), parsed(body)
    events = [body] if isinstance(body, dict) else events_in(body)
    is_cut_short = not (is_done or isinstance(body, dict) or any(map(_is_the_last, events)))
    # The Responses API repeats each finished part in an event of its own.
    pieces = (event for event in events if not str(event.get("type")).endswith((".done", ".completed")))
    written = sum(len(text.encode(errors="replace")) for event in pieces for text in _texts(event)) // _BYTES_A_TOKEN
    if usage:
        if is_cut_short or isinstance(body, dict):
            uncounted = Usage(output=max(0, written - usage.output)) if is_cut_short else None
            response.note(placeholder_output=True, uncounted=uncounted)
    elif not details.error or (written and not isinstance(body, dict)):  # An error before any output is not billed.
        error = details.error or (CUT_SHORT if is_cut_short else _reason(response, events))
        response.note(error=error, uncounted=Usage(output=written))


def note_prompt_estimate(call: Call) -> None:
    """Adds the request's size to the estimate for a call that has no usage."""
    if call.usage is None and (uncounted := call.details.uncounted) and call.prompt and not call.prompt.continues:
        uncounted = replace(uncounted, uncached=call.prompt.weight() // _BYTES_A_TOKEN)
        call.details = replace(call.details, uncounted=uncounted)


def _reason(response: Response, events: list[Json]) -> str:
    is_chat_stream = response.api == "chat" and (len(events) > 1 or events[0].get("object") != "chat.completion")
    return f"{NO_USAGE} in the response{': set stream_options.include_usage' if is_chat_stream else ''}"


def _is_the_last(event: Json) -> bool:
    levels = [event, as_object(event.get("messageStop")), *objects(event.get("choices") or event.get("candidates"))]
    has_ending = any(level.get(name) for level in levels for name in _ENDINGS)
    return has_ending or event.get("type") in _LAST_EVENTS or dig(event, "interaction", "status") == "completed"


def _texts(value: object, name: str = "", depth: int = _DEEPEST) -> Iterator[str]:
    if isinstance(value, str):
        if name in _WRITTEN:
            yield value
    elif depth and isinstance(value, list):
        for item in value:
            yield from _texts(item, name, depth - 1)
    elif depth and isinstance(value, dict):
        for inner, member in value.items():
            yield from _texts(member, inner, depth - 1)
