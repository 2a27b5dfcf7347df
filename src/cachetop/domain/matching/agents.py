"""Tells an agent's subagents and side calls from the conversation that they resemble."""

import re

from cachetop.domain.calls.records import Call
from cachetop.domain.diff.likeness import MOSTLY, resent_share
from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.prompts.blocks import tool_names
from cachetop.domain.prompts.prompt import Prompt

_DELEGATES = re.compile(r"(?i)^task$|agent|spawn|delegate")


def starts_afresh(call: Call, prompt: Prompt, earlier: Call, old: Prompt) -> bool:
    """A side call, or the first call of a coding agent's session or subagent. These have nothing to lose."""
    details = call.details
    opens = (details.agent or details.subagent) and not prompt.has_a_reply()
    opens_again = not set(call.threads).isdisjoint(earlier.threads) and not old.has_a_reply()
    return details.side_call or bool(opens and not opens_again)


def is_side_call(old: Prompt, new: Prompt, repeat_end: int) -> bool:
    """Whether one of two requests with the same history only asks about it, as a title or a router's question does.

    Such a call has a system prompt of its own, and either carries no reply to the other or lacks some of its tools.
    """
    if not (old.system and new.system) or resent_share(old.system, new.system) >= MOSTLY:
        return False
    fewer, more = _tool_names(old, new)
    return fewer < more or not holds_a_reply(new.blocks[repeat_end:])


def is_subagent(call: Call, new: Prompt, earlier: Call, old: Prompt) -> bool:
    """Whether one of two conversations under one system prompt has only some of the other's tools, by design."""
    if call.details.subagent != earlier.details.subagent:
        return True
    if old.system_start == new.system_start:
        return False
    fewer, more = _tool_names(old, new)
    one_session = call.session is not None and call.session == earlier.session
    return fewer < more and (one_session or any(map(_DELEGATES.search, more - fewer)))


def _tool_names(*prompts: Prompt) -> list[set[str]]:
    """Those of each prompt, the fewest first."""
    return sorted((tool_names(prompt.tools) for prompt in prompts), key=len)
