"""What is known of the route to a model: who runs its cache, whether it has one, and how that is switched on."""

from collections.abc import Iterable

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import KEY_PATH, Finding
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import CacheRules, rules_for

MARKER = "cache_control"
_SELLERS = ("azure", "bedrock", "vertex", "google", "openrouter")


def is_hosted(call: Call, rules: CacheRules) -> bool:
    """Whether a vendor runs the cache. A server of one's own forgets when it is full, and not after a time."""
    return rules.is_known or call.provider in _SELLERS or call.details.vendor is not None


def is_direct(call: Call) -> bool:
    """Whether the call went straight to its provider, as far as its records show."""
    return not call.scope or any(witness.at_provider for witness in call.witnesses)


def is_known_to_cache(call: Call, others: Iterable[Call]) -> bool:
    """Whether the model's maker documents a cache, or one of these calls on its route has read or written anything."""
    route = call.provider, call.model
    if rules_for(*route).is_known:
        return True
    return any(prefix_usage(other).cached for other in (call, *others) if (other.provider, other.model) == route)


def switch_of(call: Call) -> str | None:
    """The member of a request without which this route has been seen to cache nothing."""
    if call.details.vendor == "mistral":
        return KEY_PATH
    return MARKER if call.provider == "openrouter" and "qwen" in (call.model or "").lower() else None


def missing_switch(call: Call, prompt: Prompt, others: Iterable[Call]) -> Finding | None:
    """The marker or the key that a route needs, where the request lacks it and no call near it has read."""
    switch = switch_of(call)
    if switch is None or is_known_to_cache(call, others):
        return None
    if switch == KEY_PATH:
        return None if KEY_PATH in prompt.params else Finding("no_breakpoint", path=KEY_PATH, inferred=True)
    has_marker = len(prompt.breakpoints) > bool(prompt.automatic_ttl)
    return None if has_marker else Finding("no_breakpoint", inferred=True)
