"""The demo's services. Each is an endless stream of requests in order of start, in seconds from the demo's opening."""

import heapq
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, cycle
from typing import NamedTuple

from cachetop.app.demo import prompts
from cachetop.app.demo.provider import Json

HISTORY_SECONDS = 3600
_BAD_DEPLOY = -21 * 60
"""From then on, the support bot has the time in its system prompt."""
_OPUS, _SONNET = "claude-opus-5-5", "claude-sonnet-5-5"


class Request(NamedTuple):
    at: float
    service: str
    session: str | None
    body: Json
    output_tokens: int


def every_request(opening: float) -> Iterator[Request]:
    streams = (coding_agent(), subagents(), support_bot(opening), ops_copilot(), contract_review(), evals(), digests())
    return heapq.merge(*streams, key=lambda request: request.at)


def coding_agent() -> Iterator[Request]:
    """Healthy: it only appends, and its one-hour TTL carries it over the breaks."""
    chance, at = random.Random("agent"), 8.0 - HISTORY_SECONDS
    tools = prompts.tools(("read_file", "edit_file", "search", "run_tests", "shell", "start_subagent"))
    system = prompts.AGENT_RULES + prompts.conventions(chance, 50_000)
    for number, (name, task) in enumerate(cycle(prompts.AGENT_TASKS.items())):
        turns = [_turn("user", task)]
        for turn in range(70):
            body = _body(_OPUS, system, turns, tools, ttl="1h")
            yield Request(at, "coding-agent", f"{name}-{number + 1}", body, chance.randint(150, 900))
            turns += _tool_call(f"toolu_{number}_{turn}", prompts.source_code(chance, chance.randint(600, 5000)))
            at += chance.uniform(8, 30) if at < -120 else chance.uniform(4, 12)
            if turn in (35, 55) and not -600 < at < 600:
                at += 330


def subagents() -> Iterator[Request]:
    """Healthy too: short conversations on a cheaper model, each starting cold."""
    chance = random.Random("subagents")
    tools, system = prompts.tools(("read_file", "search")), prompts.SUBAGENT_RULES + prompts.conventions(chance, 16_000)
    for number in count(1):
        at = number * 255.0 - HISTORY_SECONDS
        turns = [_turn("user", f"Find every caller of these:\n{prompts.source_code(chance, 900)}")]
        for turn in range(chance.randint(5, 8)):
            yield Request(at, "coding-agent", f"explore-{number}", _body(_SONNET, system, turns, tools), 700)
            turns += _tool_call(f"toolu_s{number}_{turn}", prompts.source_code(chance, chance.randint(2000, 9000)))
            at += chance.uniform(4, 11)


def support_bot(opening: float) -> Iterator[Request]:
    """Since a deploy, the time on top of its system prompt makes every request a miss."""
    chance, at = random.Random("support"), 3.0 - HISTORY_SECONDS
    tools = prompts.tools(("look_up_order", "start_return", "hand_over"))
    articles = prompts.SUPPORT_RULES + prompts.help_articles(chance, 88_000)
    for ticket in count(4107):
        turns: list[Json] = []
        for question in chance.sample(prompts.SUPPORT_QUESTIONS, chance.randint(3, 5)):
            turns.append(_turn("user", f"Ticket {ticket}: {question}"))
            clock = f"Current time: {datetime.fromtimestamp(opening + at, UTC):%Y-%m-%d %H:%M:%S} UTC\n"
            body = _body(_SONNET, clock + articles if at > _BAD_DEPLOY else articles, turns, tools, mark_turns=False)
            yield Request(at, "support-bot", f"ticket-{ticket}", body, chance.randint(60, 260))
            turns.append(_turn("assistant", "I have looked that up, and sent the details to your email."))
            pause = chance.uniform(16, 44) if at < 0 else chance.uniform(9, 22)
            at = 1.5 if at < 0 < at + pause else at + pause


def ops_copilot() -> Iterator[Request]:
    """Its MCP servers are listed in the order in which they connect, so each reconnection reorders the tools."""
    chance, at = random.Random("ops"), 200.0 - HISTORY_SECONDS
    servers = [prompts.mcp_tools(name) for name in ("github", "grafana", "kubernetes")]
    system = prompts.OPS_RULES + prompts.runbook(chance, 40_000)
    for incident in count(311):
        turns: list[Json] = []
        for turn, question in zip(range(14), cycle(prompts.OPS_QUESTIONS)):
            if turn in (5, 10):
                servers.append(servers.pop(0))
            turns.append(_turn("user", f"Incident {incident}: {question}\n{prompts.runbook(chance, 1500)}"))
            body = _body(_OPUS, system, turns, [tool for server in servers for tool in server])
            yield Request(at, "ops-copilot", f"incident-{incident}", body, chance.randint(200, 600))
            turns.append(_turn("assistant", "The error rate rose with the last deploy. I would roll it back."))
            at += chance.uniform(30, 80)
        at += 820


def contract_review() -> Iterator[Request]:
    """Someone reads each answer for longer than five minutes, now and then."""
    chance, at = random.Random("contracts"), -2755.0
    for number in count(1):
        system, turns = prompts.CONTRACT_RULES + prompts.contract(chance, 270_000), []
        pauses = (70, 110, 410, 60, 150, 95, 520, 80, 130, 240, 455, 75, 105, 380, 90, 140)
        for pause, question in zip(pauses, cycle(prompts.CONTRACT_QUESTIONS)):
            turns.append(_turn("user", question))
            body = _body(_OPUS, system, turns)
            yield Request(at, "contracts", f"supply-deal-{number}", body, chance.randint(300, 800))
            turns.append(_turn("assistant", f"These clauses settle it:\n{prompts.contract(chance, 900)}"))
            at += pause


def evals() -> Iterator[Request]:
    """Each run sends its first five requests at once, so four of them write what the first is writing."""
    chance = random.Random("evals")
    for run in count(1):
        at = run * 900.0 - 400 - HISTORY_SECONDS
        system = f"Run {run}. {prompts.GRADER_RULES}{prompts.rubric(random.Random(run), 52_000)}"
        for case in range(10):
            turns = [_turn("user", f"Case {case}: {prompts.help_articles(chance, 600)}")]
            body = _body(_SONNET, system, turns, mark_turns=False)
            yield Request(at + case // 5 * 6 + case * 0.04, "eval-runner", f"eval-run-{run}", body, 40)


def digests() -> Iterator[Request]:
    """It marks prompts that never come again, so it pays for writes and reads nothing."""
    chance = random.Random("digests")
    for number in count():
        turns = [_turn("user", prompts.mail_thread(chance, chance.randint(20_000, 45_000)))]
        body = _body(_SONNET, prompts.DIGEST_RULES, turns)
        yield Request(number * 230.0 + 75 - HISTORY_SECONDS, "mail-digest", None, body, 90)


def _turn(role: str, text: str) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _tool_call(name: str, result: str) -> list[Json]:
    call = {"type": "tool_use", "id": name, "name": "read_file", "input": {"query": "billing/"}}
    return [
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": name, "content": result}]},
    ]


def _body(
    model: str,
    system: str,
    turns: list[Json],
    tools: list[Json] | None = None,
    *,
    ttl: str = "5m",
    mark_turns: bool = True,
) -> Json:
    """With a marker on the system prompt and, if asked, on the newest message."""
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    *earlier, newest = turns
    if mark_turns:
        newest = newest | {"content": [newest["content"][0] | marker]}
    return {
        "model": model,
        "max_tokens": 4096,
        **({"tools": tools} if tools else {}),
        "system": [{"type": "text", "text": system, **(marker if len(system) > 4096 else {})}],
        "messages": [*earlier, newest],
    }
