"""The edits on the wire are the ones that the replay prices."""

import json
import random
from collections import Counter

import pytest

from cachetop.changes.breakpoints import NO_CACHING, Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.places import END_OF_SYSTEM, END_OF_TOOLS, NEWEST, PREVIOUS_TURN, place_named
from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying.editing import edited
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.outline import Outline, takes_openai_breakpoints
from cachetop.domain.prompts.blocks import tool_name
from cachetop.domain.prompts.rules import rules_for
from cachetop.domain.prompts.split import split_request
from tests.applying.support import EPHEMERAL, MARK_NEWEST, MARK_SYSTEM, MODEL, ask, edit_of

GPT = "gpt-5.6"
HOST = "http://127.0.0.1:9"
CHAT, RESPONSES = f"{HOST}/v1/chat/completions", f"{HOST}/v1/responses"
CONVERSE = f"{HOST}/model/global.anthropic.{MODEL}/converse"
NUMBERED = (
    "tool 2",
    "block 1 of the system prompt",
    "block 2 of the messages",
    "message 2 from the end",
    "block 3 from the end",
)
PLACES = [END_OF_TOOLS, END_OF_SYSTEM, PREVIOUS_TURN, NEWEST, *map(place_named, NUMBERED)]
EXPLICIT = {"mode": "explicit"}


class Bodies:
    """Random requests, with markers in every place that takes one."""

    def __init__(self, seed, model):
        self.chance, self.model = random.Random(seed), model
        self.ttls = (1800, 43_200) if model == GPT else (300, 3600)

    def maybe(self, odds=0.5):
        return self.chance.random() < odds

    def text(self):
        return self.chance.choice(["plain", 'a "quoted" \\ ]} one', "naïve 注文 🙂", "two\nlines"]) + str(
            self.chance.random()
        )

    def marker(self):
        if not self.maybe(0.12):
            return {}
        if self.model == GPT:
            return {"prompt_cache_breakpoint": EXPLICIT | self.chance.choice([{}, {"ttl": "12h"}])}
        return {"cache_control": EPHEMERAL | self.chance.choice([{}, {"ttl": "5m"}, {"ttl": "1h"}])}

    def content(self, kind="text"):
        if self.maybe():
            return self.text()
        return [self.marker() | {"type": kind, "text": self.text()} for _ in range(self.chance.randint(1, 2))]

    def tools(self, shaped):
        return [shaped(name, {"type": "object"}) for name in self.chance.sample("abcdé", self.chance.randint(0, 4))]

    def turns(self, *kinds):
        return [item for _ in range(self.chance.randint(1, 4)) for item in self.chance.choice(kinds)()]

    def openai_options(self):
        options = self.chance.choice([None, {}, EXPLICIT, {"ttl": "12h"}, EXPLICIT | {"ttl": "12h"}])
        return {"prompt_cache_options": options} if self.model == GPT and self.maybe() else {}

    def anthropic(self):
        def tool_turns():
            thinking = {"type": "thinking", "thinking": self.text(), "signature": "c2ln"}
            call = {"type": "tool_use", "id": "t", "name": "a", "input": {"cache_control": 1}} | self.marker()
            result = {"type": "tool_result", "tool_use_id": "t", "content": self.content()} | self.marker()
            return [{"role": "assistant", "content": [thinking, call]}, {"role": "user", "content": [result]}]

        tools = self.tools(lambda name, schema: {"name": name, "input_schema": schema} | self.marker())
        tools.insert(self.chance.randint(0, len(tools)), {"name": "b2", "defer_loading": True})
        system = self.content()
        if isinstance(system, list) and self.maybe():
            system.insert(0, {"type": "text", "text": "x-anthropic-billing-header: cc_version=2"})
        messages = self.turns(
            tool_turns,
            lambda: [{"role": self.chance.choice(["user", "assistant", "system"]), "content": self.content()}],
            lambda: [{"role": "assistant", "content": [{"type": "redacted_thinking", "data": "c2ln"}]}],
        )
        automatic = {"cache_control": EPHEMERAL} if self.maybe(0.2) else {}
        return automatic | {"model": self.model, "tools": tools, "system": system, "messages": messages}

    def chat(self):
        def on_claude():
            return self.marker() if self.model != GPT else {}

        def tool_turns():
            call = {"id": "t", "type": "function", "function": {"name": "a", "arguments": "{}"}}
            return [
                {"role": "assistant", "content": None, "reasoning_content": self.text(), "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "t", "content": self.content()} | on_claude(),
            ]

        def tool(name, schema):
            return {"type": "function", "function": {"name": name, "parameters": schema}} | on_claude()

        system = [{"role": "system", "content": self.content()} for _ in range(self.chance.randint(0, 2))]
        messages = self.turns(
            tool_turns,
            lambda: [{"role": self.chance.choice(["user", "assistant"]), "content": self.content()} | on_claude()],
        )
        return {"model": self.model, "messages": system + messages, "tools": self.tools(tool)} | self.openai_options()

    def responses(self):
        def tool_turns():
            return [
                {"type": "reasoning", "id": "rs_1", "encrypted_content": "c2ln"},
                {"type": "function_call", "call_id": "t", "name": "a", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "t", "output": self.content("input_text")},
            ]

        items = self.turns(
            tool_turns,
            lambda: [{"role": self.chance.choice(["developer", "user"]), "content": self.content("input_text")}],
            lambda: [{"role": "assistant", "content": [{"type": "output_text", "text": self.text()}]}],
        )
        tools = self.tools(lambda name, schema: {"type": "function", "name": name, "parameters": schema})
        asked = {"instructions": self.text(), "input": self.text() if self.maybe(0.2) else items, "tools": tools}
        return self.openai_options() | asked | {"model": self.model}

    def converse(self):
        def pointed(blocks):
            point = {"cachePoint": {"type": "default"} | self.chance.choice([{}, {"ttl": "1h"}])}
            return [each for block in blocks for each in ([block, point] if self.maybe(0.15) else [block])]

        def tool_turns():
            said = [{"reasoningContent": {"reasoningText": {"text": "hm"}}}, {"toolUse": {"name": "a", "input": {}}}]
            result = {"toolResult": {"toolUseId": "t", "content": [{"text": self.text()}]}}
            return [{"role": "assistant", "content": pointed(said)}, {"role": "user", "content": pointed([result])}]

        tools = pointed(self.tools(lambda name, schema: {"toolSpec": {"name": name, "inputSchema": schema}}))
        messages = self.turns(
            tool_turns, lambda: [{"role": "user", "content": pointed([{"text": self.text()}, {"text": self.text()}])}]
        )
        return {"system": pointed([{"text": self.text()}]), "messages": messages, "toolConfig": {"tools": tools}}

    def change(self):
        places = self.chance.sample(PLACES, self.chance.randint(1, 3))
        mark = Mark(tuple((place, self.chance.choice(self.ttls)) for place in places), self.maybe(0.3))
        return self.chance.choice([mark, mark, mark, SetTtl(self.chance.choice(self.ttls)), SortTools()])

    def spelled(self, body):
        style = self.chance.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
        return json.dumps(body, ensure_ascii=self.maybe(), **style).encode()


def markers_in(body):
    text = json.dumps(json.loads(body))
    return sum(text.count(f'"{name}": {{') for name in ("cache_control", "prompt_cache_breakpoint", "cachePoint"))


@pytest.mark.parametrize(
    ("api", "model"),
    [("anthropic", MODEL), ("chat", f"anthropic/{MODEL}"), ("chat", GPT), ("responses", GPT), ("converse", MODEL)],
)
def test_an_edited_body_has_the_breakpoints_that_were_priced_and_the_same_blocks(api, model):
    outcomes = Counter()
    for seed in range(300):
        made = Bodies(seed, model)
        body = made.spelled(getattr(made, api)())
        changes = [made.change() for _ in range(made.chance.randint(1, 3))]
        before = split_request(body, api)
        if len(before.breakpoints) > 4 or markers_in(body) > 4:
            continue
        wanted = {each.end: each.ttl for each in before.breakpoints}
        is_doubled = markers_in(body) > len(wanted) - (model == GPT and before.automatic_ttl is not None)
        for change in changes:
            if not isinstance(change, SortTools) and (asked := change.edit(before.blocks, wanted)) is not None:
                wanted = asked

        result = edited(Outline(body, api, f"/model/{model}/converse"), changes)
        outcomes[result.outcome] += 1
        after = split_request(result.body or body, api)
        assert markers_in(result.body or body) <= 4, seed
        if not is_doubled:  # Two markers on one block take two of the API's four.
            assert {each.end: each.ttl for each in after.breakpoints} == wanted, seed
        assert {each.end: each.ttl for each in after.breakpoints} == result.sent.breakpoints, seed
        tools = sorted(before.tools, key=tool_name) if SortTools() in changes else before.tools
        expected = [*tools, *before.blocks[before.system_start :]]
        assert [block.digest for block in after.blocks] == [block.digest for block in expected], seed
        assert edited(Outline(result.body or body, api, f"/model/{model}/converse"), changes[-1:]).body is None, seed
    assert outcomes[Outcome.EDITED] > 150


def test_every_byte_but_the_markers_stays_and_a_thinking_block_takes_none():
    call = b'{"type": "tool_use", "id": "t", "name": "pay", "input": {"z": 1.10, "a": 1E400, "s": "\\ud83d \xc3\xa9"}'
    thinking = b'{"type": "thinking",\n "thinking": "\\u00e9", "signature": "c2ln"}'
    body = b' {"model": "%s", "system" : "R\\/", "messages": [{"role": "assistant", "content": [%s}, %s]}]}\n'
    body %= (MODEL.encode(), call, thinking)
    marker = b',"cache_control":{"type":"ephemeral"}'
    expected = body.replace(call, call + marker).replace(b'"R\\/"', b'[{"type":"text","text":"R\\/"%s}]' % marker)
    assert edit_of(body, MARK_SYSTEM, MARK_NEWEST).body == expected


def test_an_empty_text_block_passes_its_marker_to_the_block_before():
    content = [{"type": "text", "text": "Hello"}, {"type": "text", "text": ""}]
    sent = json.loads(edit_of(ask(content), MARK_NEWEST).body)
    assert sent["messages"][0]["content"] == [content[0] | {"cache_control": EPHEMERAL}, content[1]]


def test_markers_keep_their_positions_and_their_members_when_tools_are_sorted():
    marker = {"cache_control": EPHEMERAL | {"scope": "global"}}
    schema = {"properties": {"y": {}, "x": {}}}
    tools = [{"name": "b", "input_schema": schema}, {"name": "a", "input_schema": schema} | marker]
    change = SortTools(inside=(("b", ("input_schema", "properties")),))
    sent = json.loads(edit_of(ask(tools=tools), change).body)["tools"]
    assert sent == [{"name": "a", "input_schema": schema}, tools[0] | marker]
    assert [list(tool["input_schema"]["properties"]) for tool in sent] == [["y", "x"], ["x", "y"]]


def test_a_default_ttl_is_left_out_and_a_long_one_is_stated():
    body = {"system": [{"text": "Rules"}], "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
    sent = json.loads(edit_of(body, Mark(((END_OF_SYSTEM, 3600), (NEWEST, 300))), url=CONVERSE).body)
    assert sent["system"][1:] == [{"cachePoint": {"type": "default", "ttl": "1h"}}]
    assert sent["messages"][0]["content"][1:] == [{"cachePoint": {"type": "default"}}]


def test_openais_breakpoints_options_and_key():
    body = {"model": GPT, "input": [{"role": "developer", "content": "Rules"}, {"role": "user", "content": "Hello"}]}
    changes = Mark(((END_OF_SYSTEM, 43_200),), alone=True), SetCacheKey("shop")
    part = {"type": "input_text", "text": "Rules", "prompt_cache_breakpoint": EXPLICIT}
    assert json.loads(edit_of(body, *changes, url=RESPONSES, models=[GPT]).body) == {
        "model": GPT,
        "input": [{"role": "developer", "content": [part]}, body["input"][1]],
        "prompt_cache_key": "shop",
        "prompt_cache_options": {"mode": "explicit", "ttl": "12h"},
    }


def test_caching_can_be_turned_off():
    body = ask([{"type": "text", "text": "Hello", "cache_control": EPHEMERAL}], cache_control=EPHEMERAL)
    assert json.loads(edit_of(body, NO_CACHING).body) == ask([{"type": "text", "text": "Hello"}])


@pytest.mark.parametrize(
    ("model", "url", "change"),
    [
        (GPT, CHAT, MARK_NEWEST),
        ("gpt-4o", CHAT, MARK_NEWEST),
        ("gpt-5.5", CHAT, SetTtl(43_200)),
        (MODEL, CHAT, Mark(((NEWEST, 1800),))),
        ("amazon.nova-pro", f"{HOST}/model/amazon.nova-pro/invoke", MARK_NEWEST),
    ],
)
def test_a_change_for_another_cache_is_skipped(model, url, change):
    edit = edit_of(ask(model=model), change, url=url, models=[model])
    assert (edit.outcome, edit.body) == (Outcome.OTHER_CACHE, None)


def test_claude_gets_no_cache_key():
    assert edit_of(ask(), SetCacheKey("shop"), url=CHAT).body is None


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.5", "gpt-5.6-mini", "openai/gpt-5.10", "gpt-6", "gpt-35-turbo"])
def test_the_hook_and_the_rules_agree_on_which_gpt_takes_breakpoints(model):
    assert takes_openai_breakpoints(model) == rules_for("openai", model).marked


def marked(count):
    return [{"type": "text", "text": f"Rule {at}", "cache_control": EPHEMERAL} for at in range(count)]


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (ask(system=marked(3)), Outcome.EDITED),
        (ask(system=marked(4)), Outcome.NO_ROOM),
        (ask(system=marked(4)[:1], tools=[{"name": "a", "defer_loading": True} | marked(1)[0]]), Outcome.NO_ROOM),
        (
            ask(
                messages=[
                    {
                        "role": "user",
                        "content": [
                            {"type": "tool_result", "content": marked(4)},
                            marked(1)[0] | {"cache_control": None},
                        ],
                    }
                ]
            ),
            Outcome.NO_ROOM,
        ),
    ],
)
def test_a_fifth_marker_is_never_added(body, outcome):
    assert edit_of(body, MARK_NEWEST).outcome == outcome


def test_a_step_with_no_room_leaves_the_other_steps_standing():
    edit = edit_of(ask(system=marked(4)), MARK_NEWEST, SetTtl(3600))
    assert (edit.body.count(b'"ttl":"1h"'), edit.body.count(b"cache_control")) == (4, 4)


def test_a_continuation_gets_no_breakpoint_but_keeps_the_key_and_the_order_of_its_first_request():
    thread = ask(thread={"type": "continue", "previous_message_id": "msg_1"})
    assert (edit := edit_of(thread, MARK_NEWEST)).outcome == Outcome.CONTINUES
    assert edit.body is None
    tools = [{"type": "function", "name": name} for name in "ba"]
    body = {"model": GPT, "previous_response_id": "resp_1", "input": "Hello", "tools": tools}
    changes = Mark(((NEWEST, 43_200),)), SortTools(), SetCacheKey("shop")
    sent = json.loads(edit_of(body, *changes, url=RESPONSES, models=[GPT]).body)
    assert sent == body | {"tools": tools[::-1], "prompt_cache_key": "shop"}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"[1]",
        b"\xff\x00",
        json.dumps(ask()).encode()[:-9],
        json.dumps(ask()).encode() + b"{}",
        json.dumps(ask()).encode()[:-1] + b', "system": "again"}',
        json.dumps(ask(messages=[7])).encode(),
        json.dumps(ask(messages=None)).encode(),
        json.dumps(ask(system={"type": "text", "text": "no list"})).encode(),
        json.dumps(ask(tools=["b", 7])).encode(),
        json.dumps(ask(cache_control={"ttl": "10m"})).encode(),
        b'{"model": "%s", "messages": %s}' % (MODEL.encode(), b"[" * 100_000),
    ],
    ids=range(13),
)
def test_a_body_that_cannot_be_read_passes_unchanged_and_in_silence(body, capsys):
    edit = edit_of(body, SortTools(), MARK_SYSTEM)
    assert (edit.outcome, edit.body, edit.labels, capsys.readouterr().err) == (Outcome.UNREADABLE, None, (), "")
