"""Small records of each format, and a way to read them as a follower would."""

import json
from contextlib import closing

from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.search import read_record
from cachetop.domain.calls.records import Addition
from cachetop.domain.calls.sources import Reading, Source
from cachetop.domain.calls.text_keys import keep
from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from cachetop.ingest.writer import Writer

NOON = 1796126400.0
MODEL = "claude-sonnet-4-6"
REQUEST = {"model": MODEL, "system": "Be brief.", "messages": [{"role": "user", "content": "Hello"}]}


def at(seconds):
    return f"2026-12-01T12:{int(seconds) // 60:02}:{seconds % 60:06.3f}Z"


def read(*records, context=None, **fields):
    """Memory goes through JSON between records, as it does across a restart."""
    context = context or Context(path=fields.pop("path", "test.jsonl"), **fields)
    calls = []
    for record in records:
        calls += read_record(json.dumps(record).encode(), context) or []
        context.memory = json.loads(json.dumps(context.memory))
    return calls


def stored(*records):
    """The calls as the history has them, once it has joined the witnesses of each."""
    with closing(History(None, writable=True)) as history:
        Writer(history.store, 0, 30).add([Reading(source=Source(key="", path=""), origin="body", calls=read(*records))])
        return list(history.queries.calls(Filter()))


def warned(*records):
    """The calls, and all the warnings as one text."""
    context = Context(path="test.jsonl")
    return read(*records, context=context), "\n".join(context.warnings)


def one(*records, **fields):
    (call,) = read(*records, **fields)
    return call


def addition(kind, name, size):
    """What follows the tool's name is text."""
    tool, _, text = name.partition(" ")
    return Addition(kind, tool, size, keep(text, {}) if text else 0)


def counts(call):
    return call.usage.uncached, call.usage.read, call.usage.write, call.usage.output


def usage(uncached=10, read=2000, write=300, output=4, **more):
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "output_tokens": output,
    } | more


def message(**more):
    return {"id": "msg_1", "type": "message", "model": MODEL, "content": [], "usage": usage()} | more


def completion(**more):
    details = {"cached_tokens": 2000, "cache_write_tokens": 300}
    bill = {"prompt_tokens": 2310, "completion_tokens": 4, "prompt_tokens_details": details}
    return {"id": "chatcmpl-1", "object": "chat.completion", "model": "gpt-5.6-sol", "usage": bill} | more


def response(**more):
    details = {"cached_tokens": 2000, "cache_write_tokens": 300}
    bill = {"input_tokens": 2310, "output_tokens": 4, "input_tokens_details": details}
    return {"id": "resp_1", "object": "response", "model": "gpt-5.6-sol", "output": [], "usage": bill} | more


def generation(**bill):
    bill = {"promptTokenCount": 2010, "candidatesTokenCount": 1, "thoughtsTokenCount": 3} | bill
    candidates = [{"finishReason": "STOP"}]
    return {
        "responseId": "g1",
        "modelVersion": "gemini-2.5-flash",
        "candidates": candidates,
        "usageMetadata": bill,
    }


def conversation(**bill):
    bill = {
        "inputTokens": 10,
        "cacheReadInputTokens": 2000,
        "cacheWriteInputTokens": 300,
        "outputTokens": 4,
    } | bill
    return {"output": {}, "stopReason": "end_turn", "metrics": {"latencyMs": 800}, "usage": bill}


def message_events():
    tool = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {}}
    pieces = [{"type": "input_json_delta", "partial_json": part} for part in ('{"b": 1,', ' "a": 2}')]
    return [
        {"type": "message_start", "message": message(usage=usage(output=1))},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi\u2028"}},
        {"type": "content_block_start", "index": 1, "content_block": tool},
        *({"type": "content_block_delta", "index": 1, "delta": piece} for piece in pieces),
        {
            "type": "message_delta",
            "delta": {},
            "usage": {"input_tokens": 10, "cache_read_input_tokens": None, "output_tokens": 4},
        },
        {"type": "message_stop"},
    ]


def sse(events, end="\n"):
    return "".join(f"event: x{end}data: {json.dumps(event, ensure_ascii=False)}{end}{end}" for event in events)


def transcript_line(kind, uuid, parent, seconds, **more):
    line = {"type": kind, "uuid": uuid, "parentUuid": parent, "timestamp": at(seconds), "sessionId": "s1"}
    return line | {"cwd": "/home/a/shop", "version": "2.1.1", "isSidechain": False} | more


def rollout_line(kind, seconds, **payload):
    return {"timestamp": at(seconds), "type": kind, "payload": payload}


def codex_usage(prompt, output=5):
    return {"input_tokens": prompt, "cached_input_tokens": 1000, "output_tokens": output}


def token_count(seconds, last, total):
    info = {"last_token_usage": codex_usage(last), "total_token_usage": codex_usage(total)}
    return rollout_line("event_msg", seconds, type="token_count", info=info)


def gemini_message(name, seconds, **more):
    tokens = {"input": 2010, "cached": 2000, "output": 1, "thoughts": 3, "tool": 0}
    return {
        "id": name,
        "timestamp": at(seconds),
        "type": "gemini",
        "tokens": tokens,
        "model": "gemini-2.5-pro",
    } | more


def har_entry(content, url="https://api.anthropic.com/v1/messages?key=SECRET", status=200):
    headers = [{"name": "x-api-key", "value": "SECRET"}, {"name": "Anthropic-Workspace-Id", "value": "wrk_1"}]
    return {
        "startedDateTime": at(0),
        "time": 900,
        "timings": {"blocked": -1, "send": 10, "wait": 290, "receive": 600},
        "request": {
            "method": "POST",
            "url": url,
            "headers": headers,
            "postData": {"text": json.dumps(REQUEST)},
        },
        "response": {"status": status, "headers": headers, "content": content},
    }


def invocation(sent=(), received=()):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": at(0),
        "region": "us-east-1",
        "requestId": "r1",
        "operation": "InvokeModel",
        "modelId": "us.anthropic.claude-sonnet-4-6",
        "input": {"inputTokenCount": 10, "cacheReadInputTokenCount": 2000, "cacheWriteInputTokenCount": 300}
        | dict(sent),
        "output": {"outputTokenCount": 4} | dict(received),
    }


def span(name, parent=None, prompt=None, **attributes):
    if prompt is not None:
        attributes |= {"gen_ai.usage.input_tokens": str(prompt), "gen_ai.usage.output_tokens": "4"}
    pairs = [{"key": key, "value": {"intValue": value}} for key, value in attributes.items()]
    return {
        "traceId": "ab",
        "spanId": name,
        "parentSpanId": parent,
        "startTimeUnixNano": f"{NOON:.0f}000000000",
        "attributes": pairs,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}
