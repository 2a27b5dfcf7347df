"""Qwen Code and Kimi Code, which both log each call twice. tests/agents also reads what the real Qwen Code writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.formats.agents import kimi_code, qwen_code
from cachetop.collectors.formats.agents.common.calls import _UNPAIRED_KEPT
from cachetop.collectors.formats.common.base import BrokenRecord
from cachetop.domain.calls.records import Addition, SessionNames
from cachetop.domain.prompts.rules import rules_for
from tests.formats.agent_logs import MS, Discovered, write
from tests.formats.logs import MODEL, NOON, addition, at, counts, one, read, warned


def qwen_line(kind, seconds, **more):
    line = {"uuid": f"u{seconds}", "parentUuid": None, "sessionId": "s1", "timestamp": at(seconds), "type": kind}
    return line | {"cwd": "/home/a/shop", "version": "0.24.4"} | more


def qwen_event(seconds, prompt=2010, **more):
    event = {"event.name": "qwen-code.api_response", "model": "qwen3-max", "prompt_id": "s1########0"}
    event |= {"input_token_count": prompt, "cached_content_token_count": prompt - 10, "output_token_count": 4}
    payload = {"uiEvent": event | {"duration_ms": 2000} | more}
    return qwen_line("system", seconds, subtype="ui_telemetry", systemPayload=payload)


def qwen_answer(seconds, prompt=2010, *parts, **more):
    usage = {"promptTokenCount": prompt, "cachedContentTokenCount": prompt - 10, "candidatesTokenCount": 4}
    return qwen_line("assistant", seconds, model="qwen3-max", message={"parts": parts}, usageMetadata=usage) | more


QWEN_ASKED = qwen_line("user", 0, message={"parts": [{"text": "Go on"}]})


def test_a_qwen_chat_is_found_with_what_came_before_each_call(home):
    use = {"functionCall": {"id": "t", "name": "read_file", "args": {"file_path": "/home/a/shop/a.py"}}}
    result = qwen_line("tool_result", 4, message={"parts": [{"functionResponse": {"id": "t", "response": "x" * 70}}]})
    title = qwen_line("system", 4, subtype="custom_title", systemPayload={"customTitle": "Fix the cart"})
    compacted = qwen_line("system", 4, subtype="chat_compression", systemPayload={})
    lines = QWEN_ASKED, qwen_event(3), qwen_answer(3, 2010, use), result, title, compacted, qwen_answer(9, 2100)
    write(home / ".qwen/projects/shop/chats/s1.jsonl", *lines)
    found = Discovered()
    first, second = found.poll()
    assert (counts(first), first.ts, first.service, first.details.agent) == (
        (10, 2000, 0, 4),
        NOON + 1,
        "shop",
        "Qwen Code",
    )
    assert (second.ts, second.duration_ms, second.details.compacted) == (NOON + 4, 5000, True)
    assert second.details.additions == (addition("tool_result", "read_file a.py", 70),)
    assert SessionNames(session="s1", title="Fix the cart", agent="Qwen Code") in found.sessions


@given(st.lists(st.tuples(st.sampled_from([(0,), (1,), (0, 1), (1, 0)]), st.booleans()), max_size=20))
def test_each_qwen_call_counts_once_whichever_of_its_records_are_there(calls):
    lines = []
    for number, (kinds, helper_between) in enumerate(calls):
        first, *rest = ((qwen_event, qwen_answer)[kind](number, 2010 + number) for kind in kinds)
        lines += [first, *[qwen_event(number, 5000 + number, prompt_id="s1#h#0")] * helper_between, *rest]
    own = [call.usage.prompt for call in read(QWEN_ASKED, *lines) if not call.details.subagent]
    assert own == [2010 + number for number in range(len(calls))]


@pytest.mark.parametrize(
    ("prompt_id", "threads", "is_side_call"),
    [
        ("s1########3", ("s1",), False),
        ("9f3a", ("s1",), False),
        ("s1#h#0", ("s1/h",), False),
        ("compress-1", ("s1",), True),
    ],
)
def test_a_qwen_event_says_whose_call_it_is(prompt_id, threads, is_side_call):
    call = one(qwen_event(3, prompt_id=prompt_id))
    assert (call.threads, call.details.side_call) == (threads, is_side_call)


@pytest.mark.parametrize(("beyond", "calls"), [(0, 1), (1, 2)])
def test_a_qwen_event_vouches_for_an_answer_across_a_bounded_number_of_other_calls(beyond, calls):
    others = (qwen_event(2, 5000 + n, prompt_id="s1#h#0") for n in range(_UNPAIRED_KEPT - 1 + beyond))
    assert sum(not call.details.subagent for call in read(qwen_event(1), *others, qwen_answer(3))) == calls


def test_a_qwen_answer_in_two_lines_counts_once():
    assert len(read(qwen_event(3), qwen_answer(3), qwen_answer(3))) == 1


def test_a_qwen_subagents_transcript_counts_only_without_its_chat(tmp_path):
    transcript = tmp_path / "subagents/s1/agent-h.jsonl"
    write(transcript, qwen_answer(3, agentId="h", agentName="explore"))
    assert [call.details.subagent for call in Discovered(tmp_path).poll()] == ["explore"]
    write(chat := tmp_path / "chats/s1.jsonl", qwen_event(3, prompt_id="s1#h#0"))
    named = Discovered(transcript, chat)
    assert (len(Discovered(tmp_path).poll()), len(named.poll()), named.warnings) == (1, 1, [])


@pytest.mark.parametrize(
    ("model", "total", "output"),
    [("qwen3-max", 2014, 4), ("qwen3-max", 2017, 7), ("qwen3-max", 0, 4), ("gemini-3", 0, 7)],
)
def test_qwens_reasoning_counts_once(model, total, output):
    assert one(qwen_event(3, model=model, thoughts_token_count=3, total_token_count=total)).usage.output == output


@pytest.mark.parametrize(
    ("api", "spare", "is_written"), [("anthropic", 0, True), ("anthropic", -1, False), ("openai", 0, False)]
)
def test_qwens_writes_are_inferred_only_where_it_asked_for_them_and_they_were_possible(api, spare, is_written):
    prompt = rules_for("anthropic", MODEL).minimum + spare
    (call,), warnings = warned(qwen_event(3, prompt, model=MODEL, auth_type=api, cached_content_token_count=0))
    expected = (0, 0, prompt, 4) if is_written else (prompt, 0, 0, 4)
    assert (counts(call), warnings) == (expected, qwen_code.INFERRED_WRITES * is_written)


@pytest.mark.parametrize(("length", "is_used"), [(20, True), (19, False)])
def test_a_short_response_id_names_no_call(length, is_used):
    assert (one(qwen_event(3, response_id="c" * length)).id == "c" * length) == is_used


def test_an_early_qwen_session_is_a_document_of_gemini_clis(home):
    tokens = {"input": 2010, "cached": 2000, "output": 4, "thoughts": 3, "total": 2014}
    message = {"id": "m", "type": "qwen", "timestamp": at(1), "model": "qwen3-max", "tokens": tokens}
    write(home / ".qwen/tmp/shop/chats/session-1.json", {"sessionId": "s1", "projectHash": "h", "messages": [message]})
    (call,) = Discovered().poll()
    assert (counts(call), call.details.agent, call.provider) == ((10, 2000, 0, 4), "Qwen Code", "unknown")


KIMI_HEADER = {"type": "metadata", "protocol_version": "1.5", "created_at": MS}
KIMI_USAGE = {"inputOther": 10, "inputCacheRead": 2000, "inputCacheCreation": 300, "output": 4}


def kimi_line(kind, seconds, /, **more):
    return {"type": kind, "time": MS + seconds * 1000} | more


def kimi_event(kind, seconds, **more):
    return kimi_line("context.append_loop_event", seconds, event={"type": kind} | more)


def kimi_usage(seconds, **more):
    return kimi_line("usage.record", seconds, model="moonshot-ai/kimi-k2.5", usage=KIMI_USAGE, usageScope="turn") | more


@pytest.mark.parametrize(("usage_comes_first", "duration_ms"), [(True, 2000), (False, 1900)])
def test_a_kimi_step_counts_once_and_its_tools_belong_to_the_next(usage_comes_first, duration_ms):
    rest = [
        kimi_event("tool.call", 3, toolCallId="t", name="Bash", args={"command": "ls secret"}),
        kimi_event("tool.result", 50, toolCallId="t", result={"output": "x" * 70}),
        kimi_event("step.end", 50, usage=KIMI_USAGE, llmFirstTokenLatencyMs=900, llmStreamDurationMs=1000),
    ]
    step = [kimi_usage(3), *rest] if usage_comes_first else [*rest, kimi_usage(50)]
    opening = KIMI_HEADER, kimi_line("turn.prompt", 0, input="Go on"), kimi_event("step.begin", 1)
    (first, second), warnings = warned(*opening, *step, kimi_event("step.begin", 51), kimi_usage(52))
    assert (counts(first), first.ts, first.duration_ms, warnings) == ((10, 2000, 300, 4), NOON + 1, duration_ms, "")
    assert (first.model, first.details.additions) == ("kimi-k2.5", (Addition("user", "prompts", 5),))
    assert second.details.additions == (addition("tool_result", "Bash ls", 70),)


def test_kimis_compaction_is_a_side_call_and_an_alias_yields_to_the_models_name():
    request = kimi_line("llm.request", 1, kind="compaction", model=MODEL, modelAlias="mine")
    lines = request, kimi_usage(2, model="mine"), kimi_line("context.apply_compaction", 2), kimi_event("step.begin", 3)
    summary, after = read(*lines, kimi_usage(4))
    assert (summary.model, summary.provider, summary.details.side_call) == (MODEL, "anthropic", True)
    assert (after.details.side_call, after.details.compacted) == (False, True)


def test_a_kimi_session_is_found_with_its_subagent_and_its_fork(home):
    folder = home / ".kimi-code/sessions/wd_shop"
    write(folder / "s1/agents/main/wire.jsonl", KIMI_HEADER, kimi_usage(1))
    write(
        folder / "s1/agents/x/wire.jsonl",
        kimi_line("turn.prompt", 1),
        kimi_line("profile.bind", 1, profileName="plan"),
        kimi_usage(2),
    )
    write(folder / "s1/state.json", {"title": "Fix the cart", "workDir": "/home/a/shop"})
    write(folder / "s1/tasks/output.log", {"usage": {"input_tokens": 5, "output_tokens": 5}})
    write(folder / "s2/agents/main/wire.jsonl", KIMI_HEADER, kimi_usage(1), kimi_line("forked", 3))
    found = Discovered()
    main, helper, copy = found.poll()
    assert (main.session, main.service, copy.id, len(found.sources)) == ("s1", "shop", main.id, 3)
    assert (helper.session, helper.threads, helper.details.subagent) == ("s1", ("s1/x",), "plan")
    assert found.sessions[0] == SessionNames(session="s1", title="Fix the cart", agent="Kimi Code")


def test_kimi_clis_calls_and_those_of_its_subagents_count_with_no_model(home):
    def line(seconds, kind, **payload):
        return {"timestamp": NOON + seconds, "message": {"type": kind, "payload": payload}}

    usage = {"input_other": 10, "input_cache_read": 2000, "input_cache_creation": 300, "output": 4}
    relayed = line(3, "StatusUpdate", token_usage=usage)["message"]
    lines = line(0, "TurnBegin"), line(1, "StepBegin"), line(2, "StatusUpdate", token_usage=usage, message_id="c1")
    write(home / ".kimi/sessions/ab/s1/wire.jsonl", *lines, line(3, "SubagentEvent", agent_id="x", event=relayed))
    found = Discovered()
    main, helper = found.poll()
    assert (main.id, counts(main), main.ts, main.model) == ("c1", (10, 2000, 300, 4), NOON + 1, None)
    assert (helper.threads, found.warnings) == (("s1/x",), [kimi_code.NO_MODEL])


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([QWEN_ASKED], ""),
        ([QWEN_ASKED, qwen_answer(1, type="review")], "`review`"),
        ([QWEN_ASKED, qwen_answer(1, usageMetadata={"inputTokens": 9})], "`assistant`"),
        ([qwen_event(1, **{"event.name": "qwen-code.review"})], "`qwen-code.review`"),
        ([KIMI_HEADER, kimi_line("subagent.completed", 1, usage=KIMI_USAGE)], ""),
        ([KIMI_HEADER | {"protocol_version": "2.0"}], "version 2"),
        ([KIMI_HEADER, kimi_usage(1, type="usage.new")], "`usage.new`"),
        ([KIMI_HEADER, kimi_usage(1, usage={"inputTokens": 9})], "`usage.record`"),
    ],
)
def test_a_new_shape_is_named_and_a_session_with_no_call_is_no_fault(lines, words):
    calls, warnings = warned(*lines)
    assert (calls, words in warnings, bool(warnings)) == ([], True, bool(words))


@pytest.mark.parametrize("line", [qwen_event(1, -5), kimi_usage(1, usage={"inputOther": "many"})])
def test_a_bad_count_is_a_broken_record(line):
    with pytest.raises(BrokenRecord, match="input"):
        read(line)
