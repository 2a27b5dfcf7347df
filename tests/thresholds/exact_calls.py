"""Builds calls of exact sizes, at four bytes a token, and judges them without a store."""

import json
import random

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.judge.read_stop import where_read_stopped
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.prompts.rules import rules_for
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import MARK, text

SONNET, HAIKU = ("anthropic", "claude-sonnet-4-6"), ("anthropic", "claude-haiku-4-5")
UNLISTED = ("anthropic", "claude-next")
GPT, GEMINI, LOCAL = ("openai", "gpt-4o"), ("google", "gemini-2.5-flash"), ("self-hosted", "qwen-3")


def block(seed, tokens, opening=""):
    """A text block of just so many tokens, its JSON included, in words that no other seed has."""
    size = round(tokens * 4) - len('{"type":"text","text":""}')
    letters = "".join(random.Random(str(seed)).choices("etaoinshrdlu  ", k=size))
    return text((opening + letters)[:size])


def marked(content):
    return {**content, "cache_control": MARK}


def talk(count, tokens=100):
    """So many messages, by the user and the assistant in turn."""
    return [block(("talk", at), tokens) for at in range(count)]


def sent(system, *messages, on=SONNET, read=0, write=None, tokens=None, fields=None, **facts):
    """A call with a body. A message is a block or a list of them. By default, all that is marked is cached."""
    contents = [message if isinstance(message, list) else [message] for message in messages]
    turns = [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]
    prompt = split_request(json.dumps({"system": system, "messages": turns, **(fields or {})}).encode(), "anthropic")
    write = max(0, prompt.weight(0, prompt.marked_end) // 4 - read) if write is None else write
    return counted(tokens or prompt.weight() // 4, read, write, on=on, prompt=prompt, session=None, **facts)


def counted(tokens, read=0, write=None, *, on=GPT, session="chat", **facts):
    """A call with no body. By default, a cache with breakpoints writes all that was not read."""
    write = (tokens - read) * rules_for(*on).marked if write is None else write
    usage = Usage(tokens - read - write, read, write)
    return Call(id="", usage=usage, provider=on[0], model=on[1], session=session, **facts)


def working_of(*calls):
    """The working for the last call. Ids count from "0", and calls with no time are ten seconds apart."""
    memory = Memory()
    for at, given in enumerate(calls):
        call = replace(given, id=str(at), ts=given.ts or at * 10.0, order=(at, 0))
        working = judge(call, memory.earlier)
        memory.file(call)
    return working


def verdict_of(*calls):
    return working_of(*calls).verdict


def cause_of(*calls):
    """The last call's first cause, whether or not the loss is large enough to be a miss."""
    return next((finding.cause for finding in verdict_of(*calls).findings), None)


def outcome_of(*calls):
    verdict = verdict_of(*calls)
    return "unjudged" if verdict.unjudged else verdict.outcome


def stop_of(call):
    return where_read_stopped(call, working_of(call))
