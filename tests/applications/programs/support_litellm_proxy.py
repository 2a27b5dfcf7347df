"""One conversation through LiteLLM's proxy, which it starts. Each argument adds a line to `litellm_params`."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

from helpdesk import CLAUDE, HANDBOOK, QUESTIONS

PORT, MASTER_KEY = 4000, "sk-dummy-key-for-loopback"
CONFIG = """
general_settings:
  master_key: {key}
model_list:
  - model_name: smart
    litellm_params:
      {params}
"""


def wait_for(proxy):
    while proxy.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", PORT)) == 0:
                return
        time.sleep(0.2)
    sys.exit("the proxy did not start")


def ask(messages):
    """By a bare socket, so that only the proxy is recorded, as by its operator."""
    body = json.dumps({"model": "smart", "messages": messages})
    head = f"Authorization: Bearer {MASTER_KEY}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", PORT)) as connection:
        connection.sendall(f"POST /v1/chat/completions HTTP/1.0\r\nHost: 127.0.0.1\r\n{head}\r\n\r\n{body}".encode())
        reply = connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
    return json.loads(reply)["choices"][0]["message"]["content"]


params = "\n      ".join([f"model: anthropic/{CLAUDE}", *(each.partition(":")[2] for each in sys.argv[1:])])
Path("config.yaml").write_text(CONFIG.format(key=MASTER_KEY, params=params))
command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", "--host", "127.0.0.1"]
with subprocess.Popen([*command, "--port", str(PORT)]) as proxy:
    try:
        wait_for(proxy)
        messages = [{"role": "system", "content": HANDBOOK}]
        for question in QUESTIONS:
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": ask(messages)})
    finally:
        proxy.terminate()
