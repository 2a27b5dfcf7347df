"""LiteLLM, OpenTelemetry, Bedrock's logs and HAR files."""

import json
import struct
from base64 import b64encode
from pathlib import Path

import pytest

from cachetop.collectors.formats.common.base import BrokenRecord, Context
from tests.formats.logs import (
    MODEL,
    NOON,
    REQUEST,
    counts,
    har_entry,
    invocation,
    message,
    message_events,
    one,
    otlp,
    read,
    span,
    sse,
    stored,
    usage,
)

SAMPLES = Path(__file__).with_name("samples")
BILLED = [(10, 0, 3000, 5), (20, 3000, 400, 7)]


def sample(name):
    return [json.loads(line) for line in (SAMPLES / f"{name}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "name",
    ["litellm", "anthropic-sdk.otlp", "anthropic-sdk.console", "openinference.otlp", "openinference.console"],
)
def test_the_real_libraries_report_what_the_server_billed(name):
    plain, streamed, refused = read(*sample(name))
    assert [counts(plain), counts(streamed)] == BILLED
    assert (plain.usage.write_1h, plain.model, plain.provider, plain.prompt) == (
        2000,
        MODEL,
        "anthropic",
        None,
    )
    assert plain.ts < streamed.ts < refused.ts
    assert refused.usage is None
    assert refused.details.error


@pytest.mark.parametrize("name", ["openllmetry.otlp", "openllmetry.console"])
def test_older_openllmetry_has_usage_for_the_plain_call_alone(name):
    call, streamed = read(*sample(name))
    assert (call.id, call.service, counts(call), streamed.usage) == ("msg_0", "support-bot", BILLED[0], None)


@pytest.mark.parametrize("place", ["metadata", "hidden_params", "response"])
def test_litellm_cache_counts_may_stand_in_any_of_three_places(place):
    payload = sample("litellm")[2]
    bill = payload["metadata"]["usage_object"]
    payload |= {"metadata": {}, "hidden_params": {}, "response": "redacted"}
    call = one(payload | {place: {"usage" if place == "response" else "usage_object": bill}})
    assert (counts(call), call.session) == (BILLED[1], "chat-1")
    assert 0 < call.ttft_ms <= call.duration_ms


def test_litellm_without_cache_counts_is_unreported():
    payload = sample("litellm")[2] | {"metadata": None, "hidden_params": None, "response": None}
    call = one(payload | {"custom_llm_provider": "hosted_vllm", "model": "hosted_vllm/qwen"})
    assert (call.usage.reported, call.usage.prompt, call.provider, call.model) == (
        False,
        3420,
        "self-hosted",
        "qwen",
    )


FAMILY = [span("a", "step", 100), span("b", "step", 200), span("step", "agent"), span("agent", None, 300)]


@pytest.mark.parametrize("batches", [[otlp(*FAMILY)], [otlp(*FAMILY[::-1])], [otlp(each) for each in FAMILY], FAMILY])
def test_a_parent_span_does_not_repeat_its_children(batches):
    assert sorted(call.usage.prompt for call in read(*batches)) == [100, 200]


def test_a_parent_exported_first_still_counts_once():
    assert sum(call.usage.prompt for call in stored(*(otlp(each) for each in FAMILY[::-1]))) == 300


def test_the_earlier_name_for_writes():
    call = one(otlp(span("a", None, 100, **{"gen_ai.usage.cache_creation.input_tokens": "90"})))
    assert (counts(call), call.ts) == ((10, 0, 90, 4), NOON)


def test_a_broken_span_loses_only_itself():
    context = Context(path="x")
    assert one(otlp(span("a", None, -1), span("b", None, 100)), context=context).usage.prompt == 100
    assert len(context.faults) == 1
    assert "gen_ai.usage.input_tokens" in context.faults[0]


@pytest.mark.parametrize("body", [None, message(), message_events(), message(usage=usage(read=None, write=None))])
def test_a_bedrock_invocation(body):
    call = one(invocation({"inputBodyJson": REQUEST}, {"outputBodyJson": body}))
    assert (counts(call), call.ts, call.provider) == ((10, 2000, 300, 4), NOON, "bedrock")
    assert call.details.regional
    assert len(call.prompt.blocks) == 2


def test_a_bedrock_invocation_with_its_body_in_s3():
    call = one(invocation({"inputBodyS3Path": "s3://bucket/key"}))
    assert (call.id, call.prompt, call.model) == ("r1", None, "us.anthropic.claude-sonnet-4-6")


def aws_frames(events):
    payloads = [json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode() for event in events]
    return b"".join(struct.pack(">III", len(each) + 19, 3, 0) + b"{h}" + each + b"\xff" * 4 for each in payloads)


def in_base64(content):
    return {"encoding": "base64", "text": b64encode(content).decode()}


@pytest.mark.parametrize(
    "content",
    [
        {"text": json.dumps(message())},
        in_base64(sse(message_events()).encode()),
        in_base64(aws_frames(message_events())),
    ],
)
def test_an_archive_gives_bodies_and_timings_and_no_credentials(content):
    other = har_entry({"text": "<html>"}, url="https://example.com/login")
    call = one({"log": {"entries": [other, har_entry(content)]}})
    assert (counts(call), call.ts, call.ttft_ms, call.duration_ms) == ((10, 2000, 300, 4), NOON, 300, 900)
    assert (call.scope, len(call.prompt.blocks)) == ("api.anthropic.com wrk_1", 2)
    assert "SECRET" not in repr(call)


def test_an_archive_saved_without_content_says_so():
    with pytest.raises(BrokenRecord, match="without the response's content"):
        read({"log": {"entries": [har_entry({"size": 90})]}})


def test_an_archives_damaged_response_is_not_passed_over_in_silence():
    with pytest.raises(BrokenRecord, match="unreadable"):
        read({"log": {"entries": [har_entry({"text": json.dumps(message())[:-9]})]}})
