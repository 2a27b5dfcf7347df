import copy
import json

import openai
import pytest

import cachetop
from tests.capture.support import CHAT, KEY, QUESTION, dead_url, everything_stored, spooled
from tests.capture.upstream import CHAT_USAGE, REPLY, RESPONSES_USAGE, whole


@pytest.fixture
def client(options):
    with cachetop.watch(openai.OpenAI(**options), service="bot") as watched:
        yield watched


def test_chat_and_responses_streamed_and_not(client, upstream):
    assert client.chat.completions.create(**CHAT).choices[0].message.content == REPLY
    assert len(list(client.chat.completions.create(**CHAT, stream=True))) == 2
    assert client.responses.create(model="gpt-4o", input=QUESTION).output_text == REPLY
    assert len(list(client.responses.create(model="gpt-4o", input=QUESTION, stream=True))) == 3

    chat, chat_stream, response, response_stream = records = spooled()
    assert [record["request"] for record in records] == [json.loads(seen.body) for seen in upstream.seen]
    assert (chat["response"]["usage"], response["response"]["usage"]) == (CHAT_USAGE, RESPONSES_USAGE)
    assert json.dumps(CHAT_USAGE) in chat_stream["response"]
    assert json.dumps(RESPONSES_USAGE) in response_stream["response"]
    assert all(record["call_site"].startswith(__file__) and "error" not in record for record in records)
    assert KEY not in everything_stored()


def test_the_request_is_the_one_an_unwatched_client_sends(client, options, upstream):
    openai.OpenAI(**options).chat.completions.create(**CHAT)
    client.chat.completions.create(**CHAT)
    assert upstream.seen[0] == upstream.seen[1]
    assert len(spooled()) == 1


async def test_async(options):
    async with cachetop.watch(openai.AsyncOpenAI(**options)) as client:
        await client.chat.completions.create(**CHAT)
        chunks = [chunk async for chunk in await client.chat.completions.create(**CHAT, stream=True)]
    assert len(chunks) == 2
    plain, stream = spooled()
    assert plain["response"]["usage"] == CHAT_USAGE
    assert json.dumps(CHAT_USAGE) in stream["response"]
    assert stream["call_site"].startswith(__file__)


def test_copies_are_watched_and_watching_again_records_once(client):
    cachetop.watch(client).with_options(timeout=30).copy().chat.completions.create(**CHAT)
    assert [record["service"] for record in spooled()] == ["bot"]


def test_a_shallow_copy_sends_with_its_own_settings(client, upstream):
    twin = copy.copy(client)
    twin.base_url = f"{upstream.url}/twin"
    twin.with_options(timeout=30).chat.completions.create(**CHAT)
    assert [record["url"] for record in spooled()] == [f"{upstream.url}/twin/chat/completions"]


def test_errors_raise_as_usual_and_never_store_the_key_they_quote(client, upstream):
    upstream.script.append(whole({"error": {"message": f"Bad key {KEY}", "type": "invalid_request_error"}}, 401))
    with pytest.raises(openai.AuthenticationError):
        client.chat.completions.create(**CHAT)
    with dead_url() as url, pytest.raises(openai.APIConnectionError):
        client.with_options(base_url=url).chat.completions.create(**CHAT)
    assert [record["error"] for record in spooled()] == ["HTTP 401 invalid_request_error", "ConnectError"]
    assert KEY not in everything_stored()


def test_azure(upstream):
    client = cachetop.watch(openai.AzureOpenAI(azure_endpoint=upstream.url, api_key=KEY, api_version="1"))
    client.chat.completions.create(**CHAT)
    assert spooled()[0]["url"] == f"{upstream.url}/openai/deployments/gpt-4o/chat/completions"
