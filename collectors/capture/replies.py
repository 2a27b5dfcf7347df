"""A response as one object, whether it came streamed or not, and that object without its text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cachetop.domain.veil import veil

Reply = dict[str, Any]

_BILL = frozenset(
    {"id", "type", "object", "model", "usage", "service_tier", "provider", "created", "created_at"}
    | {"diagnostics", "prompt_cache_diagnostics", "context_management", "stop_reason", "status"}
    | {"system_fingerprint", "timings"}
)
_CONTENT = frozenset({"role", "content", "output"})
_DATA = re.compile(rb"^data:(.*)", re.MULTILINE)
_WORD = re.compile(r"[a-zA-Z_]{1,48}")


def is_event_stream(body: bytes) -> bool:
    return body.lstrip().startswith((b"event:", b"data:", b"id:", b"retry:", b":"))


def whole_events(stream: bytes) -> bytes:
    """Without the half event that an abandoned stream may end in."""
    if stream.endswith(b"\n"):
        return stream
    head, _, last = stream.rpartition(b"\n")
    try:
        json.loads(last.removeprefix(b"data:").replace(b"[DONE]", b"0"))
    except ValueError:
        return head + b"\n"
    return stream


def bill_of(reply: Reply) -> Reply:
    """Id, model, usage and what the API says about the cache: nothing that anyone wrote."""
    return {key: value for key, value in reply.items() if key in _BILL}


def veiled(reply: Reply) -> Reply:
    """The bill, and hashes of the content, which is part of the next prompt in a thread."""
    return bill_of(reply) | {key: veil(value) for key, value in reply.items() if key in _CONTENT}


def error_name(reply: object) -> str | None:
    """The API's name for an error. Never its message, which may quote a key or a prompt."""
    error = reply.get("error") if isinstance(reply, dict) else None
    name = (error.get("type") or error.get("code")) if isinstance(error, dict) else None
    return name if isinstance(name, str) and _WORD.fullmatch(name) else None


def assemble(body: bytes) -> Reply:
    """The final body of a Messages, Responses or Chat call. A Chat stream's choices are left out."""
    if not is_event_stream(body):
        return dict(json.loads(body))
    reply: Reply = {}
    for event in _events(body):
        with suppress(LookupError, TypeError, AttributeError, ValueError):  # One odd event loses only itself.
            _apply(event, reply)
    return reply


def _events(stream: bytes) -> Iterator[Reply]:
    for data in _DATA.findall(stream):
        with suppress(ValueError):
            if isinstance(event := json.loads(data), dict):
                yield event


def _apply(event: Reply, reply: Reply) -> None:
    match event.get("type"):
        case "message_start":
            reply.update(event["message"])
        case "content_block_start":
            reply["content"].append(event["content_block"])
        case "content_block_delta":
            _extend(reply["content"][event["index"]], event["delta"])
        case "content_block_stop":
            block = reply["content"][event["index"]]
            if partial := block.pop("partial_json", None):
                block["input"] = json.loads(partial)
        case "message_delta":
            usage = (reply.get("usage") or {}) | _known(event.get("usage") or {})
            delta = event.pop("delta", None) or {}
            reply.update(_known(event | delta), type="message", usage=usage)
        case "error":
            reply["error"] = event["error"]
        case None:
            reply.update(_known(event))
        case _:
            reply.update(event["response"])


def _extend(block: Reply, delta: Reply) -> None:
    for key, piece in delta.items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), piece]
        elif key != "type" and isinstance(piece, str):
            block[key] = (block.get(key) or "") + piece


def _known(members: Reply) -> Reply:
    return {key: value for key, value in members.items() if value is not None}
