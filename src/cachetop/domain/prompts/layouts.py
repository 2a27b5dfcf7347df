"""Where each API keeps its tools, system prompt and messages."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from cachetop.domain.prompts.unkeyed import billing_line_in, is_deferred

Api = Literal["anthropic", "chat", "responses", "gemini", "interactions", "converse"]
Element = tuple[str, object]
"""A path, and what stands there."""
_USER_ITEMS = ("user_input", "text", "image", "audio", "video", "document")


def listed(value: object, path: str) -> Iterator[Element]:
    """The items of a list, each with its path. A string counts as one text block."""
    members = value if isinstance(value, list) else [] if value in (None, "") else [value]
    return ((f"{path}[{index}]", member) for index, member in enumerate(members))


def _tools(tools: object, path: str) -> Iterator[Element]:
    return ((place, tool) for place, tool in listed(tools, path) if not is_deferred(tool))


def _converse_tools(config: object, path: str) -> Iterator[Element]:
    return listed(config.get("tools") if isinstance(config, dict) else None, f"{path}.tools")


def _gemini_tools(tools: object, path: str) -> Iterator[Element]:
    for place, group in listed(tools, path):
        for name, member in group.items() if isinstance(group, dict) else ():
            if isinstance(member, list):
                yield from listed(member, f"{place}.{name}")
            elif member is not None:
                yield f"{place}.{name}", {"name": name, "options": member}


def _anthropic_system(system: object, path: str) -> Iterator[Element]:
    return islice(listed(system, path), 1 if billing_line_in(system) else 0, None)


def _parts(content: object, path: str) -> Iterator[Element]:
    return listed(content.get("parts") if isinstance(content, dict) else content, f"{path}.parts")


def _content(message: dict[str, Any], path: str) -> Iterator[Element]:
    return listed(message.get("content"), f"{path}.content")


def _chat_message(message: dict[str, Any], path: str) -> Iterator[Element]:
    if header := {name: message[name] for name in ("name", "tool_call_id") if message.get(name)}:
        yield path, {"type": "header", **header}
    if message.get("reasoning_content"):
        yield f"{path}.reasoning_content", {"type": "thinking", "thinking": message["reasoning_content"]}
    yield from _content(message, path)
    yield from listed(message.get("tool_calls"), f"{path}.tool_calls")
    if message.get("cache_control"):
        yield path, {"cachePoint": message["cache_control"]}


def _response_item(item: dict[str, Any], path: str) -> Iterator[Element]:
    if "role" in item and "content" in item:
        yield from _content(item, path)
    else:
        yield path, {name: member for name, member in item.items() if name not in ("id", "status")}


def _step(step: dict[str, Any], path: str) -> Iterator[Element]:
    """Gemini's Interactions API takes turns, steps, or the bare parts of one user turn."""
    if "role" in step or step.get("type") in ("user_input", "model_output"):
        yield from _content(step, path)
    else:
        yield path, step


class Layout(NamedTuple):
    """The members of one API's request that hold its prompt, and how each is taken apart."""

    tools: tuple[str, ...]
    system: tuple[str, ...]
    messages: str
    tool_elements: Callable[[object, str], Iterator[Element]]
    system_elements: Callable[[object, str], Iterator[Element]]
    message_elements: Callable[[dict[str, Any], str], Iterator[Element]]
    leading_system: bool = False
    """The system prompt is the first of the messages."""


LAYOUTS: dict[Api, Layout] = {
    "anthropic": Layout(("tools",), ("system",), "messages", _tools, _anthropic_system, _content),
    "chat": Layout(("tools", "functions"), (), "messages", _tools, listed, _chat_message, leading_system=True),
    "responses": Layout(("tools",), ("instructions",), "input", _tools, listed, _response_item, leading_system=True),
    "gemini": Layout(
        ("tools",), ("systemInstruction", "system_instruction"), "contents", _gemini_tools, _parts, _parts
    ),
    "interactions": Layout(("tools",), ("system_instruction",), "input", _tools, listed, _step),
    "converse": Layout(("toolConfig",), ("system",), "messages", _converse_tools, listed, _content),
}


def role_of(message: dict[str, Any]) -> str:
    """A message's role, with every API's word for the model's own turn as `assistant`."""
    role = message.get("role")
    if role is None:
        kind = str(message.get("type", "_output"))
        if kind == "additional_tools":
            return "developer"
        is_answer = kind.endswith(("_output", "_response", "_result")) and kind != "model_output"
        return "user" if is_answer or kind in _USER_ITEMS else "assistant"
    return "assistant" if role == "model" else str(role)[:40]
