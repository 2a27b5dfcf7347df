"""The demo's coding agent: sessions in two projects, each an endless stream of requests in order of start."""

import random
import uuid
from collections.abc import Iterator
from itertools import cycle

from cachetop.app.demo import prompts
from cachetop.app.demo.provider import Json
from cachetop.app.demo.requests import HISTORY_SECONDS, OPUS, SONNET, AgentStep, Request, body, turn

_TOOLS = ("Read", "Edit", "Grep", "Bash", "Agent")
_MCP_COMMAND = "<command-name>/mcp</command-name>"
_TURNS, _DELEGATES_AT, _RECONNECTS_AT, _BREAKS_AT = 56, (6, 30), 22, (18, 44)


def billing() -> Iterator[Request]:
    """Healthy: it only appends, and its one-hour TTL carries it over the breaks. It starts subagents."""
    return _sessions("billing", 8.0 - HISTORY_SECONDS, reconnects=False)


def storefront() -> Iterator[Request]:
    """Its user reconnects an MCP server in each session. That changes the tools, which no transcript shows."""
    return _sessions("storefront", -2500.0, reconnects=True)


def _sessions(project: str, at: float, *, reconnects: bool) -> Iterator[Request]:
    chance = random.Random(project)
    system = prompts.AGENT_RULES + prompts.conventions(chance, 50_000)
    for title, branch in cycle(prompts.AGENT_TASKS[project].items()):
        session = str(uuid.UUID(int=chance.getrandbits(128), version=4))
        tools, turns = prompts.tools(_TOOLS), [turn("user", f"{title}, and keep the tests green.")]
        for number in range(_TURNS):
            delegates = number in _DELEGATES_AT and not reconnects
            answer, result = _tool_call(chance, delegates=delegates)
            if reconnects and number == _RECONNECTS_AT - 1:
                answer, result = turn("assistant", "I cannot reach GitHub."), turn("user", _MCP_COMMAND)
            elif reconnects and number == _RECONNECTS_AT:
                tools = tools + prompts.mcp_tools("github")
            sent = body(OPUS, system, turns, tools, ttl="1h")
            step = AgentStep(title, branch, answer)
            request = Request(at, project, session, sent, chance.randint(60, 200), step=step)
            yield request
            turns = [*turns, answer, result]
            if delegates:
                for each in _subagent(chance, request, step):
                    yield each
                    at = each.at
            at += chance.uniform(8, 34) if at < -120 else chance.uniform(5, 14)
            if number in _BREAKS_AT and not -600 < at < 600:
                at += 330


def _subagent(chance: random.Random, parent: Request, step: AgentStep) -> Iterator[Request]:
    """A short conversation on a cheaper model, which starts cold."""
    name, at = f"a{chance.getrandbits(24):06x}", parent.at
    system = prompts.SUBAGENT_RULES + prompts.conventions(random.Random("subagents"), 16_000)
    turns = [turn("user", f"Find every caller of these:\n{prompts.source_code(chance, 900)}")]
    for _ in range(chance.randint(5, 8)):
        at += chance.uniform(4, 11)
        answer, result = _tool_call(chance, delegates=False)
        sent = body(SONNET, system, turns, prompts.tools(("Read", "Grep")))
        yield parent._replace(at=at, body=sent, step=step._replace(answer=answer, subagent=name))
        turns = [*turns, answer, result]


def _tool_call(chance: random.Random, *, delegates: bool) -> tuple[Json, Json]:
    """The model's message that calls a tool, and the message with the result."""
    name, arguments, size = prompts.DELEGATION if delegates else prompts.tool_use(chance)
    use = {"type": "tool_use", "id": f"toolu_{chance.getrandbits(48):012x}", "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": prompts.source_code(chance, size)}
    return {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}
