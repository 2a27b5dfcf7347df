import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.capture.exchanges import hashing
from cachetop.collectors.capture.exchanges.hashing import hashed_request
from cachetop.collectors.capture.exchanges.scrubbing import scrub
from cachetop.domain.prompts.hashed_text import SKETCH_SIZE, hash_text, read_hashed, sketch

OPENING = "An opening that many messages share. " * 8
KEYS = st.sampled_from(["messages", "input", "model", "metadata", "anthropic_beta", "type", "größe", 'a"b'])
LEAVES = st.sampled_from([None, True, 1, 16, 160, 1.5, "", "user", "é€😀", "]},", OPENING, OPENING + "more"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
SPELLINGS = st.sampled_from([{}, {"indent": 2}, {"ensure_ascii": False, "separators": (",", ":")}])


@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES), SPELLINGS), max_size=4), st.sampled_from([0, 300, 8192]))
def test_whatever_came_before_a_request_is_hashed_as_a_whole_one_is(requests, stretch):
    for body, spelling in requests:
        with patch.object(hashing, "_STRETCH", stretch):
            [line] = hashed_request(json.dumps(body, **spelling).encode()).splitlines()
        assert json.dumps(json.loads(line)) == json.dumps(hash_text(body))


@given(st.lists(st.sampled_from(["{", "}", "[", "]", ",", ":", '"a"', '"a":', "1", " ", "\n"]), max_size=10))
def test_only_valid_json_is_accepted(tokens):
    request = ('{"a":' + "".join(tokens) + "}").encode()
    try:
        body = json.loads(request)
    except ValueError:
        with pytest.raises(ValueError):
            hashed_request(request)
    else:
        assert json.loads(hashed_request(request)) == hash_text(body)


def test_only_the_end_of_a_chat_is_hashed_again(monkeypatch):
    turns = [{"role": "user", "content": f"{OPENING}{number}"} for number in range(200)]
    hashed_request(json.dumps({"messages": turns[:-1], "system": OPENING}).encode())
    hashed = []
    monkeypatch.setattr(hashing, "hash_text", lambda value: hashed.append(value) or hash_text(value))
    hashed_request(json.dumps({"messages": turns, "system": OPENING}).encode())
    [again] = hashed
    assert again["messages"][-1] == turns[-1]
    assert len(json.dumps(again)) < 10_000


def test_not_even_a_hash_of_a_credential_is_kept():
    def request(secret):
        server = {"type": "url", "url": f"https://mcp.test/?key={secret}", "authorization_token": secret}
        return json.dumps({"api_key": secret, "mcp_servers": [server], "extra_headers": [secret]}).encode()

    assert hashed_request(request("one")) == hashed_request(request("another"))
    assert json.loads(hashed_request(request("one"))) == hash_text(json.loads(scrub(request("one"))))


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(hashing, "_MOST_HELD", 20_000)
    for number in range(100):
        body = {"system": f"{number} {'x' * 2000}"}
        assert json.loads(hashed_request(json.dumps(body).encode())) == hash_text(body)
    assert len(hashing._stretches._known) <= 10


def test_text_that_an_earlier_release_hashed_is_still_read():
    assert read_hashed("cachetop-hash:0123456789abcdef:1200:0000000a000000ff") == (1200, {10, 255})


@pytest.mark.parametrize("letters", ["etaoinshrdlucmfw", "0123456789", "абвгдеёжзиклмноп"])
def test_text_with_no_sentences_has_a_sketch_that_survives_an_edit_and_new_spacing(letters):
    chance = random.Random(0)
    text, other = (" ".join("".join(chance.choices(letters, k=6)) for _ in range(600)) for _ in range(2))
    assert len(sketch(text)) == SKETCH_SIZE
    assert sketch(text.replace(" ", "\n  ")) == sketch(text)
    assert len(set(sketch(f"14:32:07 {text}")) & set(sketch(text))) >= SKETCH_SIZE - 2
    assert not set(sketch(other)) & set(sketch(text))
