"""Who made a call, if a coding agent did, and what its API calls a breakpoint."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.blocks import text_of, value_of
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR, CacheRules


class Agent(NamedTuple):
    """What is known of one agent. Each setting and command has been tried in the real program."""

    introduction: str | None = None
    """A pattern for the opening of its system prompt."""
    instruction_files: tuple[str, ...] = ()
    ttls: Mapping[int, str] = {}
    """How its user asks for each TTL."""
    subagent_ttls: Mapping[int, str] = {}
    """Set where its subagents do not follow `ttls`."""
    bare_start: int | None = None
    """The tokens that it starts with before its user adds anything, roughly."""
    written_after_compacting: int = 0
    """The median in public sessions, for a user who has not compacted yet."""
    compact_command: str | None = None
    clear_command: str | None = None
    compact_setting: str | None = None
    """With `{}` for the size of the window."""
    windows: Mapping[int, int] = {}
    """The sizes worth trying, each with the prompt at which the agent then compacts."""
    start_advice: str | None = None
    mcp_advice: str | None = None
    """How to switch off a server."""
    subagent_setting: str | None = None
    """With `{}` for the model."""
    subagent_models: tuple[str, ...] = ()
    """The strongest first."""


CLAUDE_CODE = "Claude Code"
_TTLS = {FIVE_MINUTES: "5m", ONE_HOUR: "1h"}
_COMPACTS_EARLY_BY = 33_000
"""Claude Code keeps so much of its window free, and ignores a window of under 100,000 tokens."""
_WINDOWS = (100_000, 120_000, 135_000, 150_000, 200_000, 300_000, 400_000, 600_000)
_AGENTS = {
    CLAUDE_CODE: Agent(
        "You are (?:Claude Code|a Claude agent, built on)",
        instruction_files=("CLAUDE.md", "CLAUDE.local.md", "MEMORY.md"),
        ttls={ttl: f'`"promptCacheTtl": "{name}"` in its settings' for ttl, name in _TTLS.items()},
        subagent_ttls={ttl: f'`"subagentPromptCacheTtl": "{name}"` in its settings' for ttl, name in _TTLS.items()},
        bare_start=18_000,
        written_after_compacting=25_000,
        compact_command="/compact",
        clear_command="/clear",
        compact_setting='`"autoCompactWindow": {}` in its settings',
        windows={window: window - _COMPACTS_EARLY_BY for window in _WINDOWS},
        start_advice=(
            "`/context` shows what is in it. Shorten CLAUDE.md, and name the tools that you never use under "
            '`permissions.deny` in its settings. `"skillListingMaxDescChars": 100` shortens the list of skills.'
        ),
        mcp_advice="`claude mcp remove NAME`",
        # Without the second variable, Explore and Plan stay on the main model.
        subagent_setting=(
            '`"CLAUDE_CODE_SUBAGENT_MODEL": "{}"` and `"CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"` '
            "under `env` in its settings"
        ),
        subagent_models=("claude-sonnet-5-6", "claude-haiku-5-5"),
    ),
    "Codex": Agent(
        r"You are (?:Codex|[^.\n]{0,80} running in the Codex CLI)",
        instruction_files=("AGENTS.md", "AGENTS.override.md"),
        bare_start=12_000,
        compact_command="/compact",
        clear_command="/new",
        compact_setting="`model_auto_compact_token_limit = {}` in its config.toml",
        windows={window: window for window in _WINDOWS},
        start_advice="Shorten AGENTS.md, and remove the skills that you do not use.",
        mcp_advice="`enabled = false` under `[mcp_servers.NAME]` in its config.toml",
    ),
    "Gemini CLI": Agent("You are Gemini CLI", ("GEMINI.md",)),
    "opencode": Agent("You are [Oo]pen[Cc]ode"),
    "Cline": Agent("You are Cline"),
    "Copilot CLI": Agent(instruction_files=("copilot-instructions.md",)),
    "pi": Agent(ttls={ONE_HOUR: "`PI_CACHE_RETENTION=long`"}),
}
INSTRUCTION_FILES = [name for agent in _AGENTS.values() for name in agent.instruction_files]
_INTRODUCTIONS = {name: re.compile(agent.introduction) for name, agent in _AGENTS.items() if agent.introduction}


def agent_of(call: Call) -> str | None:
    """The coding agent that made a call. In a proxy's log, only the opening of the system prompt names it."""
    if call.details.agent or call.prompt is None:
        return call.details.agent
    texts = [text_of(block).lstrip() for block in call.prompt.system[:2]]
    return next((name for name, opening in _INTRODUCTIONS.items() if any(map(opening.match, texts))), None)


def agent_named(name: str | None) -> Agent:
    """One that is not known has no settings."""
    return _AGENTS.get(name or "", Agent())


def ttl_setting(call: Call, ttl: int = ONE_HOUR) -> str | None:
    """What the user of a coding agent sets to get this TTL, where that agent has such a setting."""
    agent = agent_named(agent_of(call))
    return ((call.details.subagent and agent.subagent_ttls) or agent.ttls).get(ttl)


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
