"""How each coding agent shows itself in its requests and its telemetry. One with no row here is any other client."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from cachetop.collectors.wire.streams import Json


class Agent(NamedTuple):
    """Named as the reader of the agent's own log names it, so that both tell one story."""

    name: str
    user_agent: str
    """How that header begins."""
    session_headers: tuple[str, ...] = ()
    parent_header: str = ""
    """It names the session where a subagent has one of its own, which is then only a thread."""
    thread_header: str = ""
    subagent_header: str = ""
    events: tuple[str, ...] = ()
    """The events and spans in which its telemetry counts tokens under names of its own."""
    input_kind: Literal["inclusive", "exclusive"] = "inclusive"
    """Whether their input counts include the cached tokens."""
    omits_ttl: bool = False
    """They count cache writes, and only its transcript says for how long."""


AGENTS = (
    Agent(
        "Claude Code",
        "claude-cli",
        session_headers=("x-claude-code-session-id",),
        subagent_header="x-claude-code-agent-id",
        events=("api_request", "claude_code.api_request", "claude_code.llm_request"),
        input_kind="exclusive",
        omits_ttl=True,
    ),
    Agent("opencode", "opencode", ("x-opencode-session-id",), parent_header="x-opencode-parent-session-id"),
    Agent("Codex", "codex", ("session-id", "session_id"), thread_header="thread-id", events=("codex.sse_event",)),
    Agent("Gemini CLI", "GeminiCLI", events=("gemini_cli.api_response",)),
    Agent("Qwen Code", "QwenCode"),
)
_BY_USER_AGENT = {agent.user_agent: agent for agent in AGENTS}
# opencode 2 puts its release channel before its version.
_USER_AGENT = re.compile(rf"({'|'.join(_BY_USER_AGENT)})[\w-]*/(?:[a-z-]+/)?(\d[\w.+-]{{0,40}})")
_ID = re.compile(r"[\w.:-]{1,100}")


def agent_in(headers: Mapping[str, str]) -> tuple[str, str, str | None, str | None, str | None] | None:
    """The agent's name, version, session, subagent and thread. `headers` finds a name given in lower case."""
    found = _USER_AGENT.match(headers.get("user-agent", ""))
    if not found:
        return None

    def identifier(*names: str) -> str | None:
        return next(filter(_ID.fullmatch, (headers.get(name, "") for name in names if name)), None)

    agent, version = _BY_USER_AGENT[found[1]], found[2]
    # Behind a base URL, Qwen Code gives Claude Code's name with its own version. Claude Code went from 0.2 to 1.0.
    if agent.name == "Claude Code" and version.startswith("0.") and not version.startswith("0.2."):
        return "Qwen Code", version, None, None, None
    session = identifier(agent.parent_header, *agent.session_headers)
    if subagent := identifier(agent.subagent_header):
        return agent.name, version, session, subagent, session and f"{session}/{subagent}"
    thread = identifier(agent.thread_header, *agent.session_headers)
    return agent.name, version, session, thread if thread != session else None, thread or session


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
