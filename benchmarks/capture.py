"""What recording adds to a call with a 200 KB body on loopback: `python -m benchmarks.capture`.

Recorded and unrecorded calls alternate, and each figure is the median of the differences within pairs.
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
from unittest.mock import patch

import aiohttp
import anthropic
import openai
from aiohttp import web

import cachetop
from cachetop.collectors.capture import run_plan
from cachetop.settings import spool_path

BODY_BYTES = 200_000
PAIRS = 400
STREAMS = 100
AS_FOUND = "hook, memory as found"
CACHETOP = [sys.executable, "-c", "from cachetop.app.cli import main; main()"]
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
    command = [*CACHETOP, "proxy", "--port", "0", "--upstream", url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[2].rstrip(",")
        finally:
            process.terminate()


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def compare(name: str, plain: Callable[[], float], recorded: Callable[[], float], pairs: int, target: float) -> None:
    """Each function returns the milliseconds that it measured."""
    samples = [(plain(), recorded()) if n % 2 else (recorded(), plain())[::-1] for n in range(pairs)]
    base = statistics.median(before for before, _ in samples)
    added = statistics.median(after - before for before, after in samples)
    print(
        f"{name:34}{added:+8.2f} ms on {base:7.2f} ms ({1 + added / base:.2f}x), "
        f"target {target} ms: {'met' if added <= target else 'MISSED'}"
    )


def as_under_run(*, out: bool) -> dict[str, str]:
    """What `cachetop run` tells a hook."""
    log, folder = spool_path().with_name("run.jsonl"), None if out else tempfile.mkdtemp(dir=spool_path().parent)
    log.touch()
    plan = run_plan.RunPlan(cachetop.__file__, str(spool_path()), str(log), out, True, 1024, {}, folder)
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
    print(f"{name:34}{cost:+8.2f} ms")


def plain_and_watched(sdk: type, url: str, variables: dict[str, str]) -> tuple[object, object]:
    with patch.dict(os.environ, variables):
        return sdk(base_url=url, api_key="none"), cachetop.watch(sdk(base_url=url, api_key="none"))


def hook_calls(url: str, body: dict) -> None:
    chat = {"model": "gpt-4o", "messages": [{"role": "system", "content": body["system"]}, *body["messages"]]}
    streamed = body | {"stream": True, "extra_query": {"stream": "alone"}}

    def create(client: anthropic.Anthropic) -> object:
        return client.messages.create(**body)

    def next_turn(call: Callable[[], object]) -> float:
        body["messages"][-1]["content"] = prose(_chance.randint(500, 1500))
        return timed(call)

    calls = {
        AS_FOUND: (anthropic.Anthropic, create, {}),
        "hook, Anthropic": (anthropic.Anthropic, create, {}),
        "hook, Anthropic stream": (anthropic.Anthropic, lambda client: list(client.messages.create(**streamed)), {}),
        "hook, OpenAI": (openai.OpenAI, lambda client: client.chat.completions.create(**chat), {}),
        "hook, under run": (anthropic.Anthropic, create, as_under_run(out=False)),
        "hook, under run --out": (anthropic.Anthropic, create, as_under_run(out=True)),
        "hook, keeping no text": (anthropic.Anthropic, create, {"CACHETOP_KEEP_TEXT": "0"}),
    }
    for name, (sdk, call, variables) in calls.items():
        plain, watched = plain_and_watched(sdk, url, variables)
        if name != AS_FOUND:
            back_with_memory()
        compare(name, *(partial(next_turn, partial(call, client)) for client in (plain, watched)), PAIRS, 0.5)


def hook_new_bodies(url: str) -> None:
    """Dearer, since no part of the body is known from an earlier request."""

    def create(client: anthropic.Anthropic) -> float:
        return timed(partial(client.messages.create, **request_body()))

    for name, keep_text in (("hook, all new", "1"), ("hook, all new, keeping no text", "0")):
        plain, watched = plain_and_watched(anthropic.Anthropic, url, {"CACHETOP_KEEP_TEXT": keep_text})
        back_with_memory()
        compare(name, partial(create, plain), partial(create, watched), PAIRS // 2, 0.5)


def hook_start_up(url: str) -> None:
    """Timed inside the program, since the SDK's own import varies by more than the target."""
    program = f"""
import time, anthropic
client = anthropic.Anthropic(base_url={url!r}, api_key="none")
start = time.perf_counter()
{{}}
print((time.perf_counter() - start) * 1000)
"""

    def measure(line: str) -> float:
        return float(subprocess.check_output([sys.executable, "-c", program.format(line)]))

    added = statistics.median(measure("import cachetop; cachetop.watch(client)") for _ in range(7))
    print(f"{'hook, start-up':34}{added:+8.2f} ms, target 30 ms: {'met' if added <= 30 else 'MISSED'}")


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
        direct, through = (http.client.HTTPConnection(each.removeprefix("http://")) for each in (url, proxied))
        compare(
            "proxy, first byte",
            partial(first_byte, direct, body),
            partial(first_byte, through, body),
            PAIRS,
            5,
        )
    before = records()
    with proxy(url) as proxied:
        asyncio.run(concurrent_streams(proxied, body))
    print(f"{'proxy, concurrent streams':34}{records() - before:8} of {STREAMS} recorded")


def main() -> None:
    body = request_body()
    with tempfile.TemporaryDirectory() as home, upstream() as url:
        os.environ.update(CACHETOP_HOME=home, CACHETOP_KEEP_TEXT="1", CACHETOP_SPOOL_MEGABYTES="1024")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
        bare_append("bare append, memory as found")
        hook_calls(url, body)
        hook_new_bodies(url)
        back_with_memory()
        bare_append("bare append")
        hook_start_up(url)
        proxy_calls(url, json.dumps(body).encode())


if __name__ == "__main__":
    main()
