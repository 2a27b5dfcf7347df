import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.capture.exchanges.scrubbing import scrub


@pytest.mark.parametrize("length", [*range(16_340, 16_390, 7), 40_000])
def test_a_credential_is_found_anywhere_in_a_request_much_like_the_last(length):
    def body(key):
        return json.dumps({"system": "x" * length, key: "s3cret", "messages": "y" * 50_000}).encode()

    assert scrub(body("comment")) == body("comment")
    assert b"s3cret" not in scrub(body("api_key"))


@pytest.mark.slow
@given(st.lists(st.integers(0, 40_000) | st.sampled_from([0, 4090, 8192, 20_000]), min_size=4, max_size=4))
def test_a_credential_is_found_wherever_a_request_grew_or_shrank(lengths):
    def body(before, key, after):
        return json.dumps({"messages": "x" * before, key: "s3cret", "system": "y" * after}).encode()

    scrub(body(lengths[0], "comment", lengths[1]))
    for before, after in (lengths[2:], (lengths[0], lengths[3]), (lengths[2], lengths[1])):
        assert b"s3cret" not in scrub(body(before, "api_key", after))
