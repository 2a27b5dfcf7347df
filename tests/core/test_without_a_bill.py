"""`diff` and `expect_stable`."""

import json
import uuid

import anthropic
import httpx2
import pytest

import cachetop as library
from tests.core.traffic import cachetop, prose, request, tool, turns

SYSTEM = prose("system", 3000)


def diff(tmp_path, first, second, *options):
    for name, body in (("a", first), ("b", second)):
        (tmp_path / f"{name}.json").write_text(json.dumps(body, indent=1), encoding="utf-8-sig")
    return cachetop("diff", tmp_path / "a.json", tmp_path / "b.json", *options)


def chat(system, question):
    return {
        "model": "gpt-4o",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": question}],
    }


BARE = {"mark": None, "system_mark": None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (request(turns(1)), request(turns(1)), None),
        (request(turns(1)), request(turns(3)), None),
        (request("One?"), request("Two?"), None),
        (request("Hi", "Be brief."), request("Hi", "Be brief."), None),
        (request("Hi", "Be brief.", **BARE), request("Hi", "Be brief.", **BARE), None),
        (chat(SYSTEM, "One?"), chat(SYSTEM, "Two?"), None),
        (chat(f"14:32 {SYSTEM}", "One?"), chat(f"14:33 {SYSTEM}", "Two?"), "system_changed"),
        (request("One?", f"14:32 {SYSTEM}"), request("Two?", f"14:33 {SYSTEM}"), "system_changed"),
        (request("One?", "It is 14:32.", **BARE), request("One?", "It is 14:33.", **BARE), "system_changed"),
        (request("One?"), request("One?", prose("stranger", 3000)), "system_changed"),
        (request("One?"), request("One?", model="claude-opus-5-5"), "model_changed"),
        (request(turns(1)), request(turns(2), tool_choice={"type": "any"}), "params_changed"),
        (
            request(turns(1), tools=[tool("a"), tool("b")]),
            request(turns(2), tools=[tool("b"), tool("a")]),
            "tools_changed",
        ),
        (request(turns(1)), request(turns(12)), "lookback_exceeded"),
        (request("One?", **BARE), request("Two?", **BARE), "no_breakpoint"),
        (request("One?", system_mark=None), request("Two?", system_mark=None), "breakpoint_too_late"),
        (request("One?", model="claude-haiku-4-5"), request("One?", model="claude-haiku-4-5"), "below_minimum"),
    ],
)
def test_diff(tmp_path, first, second, cause):
    done = diff(tmp_path, first, second, "--json")
    assert (json.loads(done.stdout)["cause"], done.returncode) == (cause, int(cause is not None))


def test_markdown_leaves_the_words_of_a_fix_alone(tmp_path):
    shown = diff(tmp_path, request("One?"), request("One?", model="claude-opus-5-5"), "--markdown").stdout
    assert "**Fix** Keep one model for a whole conversation, and give other models' work to a subagent." in shown
    assert "\n\n\n" not in shown


@pytest.mark.slow
def test_equal_content_under_another_model_has_no_first_difference(tmp_path):
    shown = diff(tmp_path, request("One?"), request("One?", model="claude-opus-5-5")).stdout
    assert "B would miss" in shown
    assert "first difference" not in shown


@pytest.mark.slow
def test_diff_shows_the_byte(tmp_path):
    shown = diff(
        tmp_path, request("One?", f"É 14:32 {SYSTEM}"), {"request": request("Two?", f"É 14:33 {SYSTEM}")}
    ).stdout
    for phrase in ("B would miss what A wrote", "system[0].text at byte 7 (timestamp)", "É 14:32", "É 14:33"):
        assert phrase in shown


@pytest.mark.slow
@pytest.mark.parametrize("content", ["", "[1]", '{"model": "m"}', '{"messages": [' * 100_000], ids=len)
def test_diff_of_something_else_is_one_line(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    done = cachetop("diff", tmp_path / "a.json", tmp_path / "a.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.fixture
def client():
    """A mock that knows nothing of caching, and answers every call alike."""
    answer = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    transport = httpx2.MockTransport(lambda sent: httpx2.Response(200, json=answer))
    return anthropic.Anthropic(
        api_key="dummy", base_url="http://127.0.0.1:9", http_client=httpx2.Client(transport=transport)
    )


def test_stable_calls_pass_and_store_nothing(client, home):
    with library.expect_stable(client):
        for count in (1, 2, 3):
            for name in "ab":
                client.messages.create(**request(turns(count, name)))
        client.messages.create(**request("Hello", prose("subagent", 2000)))
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("rest", [SYSTEM, "You answer questions about orders."], ids=len)
def test_a_timestamp_fails_with_the_byte_diff(client, rest):
    with pytest.raises(AssertionError) as failure, library.expect_stable(client):
        for second in (7, 41):
            client.messages.create(**request(prose(second, 9), f"It is 14:32:{second:02}. {rest}"))
    for phrase in (
        "Call 2 would miss what Call 1 wrote",
        "system[0].text at byte 12",
        "14:32:07",
        "14:32:41",
        __file__,
    ):
        assert phrase in str(failure.value)


def test_an_id_that_is_nearly_the_whole_system_prompt_fails(client):
    with pytest.raises(AssertionError, match="identifier"), library.expect_stable(client):
        for question in ("Who?", "Where?"):
            client.messages.create(**request(question, f"Session {uuid.uuid5(uuid.NAMESPACE_URL, question)}"))


def test_no_call_is_no_pass_and_the_blocks_own_error_comes_first(client):
    with pytest.raises(AssertionError, match="no call"), library.expect_stable(client):
        pass
    with pytest.raises(KeyError), library.expect_stable(client):
        raise KeyError
