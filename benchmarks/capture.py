"""What recording, and applying a plan, add to a call with a 200 KB body on loopback: `python -m benchmarks.capture`.

Recorded and unrecorded calls alternate, and each figure is from the median of the differences within pairs. The hook
patches a whole process, so the unrecorded calls are made in a second one that never imports it.
Each call through an SDK ends in a new turn of about 1 KB, or has a body that is all new. The plan marks the system
prompt and the newest message, and sorts the tools.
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
from pathlib import Path

import aiohttp
import anthropic
import boto3
import httpx2
import openai
import requests
from aiohttp import web

import cachetop
from benchmarks.timing import CACHETOP
from cachetop.changes.breakpoints import Mark
from cachetop.changes.places import END_OF_SYSTEM, NEWEST
from cachetop.changes.plan_file import Model, ServicePlan, plan_text
from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.spool import run_plan
from cachetop.settings import spool_path

BODY_BYTES = 200_000
PAIRS = 200
STREAMS = 100
USAGE = {"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 50_000}
REPLY = {"id": "msg_1", "type": "message", "model": "claude-sonnet-4-6", "content": [], "usage": USAGE}
EVENT = f"event: message_start\ndata: {json.dumps({'type': 'message_start', 'message': REPLY})}\n\n".encode()
CHANGES = (SortTools(), Mark(((END_OF_SYSTEM, 300), (NEWEST, 300))))
PLAN = [ServicePlan(None, CHANGES, {REPLY["model"]: Model(3, 0.3, 1024)}, 1, 1, 1)]
APPLY = "BENCHMARK_APPLY"
"""Names the plan that a watched process is to apply."""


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
            usage = {"inputTokens": 10, "outputTokens": 2, "cacheReadInputTokens": 50_000}
            return web.json_response({"usage": usage, "stopReason": "end_turn"})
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


def as_under_run(*, out: bool, applier: Applier | None = None) -> dict[str, str]:
    """What `cachetop run` tells a hook."""
    log, folder = spool_path().with_name("run.jsonl"), None if out else tempfile.mkdtemp(dir=spool_path().parent)
    log.touch()
    plan = run_plan.RunPlan(cachetop.__file__, str(spool_path()), str(log), out, True, 4096, {}, folder)
    return {run_plan.VARIABLE: plan._replace(applying=str(applier.folder) if applier else None).dump()}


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
    schema = {"type": "object", "properties": {word: {"type": "string"} for word in _WORDS[:4]}}
    tools = [{"name": name, "description": prose(800), "input_schema": schema} for name in _WORDS[:20]]

    def next_turn() -> dict:
        body["messages"][-1]["content"] = prose(_chance.randint(500, 1500))
        return body

    def stream() -> Callable[[], object]:
        asked = next_turn() | {"stream": True, "extra_query": {"stream": "alone"}}
        return lambda: list(claude.messages.create(**asked))

    def chat(model: str) -> Callable[[], object]:
        messages = [{"role": "system", "content": body["system"]}, *next_turn()["messages"]]
        return partial(gpt.chat.completions.create, model=model, messages=messages)

    def window() -> Callable[[], object]:
        body["messages"] = body["messages"][2:] + [turn | {"content": prose(1000)} for turn in body["messages"][1:3]]
        return partial(claude.messages.create, **body)

    def shuffled_tools() -> Callable[[], object]:
        asked = next_turn() | {
            "system": body["system"][: -BODY_BYTES // 10],
            "tools": _chance.sample(tools, len(tools)),
        }
        return partial(claude.messages.create, **asked)

    def converse() -> Callable[[], object]:
        messages = [turn | {"content": [{"text": turn["content"]}]} for turn in next_turn()["messages"]]
        return partial(bedrock.converse, modelId="claude", system=[{"text": body["system"]}], messages=messages)

    return {
        "Anthropic": lambda: partial(claude.messages.create, **next_turn()),
        "Anthropic stream": stream,
        "OpenAI": partial(chat, "gpt-4o"),
        "gateway": partial(chat, REPLY["model"]),
        "sliding window": window,
        "shuffled tools": shuffled_tools,
        "boto3": converse,
        "all new": lambda: partial(claude.messages.create, **request_body()),
        "unrelated, httpx2": lambda: partial(by_httpx.post, f"{url}/orders", json={"id": 1}),
        "unrelated, requests": lambda: partial(by_requests.post, f"{url}/orders", json={"id": 1}),
    }


def make_calls(url: str, orders: Connection, variables: dict[str, str] | None) -> None:
    """Makes each call that is named, and answers with its time. With `variables`, the process is watched."""
    if variables is not None:
        os.environ.update(variables)
        cachetop.watch(apply=variables.get(APPLY))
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
    compare_each(url, settings)


def applied_calls(url: str) -> None:
    folder = Path(tempfile.mkdtemp(dir=spool_path().parent))
    (folder / "cache-plan").write_text(plan_text(PLAN))
    applier = Applier.shared_in(folder, PLAN)
    names = ("Anthropic", "Anthropic stream", "gateway", "boto3", "sliding window", "shuffled tools", "all new")
    targets = dict.fromkeys(names, 1.4)
    compare_each(url, {"watch(apply)": ({APPLY: str(folder / "cache-plan")}, targets)})
    compare_each(url, {"run --apply": (as_under_run(out=False, applier=applier), targets)})
    # A plan that had stopped would cost next to nothing.
    print(f"{'run --apply, edited':36}{applier.counts().get(Outcome.EDITED, 0):7} of {PAIRS * len(names)} calls")


def compare_each(url: str, settings: dict[str, tuple[dict[str, str], dict[str, float]]]) -> None:
    """Each setting has its variables, and a target for each kind of call."""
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
        applied_calls(url)
        back_with_memory()
        bare_append("bare append")
        hook_start_up(url)
        proxy_calls(url, json.dumps(body).encode())


if __name__ == "__main__":
    main()
