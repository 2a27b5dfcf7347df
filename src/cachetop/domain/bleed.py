"""Tenant bleed: one tenant reads a prefix that only another tenant had sent."""

from collections.abc import Sequence

from cachetop.domain.baseline import Baseline
from cachetop.domain.loss import prefix_usage
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call

_SMALLEST_BLEED = 64
"""Tokens. A chat template and a common opening phrase stay below this."""
_ESTIMATE_MARGIN = 1.15


def owner_of(call: Call) -> str | None:
    return call.tenant or (call.prompt.params.get("cache_salt") if call.prompt else None)


def bleed_source(call: Call, prompt: Prompt, others: Sequence[Baseline]) -> str | None:
    """The other tenant's request, if the read goes past the common preamble and all this tenant has sent."""
    owner, usage = owner_of(call), prefix_usage(call)
    if call.provider != "self-hosted" or owner is None:
        return None

    def tokens(baseline: Baseline) -> float:
        return usage.prompt * (prompt.weight(0, baseline.shared) + baseline.shared_text) / prompt.weight()

    here = [each for each in others if (each.call.model, each.call.scope) == (call.model, call.scope)]
    preamble = usage.prompt * prompt.weight(0, prompt.messages_start) / prompt.weight()
    own = max([preamble, *(tokens(each) for each in here if owner_of(each.call) in (owner, None))])
    bound = own * _ESTIMATE_MARGIN + _SMALLEST_BLEED
    sources = [each for each in here if owner_of(each.call) != owner and tokens(each) > bound]
    if usage.read <= bound or not sources:
        return None
    return min(sources, key=lambda each: each.call.order).call.id
