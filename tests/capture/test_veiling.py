import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.capture import veiling
from cachetop.collectors.capture.credentials import scrub
from cachetop.collectors.capture.veiling import veiled_request
from cachetop.domain.veil import veil

OPENING = "An opening that many messages share. " * 8
KEYS = st.sampled_from(["messages", "input", "model", "metadata", "anthropic_beta", "type", "größe", 'a"b'])
LEAVES = st.sampled_from([None, True, 1, 16, 160, 1.5, "", "user", "é€😀", "]},", OPENING, OPENING + "more"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
SPELLINGS = st.sampled_from([{}, {"indent": 2}, {"ensure_ascii": False, "separators": (",", ":")}])


@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES), SPELLINGS), max_size=4), st.sampled_from([0, 300, 8192]))
def test_whatever_came_before_a_request_is_veiled_as_a_whole_one_is(requests, stretch):
    for body, spelling in requests:
        with patch.object(veiling, "_STRETCH", stretch):
            [line] = veiled_request(json.dumps(body, **spelling).encode()).splitlines()
        assert json.dumps(json.loads(line)) == json.dumps(veil(body))


@given(st.lists(st.sampled_from(["{", "}", "[", "]", ",", ":", '"a"', '"a":', "1", " ", "\n"]), max_size=10))
def test_only_valid_json_is_accepted(tokens):
    request = ('{"a":' + "".join(tokens) + "}").encode()
    try:
        body = json.loads(request)
    except ValueError:
        with pytest.raises(ValueError):
            veiled_request(request)
    else:
        assert json.loads(veiled_request(request)) == veil(body)


def test_only_the_new_turn_is_hashed(monkeypatch):
    turns = [{"role": "user", "content": f"{OPENING}{number}"} for number in range(4)]
    veiled_request(json.dumps({"messages": turns[:3], "system": OPENING}).encode())
    hashed = []
    monkeypatch.setattr(veiling, "veil", lambda value: hashed.append(value) or veil(value))
    veiled_request(json.dumps({"messages": turns, "system": OPENING}).encode())
    assert hashed == [{"messages": turns[3:]}]


def test_not_even_a_hash_of_a_credential_is_kept():
    def request(secret):
        server = {"type": "url", "url": f"https://mcp.test/?key={secret}", "authorization_token": secret}
        return json.dumps({"api_key": secret, "mcp_servers": [server], "extra_headers": [secret]}).encode()

    assert veiled_request(request("one")) == veiled_request(request("another"))
    assert json.loads(veiled_request(request("one"))) == veil(json.loads(scrub(request("one"))))


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(veiling, "_MOST_HELD", 20_000)
    for number in range(100):
        body = {"system": f"{number} {'x' * 2000}"}
        assert json.loads(veiled_request(json.dumps(body).encode())) == veil(body)
    assert veiling._veiled.cache_info().currsize <= 5
