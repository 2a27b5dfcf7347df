"""What an agent's log shows between two calls of one thread, gathered for the `Details` of the second.

It is kept in the thread's part of `Context.memory`, so it is plain JSON, bounded in size and free of text.
"""

import re
from collections.abc import Sequence
from itertools import starmap
from typing import Any, Literal, get_args

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, as_object, label, objects
from cachetop.collectors.formats.agents.common.folders import project_name
from cachetop.collectors.formats.common.base import Context, remember
from cachetop.domain.calls.folders import folder_mark, relative_to
from cachetop.domain.calls.records import NO_DETAILS, Addition, Details
from cachetop.domain.calls.text_keys import keep
from cachetop.domain.calls.verdict import Trigger

_Flag = Literal["compacted", "tool_search", "resumed", "cleared"]
Event = _Flag | Trigger
Name = tuple[str, int]
"""An `Addition`'s name and text."""
Folder = str | Sequence[int] | None
"""The folder that an agent works in, or its `folder_mark`."""

IMAGE_BYTES = 6000
"""An image costs about as many tokens as this much text, whatever its size."""
_FLAGS = get_args(_Flag)
_MOST_ADDITIONS = 32
_LONGEST_NAME = 100
_PROGRAM = re.compile(rb'"(?:cd [^ ]++ && )?([\w./-]{1,40}+)(?:[ "]|\\n)')
_UNKNOWN_TOOL = "tool_result", "unknown tool", 0
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path", "absolute_path")
_DELEGATING_TOOLS = frozenset({"task", "agent", "subagent", "spawn_agent"})
_SUBAGENT_ARGUMENTS = ("subagent_type", "agent")


def note_event(thread: Json, event: Event) -> None:
    """Set the flag of this name in the `Details` of the thread's next call or, with no such flag, add to `events`."""
    pending = thread.setdefault("pending", {})
    if event in _FLAGS:
        pending[event] = True
    elif event not in pending.setdefault("events", []):
        pending["events"].append(event)


def note_addition(thread: Json, kind: str, name: str, size: int, text: int = 0) -> None:
    """Add to the `additions` of the thread's next call. Past the limit, the rest are summed under one name."""
    additions = thread.setdefault("pending", {}).setdefault("additions", [])
    if len(additions) < _MOST_ADDITIONS:
        additions.append((kind, name[:_LONGEST_NAME], size, text))
    else:
        additions[_MOST_ADDITIONS:] = [(kind, "others", size + sum(item[2] for item in additions[_MOST_ADDITIONS:]))]


def note_tool_call(thread: Json, call_id: object, name: Name, kind: str = "tool_result") -> None:
    """Remember what to call a tool's result when it comes."""
    remember(thread.setdefault("tools", {}), str(call_id), (kind, name[0][:_LONGEST_NAME], name[1]), _MOST_ADDITIONS)


def note_tool_result(thread: Json, call_id: object, size: int) -> None:
    """Add a tool's result to the next call's `additions`, under the name that `note_tool_call` gave it."""
    kind, name, text = thread["tools"].pop(str(call_id), _UNKNOWN_TOOL) if "tools" in thread else _UNKNOWN_TOOL
    note_addition(thread, kind, name, size, text)


def note_folder(state: Json, cwd: object) -> None:
    """Remember the folder that a session works in, as `cwd`, and its `project`, without the names on its path."""
    if folder := label(cwd):
        state.update(cwd=folder_mark(folder), project=project_name(folder))


def note_prompt(thread: Json, size: int) -> None:
    """Note that the user spoke."""
    note_event(thread, "user_turn")
    note_addition(thread, "user", "prompts", size)


def note_tool_use(
    thread: Json, call_id: object, tool: object, arguments: object, cwd: Folder, context: Context
) -> None:
    """`note_tool_call`, for a tool as the model called it. One that starts a subagent is named after its kind."""
    given = _first_of_lists(as_object(arguments))
    if str(tool).lower() in _DELEGATING_TOOLS:
        kind = next(filter(None, (label(given.get(name)) for name in _SUBAGENT_ARGUMENTS)), str(tool))
        note_tool_call(thread, call_id, (kind, 0), "subagent")
    else:
        note_tool_call(thread, call_id, tool_name_from(tool, given, cwd, context))


def _first_of_lists(arguments: Json) -> Json:
    """A tool that takes several files or commands is named after the first."""
    commands = arguments.get("commands")
    first = {"command": commands[0]} if isinstance(commands, list) and commands else {}
    return first | next(iter(objects(arguments.get("files"))), {}) | arguments


def note_blocks(thread: Json, message: Json, cwd: Folder, context: Context) -> None:
    """Note a message whose content is blocks in the manner of Anthropic's API."""
    content = message.get("content")
    blocks = objects(content)
    results = [block for block in blocks if block.get("type") == "tool_result"]
    for block in results:
        result = block["content"] if "content" in block else as_object(block.get("run")).get("result")
        note_tool_result(thread, block.get("tool_use_id") or block.get("toolUseID"), size_of(result))
    if message.get("role") == "user" and content and not results:
        note_prompt(thread, size_of(content))
    for block in blocks:
        if block.get("type") == "tool_use":
            note_tool_use(thread, block.get("id"), block.get("name"), block.get("input"), cwd, context)


def size_of(content: object) -> int:
    """About the bytes that a text, a list of blocks or a tool's structured result adds to a prompt."""
    if isinstance(content, str):
        return len(content)
    if isinstance(content, list):
        return sum(IMAGE_BYTES if as_object(part).get("type") == "image" else len(encode(part)) for part in content)
    return 0 if content is None else len(encode(content))


def details_of(activity: Json | None, base: Details = NO_DETAILS, **more: Any) -> Details:
    """A call's details: `base`, with `more` and with what was noted, which is the thread's `pending` member."""
    if activity:
        more |= activity
        if "events" in more:
            more["events"] = tuple(more["events"])
        if "additions" in more:
            more["additions"] = tuple(starmap(Addition, more["additions"]))
    return replace(base, **more)


def text_key(text: object, context: Context) -> int:
    """What stands for the name of a file, a program or a skill, which is text. It is 0 where none is kept."""
    return keep(text[:_LONGEST_NAME], context.texts) if context.keep_text and text and isinstance(text, str) else 0


def tool_name(tool: str, path: object, command: bytes | Raw, cwd: Folder, context: Context) -> Name:
    """Such as `Read src/app.py` or `Bash pytest`. `command` is JSON. Its arguments may be secret, so none is kept."""
    if path and isinstance(path, str):
        return tool, text_key(relative_to(cwd, path), context)
    program = _PROGRAM.match(command)
    return tool, text_key(program[1].decode(), context) if program else 0


def tool_name_from(tool: object, arguments: Json, cwd: Folder, context: Context) -> Name:
    """`tool_name`, for arguments that are already decoded."""
    path = next((arguments[name] for name in _PATH_ARGUMENTS if name in arguments), None)
    command = encode(arguments.get("command") or arguments.get("cmd"))
    return tool_name(label(tool) or "unknown tool", path, command, cwd, context)
