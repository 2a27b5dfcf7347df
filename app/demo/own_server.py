"""A service on a vLLM of its own, whose cache is too small for the conversations that it holds."""

import random
from collections.abc import Iterator
from itertools import count

from cachetop.app.demo import prompts
from cachetop.app.demo.provider import Json
from cachetop.app.demo.requests import HISTORY_SECONDS, Request
from cachetop.whatif.simulator.stack import NO_PARENT, Link, Stack, tokens_within

URL = "http://gpu-1:8000/v1/chat/completions"
_MODEL = "qwen3-32b"
_CAPACITY, _BLOCK = 40_000, 16
_BYTES_A_TOKEN = 4.4
_PREFILL_TOKENS_A_SECOND = 1400
_USERS, _TURNS = 5, 8
_ANSWER = "The handbook covers that, and I have noted the section for you."


def handbook_chat() -> Iterator[Request]:
    """Several people talk to it at once, each about a long page that they have pasted."""
    chance, at, stack, numbers = random.Random("handbook"), 20.0 - HISTORY_SECONDS, Stack(), count(1)
    system = {"role": "system", "content": prompts.OPS_RULES + prompts.runbook(chance, 9_000)}
    chats: dict[int, tuple[str, list[Json], Link]] = {}
    for served in count():
        user = chance.randrange(_USERS)
        if user not in chats or len(chats[user][1]) > _TURNS * 2:
            head = Link(0, _tokens([system]), 0) if served else Link(NO_PARENT, 0, 0)
            chats[user] = f"handbook-{next(numbers)}", [system], head
        session, history, link = chats[user]
        page = prompts.runbook(chance, 36_000 if len(history) == 1 else 1500)
        messages = [*history, {"role": "user", "content": f"{page}\n{chance.choice(prompts.OPS_QUESTIONS)}"}]
        tokens = _tokens(messages)
        read = tokens_within(stack.use(link._replace(size=tokens)), _CAPACITY) // _BLOCK * _BLOCK
        chats[user] = session, [*messages, {"role": "assistant", "content": _ANSWER}], Link(served, tokens, 0)
        usage = {"prompt_tokens": tokens, "completion_tokens": 14, "prompt_tokens_details": {"cached_tokens": read}}
        response = {"object": "chat.completion", "model": _MODEL, "system_fingerprint": "vllm-0.32.0", "usage": usage}
        ttft = chance.uniform(0.1, 0.2) + (tokens - read) / _PREFILL_TOKENS_A_SECOND
        yield Request(
            at, "handbook-chat", session, {"model": _MODEL, "messages": messages}, 14, served=(response, ttft)
        )
        at += chance.uniform(40, 90)


def _tokens(messages: list[Json]) -> int:
    return round(sum(len(message["content"]) for message in messages) / _BYTES_A_TOKEN)
