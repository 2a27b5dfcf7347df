"""What the lines between two calls of a Claude Code transcript say has happened, and has entered the context."""

import re

from msgspec import Raw

from cachetop.collectors.apis.base import Json
from cachetop.collectors.formats.agents.claude_code.lines import Attachment, ContentBlock, Line, Message, ToolInput
from cachetop.collectors.formats.agents.common.activity import (
    IMAGE_BYTES,
    Event,
    note_addition,
    note_event,
    note_prompt,
    note_tool_call,
    note_tool_result,
    text_key,
    tool_name,
)
from cachetop.collectors.formats.agents.common.names import note_ending, note_first_prompt
from cachetop.collectors.formats.common.base import Context, folder_name
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.prompts.jsontext import ANY, decode

RECAP = "away_summary"
"""The line of a call that reads the whole conversation a few minutes after its user has left."""
_HEAD_BYTES = 300
_SMALLEST_ATTACHMENT = 200
_NOT_TEXT = re.compile(rb'(?s)\[.{0,300}?"type": ?"(?:(tool_reference)|image|document)"')
_OPENING = re.compile(
    r"(?P<interrupt>\[Request interrupted)"
    r"|(?:<command-message>[^<]*</command-message>[\s\\n]*)?<command-name>/?(?P<command>[^<]*)"
    r"|Base directory for this skill: (?P<skill>(?:[^\n\\]|\\[^n])*)"
    r"|(?P<plan>Implement the following plan:)"
    r"|(?P<output><local-command-|Caveat: The messages below)"
    r"|(?P<notice><task-notification>|<system-reminder>|<teammate-message)"
)
_ARGUMENTS = re.compile(r"<command-args>([^<\\]*)")
_SYSTEM_EVENTS: dict[str | None, Event] = {
    "microcompact_boundary": "microcompact",
    "api_error": "api_error",
    "local_command": "slash_command",
}
_SHOWN_ATTACHMENTS = ("file", "nested_memory", "skill_listing", "hook_additional_context", "task_reminder")
"""Those whose `content` the model is shown, in versions that do not log what was `rendered`."""
_SUBAGENT_TOOLS = ("Agent", "Task")


def note_line(line: Line, thread: Json, context: Context) -> None:
    """Note for the thread's next call what any line but an answer shows."""
    if type(message := line.message) is Message:
        if type(content := message.content) is list:
            for block in content:
                if type(block) is ContentBlock:
                    _note_block(block, line, thread, context)
        elif type(content) is str:
            _note_text(content, content, line, thread, context)
    elif line.attachment:
        _note_attachment(line.attachment, len(line.rendered), thread)
    elif line.subtype == "compact_boundary":
        note_event(thread, "compacted")
        thread["compacted_at"] = line.timestamp
        if not line.agent_id:
            note_ending(context, line.session_id, thread.get("id"), "compacted")
    elif line.subtype == RECAP and line.session_id:
        context.sessions.append(SessionNames(session=line.session_id, reread_at=parse_time(line.timestamp)))
    elif event := _SYSTEM_EVENTS.get(line.subtype):
        note_event(thread, event)
    elif line.data and line.data.hook_name == "SessionStart:resume":
        note_event(thread, "resumed")


def note_tool_calls(line: Line, message: Message, thread: Json, context: Context) -> None:
    """Remember the tools that an answer calls, so that their results can be named."""
    for block in message.content or ():
        if type(block) is ContentBlock and type(given := block.input) is ToolInput and block.type == "tool_use":
            tool = str(block.name or "unknown tool")
            if tool in _SUBAGENT_TOOLS:
                note_tool_call(thread, block.id, (str(given.subagent_type or "general-purpose"), 0), "subagent")
            elif tool == "Skill":
                note_tool_call(thread, block.id, ("", text_key(given.skill, context)), "skill")
                note_event(thread, "skill")
            else:
                note_tool_call(thread, block.id, tool_name(tool, given.file_path, given.command, line.cwd, context))


def kind_asked_for(parent: Json, tool_use: object) -> str | None:
    """The kind of subagent that this tool call started or, with no id, that all the unanswered ones did."""
    waiting = parent.get("tools", {})
    calls = [waiting[tool_use]] if isinstance(tool_use, str) and tool_use in waiting else waiting.values()
    kinds = {name for kind, name, _ in calls if kind == "subagent"}
    return kinds.pop() if len(kinds) == 1 else None


def is_too_few(output_tokens: int, message: Message) -> bool:
    """Whether a count is as small as the one that opens a stream, and too small for what the answer holds."""
    blocks = [block for block in message.content or () if isinstance(block, ContentBlock)]
    fewest = sum(25 if block.type == "tool_use" else (len(block.text) + len(block.thinking)) // 12 for block in blocks)
    return output_tokens < min(fewest, 30)


def _note_block(block: ContentBlock, line: Line, thread: Json, context: Context) -> None:
    if block.type == "tool_result":
        found = _NOT_TEXT.match(block.content)
        if found and found[1]:
            note_event(thread, "tool_search")
        note_tool_result(thread, block.tool_use_id, IMAGE_BYTES if found and not found[1] else len(block.content))
    elif block.type == "text":
        head = bytes(memoryview(block.text)[1:_HEAD_BYTES]).decode(errors="ignore")
        _note_text(head, block.text, line, thread, context)
    elif block.type == "image":
        note_addition(thread, "attachment", "image", IMAGE_BYTES)


def _note_text(head: str, text: str | Raw, line: Line, thread: Json, context: Context) -> None:
    """Claude Code logs its own remarks as the user's, and only their opening words tell them apart."""
    opening = _OPENING.match(head, 0, _HEAD_BYTES)
    what, size = opening and opening.lastgroup, len(text)
    if line.is_compact_summary:
        note_addition(thread, "attachment", "summary of the compacted conversation", size)
    elif opening and what == "skill":
        note_event(thread, "skill")
        note_addition(thread, "skill", "", size, text_key(folder_name(opening["skill"]), context))
    elif opening and what == "command":
        note_event(thread, "slash_command")
        if head.startswith("<command-message>") and not line.agent_id:  # A skill, which is a prompt of its own.
            words = found[1] if (found := _ARGUMENTS.search(head, 0, _HEAD_BYTES)) else ""
            note_first_prompt(thread, context, line.session_id, f"/{opening['command']} {words}")
        if opening["command"] == "clear":
            note_event(thread, "cleared")
            note_ending(context, line.session_id, thread.get("id"), "cleared")
        elif opening["command"] in ("exit", "quit"):
            note_event(thread, "resumed")
    elif what == "interrupt":
        note_event(thread, "interrupt")
    elif what == "output":
        note_event(thread, "slash_command")
    elif what == "notice" or line.is_meta:
        note_event(thread, "system_message")
        note_addition(thread, "attachment", "notices", size)
    else:
        if what == "plan":
            note_event(thread, "cleared")
        note_prompt(thread, size)
        if "prompted" not in thread and not line.agent_id:
            note_first_prompt(thread, context, line.session_id, text if isinstance(text, str) else decode(ANY, text))


def _note_attachment(attachment: Attachment, rendered_size: int, thread: Json) -> None:
    if attachment.hook_name == "SessionStart:resume":
        note_event(thread, "resumed")
    elif attachment.type == "queued_command":
        note_event(thread, "user_turn")
    size = rendered_size or (len(attachment.content) if attachment.type in _SHOWN_ATTACHMENTS else 0)
    if size >= _SMALLEST_ATTACHMENT:
        note_addition(thread, "attachment", str(attachment.type).replace("_", " "), size)
