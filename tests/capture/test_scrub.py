import json

import pytest

from cachetop.collectors.capture.credentials import scrub


@pytest.mark.parametrize("length", [*range(16_340, 16_390, 7), 40_000])
def test_a_credential_is_found_anywhere_in_a_request_much_like_the_last(length):
    def body(key):
        return json.dumps({"system": "x" * length, key: "s3cret", "messages": "y" * 50_000}).encode()

    assert scrub(body("comment")) == body("comment")
    assert b"s3cret" not in scrub(body("api_key"))
