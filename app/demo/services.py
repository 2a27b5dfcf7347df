"""The demo's services. Each is an endless stream of requests in order of start."""

import heapq
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, cycle

from cachetop.app.demo import agent, prompts
from cachetop.app.demo.own_server import handbook_chat
from cachetop.app.demo.provider import Json
from cachetop.app.demo.requests import HISTORY_SECONDS, OPUS, SONNET, Request, body, turn

_BAD_DEPLOY, _FIX = -38.5 * 60, -18.5 * 60
_FIRST_LIVE = 1.5
_REPLICAS, _STALE_REPLICA = ("b-1", "b-2", "b-3", "b-4"), "b-3"
_TENANTS = ("larkspur-uk", "larkspur-uk", "larkspur-uk", "larkspur-de", "larkspur-de", "larkspur-fr")


def every_request(opening: float) -> Iterator[Request]:
    """The requests of all services, for a demo that opens at this time."""
    agents = (agent.billing(), agent.storefront())
    services = (support_bot(opening), ops_copilot(), contract_review(), evals(), digests(), handbook_chat())
    return heapq.merge(*agents, *services, key=lambda request: request.at)


def support_bot(opening: float) -> Iterator[Request]:
    """Release v42 puts the time on top of the system prompt. v43 moves it to the question, on all replicas but one."""
    chance, at, hosts = random.Random("support"), 3.0 - HISTORY_SECONDS, cycle(_REPLICAS)
    tools = prompts.tools(("look_up_order", "start_return", "hand_over"))
    articles = prompts.SUPPORT_RULES + prompts.help_articles(chance, 76_000)
    for ticket in count(4107):
        turns: list[Json] = []
        tenant = chance.choice(_TENANTS)
        for question in chance.sample(prompts.SUPPORT_QUESTIONS, chance.randint(3, 5)):
            # The stale replica answers just after the opening, so that the first thing to happen is a miss.
            host = _STALE_REPLICA if at == _FIRST_LIVE else next(hosts)
            release = "v41" if at < _BAD_DEPLOY else "v42" if at < _FIX or host == _STALE_REPLICA else "v43"
            clock = f"Current time: {datetime.fromtimestamp(opening + at, UTC):%Y-%m-%d %H:%M:%S} UTC\n"
            turns.append(turn("user", f"{clock if release == 'v43' else ''}Ticket {ticket}: {question}"))
            sent = body(SONNET, clock + articles if release == "v42" else articles, turns, tools, mark_turns=False)
            labels = {"release": release, "host": host, "env": "production", "tenant": tenant}
            yield Request(at, "support-bot", f"ticket-{ticket}", sent, chance.randint(60, 260), labels)
            turns.append(turn("assistant", "I have looked that up, and sent the details to your email."))
            pause = chance.uniform(12, 30) if at < 0 else chance.uniform(3, 9)
            at = _FIRST_LIVE if at < 0 < at + pause else at + pause


def ops_copilot() -> Iterator[Request]:
    """Its MCP servers are listed in the order in which they connect, so each reconnection reorders the tools."""
    chance, at = random.Random("ops"), -3400.0
    servers = [prompts.mcp_tools(name) for name in ("github", "grafana", "kubernetes")]
    system = prompts.OPS_RULES + prompts.runbook(chance, 40_000)
    for incident in count(311):
        turns: list[Json] = []
        for number, question in zip(range(14), cycle(prompts.OPS_QUESTIONS)):
            if number in (5, 10):
                servers.append(servers.pop(0))
            turns.append(turn("user", f"Incident {incident}: {question}\n{prompts.runbook(chance, 1500)}"))
            sent = body(OPUS, system, turns, [tool for server in servers for tool in server])
            yield Request(at, "ops-copilot", f"incident-{incident}", sent, chance.randint(200, 600))
            turns.append(turn("assistant", "The error rate rose with the last deploy. I would roll it back."))
            at += chance.uniform(30, 80)
        at += 820


def contract_review() -> Iterator[Request]:
    """Someone reads each answer for longer than five minutes, now and then."""
    chance, at = random.Random("contracts"), -2755.0
    for number in count(1):
        system, turns = prompts.CONTRACT_RULES + prompts.contract(chance, 270_000), []
        pauses = (70, 110, 410, 60, 150, 95, 520, 80, 130, 240, 455, 75, 105, 380, 90, 140)
        for pause, question in zip(pauses, cycle(prompts.CONTRACT_QUESTIONS)):
            turns.append(turn("user", question))
            sent = body(OPUS, system, turns)
            yield Request(at, "contracts", f"supply-deal-{number}", sent, chance.randint(300, 800))
            turns.append(turn("assistant", f"These clauses settle it:\n{prompts.contract(chance, 900)}"))
            at += pause


def evals() -> Iterator[Request]:
    """Each run sends its first five requests at once, so four of them write what the first is writing."""
    chance = random.Random("evals")
    for run in count(1):
        at = run * 900.0 - 4000
        system = f"Run {run}. {prompts.GRADER_RULES}{prompts.rubric(random.Random(run), 52_000)}"
        for case in range(10):
            turns = [turn("user", f"Case {case}: {prompts.help_articles(chance, 600)}")]
            sent = body(SONNET, system, turns, mark_turns=False)
            yield Request(at + case // 5 * 6 + case * 0.04, "eval-runner", f"eval-run-{run}", sent, 40)


def digests() -> Iterator[Request]:
    """It marks prompts that never come again, so it pays for writes and reads nothing."""
    chance = random.Random("digests")
    for number in count():
        turns = [turn("user", prompts.mail_thread(chance, chance.randint(20_000, 45_000)))]
        sent = body(SONNET, prompts.DIGEST_RULES, turns)
        yield Request(number * 230.0 - 3525, "mail-digest", None, sent, 90)
