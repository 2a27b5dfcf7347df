"""Puts a stream's events together into the body that the same call would have had without streaming.

Anthropic's content and the Responses API's output are rebuilt, since a later request may continue from them.
The other APIs keep their usage and identity only. Events of any shape are safe here, and none is edited.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

from cachetop.collectors.wire.paths import WireApi
from cachetop.collectors.wire.streams import Json

_MESSAGE_EVENTS = (
    "message_start", "message_delta", "message_stop", "ping",
    "content_block_start", "content_block_delta", "content_block_stop",
)  # fmt: skip
CHAT_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion")
_CONVERSE_MEMBERS = {"messageStart", "contentBlockDelta", "contentBlockIndex", "messageStop", "stopReason"}
_GEMINI_USAGE = ("usageMetadata", "usage_metadata")


def api_of_event(event: Json) -> WireApi | None:
    """The API that sends events of this shape."""
    if event.get("object") in CHAT_OBJECTS or "choices" in event:
        return "chat"
    if str(event.get("type")).startswith("response."):
        return "responses"
    if event.get("type") in _MESSAGE_EVENTS:
        return "anthropic"
    if "candidates" in event or any(name in event for name in _GEMINI_USAGE):
        return "gemini"
    if str(event.get("event_type")).startswith(("interaction.", "step.")):
        return "interactions"
    if not _CONVERSE_MEMBERS.isdisjoint(event) or "inputTokens" in _object(_converse_metadata(event).get("usage")):
        return "converse"
    return None


def assemble(events: list[Json]) -> Json:
    """The body for a stream of any API, with the first error that the stream reported as `error`."""
    body = BODY_OF[next(filter(None, map(api_of_event, events)), "chat")](events)
    error = next((event["error"] for event in events if event.get("error")), None)
    return body | {"error": error} if error else body


def message_without_content(events: list[Json]) -> Json:
    """Anthropic's message, with None for its content, which few readers need."""
    return reduce(apply_message_event, events, {})


def apply_message_event(message: Json, event: Json) -> Json:
    """Anthropic's message so far, without its content. What a delta states replaces what came before."""
    if event.get("type") == "message_start":
        return _object(event.get("message")) | {"content": None}
    if event.get("type") != "message_delta":
        return message
    stated = event.get("usage") or {}
    # A usage that is no object is passed on, for the reader to refuse.
    usage = _stated(message.get("usage")) | _stated(stated) if isinstance(stated, dict) else stated
    beside = {name: value for name, value in _stated(event).items() if name != "delta"}
    return message | _stated(event.get("delta")) | beside | {"type": "message", "usage": usage}


def message_content(events: list[Json]) -> list[Json]:
    """The content blocks of Anthropic's message."""
    blocks: dict[str, tuple[Json, list[Json]]] = {}
    for event in events:
        index = str(event.get("index"))
        if event.get("type") == "content_block_start":
            blocks[index] = (_object(event.get("content_block")), [])
        elif event.get("type") == "content_block_delta" and index in blocks:
            blocks[index][1].append(_object(event.get("delta")))
    return [_finished_block(start, deltas) for start, deltas in blocks.values()]


def chat_completion(events: list[Json]) -> Json:
    """Usage comes in the last chunk, or as a running total in each. `choices` is the last chunk's that has any."""
    stated = {name: value for chunk in events for name, value in chunk.items() if value}
    return events[0] | stated if events else {}


def response(events: list[Json]) -> Json:
    """Each change of status restates the whole response, though some servers leave its output out."""
    body = next((_object(event["response"]) for event in reversed(events) if "response" in event), {})
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return body | {"output": body.get("output") or items}


def gemini_response(events: list[Json]) -> Json:
    """The last chunk that counts the prompt, since each holds the running total."""
    for event in reversed(events):
        usage = _object(event.get("usageMetadata") or event.get("usage_metadata"))
        if "promptTokenCount" in usage or "prompt_token_count" in usage:
            return event
    return events[0] if events else {}


def interaction(events: list[Json]) -> Json:
    """Gemini's interaction. The first event names its model, and the last has its usage."""
    body: Json = {"object": "interaction"}
    for event in events:
        body |= _stated(event.get("interaction"))
    return body


def converse_response(events: list[Json]) -> Json:
    """Bedrock's last `metadata` event, which has the usage and the latency."""
    return next((part for part in map(_converse_metadata, reversed(events)) if "usage" in part), {})


def _converse_metadata(event: Json) -> Json:
    """The SDKs wrap an event in its name; on the wire the name is a header."""
    return _object(event.get("metadata", event))


def _finished_block(start: Json, deltas: list[Json]) -> Json:
    def joined(name: str) -> str:
        return "".join(delta[name] for delta in deltas if isinstance(delta.get(name), str))

    block = start | {name: text for name in ("text", "thinking", "signature", "content") if (text := joined(name))}
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    if arguments := joined("partial_json"):
        with suppress(ValueError, RecursionError):  # A stream may be cut off inside a tool's input.
            block["input"] = json.loads(arguments)
    return block


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _stated(members: object) -> Json:
    return {name: value for name, value in _object(members).items() if value is not None}


BODY_OF: dict[str, Callable[[list[Json]], Json]] = {
    "anthropic": lambda events: message_without_content(events) | {"content": message_content(events)},
    "chat": chat_completion, "responses": response, "converse": converse_response,
    "gemini": gemini_response, "interactions": interaction,
}  # fmt: skip
"""By API, what makes its body from its events."""
