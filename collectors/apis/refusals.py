"""Claude's refusals. They report their tokens whether or not they are billed, and no member says which."""

from msgspec.structs import replace

from cachetop.collectors.apis.base import dig, label, objects
from cachetop.domain.calls.records import Details, Usage
from cachetop.domain.prompts.rules import claude_name

NO_CATEGORY = "some refusals are logged without their category and priced at $0, though some categories are billed"
_UNBILLED = (None, "cyber", "cryptanalysis", "general_harms")
"""The categories in which a refusal before any output costs nothing."""


def with_refusals(
    details: Details, usage: Usage, stop_reason: object, stop_details: object, content: object
) -> Details:
    """The details, with the call or those of its passes that were not billed marked so."""
    is_free = stop_reason == "refusal" and dig(stop_details, "category") in _UNBILLED
    blocks = objects(content)
    if details.passes:
        # The server's own fallback leaves a block for each model that declined.
        declined = {
            claude_name(label(dig(block, "from", "model")))
            for block in blocks
            if block.get("type") == "fallback" and dig(block, "trigger", "category") in _UNBILLED
        } - {None}
        last = len(details.passes) - 1
        passes = tuple(
            replace(part, refused=True)
            if not part.usage.output and (is_free if at == last else claude_name(part.model) in declined)
            else part
            for at, part in enumerate(details.passes)
        )
        details, is_free = replace(details, passes=passes), all(part.refused for part in passes)
    has_output = usage.output > 0 or any(block.get("text") for block in blocks)
    return replace(details, billed_usd=0.0, refused=True) if is_free and not has_output else details
