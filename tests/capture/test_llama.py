"""Against a real prefix cache: the llama.cpp that `.ci/llama DIR` installs, with TEST_LLAMA=DIR."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import anthropic
import openai
import pytest

from tests.capture.support import KEY, PATIENCE, cachetop, exported, proxy_to
from tests.core.traffic import prose

HANDBOOK = " ".join(f"Rule {number} is to be kind." for number in range(120))
QUESTION = [{"role": "user", "content": "What is rule 3?"}]

pytestmark = pytest.mark.slow


@contextmanager
def running_llama(cache_ram=0):
    """It has one slot so, with no `cache_ram`, any prompt evicts the last."""
    if not (folder := os.environ.get("TEST_LLAMA")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run `.ci/llama DIR` and set TEST_LLAMA=DIR")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 8192 -np 1 -t 1 --cache-ram {cache_ram} --offline --no-webui"
    command = [f"{folder}/server/bin/llama-server", "-m", f"{folder}/tiny.gguf", "--chat-template", "chatml"]
    with subprocess.Popen([*command, *flags.split()]) as server:
        try:
            wait_until_healthy(server, f"http://127.0.0.1:{port}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def llama():
    with running_llama() as url:
        yield url


def wait_until_healthy(server, url):
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return
        time.sleep(0.1)
    pytest.fail("llama.cpp did not start")


def messages(url, system):
    client = anthropic.Anthropic(base_url=url, api_key=KEY)
    list(client.messages.create(model="local", max_tokens=2, system=system, messages=QUESTION, stream=True))


def chat(url, system):
    prompt = [{"role": "system", "content": system}, *QUESTION]
    openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions.create(
        model="local", max_tokens=2, messages=prompt
    )


def responses(url, system):
    openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).responses.create(
        model="local", max_output_tokens=16, instructions=system, input=QUESTION
    )


@pytest.mark.parametrize("ask", [messages, chat, responses])
def test_a_stable_prefix_hits_and_a_timestamp_misses_at_its_byte(llama, ask):
    with proxy_to(llama) as proxy:
        for second in ("07", "07", "41"):
            ask(proxy.url, f"14:32:{second} is the time. {HANDBOOK}")
    first, stable, changed = exported()

    assert (first["outcome"], stable["outcome"], changed["outcome"]) == ("cold", "hit", "miss")
    assert (changed["cause"], changed["kind"]) == ("system_changed", "timestamp")
    assert changed["offset"] == len("14:32:")


def take_turns(url, ask, rounds):
    with proxy_to(url) as proxy:
        for system in (HANDBOOK, prose("other", 600)) * rounds:
            ask(proxy.url, system)


@pytest.mark.parametrize("keep_text", ["1", "0"])
@pytest.mark.parametrize("ask", [messages, chat, responses])
def test_a_real_eviction_has_its_cause_and_its_seconds(llama, ask, keep_text, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    take_turns(llama, ask, 2)
    first, _, again, _ = exported()
    assert (again["cause"], again["inferred"], again["against"]) == ("evicted", True, first["id"])
    assert again["lost_tokens"] == again["uncached_tokens"] > 2000
    assert 0 < again["wasted_seconds"] <= again["ttft_ms"] / 1000 + 0.001


def test_more_room_brings_the_hit_ratio_that_the_plan_predicted(llama, monkeypatch, tmp_path):
    take_turns(llama, chat, 5)
    plan = json.loads(cachetop("whatif", "--json").stdout)["plan"]
    assert [(step["change"], "--cache-ram" in step["advice"]) for step in plan["steps"]] == [("capacity", True)]

    monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / "after"))
    with running_llama(cache_ram=256) as roomy:
        take_turns(roomy, chat, 5)
    totals = json.loads(cachetop("report", "--json").stdout)["totals"]
    assert (totals["misses"], totals["hit_ratio"]) == (0, pytest.approx(plan["hit_ratio"], abs=0.01))
