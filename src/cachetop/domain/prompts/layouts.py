"""Where each API keeps its tools, system prompt and messages. Standard library only: the hook imports it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from cachetop.domain.prompts.hashed_text import BILLING_HEADER
from cachetop.domain.prompts.protocol_words import OTHER, is_protocol_word

Api = Literal["anthropic", "chat", "responses", "gemini", "interactions", "converse"]
Element = tuple[str, object]
"""A path, and what stands there."""
BREAKPOINT_NAMES = ("cache_control", "prompt_cache_breakpoint")
_USER_ITEMS = ("user_input", "text", "image", "audio", "video", "document")
_KINDS = {
    "input_text": "text", "output_text": "text",
    "function_call": "tool_use", "function": "tool_use", "toolUse": "tool_use", "functionCall": "tool_use",
    "custom_tool_call_output": "tool_result", "function_result": "tool_result",
    "function_call_output": "tool_result", "toolResult": "tool_result", "functionResponse": "tool_result",
    "image_url": "image", "input_image": "image", "inlineData": "image",
    "thought": "thinking", "redacted_thinking": "thinking", "reasoning": "thinking", "reasoningContent": "thinking",
}  # fmt: skip


def billing_line_in(system: object) -> str | None:
    """The line with which Claude Code opens its system prompt, and which Anthropic takes out."""
    first = system[0] if isinstance(system, list) and system else None
    text = first.get("text") if isinstance(first, dict) else None
    return text if isinstance(text, str) and text.startswith(BILLING_HEADER) else None


def is_deferred(tool: object) -> bool:
    """Whether a tool stays out of the prompt until a search loads it."""
    return isinstance(tool, dict) and bool(tool.get("defer_loading"))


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
    if name := next(filter(message.get, ("reasoning_content", "reasoning")), None):
        yield f"{path}.{name}", {"type": "thinking", "thinking": message[name]}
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


def kind_of(value: dict[str, Any]) -> str:
    """The kind of an element that is not a tool, as `Block` names it."""
    name = value.get("type")
    if not isinstance(name, str):
        name = "text" if "text" in value else next((key for key in value if key in _KINDS), next(iter(value), ""))
    return _KINDS.get(name) or known_word(name)


def known_word(word: str) -> str:
    """A block's role and kind outlive its text."""
    return word if is_protocol_word(word) else OTHER
