import json
from copy import deepcopy

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cachetop.collectors.capture.exchanges.scrubbing import scrub
from cachetop.domain.prompts.credentials import may_hold_credentials, without_credentials

KEY = "s3cret"
URL = f"https://mcp.example/{KEY}/sse"
MCP = {"type": "mcp", "server_label": "docs", "server_url": URL, "authorization": KEY, "headers": {"X-Key": KEY}}


def tools(*tools):
    return {"tools": list(tools)}


def external(**api):
    return tools({"retrieval": {"externalApi": api}})


HOLDING = {
    "Anthropic's MCP server": {"mcp_servers": [{"name": "docs", "url": URL, "authorization_token": KEY}]},
    "Anthropic's fallback credit": {"fallback_credit_token": {"token": KEY}},
    "Anthropic's resumption": {"resumption": {"type": "enabled", "token": KEY}},
    "OpenAI's MCP tool": tools(MCP),
    "OpenAI's tool among the items": {"input": [{"type": "additional_tools", "tools": [MCP]}]},
    "OpenAI's tool in an event": {"type": "response.created", "response": tools(MCP)},
    "OpenAI's container": tools({"container": {"network_policy": {"domain_secrets": [{"value": KEY}]}}}),
    "Azure's index": {"data_sources": [{"parameters": {"authentication": {"key": KEY}}}]},
    "Gemini's MCP server": tools({"mcpServers": [{"streamableHttpTransport": {"url": URL, "headers": {"a": KEY}}}]}),
    "the same as Python dumps it": tools({"mcp_servers": [{"streamable_http_transport": {"url": URL}}]}),
    "Gemini's search partners": tools({"exaAiSearch": {"apiKey": KEY}}, {"parallel_ai_search": {"api_key": KEY}}),
    "Gemini's maps": tools({"googleMaps": {"authConfig": {"oauthConfig": {"accessToken": KEY}}}}),
    "Gemini's external API": external(apiAuth={"apiKeyConfig": {"apiKeyString": KEY}}),
    "its address": external(endpoint=f"https://me:{KEY}@search.example/?api_key={KEY}"),
    "an interaction's MCP server": tools({"type": "mcp_server", "url": URL, "headers": {"a": KEY}}),
    "an interaction's variables": {"environment": {"env": {"DB": {"value": KEY}}}},
    "an interaction's network": {"environment": {"network": {"allowlist": [{"transform": {"Cookie": KEY}}]}}},
    "a gateway's keys": {"aws_secret_access_key": KEY, "vertex_credentials": KEY, "extra_headers": {"a": KEY}},
    "a signed image": {"image_url": {"url": f"https://s3.example/a.png?X-Amz-Signature={KEY}&size=2"}},
}
OWN = {"apiKey": {"type": "string"}, "headers": {"type": "object"}, "password": {}}
PROMPTS = [
    tools({"name": "fetch", "input_schema": {"properties": OWN}}),
    tools({"type": "function", "function": {"name": "fetch", "parameters": {"properties": OWN}}}),
    tools({"functionDeclarations": [{"name": "fetch", "parametersJsonSchema": OWN, "response": OWN}]}),
    {"toolConfig": tools({"toolSpec": {"name": "fetch", "inputSchema": {"json": OWN}}})},
    {"type": "tool_use", "input": OWN},
    {"functionCall": {"name": "fetch", "args": OWN}},
    {"functionResponse": {"name": "fetch", "response": OWN}},
    {"toolResult": {"content": [{"json": OWN}]}},
    {"generationConfig": {"responseSchema": OWN}},
    {"type": "web_search_result", "url": "https://example.com/?q=cache&page=2"},
    {"logprobs": [{"token": "the"}]},
]


@pytest.mark.parametrize("body", HOLDING.values(), ids=HOLDING)
def test_a_credential_is_taken_out_and_the_argument_is_left_alone(body):
    before = deepcopy(body)
    assert KEY not in json.dumps(without_credentials(body))
    assert body == before
    assert KEY.encode() not in scrub(json.dumps(body, indent=1).encode())


@pytest.mark.parametrize("body", PROMPTS)
def test_a_tools_own_names_are_no_credentials(body):
    assert without_credentials(body) is body


def test_a_new_signature_still_changes_a_url():
    first, second = (without_credentials({"url": f"https://s3.example/a.png?sig={each}&size=2"}) for each in "ab")
    assert first != second
    assert first["url"].startswith("https://s3.example/a.png?sig=hidden-")
    assert first["url"].endswith("&size=2")


NAMES = st.sampled_from(["type", "name", "url", "input", "response", "apiKey", "mcpServers", "environment", "env"])
WORDS = st.sampled_from(["mcp_server", "plain", "https://a:b@c/?key=d", "https://c/?q=1", "http://[\ud800"])
JSON = st.recursive(
    st.none() | WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3)
)


@given(JSON)
@example({"url": ["plain", "https://a:b@c/?key=d"]})
def test_cleaning_twice_changes_nothing_and_the_quick_look_misses_nothing(value):
    cleaned = without_credentials(value)
    assert without_credentials(cleaned) is cleaned
    assert cleaned is value or may_hold_credentials(json.dumps(value).encode())
