"""Spans and log events in each container and dialect, the prompts in them, and tracing platforms' exports."""

import json

import pytest

from tests.formats.logs import MODEL, NOON, at, counts, message, one, read, stored, usage, warned

BILLED = (10, 2000, 300, 4)
CALL = {
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.input_tokens": 2310,
    "gen_ai.usage.output_tokens": 4,
    "gen_ai.usage.cache_read.input_tokens": 2000,
    "gen_ai.usage.cache_write.input_tokens": 300,
}
MICROSECONDS = int(NOON) * 10**6


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [wrapped(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def spans(*attributes, resource=None, name="chat"):
    timed = {"traceId": "ab", "name": name, "startTimeUnixNano": f"{MICROSECONDS}000"}
    listed = [timed | {"spanId": f"s{n}", "attributes": pairs(each)} for n, each in enumerate(attributes)]
    return {"resourceSpans": [{"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": listed}]}]}


def events(*attributes, body=""):
    listed = [
        {"timeUnixNano": f"{MICROSECONDS}000", "attributes": pairs(each), "body": wrapped(body)} for each in attributes
    ]
    resource = {"attributes": pairs({"service.name": "bot", "service.version": "v7"})}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": listed}]}]}


def jaeger():
    def span(name, tags, *parents):
        return {
            "spanID": name, "startTime": MICROSECONDS, "duration": 2_000_000, "processID": "p1",
            "references": [{"refType": "CHILD_OF", "spanID": each} for each in parents],
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
        }  # fmt: skip

    above = span("a", {"gen_ai.usage.input_tokens": 2310, "gen_ai.usage.output_tokens": 4})
    trace = {"traceID": "ab", "spans": [above, span("b", CALL, "a")], "processes": {"p1": {"serviceName": "bot"}}}
    return {"data": [trace]}


NESTED = {"prompt": 2310, "completion": 4, "prompt_details": {"cache_read": 2000, "cache_write": 300}}
TIMED = {"name": "chat", "start_time": at(0), "end_time": at(2)}
CONTAINERS = {
    "Jaeger": jaeger(),
    "Zipkin": {
        "traceId": "ab", "id": "b", "name": "chat", "timestamp": MICROSECONDS, "duration": 2_000_000,
        "tags": {key: str(value) for key, value in CALL.items()},
    },
    "Phoenix": TIMED | {
        "context": {"trace_id": "ab", "span_id": "b"}, "span_kind": "LLM",
        "attributes": {"llm": {"model_name": MODEL, "token_count": NESTED}},
    },
    "a table of spans": TIMED | {"context.trace_id": "ab", "context.span_id": "b", "parent_id": None}
    | {f"attributes.{key}": value for key, value in CALL.items()},
}  # fmt: skip


@pytest.mark.parametrize("record", CONTAINERS.values(), ids=list(CONTAINERS))
def test_containers(record):
    call = one(record)
    assert (counts(call), call.ts, call.duration_ms, call.model) == (BILLED, NOON, 2000, MODEL)


@pytest.mark.parametrize(
    "dialect",
    [
        {"gen_ai.usage.cache_read_tokens": 2000, "gen_ai.usage.cache_write_tokens": 300},
        {f"gen_ai.usage.details.{name}": count for name, count in usage().items()},
        {"ai.usage.inputTokenDetails.cacheReadTokens": 2000, "ai.usage.inputTokenDetails.cacheWriteTokens": 300},
        {
            "gen_ai.usage.input_tokens": 10,
            "ai.usage.outputTokens": 4,
            "ai.usage.cachedInputTokens": 2000,
            "ai.response.providerMetadata": json.dumps({"anthropic": {"usage": usage(output=1)}}),
        },
    ],
)
def test_dialects(dialect):
    plain = {name: value for name, value in CALL.items() if "cache" not in name}
    (call,), warnings = warned(spans(plain | dialect))
    assert (counts(call), warnings) == (BILLED, "")


@pytest.mark.parametrize("kind", [{"gen_ai.operation.name": "invoke_agent"}, {"ai.operationId": "ai.generateText"}])
def test_a_span_that_sums_calls_is_none_wherever_it_stands(kind):
    assert len(read(spans(CALL | kind), spans(CALL))) == 1


CURRENT = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "gen_ai.request.model": MODEL}
COLD = {"gen_ai.usage.input_tokens": 2310, "gen_ai.usage.output_tokens": 4}


@pytest.mark.parametrize("container", [spans, events])
def test_the_current_conventions_leave_out_a_zero(container):
    read_alone = COLD | {"gen_ai.usage.cache_read.input_tokens": 2000}
    calls, warnings = warned(container(CURRENT | COLD, CURRENT | read_alone))
    assert [(counts(call), call.usage.reported) for call in calls] == [
        ((2310, 0, 0, 4), True),
        ((310, 2000, 0, 4), True),
    ]
    assert warnings == ""


def test_earlier_conventions_say_nothing_of_the_cache():
    assert not one(spans({"gen_ai.system": "anthropic"} | COLD)).usage.reported


def test_a_calls_span_with_no_usage_is_a_request_unless_the_call_is_below_it():
    assert one(spans(CURRENT)).usage is None
    both = spans(CURRENT, CURRENT | COLD)
    both["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["parentSpanId"] = "s0"
    assert one(both).usage.prompt == 2310


def test_phoenix_writes_the_unused_types_of_a_value_as_null():
    listed = [pair | {"value": {"array_value": None, "bool_value": None} | pair["value"]} for pair in pairs(CALL)]
    span = TIMED | {"trace_id": "ab", "span_id": "b", "parent_span_id": None, "attributes": listed}
    assert counts(one({"data": [span]})) == BILLED


CLAUDE_CODE = {"event.name": "api_request", "model": MODEL, "session.id": "s1", "duration_ms": 2000, "input_tokens": 10}
CLAUDE_CODE |= {"output_tokens": 4, "cache_read_tokens": 2000, "cache_creation_tokens": 300}


@pytest.mark.parametrize(
    "record",
    [
        events(CALL),
        events(CLAUDE_CODE),
        events({}, body=json.dumps({"response": message()})),
        events({}, body={"model": MODEL, "usage": usage()}),
    ],
)
def test_log_events(record):
    call = one(record)
    assert (counts(call), call.model, call.service, call.labels) == (BILLED, MODEL, "bot", {"release": "v7"})


def test_claude_codes_event_is_stamped_at_the_end():
    call = one(events(CLAUDE_CODE))
    assert (call.ts, call.session, call.details.agent) == (NOON - 2, "s1", "Claude Code")


def test_claude_codes_span_and_event_share_an_id():
    attributes = CLAUDE_CODE | {"request_id": "req_1", "gen_ai.request.model": MODEL}
    calls = read(events(attributes), spans(attributes, name="claude_code.llm_request"))
    assert [(call.id, counts(call)) for call in calls] == [("req_1", BILLED)] * 2


def test_counts_in_an_unknown_dialect_are_named():
    calls, warnings = warned(spans({"acme.llm.input_tokens": 5}))
    assert calls == []
    assert "`acme.llm.input_tokens`" in warnings


def test_two_events_about_one_call():
    own = {"event.name": "gemini_cli.api_response", "model": "gemini-2.5-pro", "input_token_count": 2010}
    own |= {"output_token_count": 4, "cached_content_token_count": 2000, "thoughts_token_count": 30}
    conventional = {"gen_ai.usage.input_tokens": 2010, "gen_ai.usage.output_tokens": 4}
    conventional |= {"gen_ai.provider.name": "gcp.gen_ai", "gen_ai.request.model": "gemini-2.5-pro"}
    (call,) = stored(events(own, conventional | {"event.name": "gen_ai.client.inference.operation.details"}))
    assert counts(call) == (10, 2000, 0, 34)


SYSTEM, QUESTION, TOOL = "Be brief. " * 400, "Hello", {"name": "look"}
PARTS = [{"role": "user", "parts": [{"type": "text", "content": QUESTION}]}]
PROMPTS = {
    "conventions": {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        "gen_ai.input.messages": json.dumps(PARTS),
        "gen_ai.tool.definitions": json.dumps([TOOL]),
    },
    "structured": {
        "gen_ai.system_instructions": SYSTEM, "gen_ai.input.messages": PARTS, "gen_ai.tool.definitions": [TOOL],
    },
    "OpenLLMetry": {
        "gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": QUESTION, "llm.request.functions.0.name": "look",
        "gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": SYSTEM,
    },
    "OpenInference": {
        "llm.input_messages.0.message.role": "system", "llm.input_messages.0.message.content": SYSTEM,
        "llm.input_messages.1.message.role": "user", "llm.tools.0.tool.json_schema": json.dumps(TOOL),
        "llm.input_messages.1.message.contents.0.message_content.type": "text",
        "llm.input_messages.1.message.contents.0.message_content.text": QUESTION,
    },
    "Vercel": {
        "ai.prompt.messages": json.dumps(
            [{"role": "system", "content": SYSTEM}, {"role": "user", "content": [{"type": "text", "text": QUESTION}]}]
        ),
        "ai.prompt.tools": [json.dumps(TOOL)],
    },
}  # fmt: skip


@pytest.mark.parametrize("content", PROMPTS.values(), ids=list(PROMPTS))
def test_a_spans_content_is_a_reshaped_prompt(content):
    call = one(spans(CALL | content))
    assert [(block.path, json.loads(block.data)) for block in call.prompt.blocks] == [
        ("tools[0]", TOOL),
        ("system[0]", {"type": "text", "text": SYSTEM}),
        ("messages[0].content[0]", {"type": "text", "text": QUESTION}),
    ]
    assert (call.details.reshaped, call.prompt.breakpoints) == (True, ())
    assert "Be brief" not in repr(one(spans(CALL | content), keep_text=False))


@pytest.mark.parametrize("messages", [json.dumps(PARTS), json.dumps(PARTS * 200)[:-9]])
def test_content_that_is_partial_or_cut_short_is_no_prompt(messages):
    call = one(spans(CALL | {"gen_ai.input.messages": messages}))
    assert (counts(call), call.prompt, call.details.reshaped) == (BILLED, None, False)


def test_langfuse_counts_generations_alone():
    shared = {"traceId": "t", "startTime": at(0), "endTime": at(2)}
    bill = {"input": 10, "input_cache_read": 2000, "input_cache_creation": 300, "output": 1, "total": 2314}
    observations = [
        shared
        | {"id": "a", "type": "GENERATION", "model": MODEL, "usageDetails": bill | {"output_reasoning_tokens": 3}},
        shared | {"id": "b", "type": "TOOL", "output": json.dumps(message())},
    ]
    call = one({"id": "t", "sessionId": "s1", "release": "v7", "output": message(), "observations": observations})
    assert (counts(call), call.ts, call.session, call.labels) == (BILLED, NOON, "s1", {"release": "v7"})
    assert [counts(each) for each in read(*observations)] == [BILLED]


def test_langsmith_counts_runs_of_a_model_alone():
    shared = {"start_time": at(0), "session_id": "project", "prompt_tokens": 2310, "completion_tokens": 4}
    inner = shared | {"id": "b", "parent_run_id": "a", "run_type": "llm"}
    inner |= {"prompt_token_details": {"cache_read": 2000, "cache_creation": 300}}
    inner |= {"extra": {"metadata": {"ls_model_name": MODEL, "thread_id": "s1"}}}
    outer = shared | {"id": "a", "run_type": "chain", "outputs": message()}
    for records in ([outer, inner], [outer | {"child_runs": [inner]}]):
        call = one(*records)
        assert (counts(call), call.model, call.session) == (BILLED, MODEL, "s1")


def test_inspect_counts_model_events_that_reached_the_model():
    bill = {"input_tokens": 10, "input_tokens_cache_read": 2000, "input_tokens_cache_write": 300, "output_tokens": 4}
    event = {"event": "model", "timestamp": at(0), "model": f"anthropic/{MODEL}", "output": {"usage": bill}}
    sample = {"output": event["output"], "model_usage": {MODEL: bill}, "events": [event, event | {"cache": "read"}]}
    call = one({"stats": {"model_usage": {MODEL: bill}}, "samples": [sample]})
    assert (counts(call), call.model, call.ts) == (BILLED, MODEL, NOON)
