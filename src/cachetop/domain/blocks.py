"""One element of a request, reduced to what the cache keys on."""

import re
from typing import Any

import msgspec

from cachetop.domain.jsontext import ANY
from cachetop.domain.prompt import TOOLS, Block, digest_of
from cachetop.domain.rules import FIVE_MINUTES
from cachetop.domain.veil import is_veiled, unveil, veiled_excess

MEDIA_WEIGHT = 6000
"""An image costs about as many tokens as this many bytes of text, whatever its size."""

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_CREDENTIALS = ("authorization", "authorization_token", "headers", "server_url")
_PAYLOADS = frozenset({"data", "bytes", "file_data", "url", "image_url"})
_SHORTEST_PAYLOAD = 512
_FILE = re.compile(r"<file [0-9a-f]{16}, [\d,]+ bytes>")
_TTL = re.compile(r"(\d{1,4})([smh])")
_KINDS = {
    "input_text": "text", "output_text": "text",
    "function_call": "tool_use", "function": "tool_use", "toolUse": "tool_use", "functionCall": "tool_use",
    "function_call_output": "tool_result", "toolResult": "tool_result", "functionResponse": "tool_result",
    "image_url": "image", "input_image": "image", "inlineData": "image",
    "redacted_thinking": "thinking", "reasoning": "thinking", "reasoningContent": "thinking",
}  # fmt: skip


def ttl_of(marker: object, default: int = FIVE_MINUTES) -> int:
    found = _TTL.fullmatch(str(marker.get("ttl"))) if isinstance(marker, dict) else None
    return int(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]] if found else default


def marker_of(element: object) -> object:
    """The marker on an element, or on a part nested in a tool result."""
    if not isinstance(element, dict):
        return None
    for part in (element, *(element["content"] if isinstance(element.get("content"), list) else ())):
        for name in _MARKERS:
            if isinstance(part, dict) and part.get(name):
                return part[name]
    return None


def make_block(element: object, section: int, path: str, role: str) -> Block:
    value = _normalised(element)
    kind = "tool" if section == TOOLS else _kind_of(value)
    media: list[str] = []
    if kind == "tool":
        value = {name: member for name, member in value.items() if name not in _CREDENTIALS}
    elif kind not in ("text", "tool_use"):
        value = _without_media(value, media)
    data = msgspec.json.encode(value)
    weight = len(data) + len(media) * MEDIA_WEIGHT + (veiled_excess(data) if is_veiled(data) else 0)
    return Block(digest_of(role.encode() + data), section, path, role, kind, weight, data)


def is_file(text: str) -> bool:
    """Whether a string stands for an encoded file, whose bytes are not kept."""
    return _FILE.fullmatch(text) is not None


def value_of(block: Block) -> Any:
    return None if block.data is None else ANY.decode(block.data)


def tool_name(block: Block) -> str | None:
    tool = value_of(block) or {}
    inner = tool.get("function") or tool.get("toolSpec") or tool
    name = (inner.get("name") or inner.get("type")) if isinstance(inner, dict) else None
    return name if isinstance(name, str) else None


def text_of(block: Block) -> str:
    """The block's longest string, which is where its bulk lies."""
    return max(strings_in(value_of(block)), key=_length, default="")


def strings_in(value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for member in members for text in strings_in(member)]


def _length(text: str) -> int:
    """Veiled text, however short, outranks the protocol's words that stay readable beside it."""
    veiled = unveil(text)
    return veiled.size + 64 if veiled else len(text)


def _normalised(element: object) -> dict[str, Any]:
    """The API parses a block's own fields, so their order and defaults never reach the model.

    The order of nested keys does, and is kept.
    """
    if not isinstance(element, dict):
        return {"text": element, "type": "text"}
    value = {
        name: member
        for name, member in sorted(element.items(), key=_field_order)
        if name not in _MARKERS and member is not None and member is not False and member != []
    }
    if value.get("type") in ("input_text", "output_text"):
        value["type"] = "text"
    if value.get("type") == "tool_result" and isinstance(content := value.get("content"), str | list):
        value["content"] = [_normalised(part) for part in ([content] if isinstance(content, str) else content)]
    return value


def _field_order(member: tuple[str, object]) -> tuple[bool, str]:
    return member[0] != "name", member[0]


def _kind_of(value: dict[str, Any]) -> str:
    name = value.get("type")
    if not isinstance(name, str):
        name = "text" if "text" in value else next((key for key in value if key in _KINDS), next(iter(value), ""))
    return _KINDS.get(name, name[:40])


def _without_media(value: Any, media: list[str]) -> Any:
    """Encoded files give way to their hash and size."""
    if isinstance(value, list):
        return [_without_media(member, media) for member in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, member in value.items():
        if name in _PAYLOADS and isinstance(member, str) and value.get("type") != "text":
            size = veiled.size if (veiled := unveil(member)) else len(member)
            if size >= _SHORTEST_PAYLOAD and " " not in member:
                member = f"<file {digest_of(member.encode()).hex()}, {size * 3 // 4:,} bytes>"
                media.append(member)
        kept[name] = _without_media(member, media)
    return kept
