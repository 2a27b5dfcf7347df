"""Against a real prefix cache. Opt in with LLAMA_SERVER (llama.cpp's binary) and LLAMA_MODEL (a GGUF file)."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import anthropic
import openai
import pytest

from tests.capture.support import KEY, PATIENCE, exported, proxy_to

SERVER, MODEL = os.environ.get("LLAMA_SERVER"), os.environ.get("LLAMA_MODEL")
HANDBOOK = " ".join(f"Rule {number} is to be kind." for number in range(60))
QUESTION = [{"role": "user", "content": "What is rule 3?"}]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (SERVER and MODEL), reason="needs LLAMA_SERVER and LLAMA_MODEL")]


@pytest.fixture
def llama():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --cache-ram 0 --offline --no-webui"
    with subprocess.Popen([SERVER, "-m", MODEL, *flags.split()]) as server:
        try:
            wait_until_healthy(server, f"http://127.0.0.1:{port}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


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
    first, stable, changed = records = exported()
    print([(each["outcome"], each["read_tokens"], each["uncached_tokens"], each["path"]) for each in records])

    assert (first["outcome"], stable["outcome"], changed["outcome"]) == ("cold", "hit", "miss")
    assert (changed["cause"], changed["kind"]) == ("system_changed", "timestamp")
    assert changed["offset"] == len("14:32:")
