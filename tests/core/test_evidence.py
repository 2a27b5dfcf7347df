"""What the bill and the traffic teach: the bounds of a cause, the rules, the parameters and where a read stopped."""

import json

import pytest

from cachetop.domain.judge.read_stop import where_read_stopped
from cachetop.domain.prompts.split import split_request
from tests.core.traffic import HOUR_MARK, MARK, Log, chat, judged, prose, request, text, tool, turns, verdict

SYSTEM = prose("system", 6000)
LOCAL = {"model": "hybrid-9b", "url": "http://127.0.0.1:8000/v1/chat/completions"}


def findings(log):
    _, working = judged(log)
    return [(each.cause, each.path) for each in working.verdict.findings]


@pytest.mark.parametrize("model", ["gpt-4o", "gemini-2.5-pro", "deepseek-v4", "kimi-k3"])
@pytest.mark.parametrize(
    ("layout", "cause"),
    [("{0} {0} {1}", "unexplained"), ("{0} {1} {0}", "unexplained"), ("{1} {0} {0}", "system_changed")],
)
def test_a_change_explains_no_read_that_stopped_before_it(model, layout, cause):
    log = Log()
    for name in ("Ana", "Rui"):
        log.openai(chat(layout.format(SYSTEM, name), "Who?"), 12_020, 0, model=model)
    assert log.last()["cause"] == cause
    assert findings(log)[-1][0] == "system_changed"


def test_a_late_edit_does_not_explain_the_loss_of_a_live_system_prompt():
    log = Log()
    log.send(request(turns(3, tokens=200), SYSTEM))
    edited = turns(4, tokens=200)
    edited[2]["content"][0]["text"] += " Thanks."
    log.send(request(edited, SYSTEM), scope="elsewhere").pop("scope")
    assert [cause for cause, _ in findings(log)] == ["unexplained", "messages_changed"]


@pytest.mark.parametrize("block", [2560, 4160, 8192])
@pytest.mark.parametrize("with_bodies", [True, False])
def test_reads_in_whole_blocks_lose_nothing(block, with_bodies):
    log, said, last = Log(), [], 0
    for turn in range(6):
        said += [*(["Done."] if turn else []), prose(turn, 5500)]
        size = 6000 + 5503 * (turn + 1)
        log.openai(chat(SYSTEM, *said), size, last // block * block, session="s", **LOCAL)
        last = size
        if not with_bodies:
            del log.lines[-1]["request"]
    assert log.outcomes() == ["cold", *["hit"] * 5]


@pytest.mark.parametrize("block", [2560, 8192])
def test_a_head_shorter_than_the_servers_block_is_below_its_minimum(block):
    log = Log()
    log.openai(chat(prose("long", block * 2), "One?"), block * 2 + 9, 0, **LOCAL)
    log.openai(chat(prose("long", block * 2), "One?", "Yes.", prose(2, block)), block * 3 + 20, block * 2, **LOCAL)
    log.openai(
        chat(prose("long", block * 2), "One?", "Yes.", prose(2, block), "No.", "?"), block * 3 + 40, block * 3, **LOCAL
    )
    for index in range(7):
        log.openai(chat(prose("head", block - 300), f"Question {index}?"), block - 280, 0, **LOCAL)
    assert [record["cause"] for record in log.records()[3:]] == [None, *["below_minimum"] * 6]
    assert judged(log)[1].verdict.findings[0].minimum == block


def test_small_blocks_excuse_no_miss():
    log = Log()
    for read in (0, 6000, 6016, 0):
        log.openai(chat(SYSTEM, "One?"), 6020, read, **LOCAL)
    assert verdict(log.last()) == ("miss", "unexplained", None)


@pytest.mark.parametrize(
    ("model", "tokens"), [("claude-opus-9", 300), ("claude-sonnet-5-6", 600), ("claude-sonnet-4-6", 700)]
)
def test_a_billed_write_proves_the_minimum(model, tokens):
    log = Log()
    for second in (7, 41):
        body = request("Who?", f"14:32:{second:02} {prose('short', tokens)}", mark=None, model=model)
        log.usage(0, tokens + second, model=model, request=body)
    assert verdict(log.last()) == ("miss", "system_changed", "timestamp")


def through_a_gateway(log, body, rewrite, **options):
    """The log holds the request as the client sent it, and the bill for the one that arrived."""
    log.send(json.loads(rewrite(json.dumps(body))), **options)["request"] = body


def without_breakpoints(sent):
    return sent.replace('"cache_control"', '"dropped"').replace(', "dropped": {"type": "ephemeral"}', "")


@pytest.mark.parametrize("messages", [turns, lambda count: f"Question {count}?"], ids=["chat", "questions"])
@pytest.mark.parametrize("marks", [{}, {"mark": None}, {"mark": None, "system_mark": None, "cache_control": MARK}])
def test_breakpoints_that_a_gateway_drops(messages, marks):
    log = Log()
    for count in (1, 1, 2):
        through_a_gateway(log, request(messages(count), **marks), without_breakpoints)
    first, again, _ = log.records()
    assert (first["outcome"], verdict(again)) == ("uncached", ("miss", "breakpoint_ignored", None))


def test_a_gateway_that_keeps_only_the_system_prompts_breakpoint():
    log = Log()
    for count in (1, 2, 3):
        log.send(request(turns(count, tokens=3000), mark=None))["request"] = request(turns(count, tokens=3000))
    assert [record["cause"] for record in log.records()] == [None, *["breakpoint_ignored"] * 2]
    assert log.last()["lost_tokens"] == pytest.approx(6000, rel=0.03)


def test_breakpoints_that_are_dropped_from_one_turn_on():
    log = Log()
    log.send(request(turns(1)))
    through_a_gateway(log, request(turns(2)), without_breakpoints)
    assert log.last()["cause"] == "breakpoint_ignored"


@pytest.mark.parametrize(("gap", "path"), [(480, "cache_control.ttl"), (4000, None)])
def test_a_dropped_ttl_is_named_where_the_hour_would_have_lasted(gap, path):
    log = Log()
    for count in (1, 2):
        body = request(turns(count), mark=HOUR_MARK, system_mark=HOUR_MARK)
        through_a_gateway(log, body, lambda sent: sent.replace(', "ttl": "1h"', ""), after=gap)
    assert (log.last()["cause"], log.last()["path"]) == ("ttl_expired", path)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"service_tier": "flex"}, "service_tier"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "chat_template_kwargs"),
        ({"extra_body": {"lora_request": "legal"}}, "extra_body.lora_request"),
        ({"web_search_options": {"search_context_size": "low"}}, "web_search_options"),
        ({"temperature": 0, "max_completion_tokens": 9, "user": "u2", "metadata": {"a": "b"}, "stream": True}, None),
        ({"service_tier": "default", "parallel_tool_calls": True, "response_format": {"type": "text"}}, None),
    ],
)
def test_any_member_may_be_keyed_unless_it_is_harmless_or_a_default(fields, path):
    log = Log()
    log.openai(chat(SYSTEM, "One?"), 6020, 0)
    log.openai(chat(SYSTEM, "One?"), 6020, 0, fields=fields)
    record = log.last()
    assert (record["cause"], record["path"]) == ("params_changed" if path else "unexplained", path)
    assert record["inferred"] == bool(path)


def test_a_member_that_has_changed_without_a_loss_is_not_blamed():
    log, said = Log(), []
    for turn, read in enumerate((0, 6912, 7936, 0)):
        said += [*(["Done."] if turn else []), prose(turn, 1000)]
        log.openai(chat(SYSTEM, *said), 7000 + turn * 1000, read, fields={"x_turn": turn})
    assert [record["cause"] for record in log.records()] == [None, None, None, "unexplained"]


@pytest.mark.parametrize(
    ("model", "fields", "is_a_change"),
    [
        ("claude-sonnet-5", {"thinking": {"type": "adaptive"}}, False),
        ("claude-sonnet-5", {"thinking": {"type": "disabled"}}, True),
        ("claude-sonnet-4-6", {"thinking": {"type": "disabled"}}, False),
        ("claude-opus-5", {"output_config": {"effort": "high"}}, False),
        ("claude-opus-5-5", {"output_config": {"effort": "medium"}}, False),
        ("claude-opus-5-5", {"output_config": {"effort": "high"}}, True),
    ],
)
def test_a_default_is_compared_as_its_value(model, fields, is_a_change):
    bodies = (request("Hi", model=model), request("Hi", model=model, **fields))
    bare, stated = (split_request(json.dumps(each).encode(), "anthropic").params for each in bodies)
    assert (bare != stated) == is_a_change


def test_parameters_and_blocks_keep_no_credentials_and_no_unknown_text():
    server = {"type": "url", "name": "notes", "url": "https://h/SECRET", "authorization_token": "SECRET"}
    mcp = {"type": "mcp", "server_label": "notes", "headers": {"X": "SECRET"}}
    added = {"type": "additional_tools", "role": "developer", "tools": [mcp]}
    body = {"input": [added], "tools": [mcp], "mcp_servers": [server], "api_key": "SECRET", "note": "A SECRET plan."}
    prompt = split_request(json.dumps(body).encode(), "responses")
    assert (len(prompt.blocks), sorted(prompt.params)) == (2, ["mcp_servers", "note"])
    assert "SECRET" not in repr(prompt)


@pytest.mark.parametrize("line", ["Current time: 2026-06-21 14:32:07 UTC", "Heute ist der 21. Juni 2026.", "[14:32]"])
@pytest.mark.parametrize("layout", ["{1}{0}", "Be kind.\n{1}{0}", "{0}\n{1}"], ids=["top", "second", "last"])
@pytest.mark.parametrize("order", [1, -1], ids=["put in", "taken out"])
def test_a_line_that_holds_a_time_is_a_timestamp(line, layout, order):
    log = Log()
    for each in ("", line + "\n")[::order]:
        log.send(request("Who?", layout.format(SYSTEM, each), mark=None))
    assert verdict(log.last()) == ("miss", "system_changed", "timestamp")


@pytest.mark.parametrize(
    ("system", "kind"),
    [([text("It is 14:32."), text(SYSTEM, MARK)], "timestamp"), (f"Shut on Sunday.\n{SYSTEM}", "edited")],
)
def test_a_block_with_a_time_is_a_timestamp_and_a_weekday_is_not(system, kind):
    log = Log()
    log.send(request("Who?", SYSTEM, mark=None))
    log.send(request("Who?", system, mark=None))
    assert log.last()["kind"] == kind


def test_a_line_that_holds_a_uuid_is_an_identifier():
    log = Log()
    for line in ("", "Request fe6a2795-400d-4ef7-ba56-a49e94b5af8b\n"):
        log.send(request("Who?", line + SYSTEM, mark=None))
    assert log.last()["kind"] == "identifier"


def test_the_read_is_placed_in_the_prompt():
    tools = [{**tool("alpha", 1500), "cache_control": MARK}]
    edited = turns(4)
    edited[3]["content"][0]["text"] += "!"
    stops = []
    for body in (
        request(turns(1), "Other."),
        request(turns(4), SYSTEM, tools=tools),
        request(turns(1, "b"), tools=tools),
        request(edited, tools=tools),
    ):
        log = Log()
        for count in (1, 2, 3):
            log.send(request(turns(count), tools=tools))
        log.send(body)
        stop = where_read_stopped(*judged(log))
        stops.append((stop.held, stop.turn))
    assert stops == [("nothing", None), ("tools", None), ("preamble", None), ("turn", 2)]


def test_without_a_body_the_read_is_placed_in_the_thread():
    log = Log()
    for read, write in ((0, 20_000), (20_000, 9_000), (29_000, 9_000), (29_000, 12_000)):
        log.usage(read, write, session="s")
    stop = where_read_stopped(*judged(log))
    assert (stop.held, stop.calls_back, stop.tokens) == ("turn", 2, 29_000)
