"""What was seen to happen between a request and its baseline. A trigger is an observation, never a cause."""

from collections.abc import Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import TRIGGERS, Trigger
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.prompt import Block

_TOOL_SEARCH_KINDS = ("tool_search_tool_result", "tool_search_output")


def trigger_of(call: Call, previous: Call | None, added: Sequence[Block] = ()) -> Trigger | None:
    """The most specific thing that the source, the counts or the new blocks show.

    `previous` is the turn that the call continues, if any, and `added` the blocks that it sends after that turn.
    """
    details = call.details
    seen = [*details.events, *_shown_by(added)] if added else [*details.events]
    if details.resumed:
        seen.append("resume")
    if details.tool_search:
        seen.append("tool_search")
    if previous is not None:
        version = previous.details.client_version
        if version != details.client_version and version and details.client_version:
            seen.append("client_upgrade")
        comparable = call.model == previous.model and not previous.details.server_tools
        if comparable and prefix_usage(call).prompt < prefix_usage(previous).prompt:
            seen.append("prompt_shrank")
    return next(filter(seen.__contains__, TRIGGERS), None) if seen else None


def _shown_by(added: Sequence[Block]) -> list[Trigger]:
    seen: list[Trigger] = []
    asked = answered = False
    for block in added:
        if block.kind in _TOOL_SEARCH_KINDS or (block.kind == "tool_result" and _names_tools(block)):
            seen.append("tool_search")
        if block.role in ("system", "developer"):
            seen.append("system_message")
        elif block.role == "assistant":
            asked = answered = False
        elif block.role == "user" and not block.kind.endswith(("_output", "_result")):
            asked = True
        else:
            answered = True
    # Text beside a tool's result is the client's own reminder.
    return [*seen, "user_turn"] if asked and not answered else seen


def _names_tools(result: Block) -> bool:
    return b'"type":"tool_reference"' in (result.data or b"")
