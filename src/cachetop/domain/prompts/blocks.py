"""One element of a request, reduced to what the cache keys on."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from cachetop.changes.tool_order import name_of
from cachetop.domain.prompts.credentials import without_credentials
from cachetop.domain.prompts.hashed_text import hashed_excess, is_hashed, read_hashed
from cachetop.domain.prompts.jsontext import ANY
from cachetop.domain.prompts.layouts import BREAKPOINT_NAMES, kind_of, known_word
from cachetop.domain.prompts.limits import DEEPEST_BLOCK, is_too_deep
from cachetop.domain.prompts.prompt import TOOLS, Block, digest_of
from cachetop.domain.prompts.rules import FIVE_MINUTES
from cachetop.durations import HOUR

MEDIA_WEIGHT = 6000
"""An image costs about as many tokens as this many bytes of text, whatever its size."""

_TEXT_OPENS, TEXT_CLOSES = b'{"text":"', b'","type":"text"}'

_PAYLOADS = frozenset({"data", "bytes", "file_data", "url", "image_url"})
_MEDIA_KINDS = frozenset(
    {"image", "document", "file", "input_file", "fileData", "audio", "input_audio", "video", "video_url"}
)
_SHORTEST_PAYLOAD = 512
_HEAD = 1024
"""Bytes. Where text is hashed, it shows within these."""
_FILE = re.compile(r"<file [0-9a-f]{16}, [\d,]+ bytes>")
_TTL = re.compile(r"(\d{1,4})([smh])")


def ttl_of(breakpoint: object, default: int = FIVE_MINUTES) -> int:
    """The seconds that a breakpoint's `ttl` asks for."""
    found = _TTL.fullmatch(str(breakpoint.get("ttl"))) if isinstance(breakpoint, dict) else None
    return int(found[1]) * {"s": 1, "m": 60, "h": HOUR}[found[2]] if found else default


def breakpoint_of(element: object) -> object:
    """The breakpoint on an element, or on a part nested in a tool result."""
    if not isinstance(element, dict):
        return None
    parts = element.get("content") or element.get("output")
    for part in (element, *(parts if isinstance(parts, list) else ())):
        for name in BREAKPOINT_NAMES:
            if isinstance(part, dict) and part.get(name):
                return part[name]
    return None


def make_block(element: object, section: int, path: str, role: str) -> Block:
    """The block for one decoded element of a request: no breakpoint, no credentials and no encoded files.

    Raises `RecursionError` for one that is nested too deeply.
    """
    value = without_credentials(_normalised(element))
    kind = "tool" if section == TOOLS else kind_of(value)
    media: list[str] = []
    if kind not in ("tool", "text", "tool_use"):
        value = _without_media(value, media)
    data = msgspec.json.encode(value)
    # A text has few members and many bytes, so walking it is quicker than counting its brackets.
    if (kind == "text" or data.count(b"{") + data.count(b"[") > DEEPEST_BLOCK) and is_too_deep(value):
        raise RecursionError("a block is nested too deeply")
    weight = len(data) + len(media) * MEDIA_WEIGHT + (hashed_excess(data) if is_hashed(data[:_HEAD]) else 0)
    return Block(digest_of(role.encode() + data), section, path, known_word(role), kind, weight, data)


def is_file(text: str) -> bool:
    """Whether a string stands for an encoded file, whose bytes are not kept."""
    return _FILE.fullmatch(text) is not None


def files_in(block: Block) -> list[str]:
    """What stands for each encoded file in a block."""
    return [text for text in strings_in(value_of(block)) if is_file(text)]


def holds_media(block: Block) -> bool:
    """Whether a block holds or refers to a file, whose tokens its weight does not tell."""
    return block.kind in _MEDIA_KINDS or (block.kind == "tool_result" and b'"<file ' in (block.data or b""))


def holds_hashes(block: Block) -> bool:
    """Whether the block was stored with hashes in place of its text."""
    data = block.data
    # Hashes stand for more or fewer bytes than they take, so most blocks are told by their weight alone.
    return data is not None and block.weight != len(data) and is_hashed(data[:_HEAD])


def is_bare_text(block: Block) -> bool:
    """Whether a block opens with its text and closes with its type, so that it can be read without decoding."""
    data = block.data or b""
    return data.startswith(_TEXT_OPENS) and data.endswith(TEXT_CLOSES)


def value_of(block: Block) -> Any:
    """The block as decoded JSON, or None once its text is pruned."""
    return None if block.data is None else ANY.decode(block.data)


def tool_name(block: Block) -> str | None:
    """The name of the tool that a block defines, in any API's layout."""
    return name_of(value_of(block)) or None


def tool_names(tools: Iterable[Block]) -> set[str]:
    return {tool_name(tool) or "" for tool in tools}


def text_of(block: Block) -> str:
    """The block's longest string, which is where its bulk lies."""
    return max(strings_in(value_of(block)), key=_length, default="")


def strings_in(value: object) -> list[str]:
    """Every string in decoded JSON, other than its keys."""
    if isinstance(value, str):
        return [value]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for member in members for text in strings_in(member)]


def _length(text: str) -> int:
    """Hashed text, however short, outranks the protocol's words that stay readable beside it."""
    hashed = read_hashed(text)
    return hashed.size + 64 if hashed else len(text)


def _normalised(element: object) -> dict[str, Any]:
    """The API parses a block's own fields, so their order and defaults never reach the model.

    The order of nested keys does, and is kept.
    """
    if not isinstance(element, dict):
        return {"text": element, "type": "text"}
    value = {
        name: member
        for name, member in sorted(element.items(), key=_field_order)
        if name not in BREAKPOINT_NAMES and member is not None and member is not False and member != []
    }
    if value.get("type") in ("input_text", "output_text"):
        value["type"] = "text"
    if value.get("type") == "tool_result" and isinstance(content := value.get("content"), str | list):
        value["content"] = [_normalised(part) for part in ([content] if isinstance(content, str) else content)]
    elif isinstance(output := value.get("output"), list):
        # A client has to turn a string into one text part in order to mark it.
        parts = list(map(_normalised, output))
        value["output"] = parts[0]["text"] if len(parts) == 1 and parts[0].keys() == {"text", "type"} else parts
    return value


def _field_order(member: tuple[str, object]) -> tuple[bool, str]:
    return member[0] != "name", member[0]


def _without_media(value: Any, media: list[str]) -> Any:
    """Encoded files give way to their hash and size."""
    if isinstance(value, list):
        return [_without_media(member, media) for member in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, member in value.items():
        if name in _PAYLOADS and isinstance(member, str) and value.get("type") != "text":
            size = hashed.size if (hashed := read_hashed(member)) else len(member)
            if size >= _SHORTEST_PAYLOAD and " " not in member:
                member = f"<file {digest_of(member.encode()).hex()}, {size * 3 // 4:,} bytes>"
                media.append(member)
        kept[name] = _without_media(member, media)
    return kept
