"""The prompt that a span carries. It is the instrumentation's version of the request, and has no breakpoints."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, as_object, objects
from cachetop.domain.prompts.jsontext import ANY, decode
from cachetop.domain.prompts.prompt import Prompt

_WHOLE_MESSAGES = ("gen_ai.input.messages", "ai.prompt.messages", "llm.input_messages")
_NUMBERED_MESSAGES = ("gen_ai.prompt.", "llm.input_messages.")
_WHOLE_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "llm.tools")
_NUMBERED_TOOLS = ("llm.request.functions.", "llm.tools.")
_SIGNS = (*_WHOLE_MESSAGES, *_NUMBERED_MESSAGES)
_KINDS = {
    "tool_call": "tool_use", "tool-call": "tool_use", "tool_call_response": "tool_result", "tool-result": "tool_result",
    "reasoning": "thinking",
}  # fmt: skip
_PAYLOAD_KINDS = ("blob", "file", "image", "binary")
_LEFT_OUT = ("providerOptions", "providerMetadata", "cache_control")
_MOST_PARTS = 8


def prompt_of(attributes: Json, tokens: int, *, keep_text: bool) -> Prompt | None:
    """None where the span has no content, or too little for its `tokens`: it was redacted or cut short."""
    if not any(name.startswith(_SIGNS) for name in attributes):
        return None
    from cachetop.domain.prompts.split import split_request

    try:
        request = encode(_request(attributes))
    except (ValueError, RecursionError):
        return None
    prompt = split_request(request, "anthropic", keep_text=keep_text)
    if prompt is None or prompt.weight() < tokens:
        return None
    return replace(prompt, breakpoints=(), automatic_ttl=None)


def _request(attributes: Json) -> Json:
    """In the shape of Anthropic's API, whose paths are the easiest to follow. Raises `ValueError` for broken JSON."""
    system = _blocks(_json_or_text(attributes.get("gen_ai.system_instructions")))
    messages: list[Json] = []
    for item in _items(attributes, _WHOLE_MESSAGES, _NUMBERED_MESSAGES):
        message = _without_prefix(item, "message")
        role, blocks = message.get("role"), list(_content(message))
        if role in ("system", "developer") and not messages:
            system += blocks
        else:
            messages.append({"role": "user" if role == "tool" else role, "content": blocks})
    tools = [_without_prefix(item, "tool") for item in _items(attributes, _WHOLE_TOOLS, _NUMBERED_TOOLS)]
    schemas = [as_object(_json_or_text(tool.get("json_schema"))) or tool for tool in tools]
    return {"tools": [_plain(schema) for schema in schemas], "system": system, "messages": messages}


def _items(attributes: Json, whole: tuple[str, ...], numbered: tuple[str, ...]) -> list[Json]:
    """A list that is one attribute, as JSON, or is spread over numbered ones."""
    for name in whole:
        if value := attributes.get(name):
            items = decode(ANY, value.encode()) if isinstance(value, str) else value
            return objects([_json_or_text(item) for item in items] if isinstance(items, list) else None)
    for prefix in numbered:
        tree: Json = {}
        for name, value in attributes.items():
            if name.startswith(prefix):
                *path, last = name.removeprefix(prefix).split(".", _MOST_PARTS)
                node = tree
                for part in path:
                    node = as_object(node.setdefault(part, {}))
                node[last] = value
        if items := objects(_in_order(tree)):
            return items
    return []


def _in_order(node: object) -> Any:
    """Numbered members become a list, and the others are sorted, since exporters keep no order among attributes."""
    if not isinstance(node, dict):
        return node
    if node and all(name.isdecimal() and len(name) < 10 for name in node):
        return [_in_order(node[name]) for name in sorted(node, key=int)]
    return {name: _in_order(node[name]) for name in sorted(node)}


def _without_prefix(item: Json, prefix: str) -> Json:
    """OpenInference wraps each item in the name of its kind."""
    return as_object(item.get(prefix)) or {name.removeprefix(f"{prefix}."): value for name, value in item.items()}


def _content(message: Json) -> Iterator[Json]:
    blocks = _blocks(message.get("parts") or message.get("contents") or _json_or_text(message.get("content")))
    if message.get("tool_call_id"):
        yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
    else:
        yield from blocks
    for call in objects(message.get("tool_calls")):
        yield _without_prefix(call, "tool_call") | {"type": "tool_use"}


def _blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return [_block(part) for part in content]
    return [_block(content)] if content else []


def _block(part: object) -> Json:
    if not isinstance(part, dict):
        return {"type": "text", "text": str(part)}
    part = _without_prefix(part, "message_content")
    kind = str(part.get("type"))
    if kind == "text":
        return {"type": "text", "text": str(part.get("content") or part.get("text") or "")}
    block = _plain(part) | {"type": _KINDS.get(kind, kind)}
    if kind in _PAYLOAD_KINDS and "content" in block:  # Under this name, an encoded file is kept as its hash.
        block["data"] = block.pop("content")
    return block


def _plain(members: Json) -> Json:
    return {name: value for name, value in members.items() if name not in _LEFT_OUT}


def _json_or_text(value: object) -> object:
    if isinstance(value, str) and value.startswith(("[{", '{"')):
        with suppress(ValueError):
            return decode(ANY, value.encode())
    return value
