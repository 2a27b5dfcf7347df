"""Texts and blocks of an exact size, and the verdict on a few requests that are made of them."""

import json
import random

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import MARK, START, request, text
from tests.provider import Provider

WRAPPING = len('{"text":"","type":"text"}')
_AS_LETTERS = bytes(b"bcfghjklnpqrvwxz"[byte % 16] for byte in range(256))


def sentences(seed, count):
    """Sentences of 49 letters and spaces, whose words no other seed has."""
    letters = random.Random(str(seed)).randbytes(count * 40).translate(_AS_LETTERS).decode()
    words = [letters[at : at + 4] for at in range(0, len(letters), 4)]
    return [" ".join(words[at : at + 10]) for at in range(0, len(words), 10)]


def filler(seed, length):
    """Prose of exactly `length` bytes."""
    return ".".join(sentences(seed, length // 50 + 2))[:length]


def weighing(seed, weight):
    """Prose whose block has exactly this weight."""
    return filler(seed, weight - WRAPPING)


def changed_at(words, *places):
    return "".join("A" if at in places else letter for at, letter in enumerate(words))


def reworded(words):
    """The first word of every sentence is another, and so is the last word of all."""
    return "New" + words.replace(".", ".New") + "er"


def marked_last(*parts):
    return [*map(text, parts[:-1]), text(parts[-1], MARK)]


def dialogue(*said):
    """The user and the assistant by turns. A list is one message of several blocks."""
    contents = [[*map(text, words)] if isinstance(words, list) else [text(words)] for words in said]
    return [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]


def prompt_of(body):
    return split_request(json.dumps(body).encode(), "anthropic")


def system_prompt(*parts):
    return prompt_of(request("Why?", marked_last(*parts)))


def block(words):
    return system_prompt(words).blocks[0]


def last_verdict(*bodies, session="one"):
    """The requests are billed by the test provider, ten seconds apart. Each one's id is its position."""
    provider, memory = Provider(), Memory()
    for index, body in enumerate(bodies):
        bill = provider.bill(body, now := START + index * 10)["usage"]
        usage = Usage(bill["input_tokens"], bill["cache_read_input_tokens"], bill["cache_creation_input_tokens"])
        call = Call(
            id=str(index), usage=usage, ts=now, order=(index, 0), provider="anthropic", model=body["model"],
            session=session, prompt=prompt_of(body),
        )  # fmt: skip
        verdict = judge(call, memory.earlier).verdict
        memory.file(call)
    return verdict


def last_cause(*bodies, session="one"):
    findings = last_verdict(*bodies, session=session).findings
    return findings[0].cause if findings else None
