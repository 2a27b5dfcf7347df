"""Who made a call, if a coding agent did, and what its API calls a breakpoint."""

import re
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.blocks import text_of, value_of
from cachetop.domain.prompts.rules import CacheRules


class _Agent(NamedTuple):
    introduction: str | None = None
    """A pattern for the opening of its system prompt."""
    instruction_files: tuple[str, ...] = ()
    one_hour: str | None = None
    subagent_one_hour: str | None = None
    """Set where its subagents do not follow `one_hour`."""


_AGENTS = {
    "Claude Code": _Agent(
        "You are (?:Claude Code|a Claude agent, built on)",
        instruction_files=("CLAUDE.md", "CLAUDE.local.md", "MEMORY.md"),
        one_hour='`"promptCacheTtl": "1h"` in its settings',
        subagent_one_hour='`"subagentPromptCacheTtl": "1h"` in its settings',
    ),
    "Codex": _Agent(r"You are (?:Codex|[^.\n]{0,80} running in the Codex CLI)", ("AGENTS.md", "AGENTS.override.md")),
    "Gemini CLI": _Agent("You are Gemini CLI", ("GEMINI.md",)),
    "opencode": _Agent("You are [Oo]pen[Cc]ode"),
    "Cline": _Agent("You are Cline"),
    "Copilot CLI": _Agent(instruction_files=("copilot-instructions.md",)),
    "pi": _Agent(one_hour="`PI_CACHE_RETENTION=long`"),
}
INSTRUCTION_FILES = [name for agent in _AGENTS.values() for name in agent.instruction_files]
_INTRODUCTIONS = {name: re.compile(agent.introduction) for name, agent in _AGENTS.items() if agent.introduction}


def agent_of(call: Call) -> str | None:
    """The coding agent that made a call. In a proxy's log, only the opening of the system prompt names it."""
    if call.details.agent or call.prompt is None:
        return call.details.agent
    texts = [text_of(block).lstrip() for block in call.prompt.system[:2]]
    return next((name for name, opening in _INTRODUCTIONS.items() if any(map(opening.match, texts))), None)


def agent_one_hour(call: Call) -> str | None:
    """What the user of a coding agent sets to get the one-hour TTL, where that agent has such a setting."""
    agent = _AGENTS.get(agent_of(call) or "", _Agent())
    return (call.details.subagent and agent.subagent_one_hour) or agent.one_hour


def breakpoint_field(call: Call, rules: CacheRules) -> str:
    """The API's own name for a breakpoint, such as "`cache_control` breakpoint"."""
    if rules.at_least:
        return "`prompt_cache_breakpoint`"
    if call.provider != "bedrock":
        return "`cache_control` breakpoint"
    text = next((value_of(each) for each in call.prompt.blocks if each.kind == "text"), None) if call.prompt else None
    if text is None:
        return "`cache_control` breakpoint or `cachePoint`"
    # Bedrock has two APIs, and the blocks of Converse have no `type`.
    return "`cache_control` breakpoint" if "type" in text else "`cachePoint`"
