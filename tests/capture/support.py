"""What the capture tests share."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from cachetop.settings import home, spool_path
from tests.capture.upstream import MODEL

KEY = "sk-test-never-stored"
QUESTION = "The question is confidential."
ASK = {"model": MODEL, "max_tokens": 16, "messages": [{"role": "user", "content": QUESTION}]}
CHAT = {"model": "gpt-4o", "messages": ASK["messages"]}
CACHETOP = [sys.executable, "-c", "from cachetop.app.cli import main; main()"]
PATIENCE = 120


def lines_of(*paths):
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def spooled():
    return lines_of(*sorted(spool_path().glob("*.jsonl")))


def spooled_when(count):
    """The proxy records after it has answered."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if sum(path.read_bytes().count(b"\n") for path in spool_path().glob("*.jsonl")) >= count:
            break
        time.sleep(0.01)
    return spooled()


def everything_stored():
    return b"".join(path.read_bytes() for path in home().rglob("*") if path.is_file()).decode(errors="replace")


def cachetop(*arguments, env=(), **options):
    environment = os.environ | dict(env)
    options = {"capture_output": True, "text": True, "timeout": PATIENCE} | options
    return subprocess.run([*CACHETOP, *map(str, arguments)], env=environment, **options)


@contextmanager
def proxy_to(upstream, command=CACHETOP):
    """Yields a running `cachetop proxy`, with its address as `url`."""
    arguments = [*command, "proxy", "--port", "0", "--upstream", upstream]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            yield process
        finally:
            process.terminate()


@contextmanager
def dead_url():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def exported(*paths):
    return [json.loads(line) for line in cachetop("export", *paths, check=True).stdout.splitlines()]
