"""The one table of the options with which a framework or an application makes a change itself.

The advice names them, and `lint` looks for those that add changing text. The options for breakpoints are for Claude.
"""

from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.rules import CacheRules


class AddedText(NamedTuple):
    """Changing text that a framework itself puts into the system prompt, where an option is true."""

    keyword: str
    opening: str
    """The framework's own words just before the part that changes."""


class Switches(NamedTuple):
    """Phrases in one caller's terms, each to follow "use". None where it has no option of its own."""

    name: str
    breakpoint: str | None = None
    """What marks one block."""
    every_turn: str | None = None
    """What marks the newest message on every turn."""
    system_prompt: str | None = None
    """What marks the end of the system prompt."""
    one_hour: str | None = None
    """What asks for the one-hour TTL."""
    whole_history: str | None = None
    """What keeps the history from sliding."""
    added_text: tuple[AddedText, ...] = ()


def _through_litellm(name: str, owner: str) -> Switches:
    """LiteLLM places breakpoints for whoever sends through it. `owner` is what takes the list of places."""
    points = f"among the `cache_control_injection_points` of {owner}"
    return Switches(
        name,
        every_turn=f'`{{"location": "message", "index": -1}}` {points}',
        system_prompt=f'`{{"location": "message", "role": "system"}}` {points}',
        one_hour='`"control": {"type": "ephemeral", "ttl": "1h"}` in each of the `cache_control_injection_points`',
    )


_VERCELS_MARKER = '`providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } }`'
_VERCELS_HOUR = '`ttl: "1h"` in each `cacheControl`'
SWITCHES = {
    "langchain": Switches(
        "LangChain",
        breakpoint="`cache_control` on a content block",
        every_turn="`AnthropicPromptCachingMiddleware()`",
        one_hour='`AnthropicPromptCachingMiddleware(ttl="1h")`',
    ),
    "pydantic_ai": Switches(
        "pydantic-ai",
        breakpoint="a `CachePoint()` after that part",
        every_turn='`model_settings={"anthropic_cache": True}`',
        system_prompt='`model_settings={"anthropic_cache_instructions": True}`',
        one_hour='`"1h"` in place of `True` for `anthropic_cache` or `anthropic_cache_instructions`',
    ),
    "litellm": _through_litellm("LiteLLM", "the call")._replace(breakpoint="`cache_control` on a content block"),
    "litellm_proxy": _through_litellm("LiteLLM's proxy", "the model's `litellm_params`"),
    "smolagents": _through_litellm("smolagents", "`LiteLLMModel`"),
    "strands": Switches(
        "Strands", every_turn='`cache_config=CacheConfig(strategy="auto")`', one_hour='`CacheConfig(ttl="1h")`'
    ),
    "ai": Switches(
        "the Vercel AI SDK",
        breakpoint="`providerOptions.anthropic.cacheControl` on that message",
        every_turn=f"{_VERCELS_MARKER} in the options of the call",
        one_hour=_VERCELS_HOUR,
    ),
    "mastra": Switches(
        "Mastra",
        every_turn=f"{_VERCELS_MARKER} in the options of `generate`",
        system_prompt=f"{_VERCELS_MARKER} on a system message in `instructions`",
        one_hour=_VERCELS_HOUR,
        whole_history="`lastMessages: Number.MAX_SAFE_INTEGER` in the options of `Memory`",
    ),
    "agno": Switches(
        "agno",
        every_turn='`request_params={"cache_control": {"type": "ephemeral"}}` on the `Claude` model',
        system_prompt="`cache_system_prompt=True` on the `Claude` model",
        one_hour='`extended_cache_time=True` on the `Claude` model, with `"ttl": "1h"` in any `cache_control`',
        whole_history="`num_history_runs=1000` on the `Agent`, or another number that no session reaches",
        added_text=(AddedText("add_datetime_to_context", "The current time is"),),
    ),
    "crewai": Switches("crewAI", added_text=(AddedText("inject_date", "Current Date:"),)),
    "aider": Switches(
        "aider", breakpoint="`--cache-prompts`, which marks its instructions, map and files but not the latest turns"
    ),
    "llm": Switches("llm", every_turn="the llm-anthropic option `-o cache 1`"),
}
"""By the name in `Details.framework`."""
_SPEAKS_CONVERSE = ("strands",)
"""The others' options are for Anthropic's own API, and do nothing on Bedrock's."""


def switches_of(call: Call, rules: CacheRules) -> Switches | None:
    """Those of the program that made the call, without any that do nothing on this model and platform."""
    name = call.details.framework or ""
    switches = SWITCHES.get(name)
    if switches and (not rules.lookback or (call.provider == "bedrock" and name not in _SPEAKS_CONVERSE)):
        return switches._replace(breakpoint=None, every_turn=None, system_prompt=None, one_hour=None)
    return switches
