"""`watch(apply=...)` through each real library."""

import asyncio
import copy
import gzip
import http.client
import json
import urllib.request

import aiohttp
import anthropic
import boto3
import botocore.auth
import botocore.awsrequest
import botocore.credentials
import httpx2
import openai
import pytest
import requests
import urllib3

import cachetop
from cachetop.collectors.capture.applying import applier
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.plans import LARGEST_PLAN
from cachetop.collectors.capture.hook.editors.start import applier_of_file
from tests.applying.support import MARK_SYSTEM, MARKED_RULES, MODEL, REFUSAL, RULES, are_marked, ask, bodies, plan_in
from tests.capture.support import KEY, everything_stored, spooled
from tests.capture.upstream import whole

HEADERS = {"anthropic-version": "2023-06-01", "content-type": "application/json"}
QUESTION = {"role": "user", "content": "Where is my order?"}
BEDROCK = f"global.anthropic.{MODEL}"
CONVERSE = {
    "modelId": BEDROCK,
    "system": [{"text": RULES}],
    "messages": [{"role": "user", "content": [{"text": "Hello"}]}],
}


def claude(url, kind=anthropic.Anthropic, **options):
    return kind(**{"base_url": url, "api_key": KEY, "max_retries": 0} | options)


def bedrock(url):
    keys = {"aws_access_key_id": "AKIATEST", "aws_secret_access_key": KEY}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def sdk_stream(url):
    with claude(url).messages.stream(**ask()) as stream:
        stream.get_final_message()


async def sdk_async(url):
    async with claude(url, anthropic.AsyncAnthropic) as client:
        await client.messages.create(**ask())


async def sdk_async_stream(url):
    async with claude(url, anthropic.AsyncAnthropic) as client, client.messages.stream(**ask()) as stream:
        await stream.get_final_message()


async def sdk_over_aiohttp(url):
    async with claude(url, anthropic.AsyncAnthropic, http_client=anthropic.DefaultAioHttpClient()) as client:
        await client.messages.create(**ask())


async def by_aiohttp(url):
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.post(f"{url}/v1/messages", json=ask()) as response,
    ):
        await response.json()


async def by_aiohttp_with_bytes(url):
    data = json.dumps(ask()).encode()
    headers = iter([*HEADERS.items(), ("Content-Length", str(len(data)))])
    async with (
        aiohttp.ClientSession() as session,
        session.post(f"{url}/v1/messages", data=data, headers=headers) as response,
    ):
        response.raise_for_status()
        await response.read()


def by_httpx_that_raises(url):
    with httpx2.Client(event_hooks={"response": [httpx2.Response.raise_for_status]}) as client:
        client.post(f"{url}/v1/messages", json=ask())


def by_urllib3(url):
    if (
        urllib3.PoolManager().request("POST", f"{url}/v1/messages", body=json.dumps(ask()), headers=HEADERS).status
        != 200
    ):
        raise OSError("400")


def gateway(url):
    asked = {"model": f"anthropic/{MODEL}", "messages": [{"role": "system", "content": RULES}, QUESTION]}
    chunks = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    list(chunks)


def invoke(url):
    body = {name: value for name, value in ask().items() if name != "model"}
    bedrock(url).invoke_model(modelId=BEDROCK, body=json.dumps(body))["body"].read()


def vertex(url):
    client = anthropic.AnthropicVertex(base_url=f"{url}/v1", region="global", project_id="p", access_token=KEY)
    client.messages.create(**ask())


WAYS = {
    "sdk": lambda url: claude(url).messages.create(**ask()),
    "requests": lambda url: requests.post(f"{url}/v1/messages", json=ask()).raise_for_status(),
    "urllib": lambda url: urllib.request.urlopen(f"{url}/v1/messages", json.dumps(ask()).encode()).read(),
    "converse": lambda url: bedrock(url).converse(**CONVERSE),
    "converse_stream": lambda url: list(bedrock(url).converse_stream(**CONVERSE)["stream"]),
} | {
    way.__name__: way
    for way in (
        sdk_stream,
        sdk_async,
        sdk_async_stream,
        sdk_over_aiohttp,
        by_aiohttp,
        by_aiohttp_with_bytes,
        by_httpx_that_raises,
        by_urllib3,
        gateway,
        invoke,
        vertex,
    )
}


@pytest.fixture(params=WAYS)
def send(request, server):
    def once():
        if asyncio.iscoroutine(result := WAYS[request.param](server.url)):
            asyncio.run(result)

    return once


@pytest.fixture
def plan(tmp_path):
    return plan_in(tmp_path, MARK_SYSTEM)


def labelled():
    return [line["labels"].get("applied") for line in spooled()]


def test_each_way_is_edited_once_recorded_as_sent_and_weighed(server, plan, send, capsys):
    cachetop.watch(apply=plan)
    send()
    send()
    assert [(bill["write"] > 0, bill["read"] > 0) for bill in server.bills] == [(True, False), (False, True)]
    assert [line["request"] for line in spooled()] == bodies(server)
    assert labelled() == ["true", "true"]
    assert applier_of_file(plan).counts() == {Outcome.EDITED: 2}
    assert applier_of_file(plan)._ledger.page.totals.billed_calls == 2
    assert KEY not in everything_stored()
    assert capsys.readouterr().err == ""


def test_after_a_400_that_the_original_does_not_get_applying_stops(server, plan, send, capsys):
    cachetop.watch(apply=str(plan))
    server.script = [REFUSAL]
    send()
    send()
    assert are_marked(server) == [True, False, False]
    assert len({seen.headers.get("content-type") for seen in server.seen}) == 1
    assert labelled() == ["true", None, None]
    assert applier_of_file(plan).counts() == {Outcome.REFUSED: 1, Outcome.STOPPED: 1}
    assert capsys.readouterr().err == (
        "cachetop: stopped applying the plan: an edited request got HTTP 400, and the original did not. "
        "Requests now pass unchanged\n"
    )


def test_a_400_that_the_original_gets_too_is_the_programs_own(server, plan, send, capsys):
    cachetop.watch(apply=plan)
    server.script = [REFUSAL, REFUSAL]
    with pytest.raises(Exception, match="400"):
        send()
    send()
    assert are_marked(server) == [True, False, True]
    assert capsys.readouterr().err == ""


def test_the_program_sees_the_originals_answer(server, plan):
    server.script = [REFUSAL, whole({"type": "error", "error": {"message": "the original's"}}, 400)]
    with pytest.raises(anthropic.BadRequestError, match="the original's"):
        cachetop.watch(claude(server.url), apply=plan).messages.create(**ask())


def test_a_retry_piles_nothing_up_and_the_programs_objects_stay_as_they_were(server, plan):
    cachetop.watch(apply=plan)
    server.script = [whole({}, 500)]
    asked = copy.deepcopy(CONVERSE)
    bedrock(server.url).converse(**asked)
    assert asked == CONVERSE
    assert [seen.body.count(b"cachePoint") for seen in server.seen] == [1, 1]

    data = json.dumps(ask()).encode()
    by_httpx = httpx2.Request("POST", f"{server.url}/v1/messages", content=data)
    by_urllib = urllib.request.Request(f"{server.url}/v1/messages", data)
    by_requests = requests.Request("POST", f"{server.url}/v1/messages", data=data).prepare()
    for _ in range(2):
        httpx2.Client().send(by_httpx)
        urllib.request.urlopen(by_urllib).read()
        requests.Session().send(by_requests)
    assert bodies(server)[2:] == [ask(system=MARKED_RULES)] * 6
    assert (by_httpx.content, by_urllib.data, by_requests.body) == (data,) * 3
    lengths = (
        by_httpx.headers["content-length"],
        by_urllib.get_header("Content-length"),
        by_requests.headers["content-length"],
    )
    assert lengths == (str(len(data)),) * 3


def test_botocore_signs_the_edited_body(server, plan):
    cachetop.watch(bedrock_client := bedrock(server.url), apply=plan)
    bedrock_client.converse(**CONVERSE)
    [seen] = server.seen
    names = seen.headers["authorization"].split("SignedHeaders=")[1].partition(",")[0].split(";")
    headers = {name: seen.headers[name] for name in names}
    request = botocore.awsrequest.AWSRequest("POST", server.url + seen.path, headers, seen.body)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    signer = botocore.auth.SigV4Auth(botocore.credentials.Credentials("AKIATEST", KEY), "bedrock", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert b"cachePoint" in seen.body
    assert seen.headers["authorization"].endswith(f"Signature={signature}")


def signed_by_the_sdk(url):
    keys = {"aws_access_key": "AKIATEST", "aws_secret_key": KEY, "aws_region": "us-east-1"}
    anthropic.AnthropicBedrock(base_url=url, **keys).messages.create(**ask(model=BEDROCK))


def by_http_client(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/v1/messages", json.dumps(ask()), HEADERS)
    connection.getresponse().read()


def uploaded(url):
    data = json.dumps(ask()).encode()
    httpx2.post(f"{url}/v1/messages", content=iter([data]), headers=HEADERS | {"content-length": str(len(data))})


def compressed(url):
    data = gzip.compress(json.dumps(ask()).encode())
    httpx2.post(f"{url}/v1/messages", content=data, headers=HEADERS | {"content-encoding": "gzip"})


@pytest.mark.parametrize(
    ("way", "outcome"),
    [
        (signed_by_the_sdk, Outcome.SIGNED),
        (
            lambda url: claude(url, api_key=None, auth_token="sk-ant-oat01-test").messages.create(**ask()),
            Outcome.SUBSCRIPTION,
        ),
        (by_http_client, Outcome.OTHER_LIBRARY),
        (uploaded, Outcome.STREAMED),
        (compressed, Outcome.COMPRESSED),
        (
            lambda url: claude(url).messages.batches.create(requests=[{"custom_id": "a", "params": ask()}]),
            Outcome.BATCH,
        ),
    ],
)
def test_what_cannot_be_edited_safely_passes_unchanged_and_is_counted(server, plan, way, outcome):
    cachetop.watch(apply=plan)
    server.script = [whole({"id": "msgbatch_1"})]
    way(server.url)
    assert are_marked(server) == [False]
    assert "true" not in labelled()
    assert applier_of_file(plan).counts() == {outcome: 1}


def test_only_the_watched_clients_calls_are_edited(server, plan):
    planned = cachetop.watch(claude(server.url), apply=plan)
    cachetop.watch(planned, release="v2")
    for client in (planned, cachetop.watch(claude(server.url)), claude(server.url), planned.with_options(timeout=9)):
        client.messages.create(**ask())
    assert are_marked(server) == [True, False, False, True]
    assert labelled() == ["true", None, "true"]


def test_a_tag_can_name_the_service(server, tmp_path):
    client = cachetop.watch(claude(server.url), service="blog", apply=plan_in(tmp_path, MARK_SYSTEM, service="shop"))
    client.messages.create(**ask())
    with cachetop.tag(service="shop"):
        client.messages.create(**ask())
    assert are_marked(server) == [False, True]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "no such file"),
        ("{", "it is not JSON"),
        ("{}", "it is not a plan"),
        (" " * (LARGEST_PLAN + 1), "too large"),
    ],
    ids=range(4),
)
def test_a_bad_plan_is_one_warning_and_recording_goes_on(server, tmp_path, capsys, content, words):
    if content:
        (tmp_path / "plan").write_text(content)
    for _ in range(2):
        cachetop.watch(claude(server.url), apply=tmp_path / "plan").messages.create(**ask())
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith(f"cachetop: cannot apply the plan: {tmp_path / 'plan'}: ")
    assert words in warning
    assert (are_marked(server), labelled()) == ([False] * 2, [None] * 2)


def test_a_plan_of_the_largest_size_is_read(plan):
    plan.write_text(plan.read_text().ljust(LARGEST_PLAN))
    assert applier_of_file(plan).plans[0].changes == (MARK_SYSTEM,)


@pytest.mark.parametrize("broken", ["edited", "costs", "bill_in"])
def test_the_program_goes_on_whatever_fails(server, plan, monkeypatch, capsys, broken):
    monkeypatch.setattr(applier, broken, None)
    client = cachetop.watch(claude(server.url), apply=plan)
    assert [client.messages.create(**ask()).content[0].text for _ in range(2)] == ["Done."] * 2
    assert len(spooled()) == 2
    assert capsys.readouterr().err == "cachetop: cannot apply the plan: TypeError\n"
