"""Reads the agent, its session and its subagent from the headers that coding agents send."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cachetop.collectors.wire.streams import Json

_NAMES = {
    "claude-cli": "Claude Code",
    "codex": "Codex",
    "opencode": "opencode",
    "GeminiCLI": "Gemini CLI",
    "QwenCode": "Qwen Code",
}
# opencode 2 puts its release channel before its version.
_USER_AGENT = re.compile(rf"({'|'.join(_NAMES)})[\w-]*/(?:[a-z-]+/)?(\d[\w.+-]{{0,40}})")
_QWEN_AS_CLAUDE_CODE = re.compile(r"0\.(?!2\.)")
"""Behind a base URL, Qwen Code gives Claude Code's name with its own version. Claude Code went from 0.2 to 1.0."""
_ID = re.compile(r"[\w.:-]{1,100}")


class Agent(NamedTuple):
    """Named as the readers of the agents' own logs name them, so that both tell one story."""

    name: str
    version: str
    session: str | None = None
    subagent: str | None = None
    thread: str | None = None


def agent_in(headers: Mapping[str, str]) -> Agent | None:
    """None for any other client. `headers` finds a name given in lower case."""
    found = _USER_AGENT.match(headers.get("user-agent", ""))
    if not found:
        return None

    def identifier(header: str) -> str | None:
        value = headers.get(header, "")
        return value if _ID.fullmatch(value) else None

    name, version = _NAMES[found[1]], found[2]
    if name == "Claude Code" and _QWEN_AS_CLAUDE_CODE.match(version):
        return Agent("Qwen Code", version)
    if name == "Claude Code":
        session, subagent = identifier("x-claude-code-session-id"), identifier("x-claude-code-agent-id")
        return Agent(name, version, session, subagent, f"{session}/{subagent}" if session and subagent else session)
    if name == "Codex":
        session, thread = identifier("session-id") or identifier("session_id"), identifier("thread-id")
    else:
        thread = identifier("x-opencode-session-id")
        session = identifier("x-opencode-parent-session-id") or thread
    return Agent(name, version, session, thread if thread != session else None, thread or session)


def is_side_call(request: Json) -> bool:
    """Whether an agent's request is for a title or a router's choice, and so no turn of the conversation.

    Such a request offers no tools, and either has no history or wants JSON back.
    """
    turns, config = request.get("messages") or request.get("contents"), request.get("generationConfig")
    if request.get("tools") or "thread" in request or not isinstance(turns, list):
        return False
    wants_json = isinstance(config, dict) and config.get("responseMimeType") == "application/json"
    return wants_json or not any(
        isinstance(turn, dict) and turn.get("role") in ("assistant", "model") for turn in turns
    )
