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
    "litellm": Switches("LiteLLM", breakpoint="`cache_control` on a content block"),
    "strands": Switches(
        "Strands", every_turn='`cache_config=CacheConfig(strategy="auto")`', one_hour='`CacheConfig(ttl="1h")`'
    ),
    "ai": Switches(
        "the Vercel AI SDK",
        breakpoint="`providerOptions.anthropic.cacheControl` on that message",
        one_hour='`ttl: "1h"` in `providerOptions.anthropic.cacheControl`',
    ),
    "agno": Switches("agno", added_text=(AddedText("add_datetime_to_context", "The current time is"),)),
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
