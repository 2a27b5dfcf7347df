"""Tenant bleed: one tenant reads a prefix that only another tenant had sent."""

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import ESTIMATE_MARGIN, prefix_usage
from cachetop.domain.matching.index import Earlier, owner_of, prompt_keys, whole_prompt
from cachetop.domain.prompts.prompt import Prompt, shared_weight

_SMALLEST_BLEED = 64
"""Tokens. A chat template and a common opening phrase stay below this."""


def bleed_source(call: Call, prompt: Prompt, earlier: Earlier) -> str | None:
    """The other tenant's request, if the read goes past the common preamble and all this tenant has sent."""
    owner, usage = owner_of(call), prefix_usage(call)
    if owner is None or not usage.read:
        return None
    tokens_a_byte = usage.prompt / prompt.weight()
    own, others = prompt.weight(0, prompt.messages_start), []
    for each in {each.id: each for key in prompt_keys(call, prompt) for each in earlier(key)}.values():
        if (old := whole_prompt(each)) and (each.model, each.scope) == (call.model, call.scope):
            if owner_of(each) in (owner, None):
                own = max(own, shared_weight(old, prompt))
            else:
                others.append((each, shared_weight(old, prompt)))
    bound = own * tokens_a_byte * ESTIMATE_MARGIN + _SMALLEST_BLEED
    sources = [each for each, weight in others if min(weight * tokens_a_byte, usage.read) > bound]
    return min(sources, key=lambda each: each.order).id if sources else None
