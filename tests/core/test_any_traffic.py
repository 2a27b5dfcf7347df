"""Random prompts with bills that need not fit them: the judge gives a sound verdict on each."""

import json
import random

import pytest
from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Details, Usage
from cachetop.domain.judge.read_stop import where_read_stopped
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.matching.index import keys_of
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import HOUR_MARK, MARK, prose, text, tool

LONG = prose("long", 2500)
BLOCKS = [
    *map(text, ("Hi", "continue", "It is 14:32.", prose("a", 300), LONG, f"14:33 {LONG}", f"{LONG} Who?")),
    text(f"Summary of the conversation: {LONG}"),
    *({**text(name), "thought": {"nested": LONG}} for name in "ab"),
    {"type": "tool_use", "id": "t1", "name": "a", "input": {}},
    {"type": "tool_result", "tool_use_id": "t1", "content": LONG},
    {"type": "image", "source": {"type": "base64", "data": "QUJD" * 200}},
]
CACHES = [("anthropic", "claude-sonnet-4-6"), ("anthropic", "claude-x"), ("openai", "gpt-5.6"), ("self-hosted", "q")]
DETAILS = [*[Details()] * 4, Details(reshaped=True), Details(agent="A"), Details(diagnosis="messages_changed")]


def random_calls(chooser):
    def blocks(most):
        picked = chooser.choices(BLOCKS, k=chooser.randint(0, most))
        return [{**each, "cache_control": chooser.choice([None, None, MARK, HOUR_MARK])} for each in picked]

    body, caches = {"system": blocks(2), "messages": []}, chooser.sample(CACHES, 2)
    for index in range(12):
        messages = body["messages"]
        if messages and chooser.random() < 0.4:
            chooser.choice(messages)["content"] = blocks(2)
        del messages[chooser.choice([0, 1, 99, 99, 99]) :]
        messages += [{"role": role, "content": blocks(2)} for role in chooser.choice([["user"], ["assistant", "user"]])]
        body |= chooser.choice([{}, {}, {"system": blocks(2)}, {"tools": [tool("task")] * (index % 2)}, {"x": index}])
        prompt = split_request(json.dumps(body).encode(), "anthropic", keep_text=chooser.random() < 0.9)
        if prompt and chooser.random() < 0.05:
            prompt = replace(prompt, blocks=tuple(replace(block, data=None) for block in prompt.blocks))
        provider, model = caches[chooser.random() < 0.15]
        yield Call(
            id=str(index), usage=Usage(*chooser.choices([0, 0, 3, 2560, 5120, 30_000], k=3)), ts=index * 100.0,
            provider=provider, model=model, session=chooser.choice([None, "s"]), order=(index, 0),
            prompt=prompt if chooser.random() < 0.8 else None, details=chooser.choice(DETAILS),
        )  # fmt: skip


@pytest.mark.parametrize("seed", range(2))
def test_a_verdict_fits_the_bill_and_looks_only_under_the_calls_own_keys(seed):
    chooser = random.Random(seed)
    for _ in range(60):
        memory = Memory()
        for call in random_calls(chooser):
            earlier = {key: memory.earlier(key) for key in keys_of(call)}.__getitem__
            verdict = (working := judge(call, earlier)).verdict
            assert 0 <= verdict.lost <= call.usage.prompt - call.usage.read
            assert verdict.outcome != "miss" or (verdict.findings and verdict.lost and verdict.against)
            assert where_read_stopped(call, working).tokens == call.usage.read
            memory.file(call)
