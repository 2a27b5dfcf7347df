"""A running `cachetop tail`, and traffic for it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.provider import Provider

CACHETOP = [sys.executable, "-c", "from cachetop.app.cli import main; main()"]
PATIENCE = 60
START = 1_790_000_000.0


def run(*args, stdin=""):
    return subprocess.run([*CACHETOP, *map(str, args)], input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def program(name):
    """CI installs it, so there its absence is a failure."""
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return found
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


class Bot:
    """A service whose requests are billed by the cache rules."""

    def __init__(self, service="bot", model="claude-sonnet-4-6", size=12_000):
        self.service, self.model, self.size = service, model, size
        self.provider, self.now, self.ids = Provider(), START, []

    def ask(self, *, stamped=False, after=5):
        """One line of an exchange log. A stamped request has the time on top of its system prompt."""
        self.now += after
        stamp = time.strftime("%Y-%m-%d %H:%M:%S\n", time.gmtime(self.now if stamped else START))
        text = stamp + f"You are {self.service}. ".ljust(self.size, self.service[0])
        body = {
            "model": self.model,
            "system": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": f"Question {len(self.ids)}"}],
        }
        exchange = self.provider.exchange(body, self.now, service=self.service)
        self.ids.append(exchange["response"]["id"])
        return json.dumps(exchange) + "\n"

    def asks(self, count):
        return "".join(self.ask() for _ in range(count))


def usage_line(name, usage=None, model="claude-sonnet-4-6", **fields):
    usage = usage or {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    return json.dumps({"response": {"id": name, "model": model, "usage": usage}, **fields}) + "\n"


def transcript_line(name, output, ts, session="s"):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 3000, "output_tokens": output}
    message = {"id": name, "role": "assistant", "model": "claude-sonnet-4-6", "content": [], "usage": usage}
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ts))
    line = {"type": "assistant", "parentUuid": None, "sessionId": session, "timestamp": stamp, "message": message}
    return json.dumps(line) + "\n"


def append(path, text):
    with path.open("a") as log:
        log.write(text)


class Tail:
    def __init__(self, *args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*CACHETOP, "tail", *map(str, args)], text=True, **pipes)
        self.lines, self.warnings = [], []
        self._readers = [
            threading.Thread(target=_gather, args=pair, daemon=True)
            for pair in ((self.process.stdout, self.lines), (self.process.stderr, self.warnings))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def records(self):
        return [json.loads(line) for line in self.lines]

    @property
    def ids(self):
        return [record["id"] for record in self.records]

    @property
    def metrics_url(self):
        return self.warned("metrics at ").split()[-1]

    def metrics(self):
        with urlopen(self.metrics_url, timeout=PATIENCE) as response:
            families = text_string_to_metric_families(response.read().decode())
        return [sample for family in families for sample in family.samples]

    def send(self, text):
        self.process.stdin.write(text)
        self.process.stdin.flush()

    def printed(self, count):
        eventually(lambda: len(self.lines) >= count or self.process.poll() is not None)
        assert len(self.lines) >= count, self.warnings

    def warned(self, words):
        return eventually(lambda: next((line for line in self.warnings if words in line), None))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.finish()

    def finish(self):
        self.process.stdin.close()
        status = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join()
        return status


def _gather(stream, lines):
    with stream:
        for line in stream:
            lines.append(line.rstrip("\n"))
