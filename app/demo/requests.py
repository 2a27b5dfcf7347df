"""One simulated request, and the parts from which the demo's services build its body."""

from typing import NamedTuple

from cachetop.app.demo.provider import Json

HISTORY_SECONDS = 3720
"""A little over an hour, which is the least that gives a cost a month."""
OPUS, SONNET = "claude-opus-5-5", "claude-sonnet-5-5"


class AgentStep(NamedTuple):
    """What a coding agent's transcript says of a request, beside its bill."""

    title: str
    branch: str
    answer: Json
    """The model's message."""
    subagent: str | None = None
    """Its id, if a subagent made the request."""


class Request(NamedTuple):
    at: float
    """Seconds from the demo's opening."""
    service: str
    session: str | None
    body: Json
    output_tokens: int
    labels: dict[str, str] | None = None
    step: AgentStep | None = None
    """Set where it is logged in a transcript, and not in the exchange log."""
    served: tuple[Json, float] | None = None
    """Set where a server of the demo's own has answered: its response, and the seconds to the first token."""


def turn(role: str, text: str) -> Json:
    """A message with one block of text."""
    return {"role": role, "content": [{"type": "text", "text": text}]}


def body(
    model: str,
    system: str,
    turns: list[Json],
    tools: list[Json] | None = None,
    *,
    ttl: str = "5m",
    mark_turns: bool = True,
) -> Json:
    """A request with a breakpoint on a long system prompt and, with `mark_turns`, on the newest message."""
    cached = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    *earlier, newest = turns
    if mark_turns:
        newest = newest | {"content": [newest["content"][0] | cached]}
    return {
        "model": model,
        "max_tokens": 4096,
        **({"tools": tools} if tools else {}),
        "system": [{"type": "text", "text": system, **(cached if len(system) > 4096 else {})}],
        "messages": [*earlier, newest],
    }
