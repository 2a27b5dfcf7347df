import json
from base64 import b64encode

import pytest

from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.formats.common.base import BrokenRecord
from cachetop.domain.calls.records import Details, Usage
from tests.formats.logs import (
    completion,
    conversation,
    counts,
    generation,
    message,
    message_events,
    one,
    response,
    sse,
    usage,
)

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations"
CHUNK = "chat.completion.chunk"
INVOKE_EVENTS = [{"chunk": {"bytes": b64encode(json.dumps(event).encode()).decode()}} for event in message_events()]
STREAMS = {
    "anthropic": sse(message_events()),
    "anthropic with CRLF": sse(message_events(), end="\r\n"),
    "anthropic as a list": message_events(),
    "invoke": INVOKE_EVENTS,
    "chat": sse([completion(object=CHUNK, usage=None), completion(object=CHUNK)]) + "data: [DONE]\n\n",
    "responses": sse(
        [
            {"type": "response.created", "response": response(usage=None)},
            {"type": "response.output_text.delta", "delta": "Hi"},
            {"type": "response.completed", "response": response()},
        ]
    ),
    "converse": [{"messageStart": {}}, {"metadata": {"usage": conversation()["usage"]}}],
}


def served(body, **exchange):
    return one({"response": body} | exchange)


@pytest.mark.parametrize("body", [message(), completion(), response(), conversation()])
@pytest.mark.parametrize("form", [dict, json.dumps, lambda body: body["usage"], lambda body: {"usage": body["usage"]}])
def test_each_api_gives_the_same_four_counts(body, form):
    assert counts(served(form(body))) == (10, 2000, 300, 4)


@pytest.mark.parametrize("stream", STREAMS.values(), ids=list(STREAMS))
def test_a_stream_gives_its_final_counts(stream):
    assert counts(served(stream)) == (10, 2000, 300, 4)


def test_an_abandoned_stream_keeps_what_was_billed():
    assert counts(served(sse(message_events()[:3])[:-20])) == (10, 2000, 300, 1)


def test_an_error_in_a_stream_keeps_usage_and_drops_its_message():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "SECRET"}}
    call = served(sse([message_events()[0], error]))
    assert (call.usage.read, call.details.error) == (2000, "overloaded_error")


def test_a_chat_stream_without_usage_names_the_option():
    call = served(sse([completion(object=CHUNK, usage=None, choices=[{"finish_reason": "stop"}])]))
    assert call.usage is None
    assert "include_usage" in call.details.error


def test_content_is_rebuilt_from_a_stream_in_the_order_sent():
    text, tool = read_response(sse(message_events())).content()
    assert text == {"type": "text", "text": "Hi\u2028"}
    assert list(tool["input"].items()) == [("b", 1), ("a", 2)]


@pytest.mark.parametrize(
    ("body", "reported"),
    [
        (message(usage={"input_tokens": 5, "output_tokens": 1}), True),
        (message(usage=usage(read=None, write=None)), True),
        (message(usage=usage(write=None)), True),
        (
            completion(usage={"prompt_tokens": 5, "completion_tokens": 1, "prompt_tokens_details": None}),
            False,
        ),
        (conversation(cacheReadInputTokens=None, cacheWriteInputTokens=None), False),
        (generation(), True),
    ],
)
def test_missing_cache_fields_are_unknown_except_in_messages_and_on_gemini(body, reported):
    assert served(body).usage.reported is reported


@pytest.mark.parametrize("form", [dict, lambda body: sse([generation(), body]), lambda body: json.dumps([body])])
def test_gemini_thoughts_are_output(form):
    assert counts(served(form(generation(cachedContentTokenCount=2000)))) == (10, 2000, 0, 4)


def test_gemini_in_snake_case():
    bill = {"prompt_token_count": 30, "cached_content_token_count": 20, "thoughts_token_count": None}
    call = one({"response_id": "g", "model_version": "gemini-2.5-pro", "usage_metadata": bill})
    assert (call.id, call.provider, counts(call)) == ("g", "google", (10, 20, 0, 0))


@pytest.mark.parametrize(
    ("bill", "expected"),
    [
        ({"prompt_cache_hit_tokens": 60}, (40, 60, 0, 1)),
        ({"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}}, (0, 90, 10, 1)),
        ({"prompt_tokens_details": {"cached_tokens": 0}, "cache_creation_input_tokens": 70}, (30, 0, 70, 1)),
        ({"cache_read_input_tokens": 5000}, (100, 5000, 0, 1)),
    ],
)
def test_chat_dialects_never_go_negative(bill, expected):
    assert counts(served(completion(usage={"prompt_tokens": 100, "completion_tokens": 1} | bill))) == expected


@pytest.mark.parametrize(
    ("body", "hour"),
    [
        (message(usage=usage(cache_creation={"ephemeral_1h_input_tokens": 200})), 200),
        (message(usage=usage(cache_creation={"ephemeral_1h_input_tokens": 900})), 300),
        (
            conversation(cacheDetails=[{"ttl": "1h", "inputTokens": 200}, {"ttl": "5m", "inputTokens": 100}]),
            200,
        ),
    ],
)
def test_the_hourly_share_of_writes_never_exceeds_them(body, hour):
    assert served(body).usage.write_1h == hour


@pytest.mark.parametrize(
    ("cache", "raw", "expected"),
    [
        ({"noCacheTokens": 10, "cacheReadTokens": 2000, "cacheWriteTokens": 300}, None, Usage(10, 2000, 300, 4)),
        ({"noCacheTokens": 310, "cacheReadTokens": 2000}, {"input_tokens": 2310}, Usage(310, 2000, 0, 4)),
        (
            {"cacheReadTokens": 2000, "cacheWriteTokens": 300},
            usage(cache_creation={"ephemeral_1h_input_tokens": 200}),
            Usage(10, 2000, 300, 4, write_1h=200),
        ),
        ({}, None, Usage(2310, 0, 0, 4, reported=False)),
    ],
)
def test_the_ai_sdks_input_count_includes_its_details(cache, raw, expected):
    bill = {"inputTokens": 2310, "inputTokenDetails": cache, "outputTokens": 4, "raw": raw}
    call = one({"model": "claude-sonnet-4-6", "usage": bill})
    assert (call.usage, call.provider) == (expected, "anthropic")


@pytest.mark.parametrize("total", [300, 0])
def test_langchains_writes_are_read_from_their_split_by_ttl(total):
    split = {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}
    cache = {"cache_read": 2000, "cache_creation": total} | split
    call = one({"usage_metadata": {"input_tokens": 2310, "output_tokens": 4, "input_token_details": cache}})
    assert call.usage == Usage(10, 2000, 300, 4, write_1h=200, split=True)


def test_iterations_are_summed_and_kept():
    passes = [usage(1, 0, 5000, 90, type="advisor_message", model="claude-opus-5"), usage(type="message")]
    call = served(message(usage=usage(iterations=passes)))
    assert counts(call) == (11, 2000, 5300, 94)
    assert [(each.kind, each.model) for each in call.details.passes] == [
        ("advisor_message", "claude-opus-5"),
        ("message", None),
    ]


@pytest.mark.parametrize(
    ("body", "details"),
    [
        (message(usage=usage(iterations=[usage(type="message")], service_tier="standard")), {}),
        (message(usage=usage(service_tier="batch", speed="fast")), {"tier": "batch", "fast": True}),
        (message(usage=usage(inference_geo="us")), {"regional": True}),
        (
            message(usage=usage(server_tool_use={"web_search_requests": 2})),
            {"web_searches": 2, "server_tools": True},
        ),
        (message(content=[{"type": "server_tool_use"}]), {"server_tools": True}),
        (message(context_management={"applied_edits": [{}]}), {"context_edited": True}),
        (
            message(diagnostics={"cache_miss_reason": {"type": "tools_changed"}}),
            {"diagnosis": "tools_changed"},
        ),
        (message(diagnostics={"cache_miss_reason": {"type": "previous_message_not_found"}}), {}),
        (
            response(prompt_cache_diagnostics={"reason": "prompt_cache_key_changed"}),
            {"diagnosis": "scope_changed"},
        ),
        (response(output=[{"type": "web_search_call"}]), {"web_searches": 1, "server_tools": True}),
        (completion(service_tier="flex"), {"tier": "flex"}),
        (completion(prompt_logprobs=None), {"server": "vllm"}),
        (completion(choices=[{"matched_stop": 2}]), {"server": "sglang"}),
        (completion(timings={"prompt_n": 10, "cache_n": 2000}), {"server": "llama.cpp"}),
    ],
)
def test_details(body, details):
    assert served(body).details == Details(**details)


@pytest.mark.parametrize(
    ("url", "body", "provider", "scope"),
    [
        ("http://127.0.0.1:9/v1/messages", message(), "anthropic", "127.0.0.1"),
        ("http://user:SECRET@gateway/v1/chat/completions", completion(), "openai", "gateway"),
        ("http://gpu:8000/v1/chat/completions", completion(model="Qwen/Qwen3-8B"), "self-hosted", "gpu:8000"),
        ("http://gpu:8000/v1/chat/completions", completion(model="openai/gpt-oss-20b"), "self-hosted", "gpu:8000"),
        (
            "https://api.groq.com/openai/v1/chat/completions",
            completion(model="llama"),
            "unknown",
            "api.groq.com",
        ),
        ("https://a.openai.azure.com/openai/v1/responses", response(), "azure", "a.openai.azure.com"),
        ("https://notanthropic.com/v1/chat/completions", completion(), "openai", "notanthropic.com"),
        (None, completion(model="llama"), "unknown", ""),
        (None, completion(id="gen-1", provider="Amazon Bedrock"), "openrouter", "Amazon Bedrock"),
        (None, message(id="msg_vrtx_1"), "vertex", ""),
        (None, conversation(), "bedrock", ""),
    ],
)
def test_provider_and_scope(url, body, provider, scope):
    call = served(body, url=url)
    assert (call.provider, call.scope) == (provider, scope)


@pytest.mark.parametrize(
    ("url", "regional"),
    [
        (f"{BEDROCK}/eu.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke", True),
        (f"{BEDROCK}/us.anthropic.claude-opus-5/invoke", True),
        (f"{BEDROCK}/global.anthropic.claude-haiku-4-5-20251001-v1:0/invoke", False),
        (f"{BEDROCK}/us.anthropic.claude-sonnet-4-20250514-v1:0/invoke", False),
        (f"{BEDROCK}/us.anthropic.claude-3-7-sonnet-20250219-v1:0/invoke", False),
        (f"{VERTEX}/us-east5/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict", True),
        (f"{VERTEX}/global/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict", False),
    ],
)
def test_regional_premium(url, regional):
    assert served(message(), url=url).details.regional is regional


def test_converse_takes_its_model_from_the_url():
    call = served(conversation(), url=f"{BEDROCK}/us.amazon.nova-pro-v1%3A0/converse")
    assert (call.model, call.anonymous, call.duration_ms) == ("us.amazon.nova-pro-v1:0", True, 800)


@pytest.mark.parametrize("count", [-1, 10**11, 10**30, 1.5, "many", True, [], {}])
def test_a_count_that_cannot_be_one_names_its_field(count):
    with pytest.raises(BrokenRecord, match="cache_read_input_tokens"):
        served(message(usage=usage(read=count)))


@pytest.mark.parametrize("count", ["2000", 2000.0])
def test_a_whole_count_may_be_text_or_a_float(count):
    assert served(message(usage=usage(read=count))).usage.read == 2000
