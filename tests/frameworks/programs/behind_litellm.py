"""A client behind LiteLLM's proxy, which it starts. The proxy's own log of each call goes to litellm.log."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import openai
from shop import CLAUDE, SERVER

GATEWAY, MASTER_KEY = "http://127.0.0.1:4000", "sk-dummy-key-for-loopback"
SYSTEM = [{"type": "text", "text": "Be kind to every customer. " * 900, "cache_control": {"type": "ephemeral"}}]
CALLS = 8


def until(is_ready):
    deadline = time.monotonic() + 240
    while time.monotonic() < deadline:
        with suppress(OSError):
            if is_ready():
                return
        time.sleep(0.2)
    sys.exit(Path("litellm.log").read_text()[-3000:])


def ask():
    client = openai.OpenAI(base_url=f"{GATEWAY}/v1", api_key=MASTER_KEY)
    question = [{"role": "user", "content": "Where is my order?"}]
    asked = {"model": "smart", "messages": [{"role": "system", "content": SYSTEM}, *question]}
    client.chat.completions.create(**asked)
    list(client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True}))
    with ThreadPoolExecutor(4) as pool:  # A fan-out, whose bills are all equal.
        list(pool.map(lambda _: client.chat.completions.create(**asked), range(4)))
    client.responses.create(model="smart", input="Hello")
    body = json.dumps({"model": "smart", "max_tokens": 9, "system": SYSTEM, "messages": question}).encode()
    headers = {"x-api-key": MASTER_KEY, "content-type": "application/json", "anthropic-version": "2023-06-01"}
    urllib.request.urlopen(urllib.request.Request(f"{GATEWAY}/v1/messages", body, headers)).read()


model = {"model_name": "smart", "litellm_params": {"model": f"anthropic/{CLAUDE}", "api_base": SERVER}}
Path("config.yaml").write_text(json.dumps({"model_list": [model], "general_settings": {"master_key": MASTER_KEY}}))
command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", "--host", "127.0.0.1"]
variables = {"LITELLM_PRINT_STANDARD_LOGGING_PAYLOAD": "1", "PYTHONUNBUFFERED": "1", "LITELLM_TELEMETRY": "False"}
variables["CACHETOP_LABELS"] = "service=gateway"
with Path("litellm.log").open("w") as log, subprocess.Popen(command, env=os.environ | variables, stdout=log) as proxy:
    try:
        until(lambda: urllib.request.urlopen(f"{GATEWAY}/health/liveliness").read())
        ask()
        until(lambda: Path("litellm.log").read_text().count('"completionStartTime"') >= CALLS)
    finally:
        proxy.terminate()
