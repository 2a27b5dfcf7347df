"""A stand-in for vLLM that shares no code with cachetop: a tokenizer, hashed blocks and a plain LRU list."""

import random
import re
from collections import OrderedDict
from itertools import count

from tests.core.traffic import START, prose

BLOCK = 16
SECONDS_A_TOKEN = 0.0005
_TOKEN = re.compile(r" ?[^\W\d_]{1,5}|.", re.DOTALL)


class Engine:
    """Digits and signs are a token each. It keeps the reply too, and frees a request's last block first."""

    def __init__(self, capacity):
        self.room, self.blocks = capacity // BLOCK, OrderedDict()

    def serve(self, messages, reply):
        """The tokens of the prompt, of what it read and of the reply."""
        turns = "".join(f"<{each['role']}>{each['content']}\n" for each in messages)
        prompt, output = _TOKEN.findall(f"{turns}<assistant>"), _TOKEN.findall(reply)
        tokens, keys = prompt + output, [0]
        for end in range(BLOCK, len(tokens) + 1, BLOCK):
            keys.append(hash((keys[-1], *tokens[end - BLOCK : end])))
        usable = keys[1 : (len(prompt) - 1) // BLOCK + 1]
        held = next((at for at, key in enumerate(usable) if key not in self.blocks), len(usable))
        for key in reversed(keys[1:]):
            self.blocks[key] = None
            self.blocks.move_to_end(key)
        while len(self.blocks) > self.room:
            self.blocks.popitem(last=False)
        return len(prompt), held * BLOCK, len(output)


def message(role, content):
    return {"role": role, "content": content}


def figures(seed, rows):
    chance = random.Random(str(seed))
    return "\n".join(f"{chance.randrange(10**8)},{chance.random():.4f},{chance.randrange(999)}" for _ in range(rows))


def workload(seed, requests=150, *, clock="first"):
    """Chats with two system prompts, questions on documents, and a service with a `clock` first or last, or None.

    Each request is its service, session, messages and reply.
    """
    chance, numbers, chats = random.Random(seed), count(), [None] * 6
    systems = {"sales": prose("sales", 2000), "books": prose("books", 800) + figures("books", 100)}
    for at in range(requests):
        kind, question = chance.random(), prose((seed, at), chance.randrange(50, 400))
        reply = prose((seed, at, "reply"), chance.randrange(20, 500))
        if kind < 0.15:
            document = chance.randrange(3)
            text = prose(document, 1500) + figures(document, 50)
            yield "library", None, [message("user", f"{text}\n{question}")], reply
        elif kind < 0.25 and clock:
            now, rules = f"Now: 2026-12-01 {at // 3600:02}:{at // 60 % 60:02}:{at % 60:02}\n", prose("digest", 2500)
            system, asked = (now + rules, question) if clock == "first" else (rules, now + question)
            yield "digest", None, [message("system", system), message("user", asked)], reply
        else:
            slot = chance.randrange(len(chats))
            if chats[slot] is None or len(chats[slot][2]) > 12:
                service = chance.choice(sorted(systems))
                chats[slot] = service, f"chat-{next(numbers)}", [message("system", systems[service])]
            service, session, messages = chats[slot]
            messages.append(message("user", question + figures((seed, at), chance.choice((0, 0, 30)))))
            yield service, session, list(messages), reply
            messages.append(message("assistant", reply))


def line(at, messages, counts, *, port=8001, ttft_ms=None, fingerprint="vllm-0.32.0", **members):
    """One line of an exchange log."""
    prompt, read, output = counts
    ttft_ms = ttft_ms or 40 + (prompt - read) * SECONDS_A_TOKEN * 1000
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": read}}
    response = {"id": f"c{at}", "object": "chat.completion", "model": "qwen", "usage": usage}
    return {
        "ts": START + at * 30,
        "ttft_ms": ttft_ms,
        "duration_ms": ttft_ms + output * 20,
        "url": f"http://127.0.0.1:{port}/v1/chat/completions",
        "request": {"model": "qwen", "messages": messages},
        "response": response | {"system_fingerprint": fingerprint},
        **members,
    }


def served(requests, capacity, *, replicas=1, sticky=False):
    """The log of these requests. Replicas take turns or, if `sticky`, keep the sessions that began on them."""
    engines, homes, lines = [Engine(capacity) for _ in range(replicas)], {}, []
    for at, (service, session, messages, reply) in enumerate(requests):
        replica = homes.setdefault(session, at % replicas) if sticky and session else at % replicas
        counts = engines[replica].serve(messages, reply)
        lines.append(line(at, messages, counts, port=8001 + replica, service=service, session=session))
    return lines


def hit_ratio(lines):
    bills = [each["response"]["usage"] for each in lines]
    return sum(bill["prompt_tokens_details"]["cached_tokens"] for bill in bills) / sum(
        b["prompt_tokens"] for b in bills
    )
