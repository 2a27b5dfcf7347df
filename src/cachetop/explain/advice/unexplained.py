"""The words for misses with no known cause: what sets them apart, and where that says to look. None is a cause."""

from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.patterns import Kind, Pattern
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.explain.wording import percent, plural, span

_TRIGGERS = {
    "microcompact": "old tool results were cleared", "client_upgrade": "a client upgrade", "resume": "a resume",
    "api_error": "an API error", "tool_search": "a tool search", "skill": "a skill",
    "slash_command": "a slash command", "interrupt": "an interrupt", "system_message": "a system message",
    "prompt_shrank": "the prompt shrank", "user_turn": "a user turn",
}  # fmt: skip
_MOST_TRIGGERS = 3
_WHERE_TO_LOOK: dict[Kind, str] = {
    "never_read": (
        "Nothing on this route is ever read. Check that its caching is on, whether it needs a `cache_control` marker "
        "or a `prompt_cache_key`, and that any gateway passes on the prompt and the cached count unchanged."
    ),
    "cycle": (
        "The reads look as if several accounts or replicas take turns. Look for round-robin routing in a gateway, and "
        "keep each conversation on one of them."
    ),
    "first_repeats": (
        "A prompt is read only after it has been repeated. Look for replicas or ranks that each need a copy and, on a "
        "server of your own, at settings that delay caching, such as speculative decoding."
    ),
    "period": (
        "The misses have a period. Look for what happens once in so many calls: a rotation of accounts or replicas, "
        "or a periodic change of the prompt."
    ),
    "interval": (
        "The misses come at regular times. Look for what runs on that timer: a restart, a renewed login, or a clock "
        "in the prompt."
    ),
    "sizes": (
        "Prompts in one band of sizes miss, which points to the server and not to their bytes. Keep out of that band "
        "where you can, and report it."
    ),
    "hours": "The misses come at one time of day. Look for load or a scheduled job then, and move work that can wait.",
    "shared_head": (
        "The shared opening was cached and the conversation's own turns were not, as when a call reaches another "
        "machine or a full cache evicts them. If a gateway or router of yours is in between, have it keep each "
        "conversation on one upstream."
    ),
}


def after_trigger(trigger: str) -> str:
    """Such as "after a user turn". Readers may name triggers of their own, and those are shown as named."""
    return f"after {_TRIGGERS.get(trigger, trigger.replace('_', ' '))}"


def where_to_look(pattern: Pattern) -> str:
    """Advice that takes the place of the stock sentence."""
    return _WHERE_TO_LOOK[pattern.kind]


def rate_text(problem: Problem) -> str:
    """Such as "3.4% of 1,130 calls"."""
    return f"{percent(problem.totals.requests / max(1, problem.calls))} of {plural(problem.calls, 'call')}"


def contrast_text(trigger: str, contrast: Contrast) -> str:
    """Such as "135 of 1,188 calls after a user turn missed, against 14 of 15,516 others"."""
    return _missed(contrast, after_trigger(trigger))


def observations(problem: Problem) -> list[str]:
    """A phrase for an unexplained problem's pattern and for each trigger that stands out, or one that there is none."""
    if problem.key.cause != UNCERTAIN_CAUSE:
        return []
    triggers = [contrast_text(*each) for each in problem.triggers.items()][:_MOST_TRIGGERS]
    where = f"in {problem.key.service}, " if problem.services > 1 and problem.key.service else ""
    found = [where + pattern_text(problem.pattern), *triggers] if problem.pattern else triggers
    return found or ["no trigger or pattern stands out"]


def pattern_text(pattern: Pattern) -> str:
    """What was seen, with its figures."""
    kind, misses, low, high, contrast = pattern
    count, sizes = plural(misses, "miss"), f"{low:,}" if low == high else f"{low:,} to {high:,}"
    if contrast:
        repeats = "the first repeat" if low == 1 else f"one of the first {low} repeats"
        which = {"sizes": f"of {sizes} tokens", "hours": f"from {low:02}:00 to {high:02}:00 UTC"}
        return _missed(contrast, which.get(kind, f"that were {repeats} of their prompt"))
    return {
        "never_read": f"none of {plural(low, 'call')} read anything",
        "cycle": f"{count} each read just what the call {low} before had written",
        "period": f"{count} came once in every {low} calls",
        "interval": f"{count} came at intervals of about {span(low)}",
        "shared_head": f"{count} read only a shared head of {sizes} tokens",
    }[kind]


def _missed(contrast: Contrast, which: str) -> str:
    others = f"{contrast.other_misses:,} of {plural(contrast.other_calls, 'other')}"
    return f"{contrast.misses:,} of {plural(contrast.calls, 'call')} {which} missed, against {others}"
