"""What each kind of caller has to write in order to place a breakpoint or lengthen its TTL.

A caller is a program that uses the API itself, a framework, or a coding agent. The options are those for Claude.
"""

import re
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.blocks import text_of, value_of
from cachetop.domain.prompts.rules import CacheRules


class Options(NamedTuple):
    """Phrases in one caller's terms. None where it has no option of its own, and the API's field is used."""

    name: str
    breakpoint: str | None = None
    """What marks one block."""
    every_turn: str | None = None
    """What marks the newest message on every turn."""
    system_prompt: str | None = None
    """What marks the end of the system prompt."""
    one_hour: str | None = None
    """What asks for the one-hour TTL."""


class _Agent(NamedTuple):
    introduction: str | None = None
    """A pattern for the opening of its system prompt."""
    instruction_files: tuple[str, ...] = ()
    one_hour: str | None = None
    subagent_one_hour: str | None = None
    """Set where its subagents do not follow `one_hour`."""


_FRAMEWORKS = {
    "langchain": Options(
        "LangChain",
        breakpoint="`cache_control` on a content block",
        every_turn="`AnthropicPromptCachingMiddleware()`",
        one_hour='`AnthropicPromptCachingMiddleware(ttl="1h")`',
    ),
    "pydantic_ai": Options(
        "pydantic-ai",
        breakpoint="a `CachePoint()` after that part",
        every_turn='`model_settings={"anthropic_cache": True}`',
        system_prompt='`model_settings={"anthropic_cache_instructions": True}`',
        one_hour='`"1h"` in place of `True` for `anthropic_cache` or `anthropic_cache_instructions`',
    ),
    "litellm": Options("LiteLLM", breakpoint="`cache_control` on a content block"),
    "strands": Options(
        "Strands", every_turn='`cache_config=CacheConfig(strategy="auto")`', one_hour='`CacheConfig(ttl="1h")`'
    ),
    "ai": Options(
        "the Vercel AI SDK",
        breakpoint="`providerOptions.anthropic.cacheControl` on that message",
        one_hour='`ttl: "1h"` in `providerOptions.anthropic.cacheControl`',
    ),
}
_SPEAKS_CONVERSE = ("strands",)
"""The others' options are for Anthropic's own API, and do nothing on Bedrock's."""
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


def framework_options(call: Call, rules: CacheRules) -> Options | None:
    """The options of the framework that made the call, where they apply to this model and platform."""
    name = call.details.framework or ""
    if not rules.lookback or (call.provider == "bedrock" and name not in _SPEAKS_CONVERSE):
        return None
    return _FRAMEWORKS.get(name)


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
