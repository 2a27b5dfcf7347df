"""The less common APIs, by hook and by proxy, through to the figures that a report has."""

import json

import pytest
import requests

import cachetop
from tests.capture.support import ASK, QUESTION, everything_stored, exported, proxy_to, spooled
from tests.capture.upstream import CHAT_USAGE, REPLY, RESPONSES_USAGE, Answer, aws_frame, sse, streamed, whole

RESPONSES = {"model": "gpt-4o", "input": QUESTION}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": QUESTION}]}]}
GEMINI_REPLY = {
    "candidates": [{"content": {"parts": [{"text": REPLY}]}}],
    "usageMetadata": {"promptTokenCount": 2000, "cachedContentTokenCount": 1024},
}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": QUESTION}]}]}
CONVERSE_BILL = {"usage": {"inputTokens": 976, "outputTokens": 5, "cacheReadInputTokens": 1024}, "metrics": {}}
CONVERSE_EVENTS = {b"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": REPLY}}, b"metadata": CONVERSE_BILL}
MODEL = "/model/global.anthropic.claude-sonnet-4-6"


def response(id, **members):
    return whole({"id": id, "object": "response", "model": "gpt-4o", **members})


CALLS = [
    ("/v1/responses/compact", RESPONSES, response("resp_1", object="response.compaction", usage=RESPONSES_USAGE)),
    (
        "/v1/completions",
        {"model": "gpt-4o", "prompt": QUESTION},
        whole({"id": "cmpl-1", "object": "text_completion", "choices": [{"text": REPLY}], "usage": CHAT_USAGE}),
    ),
    ("/v1beta/models/gemini-2.5-pro:generateContent", GEMINI, whole(GEMINI_REPLY | {"responseId": "a"})),
    ("/v1beta/models/gemini-2.5-pro:streamGenerateContent", GEMINI, whole([GEMINI_REPLY | {"responseId": "b"}] * 2)),
    ("/v1/models/gemini-2.5-pro:streamGenerateContent?alt=sse", GEMINI, streamed(sse([GEMINI_REPLY] * 2))),
    (f"{MODEL}/converse", CONVERSE, whole(CONVERSE_BILL | {"stopReason": "end_turn", "output": {"text": REPLY}})),
    (f"{MODEL}/converse-stream", CONVERSE, Answer([aws_frame(held, name) for name, held in CONVERSE_EVENTS.items()])),
]


def call_everything(url, upstream):
    for path, request, answer in CALLS:
        upstream.script.append(answer)
        assert requests.post(url + path, json=request).content == b"".join(answer.parts)
    waiting, done = response("resp_2", status="queued"), response("resp_2", status="completed", usage=RESPONSES_USAGE)
    upstream.script += [waiting, waiting, done, done, response("resp_3", status="queued")]
    requests.post(f"{url}/v1/responses", json=RESPONSES | {"background": True})
    for _ in range(3):
        requests.get(f"{url}/v1/responses/resp_2")
    requests.post(f"{url}/v1/responses", json=RESPONSES | {"background": True})


def assert_each_counts_once():
    assert all("request" in record and "error" not in record for record in spooled())
    assert spooled()[-1]["url"].endswith("/v1/responses")
    assert [(each["uncached_tokens"], each["read_tokens"]) for each in exported()] == [(976, 1024)] * (len(CALLS) + 1)


@pytest.mark.slow
@pytest.mark.parametrize("keep_text", ["1", "0"])
def test_by_hook(upstream, monkeypatch, keep_text):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    cachetop.watch()
    call_everything(upstream.url, upstream)
    assert ("confidential" in everything_stored()) == (keep_text == "1")
    assert_each_counts_once()


@pytest.mark.slow
def test_by_proxy(upstream):
    with proxy_to(upstream.url) as proxy:
        call_everything(proxy.url, upstream)
        proxy.terminate()
        assert "1 model call passed unrecorded: the response runs in the background" in proxy.stderr.read()
    assert_each_counts_once()


def test_a_gateway_that_has_no_v1_is_tried_second_with_the_same_body(upstream):
    upstream.script.append(whole({}, 404))
    with proxy_to(upstream.url) as proxy:
        assert requests.post(f"{proxy.url}/messages", json=ASK).status_code == 200
    assert [(seen.path, json.loads(seen.body)) for seen in upstream.seen] == [("/v1/messages", ASK), ("/messages", ASK)]
    assert [(record["url"], record["request"]) for record in spooled()] == [(f"{upstream.url}/messages", ASK)]


WITH_TOOLS = ASK | {"tools": [{"name": "read"}]}
CLAUDE = {"User-Agent": "claude-cli/2.1.358 (external)", "X-Claude-Code-Session-Id": "s"}
CODEX = {"user-agent": "codex_exec/0.177.3 (Debian)", "session-id": "s"}
OPENCODE = {"user-agent": "opencode/1.19.5 ai-sdk/provider-utils/4", "x-opencode-session-id": "t"}


@pytest.mark.parametrize(
    ("headers", "request_body", "expected"),
    [
        (CLAUDE, WITH_TOOLS, ("Claude Code", "2.1.358", "s", None, "s", None)),
        (CLAUDE | {"x-claude-code-agent-id": "a"}, WITH_TOOLS, ("Claude Code", "2.1.358", "s", "a", "s/a", None)),
        (CODEX | {"thread-id": "s"}, WITH_TOOLS, ("Codex", "0.177.3", "s", None, "s", None)),
        (CODEX | {"thread-id": "t"}, WITH_TOOLS, ("Codex", "0.177.3", "s", "t", "t", None)),
        (OPENCODE, ASK, ("opencode", "1.19.5", "t", None, "t", True)),
        (OPENCODE | {"x-opencode-parent-session-id": "s"}, WITH_TOOLS, ("opencode", "1.19.5", "s", "t", "t", None)),
        ({"session-id": "a-web-login"}, ASK, (None,) * 6),
    ],
)
def test_who_called_is_read_from_an_agents_headers(upstream, headers, request_body, expected):
    cachetop.watch()
    requests.post(f"{upstream.url}/v1/messages", json=request_body, headers=headers)
    record = spooled()[0] | spooled()[0]["labels"]
    assert tuple(map(record.get, ("agent", "release", "session", "subagent", "thread", "side_call"))) == expected
