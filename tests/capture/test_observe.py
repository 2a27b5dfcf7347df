import json

import anthropic
import httpx2
import openai
import pytest

from cachetop.collectors.capture.hook.start import observe
from cachetop.errors import CachetopError
from cachetop.settings import home
from tests.capture.support import ASK, CHAT, spooled
from tests.capture.upstream import message, whole


def test_calls_are_seen_with_text_and_nothing_is_stored(options, upstream, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    client = anthropic.Anthropic(**options)
    upstream.script.append(whole({}, 500))
    with observe(client) as lines:
        with pytest.raises(anthropic.InternalServerError):
            client.messages.create(**ASK)
        unread = client.with_options(timeout=30).messages.create(**ASK, stream=True)
    client.messages.create(**ASK)
    list(unread)
    assert [json.loads(line)["request"]["messages"] for line in lines] == [ASK["messages"]] * 2
    assert vars(client).keys() == vars(anthropic.Anthropic(**options)).keys() | {"messages"}
    assert not home().exists()


def test_a_watched_client_goes_on_recording_and_blocks_nest(client):
    with observe(client) as outer:
        client.messages.create(**ASK)
        with observe(client) as inner:
            client.messages.create(**ASK)
    client.messages.create(**ASK)
    assert (len(inner), len(outer), len(spooled())) == (1, 2, 3)


@pytest.mark.parametrize("sdk", [anthropic.Anthropic, openai.OpenAI])
def test_a_mock_transport(options, sdk):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=message()))
    client = sdk(**options, http_client=httpx2.Client(transport=transport))
    with observe(client) as lines:
        client.chat.completions.create(**CHAT) if sdk is openai.OpenAI else client.messages.create(**ASK)
    assert [json.loads(line)["response"] for line in lines] == [message()]


def test_only_a_client_can_be_observed():
    with pytest.raises(CachetopError, match="str is not a client or a model"), observe("client"):
        pass
