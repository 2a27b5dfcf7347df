"""Which calls a plan edits."""

import json

import pytest

from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.outcomes import Outcome
from tests.applying.support import MARK_NEWEST, MARK_SYSTEM, MODEL, URL, ask, edit_of, service_plan


@pytest.mark.parametrize(
    ("planned", "called", "chosen"),
    [
        (["shop"], "shop", 0),
        (["shop"], None, 0),
        ([None], "shop", 0),
        (["shop"], "blog", None),
        (["shop", "blog"], "blog", 1),
        (["shop", "blog"], None, None),
        (["shop", None], None, 1),
        (["shop", None], "blog", None),
    ],
)
def test_a_call_gets_the_steps_of_its_service(planned, called, chosen):
    changes = (MARK_SYSTEM, MARK_NEWEST)
    applier = Applier([service_plan(changes[at], service=name) for at, name in enumerate(planned)])
    edit = applier.edit("generation", URL, {}, json.dumps(ask()).encode(), called)
    assert edit.body == (None if chosen is None else edit_of(ask(), changes[chosen]).body)
    assert edit.outcome == (Outcome.OTHER_SERVICE if chosen is None else Outcome.EDITED)


@pytest.mark.parametrize(
    ("planned", "called", "outcome"),
    [
        (MODEL, "claude-opus-5", Outcome.EDITED),
        ("kimi-k3", "kimi-k3", Outcome.EDITED),
        (MODEL, "kimi-k3", Outcome.OTHER_MODEL),
        ("gpt-5.6", MODEL, Outcome.OTHER_MODEL),
    ],
)
def test_a_call_needs_a_model_of_the_plans(planned, called, outcome):
    assert edit_of(ask(model=called), MARK_SYSTEM, models=[planned]).outcome == outcome


@pytest.mark.parametrize(
    ("headers", "outcome"),
    [
        ({"authorization": "Bearer hmac-signature="}, Outcome.EDITED),
        ({"x-api-key": "sk-ant-api03-test", "content-encoding": "identity"}, Outcome.EDITED),
        ({"authorization": "AWS4-HMAC-SHA256 Credential=a, Signature=b"}, Outcome.SIGNED),
        ({"authorization": 'Signature keyId="a"'}, Outcome.SIGNED),
        ({"signature-input": "sig=()"}, Outcome.SIGNED),
        ({"content-digest": "sha-256=:a:"}, Outcome.SIGNED),
        ({"x-amz-content-sha256": "a"}, Outcome.SIGNED),
        ({"authorization": "Bearer sk-ant-oat01-test"}, Outcome.SUBSCRIPTION),
        ({"anthropic-beta": "other,oauth-2025-04-20"}, Outcome.SUBSCRIPTION),
        ({"chatgpt-account-id": "a"}, Outcome.SUBSCRIPTION),
        ({"content-encoding": "zstd"}, Outcome.COMPRESSED),
    ],
)
def test_what_the_headers_forbid_passes_unchanged_and_unlabelled(headers, outcome):
    edit = edit_of(ask(), MARK_SYSTEM, headers=headers)
    assert edit.outcome == outcome
    assert (edit.body is not None) == bool(edit.labels) == (outcome == Outcome.EDITED)


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        (f"{URL}?X-Amz-Signature=a", Outcome.SIGNED),
        ("https://chatgpt.com/backend-api/codex/responses", Outcome.SUBSCRIPTION),
        ("http://127.0.0.1:9/v1beta/models/gemini-3-pro:generateContent", Outcome.OTHER_API),
    ],
)
def test_what_the_url_forbids(url, outcome):
    assert edit_of(ask(), MARK_SYSTEM, url=url).outcome == outcome


def test_a_batch_and_a_streamed_upload():
    assert edit_of({"requests": [{"params": ask()}]}, MARK_SYSTEM, kind="batch").outcome == Outcome.BATCH
    assert edit_of(None, MARK_SYSTEM).outcome == Outcome.STREAMED
