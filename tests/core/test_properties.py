"""What must hold for any traffic."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachetop.domain.prompts.jsontext import ANY, decode
from cachetop.domain.prompts.layouts import LAYOUTS
from cachetop.domain.prompts.prompt import shared_ends
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import MARK, Log, prose, records_of, request, text, tool, turns

pytestmark = pytest.mark.slow

JSON_KEYS = st.sampled_from(
    ["model", "system", "tools", "messages", "input", "contents", "role", "content", "type", "text", "parts", "name"]
) | st.sampled_from(["cache_control", "cachePoint", "ttl", "thread", "toolConfig", "source", "data", "function"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["user", "tool_result", "image"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(JSON_KEYS, inner, max_size=4),
    max_leaves=15,
)


@st.composite
def appended_turns(draw):
    """Up to six conversations over two system prompts, interleaved, each only ever appended to."""
    log, histories = Log(), {}
    for name in draw(st.lists(st.integers(0, 5), min_size=2, max_size=14)):
        history = histories.setdefault(name, [])
        step = (name, len(history))
        if history:
            reply = [text(prose((step, at), 10)) for at in range(draw(st.integers(1, 8)))]
            history.append({"role": "assistant", "content": reply})
        sizes = draw(st.lists(st.sampled_from([1, 40, 2500]), min_size=1, max_size=3))
        history.append(
            {"role": "user", "content": [text(prose((step, at, "q"), size)) for at, size in enumerate(sizes)]}
        )
        log.send(request(history, prose(name % 2, 1500)), after=draw(st.integers(1, 20)))
    return log


@given(appended_turns())
def test_appending_to_a_marked_conversation_is_never_a_miss(log):
    assert {(record["cause"], record["lost_tokens"]) for record in log.records()} == {(None, 0)}


@given(st.data())
def test_any_one_byte_edit_of_a_cached_prefix_is_located_exactly(data):
    log, tools = Log(), [tool("alpha"), tool("beta")]
    for count in (1, 2, 3):
        log.send(request(turns(count, tokens=2100), tools=tools))
    body = request(turns(4, tokens=2100), tools=[dict(each) for each in tools])
    places = [
        *((each, "description", f"tools[{at}].description", "tools_changed") for at, each in enumerate(body["tools"])),
        (body["system"][0], "text", "system[0].text", "system_changed"),
        *(
            (message["content"][0], "text", f"messages[{at}].content[0].text", "messages_changed")
            for at, message in enumerate(body["messages"][:5])
        ),
    ]
    holder, field, path, cause = data.draw(st.sampled_from(places))
    old = holder[field].encode()
    offset = data.draw(st.sampled_from([at for at, byte in enumerate(old) if byte < 128]))
    inserted, removed = data.draw(st.sampled_from([(b"#", 1), (b"#", 0)]))
    holder[field] = (old[:offset] + inserted + old[offset + removed :]).decode()
    log.send(body)
    record = log.last()
    assert (record["outcome"], record["cause"], record["path"], record["offset"]) == ("miss", cause, path, offset)
    assert record["against"] == log.lines[2]["response"]["id"]


@st.composite
def troubled_traffic(draw):
    """Conversations with every sort of trouble, threads, reused ids, equal times and lines with no body."""
    log, lengths, threads = Log(), {}, {}
    for name in draw(st.lists(st.sampled_from("abct"), min_size=3, max_size=12)):
        count = lengths[name] = lengths.get(name, 0) + 1
        trouble = draw(st.sampled_from(["none", "none", "clock", "model", "edit", "no body", "same id"]))
        body = request(turns(count, name), f"At 14:{len(log.lines) * (trouble == 'clock'):02}. {prose('system', 2500)}")
        if name == "t":
            thread = {"type": "continue", "previous_message_id": threads["t"]} if threads else {"type": "create"}
            body = request(prose(count, 2100), "" if threads else None, mark=None, cache_control=MARK, thread=thread)
        elif trouble == "model":
            body["model"] = "claude-opus-4-8"
        elif trouble == "edit":
            body["messages"][0]["content"][0]["text"] += f" {count}"
        line = log.send(body, after=draw(st.sampled_from([0, 0.5, 20, 400])), ttft=1, session=name)
        if name == "t":
            threads["t"] = line["response"]["id"]
        elif trouble == "no body":
            del line["request"]
        elif trouble == "same id":
            line["response"]["id"] = "msg_mock"
    return log


@settings(max_examples=40)
@given(troubled_traffic(), st.data())
def test_neither_order_of_arrival_nor_restarts_change_a_verdict(log, data):
    shuffled = data.draw(st.permutations(log.lines))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(shuffled) - 1), max_size=3)))
    arrivals = [shuffled[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert records_of(*arrivals, shuffled[:2]) == log.records()


@settings(max_examples=300)
@given(st.dictionaries(JSON_KEYS, JSON), JSON, st.sampled_from(sorted(LAYOUTS)), st.booleans())
def test_any_json_splits_or_is_refused(body, content, api, keep_text):
    body.setdefault(LAYOUTS[api].messages, [{"role": "user", "content": content, "parts": content}])
    prompt = split_request(json.dumps(body).encode(), api, keep_text=keep_text)
    if prompt:
        assert prompt.system_start <= prompt.messages_start <= len(prompt.blocks)
        assert all(0 < breakpoint.end <= len(prompt.blocks) for breakpoint in prompt.breakpoints)
        assert prompt.digests == b"".join(block.digest for block in prompt.blocks)


def test_a_lone_surrogate_keeps_its_three_bytes_and_a_pair_survives():
    assert decode(ANY, rb'["a\ud83d", "\ud83d\ude00", "\\ud83d"]') == ["a\ufffd", "😀", "\\ud83d"]


@given(st.text("ab", max_size=12), st.text("ab", max_size=12))
def test_shared_ends_are_the_longest_that_do_not_overlap(first, second):
    head = max(size for size in range(len(first) + 1) if second.startswith(first[:size]))
    tail = max(size for size in range(len(first) - head + 1) if second[head:].endswith(first[len(first) - size :]))
    assert shared_ends(first, second) == (head, tail)
