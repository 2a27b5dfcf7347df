import json
import os

import anthropic
import pytest

import cachetop
from cachetop.collectors.capture.spool.folder import batches_folder
from cachetop.collectors.keeping.held_text import forget_batched_text
from cachetop.settings import spool_path
from tests.capture.support import ASK, QUESTION, everything_stored, spooled
from tests.capture.upstream import Answer, message, whole

RESULTS = [
    {"custom_id": "b", "result": {"type": "succeeded", "message": message("msg_b")}},
    {"custom_id": "c", "result": {"type": "expired"}},
    {"custom_id": "a", "result": {"type": "succeeded", "message": message("msg_a")}},
]


def submit(client, upstream):
    upstream.script.append(whole({"id": "msgbatch_1", "type": "message_batch"}))
    client.messages.batches.create(requests=[{"custom_id": id, "params": ASK | {"system": id}} for id in "abc"])


@pytest.fixture
def fetch(options, upstream):
    def results():
        url = f"{upstream.url}/v1/messages/batches/msgbatch_1/results"
        lines = [json.dumps(result).encode() + b"\n" for result in RESULTS]
        upstream.script += [whole({"id": "msgbatch_1", "results_url": url}), Answer(lines)]
        return cachetop.watch(anthropic.Anthropic(**options)).messages.batches.results("msgbatch_1")

    return results


def test_results_are_joined_to_their_requests_once(client, upstream, fetch):
    with cachetop.tag(tenant="acme"):
        submit(client.with_options(default_headers={"anthropic-beta": "one,two"}), upstream)
    assert spooled() == []
    abandoned = fetch()
    next(abandoned)
    abandoned.close()
    assert len(list(fetch())) == len(list(fetch())) == 3

    records = spooled()
    assert [record["request"]["system"] for record in records] == ["b", "c", "a"]
    assert [record["response"] for record in records] == [message("msg_b"), None, message("msg_a")]
    assert records[1]["error"] == "batch request expired"
    for record in records:
        assert (record["batch"], record["service"], record["tenant"]) == (True, "bot", "acme")
        assert record["url"] == f"{upstream.url}/v1/messages"
        assert record["betas"] == ["one", "two"]
        assert "ttft_ms" not in record
    assert QUESTION not in next(batches_folder(spool_path()).iterdir()).read_text()


def test_a_batch_sent_unrecorded_gives_usage_and_no_time(fetch):
    list(fetch())
    assert [record.keys() & {"request", "ts", "batch"} for record in spooled()] == [{"batch"}] * 3


def test_waiting_requests_obey_the_privacy_setting(options, upstream, fetch, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    submit(cachetop.watch(anthropic.Anthropic(**options)), upstream)
    assert "confidential" not in everything_stored()
    list(fetch())
    assert len({record["request"]["system"] for record in spooled()}) == 3
    assert "confidential" not in everything_stored()


def test_requests_whose_results_are_never_fetched_expire(client, upstream):
    submit(client, upstream)
    [waiting] = batches_folder(spool_path()).iterdir()
    forget_batched_text(spool_path(), 0)
    assert waiting.stat().st_mode & 0o777 == 0o600
    os.utime(waiting, (0, 0))
    forget_batched_text(spool_path(), 0)
    assert not waiting.exists()
