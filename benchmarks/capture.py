"""What recording adds to a call with a 200 KB body on loopback: `python -m benchmarks.capture`.

Recorded and unrecorded calls alternate, and each figure is from the median of the differences within pairs. The hook
patches a whole process, so the unrecorded calls are made in a second one that never imports it.
Each call through an SDK ends in a new turn of about 1 KB, or has a body that is all new.
"""

import asyncio
import http.client
import json
import multiprocessing
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection

import aiohttp
import anthropic
import boto3
import httpx2
import openai
import requests
from aiohttp import web

import cachetop
from benchmarks.timing import CACHETOP
from cachetop.collectors.capture.spool import run_plan
from cachetop.settings import spool_path

BODY_BYTES = 200_000
PAIRS = 200
STREAMS = 100
USAGE = {"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 50_000}
REPLY = {"id": "msg_1", "type": "message", "model": "claude-sonnet-4-6", "content": [], "usage": USAGE}
EVENT = f"event: message_start\ndata: {json.dumps({'type': 'message_start', 'message': REPLY})}\n\n".encode()


_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("etaoinshrdlu", k=_chance.randint(2, 9))) for _ in range(2000)]


def prose(size: int) -> str:
    return " ".join(_chance.choices(_WORDS, k=size // 5))[:size]


def request_body() -> dict:
    """A long system prompt and a hundred turns."""
    turns = [{"role": ("user", "assistant")[n % 2], "content": prose(BODY_BYTES // 200)} for n in range(101)]
    return {"model": REPLY["model"], "max_tokens": 16, "system": prose(BODY_BYTES // 2), "messages": turns}


def serve(listener: socket.socket) -> None:
    all_open = asyncio.Barrier(STREAMS)

    async def answer(request: web.Request) -> web.StreamResponse:
        await request.read()
        if request.path.endswith("/converse"):
            return web.json_response({"usage": {"inputTokens": 10, "outputTokens": 2}, "stopReason": "end_turn"})
        if "stream" not in request.query:
            return web.json_response(REPLY)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(EVENT)
        if request.query["stream"] == "together":
            await all_open.wait()
        await response.write(b'event: message_stop\ndata: {"type": "message_stop"}\n\n')
        return response

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    web.run_app(app, sock=listener, print=None)


@contextmanager
def upstream() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener,))
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()


@contextmanager
def proxy(url: str) -> Iterator[str]:
    command = [CACHETOP, "proxy", "--port", "0", "--upstream", url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[2].rstrip(",")
        finally:
            process.terminate()


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def compare(name: str, plain: Callable[[], float], recorded: Callable[[], float], target: float | None) -> None:
    """Each function returns the milliseconds that it measured. The target is a ratio."""
    samples = [(plain(), recorded()) if n % 2 else (recorded(), plain())[::-1] for n in range(PAIRS)]
    base = statistics.median(before for before, _ in samples)
    added = statistics.median(after - before for before, after in samples)
    ratio = 1 + added / base
    verdict = f", target {target}x: {'met' if ratio <= target else 'MISSED'}" if target else ""
    print(f"{name:36}{added:+7.3f} ms on {base:6.3f} ms, {ratio:.2f}x{verdict}", flush=True)


def as_under_run(*, out: bool) -> dict[str, str]:
    """What `cachetop run` tells a hook."""
    log, folder = spool_path().with_name("run.jsonl"), None if out else tempfile.mkdtemp(dir=spool_path().parent)
    log.touch()
    plan = run_plan.RunPlan(cachetop.__file__, str(spool_path()), str(log), out, True, 4096, {}, folder)
    return {run_plan.VARIABLE: plan.dump()}


def back_with_memory() -> None:
    """Some virtual machines hand idle memory back, and fetching it again then triples the cost of any write."""
    with tempfile.TemporaryFile() as file:
        for _ in range(3 * PAIRS):
            file.write(bytes(BODY_BYTES))


def bare_append(name: str) -> None:
    """The floor under the hook's cost."""
    line = bytes(BODY_BYTES)
    with tempfile.TemporaryFile(buffering=0) as file:
        cost = statistics.median(timed(partial(file.write, line)) for _ in range(PAIRS))
    print(f"{name:36}{cost:+7.3f} ms")


def calls_to(url: str) -> dict[str, Callable[[], Callable[[], object]]]:
    """Each function prepares one call, which is then timed."""
    claude, gpt = anthropic.Anthropic(base_url=url, api_key="none"), openai.OpenAI(base_url=url, api_key="none")
    bedrock = boto3.client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, aws_access_key_id="none", aws_secret_access_key="none"
    )
    by_httpx, by_requests, body = httpx2.Client(), requests.Session(), request_body()

    def next_turn() -> dict:
        body["messages"][-1]["content"] = prose(_chance.randint(500, 1500))
        return body

    def stream() -> Callable[[], object]:
        asked = next_turn() | {"stream": True, "extra_query": {"stream": "alone"}}
        return lambda: list(claude.messages.create(**asked))

    def chat() -> Callable[[], object]:
        messages = [{"role": "system", "content": body["system"]}, *next_turn()["messages"]]
        return partial(gpt.chat.completions.create, model="gpt-4o", messages=messages)

    def converse() -> Callable[[], object]:
        messages = [turn | {"content": [{"text": turn["content"]}]} for turn in next_turn()["messages"]]
        return partial(bedrock.converse, modelId="claude", system=[{"text": body["system"]}], messages=messages)

    return {
        "Anthropic": lambda: partial(claude.messages.create, **next_turn()),
        "Anthropic stream": stream,
        "OpenAI": chat,
        "boto3": converse,
        "all new": lambda: partial(claude.messages.create, **request_body()),
        "unrelated, httpx2": lambda: partial(by_httpx.post, f"{url}/orders", json={"id": 1}),
        "unrelated, requests": lambda: partial(by_requests.post, f"{url}/orders", json={"id": 1}),
    }


def make_calls(url: str, orders: Connection, variables: dict[str, str] | None) -> None:
    """Makes each call that is named, and answers with its time. With `variables`, the process is watched."""
    if variables is not None:
        os.environ.update(variables)
        cachetop.watch()
    calls = calls_to(url)
    while True:
        orders.send(timed(calls[orders.recv()]()))


@contextmanager
def caller(url: str, variables: dict[str, str] | None) -> Iterator[Callable[[str], float]]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=make_calls, args=(url, theirs, variables))
    process.start()
    try:
        yield lambda name: ours.send(name) or ours.recv()
    finally:
        process.kill()


def hook_calls(url: str) -> None:
    recorded = dict.fromkeys(("Anthropic", "Anthropic stream", "OpenAI", "boto3", "all new"), 1.2)
    unrelated = dict.fromkeys(("unrelated, httpx2", "unrelated, requests"), 1.05)
    settings = {
        "hook": ({}, recorded | unrelated),
        "under run": (as_under_run(out=False), {"Anthropic": 1.2}),
        "under run --out": (as_under_run(out=True), {"Anthropic": 1.2}),
        "keeping no text": ({"CACHETOP_KEEP_TEXT": "0"}, {"Anthropic": 1.2, "all new": 2}),
    }
    for setting, (variables, targets) in settings.items():
        with caller(url, None) as plain, caller(url, variables) as watched:
            for name, target in targets.items():
                back_with_memory()
                compare(f"{setting}, {name}", partial(plain, name), partial(watched, name), target)


def hook_start_up(url: str) -> None:
    """Timed inside the program, since the SDK's own import varies by more than this."""
    program = f"""
import time, anthropic
client = anthropic.Anthropic(base_url={url!r}, api_key="none")
start = time.perf_counter()
{{}}
print((time.perf_counter() - start) * 1000)
"""

    def measure(line: str) -> float:
        return float(subprocess.check_output([sys.executable, "-c", program.format(line)]))

    added = statistics.median(measure("import cachetop; cachetop.watch(client)") for _ in range(3))
    print(f"{'hook, start-up':36}{added:+7.1f} ms, target 30 ms: {'met' if added <= 30 else 'MISSED'}")


def first_byte(connection: http.client.HTTPConnection, body: bytes) -> float:
    start = time.perf_counter()
    connection.request("POST", "/v1/messages?stream=alone", body)
    response = connection.getresponse()
    response.read(1)
    elapsed = time.perf_counter() - start
    response.read()
    return elapsed * 1000


async def concurrent_streams(url: str, body: bytes) -> None:
    async def stream() -> None:
        async with session.post(f"{url}/v1/messages?stream=together", data=body) as response:
            await response.read()

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(stream() for _ in range(STREAMS)))


def records() -> int:
    return sum(path.read_bytes().count(b"\n") for path in spool_path().glob("*.jsonl"))


def proxy_calls(url: str, body: bytes) -> None:
    with proxy(url) as proxied:
        direct, through = (http.client.HTTPConnection(base.removeprefix("http://")) for base in (url, proxied))
        compare("proxy, first byte", partial(first_byte, direct, body), partial(first_byte, through, body), None)
    before = records()
    with proxy(url) as proxied:
        asyncio.run(concurrent_streams(proxied, body))
    print(f"{'proxy, concurrent streams':36}{records() - before:7} of {STREAMS} recorded")


def main() -> None:
    body = request_body()
    with tempfile.TemporaryDirectory() as home, upstream() as url:
        os.environ.update(CACHETOP_HOME=home, CACHETOP_KEEP_TEXT="1", CACHETOP_SPOOL_MEGABYTES="4096")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
        hook_calls(url)
        back_with_memory()
        bare_append("bare append")
        hook_start_up(url)
        proxy_calls(url, json.dumps(body).encode())


if __name__ == "__main__":
    main()
