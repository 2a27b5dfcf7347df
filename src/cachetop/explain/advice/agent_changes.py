"""What changed in a coding agent's prompt, in the terms that its user knows: MCP servers and instruction files."""

import re

from cachetop.domain.prompts.blocks import text_of, tool_name
from cachetop.domain.prompts.prompt import Block, Prompt, shared_length
from cachetop.explain.advice.callers import INSTRUCTION_FILES
from cachetop.explain.advice.case import Case

_INSTRUCTION_FILE = "|".join(map(re.escape, INSTRUCTION_FILES))
_LANDMARK = re.compile(
    # A file's text follows a heading that names it. A mention in a sentence is no heading.
    rf"^(?:#+ |--- |<|Contents of |Instructions from:? )[^\n]{{0,300}}?(?P<file>{_INSTRUCTION_FILE})"
    r"|^(?P<git>gitStatus:|Current branch:|Recent commits:)"
    r"|^(?:</[\w-]+>|<env|--- End of|# (?:Environment|currentDate))",
    re.MULTILINE,
)


def mcp_server_of(block: Block) -> str | None:
    """The MCP server that a tool comes from, which agents put in its name as `mcp__server__tool`."""
    prefix, *rest = (tool_name(block) or "").split("__")
    return rest[0].replace("`", "") if prefix == "mcp" and rest else None


def server_changes(case: Case) -> list[str]:
    """A clause for each MCP server that differs from the earlier request's. Empty without both prompts."""
    if case.prompt is None or case.baseline is None:
        return []
    was, now = _tools_by_server(case.baseline.prompt), _tools_by_server(case.prompt)
    return [
        *(f"MCP server `{name}` was added" for name in now if name not in was),
        *(f"MCP server `{name}` was removed or disconnected" for name in was if name not in now),
        *(f"MCP server `{name}` changed its tools" for name in now if name in was and was[name] != now[name]),
    ]


def _tools_by_server(prompt: Prompt) -> dict[str, list[bytes]]:
    servers: dict[str, list[bytes]] = {}
    for block in prompt.tools:
        if server := mcp_server_of(block):
            servers.setdefault(server, []).append(block.digest)
    return servers


def instruction_file_in(text: str) -> str | None:
    """The first instruction file, such as `AGENTS.md`, that a heading in this text names."""
    return next((found["file"] for found in _LANDMARK.finditer(text) if found["file"]), None)


def edited_source(case: Case) -> str | None:
    """The instruction file in whose text the first difference lies, or `git` for the repository's status."""
    was, now = ("\n".join(text_of(block) for block in side if block.kind == "text") for side in case.changed_blocks)
    at = shared_length(was, now)
    for text in (now, was):
        # A heading that starts just after the difference belongs to a file that came or went.
        landmarks = [found for found in _LANDMARK.finditer(text) if not text[at : found.start()].strip()]
        for found in reversed(landmarks):
            if found["file"] or found["git"]:
                return found["file"] or "git"
            if found.start() < at - 1:
                break
    return None
