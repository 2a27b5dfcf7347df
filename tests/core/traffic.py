"""Builds billed traffic, and runs it through the real collector and store."""

import copy
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from cachetop.app.options import Selection
from cachetop.app.public import record_json
from cachetop.app.traffic import open_traffic
from cachetop.domain.judge.shadow import judge
from cachetop.history.reading.filters import Filter
from tests.provider import Provider

START = 1_796_115_600.0
MODEL = "claude-sonnet-4-6"
MARK = {"type": "ephemeral"}
HOUR_MARK = {"type": "ephemeral", "ttl": "1h"}
BOUND_BY_MODES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
"""Put before a command, so that even root cannot write a read-only file."""
WORDS = "harbour lantern orchard meadow signal copper ribbon timber quartz saddle naïve 東京 velvet anchor".split()  # noqa: SIM905


def prose(seed, tokens):
    """Sentences of about `tokens` tokens that no other seed shares."""
    chooser, sentences, size = random.Random(str(seed)), [], 0
    while size < tokens * 4:
        sentences.append(" ".join(chooser.choices(WORDS, k=9)).capitalize() + ".")
        size += len(sentences[-1].encode()) + 1
    return " ".join(sentences)


def text(content, mark=None):
    return {"type": "text", "text": content, **({"cache_control": mark} if mark else {})}


def tool(name, tokens=300):
    properties = {"city": {"type": "string"}, "days": {"type": "integer"}}
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": prose(name, tokens), "input_schema": schema}


def turns(count, seed="chat", tokens=1200):
    """A conversation up to its `count`th question."""
    messages = []
    for turn in range(count):
        messages += [{"role": "assistant", "content": [text(prose((seed, turn, "reply"), 20))]}] if turn else []
        messages.append({"role": "user", "content": [text(prose((seed, turn), tokens))]})
    return messages


def request(messages, system=None, *, mark=MARK, system_mark=MARK, **fields):
    """By default with breakpoints on the system prompt and the newest block."""
    messages = [{"role": "user", "content": [text(messages)]}] if isinstance(messages, str) else copy.deepcopy(messages)
    if mark:
        messages[-1]["content"][-1]["cache_control"] = mark
    system = prose("system", 3000) if system is None else system
    blocks = [text(system, system_mark)] if isinstance(system, str) else system
    return {"model": MODEL, "max_tokens": 64, **({"system": blocks} if system else {}), "messages": messages, **fields}


def chat(system, *said):
    """The messages of `Log.openai`: a system prompt, then the user and the assistant by turns."""
    return [("system", system), *((("user", "assistant")[at % 2], words) for at, words in enumerate(said))]


class Log:
    """Requests billed by the test provider, ten seconds apart unless told otherwise."""

    def __init__(self):
        self.provider, self.now, self.lines = Provider(), START, []

    def send(self, body, after=10, **extra):
        self.now += after
        self.lines.append(self.provider.exchange(body, self.now, **extra))
        return self.lines[-1]

    def usage(self, read, write, after=10, *, uncached=3, write_1h=0, model=MODEL, response=None, **extra):
        """A line with no body."""
        self.now += after
        counts = {
            "input_tokens": uncached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "cache_creation": {"ephemeral_1h_input_tokens": write_1h},
            "output_tokens": 50,
        }
        body = {"id": f"msg_{len(self.lines)}", "type": "message", "model": model, "usage": counts, **(response or {})}
        self.lines.append({"ts": self.now, "response": body, **extra})
        return self.lines[-1]

    def openai(self, messages, prompt, cached, after=10, *, model="gpt-4o", url=None, fields=None, **extra):
        self.now += after
        counts = {"prompt_tokens": prompt, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": cached}}
        response = {"id": f"chat-{len(self.lines)}", "object": "chat.completion", "model": model, "usage": counts}
        body = {"model": model, "messages": [{"role": r, "content": c} for r, c in messages], **(fields or {})}
        url = url or "https://api.openai.com/v1/chat/completions"
        self.lines.append({"ts": self.now, "url": url, "request": body, "response": response, **extra})

    def write(self, path):
        return write_lines(path, self.lines)

    def records(self):
        return records_of(self.lines)

    def last(self):
        return self.records()[-1]

    def outcomes(self):
        return [record["outcome"] for record in self.records()]


def write_lines(path, lines, mode="w"):
    with Path(path).open(mode) as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def records_of(*arrivals):
    """The export after each list of lines has been ingested by a collector of its own."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "test.db") if len(arrivals) > 1 else None
        for index, lines in enumerate(arrivals):
            path = write_lines(Path(folder, f"{index}.jsonl"), lines)
            with open_traffic(Selection((str(path),), db)) as traffic:
                traffic.catch_up()
                records = [record_json(record) for record in traffic.queries.in_order(Filter())]
        return records


def judged(log):
    """The log's last call as it is stored, and the judge's working for it."""
    with tempfile.TemporaryDirectory() as folder:
        path = log.write(Path(folder, "log.jsonl"))
        with open_traffic(Selection((str(path),), None)) as traffic:
            traffic.catch_up()
            past = traffic.queries.past_of(traffic.queries.record(log.lines[-1]["response"]["id"]))
            return past.call, judge(past.call, past.earlier)


def verdict(record):
    return record["outcome"], record["cause"], record["kind"]


def command(*arguments):
    return [sys.executable, "-c", "from cachetop.app.cli import main; main()", *map(str, arguments)]


def cachetop(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr
    assert "internal error" not in done.stderr
    return done


def report(*arguments):
    done = cachetop("report", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def export(*arguments):
    return [json.loads(line) for line in cachetop("export", *arguments).stdout.splitlines()]


def timestamped_log(count=4, **extra):
    log = Log()
    for index in range(count):
        system = f"Now: 2026-06-21 14:32:{index * 11 % 60:02}\n{prose('system', 3000)}"
        log.send(request(prose(index, 20), system, mark=None), **extra)
    return log
