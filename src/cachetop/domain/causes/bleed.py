"""Tenant bleed: one tenant reads a prefix that only another tenant had sent."""

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import cache_location
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, prefix_usage
from cachetop.domain.matching.index import Earlier, latest_under, owner_of, prompt_keys, whole_prompt
from cachetop.domain.prompts.prompt import Prompt, shared_weight
from cachetop.domain.prompts.rules import TEMPLATE_OPENING


def bleed_source(call: Call, prompt: Prompt, earlier: Earlier) -> str | None:
    """The other tenant's request, if the read goes past the common preamble and all this tenant has sent."""
    owner, usage = owner_of(call), prefix_usage(call)
    if owner is None or not usage.read:
        return None
    tokens_a_byte, place = usage.prompt / prompt.weight(), cache_location(call)
    own, others = prompt.weight(0, prompt.messages_start), []
    for other in latest_under(prompt_keys(call, prompt), earlier):
        if (old := whole_prompt(other)) and (other.model, cache_location(other)) == (call.model, place):
            if owner_of(other) in (owner, None):
                own = max(own, shared_weight(old, prompt))
            else:
                others.append((other, shared_weight(old, prompt)))
    bound = own * tokens_a_byte * ESTIMATE_MARGIN + TEMPLATE_OPENING
    sources = [other for other, weight in others if min(weight * tokens_a_byte, usage.read) > bound]
    return min(sources, key=lambda other: other.order).id if sources else None
