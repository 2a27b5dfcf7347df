"""One call as each of its witnesses writes it down, and ways to store those records in any order."""

from datetime import UTC, datetime
from typing import NamedTuple

from cachetop.app.options import Selection
from cachetop.app.public import record_json
from cachetop.app.traffic import open_traffic
from cachetop.history.reading.filters import Filter
from tests.core.traffic import MODEL, START, write_lines
from tests.formats.test_traces import pairs

ANTHROPIC, GATEWAY = "https://api.anthropic.com/v1/messages", "http://gateway:4000/v1/chat/completions"


class Billed(NamedTuple):
    name: str = "a"
    after: float = 0.25
    seconds: float = 6
    read: int = 9000
    write: int = 300
    output: int = 40

    @property
    def ts(self):
        return START + self.after

    @property
    def prompt(self):
        return 3 + self.read + self.write

    @property
    def usage(self):
        cached = {"cache_read_input_tokens": self.read, "cache_creation_input_tokens": self.write}
        return {"input_tokens": 3, "output_tokens": self.output} | cached

    @property
    def chat_usage(self):
        details = {"prompt_tokens_details": {"cached_tokens": self.read, "cache_write_tokens": self.write}}
        return {"prompt_tokens": self.prompt, "completion_tokens": self.output} | details


def iso(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()


def hook(call, url=ANTHROPIC, **more):
    response = {"id": f"msg_{call.name}", "type": "message", "model": MODEL, "usage": call.usage}
    request = {"model": MODEL, "system": "As it was sent.", "messages": [{"role": "user", "content": call.name}]}
    timing = {"ts": call.ts, "ttft_ms": 100, "duration_ms": call.seconds * 1000}
    return timing | {"url": url, "service": "gateway", "request": request, "response": response} | more


def client(call, url=GATEWAY, **more):
    response = {"id": f"chatcmpl-{call.name}", "object": "chat.completion", "model": "smart", "usage": call.chat_usage}
    request = {"model": "smart", "messages": [{"role": "user", "content": call.name}]}
    who = {"service": "shop", "session": "s1", "call_site": "shop.py:7"}
    timing = {"ts": call.ts - 0.05, "duration_ms": call.seconds * 1000 + 100}
    return timing | who | {"url": url, "request": request, "response": response} | more


def usage_line(call, **more):
    return {"time": call.ts + call.seconds + 0.06, "app": "shop", "model": MODEL, "usage": call.usage} | more


def plain_line(call):
    """It gives the two counts that most people log."""
    return usage_line(call, event="answered", usage={"input_tokens": 3, "output_tokens": call.output})


def _attributes(call):
    counts = {"input_tokens": call.prompt, "output_tokens": call.output}
    counts |= {"cache_read.input_tokens": call.read, "cache_write.input_tokens": call.write}
    named = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "gen_ai.request.model": MODEL}
    return named | {f"gen_ai.usage.{name}": count for name, count in counts.items() if count}


def span(call, name=None, parent=None, trace=None, library="sdk", counts=True):
    times = {"startTimeUnixNano": int(call.ts * 1e9), "endTimeUnixNano": int((call.ts + call.seconds + 0.01) * 1e9)}
    ids = {"traceId": trace or f"trace-{call.name}", "spanId": name or f"span-{call.name}", "parentSpanId": parent}
    listed = [ids | times | {"name": "chat", "attributes": pairs(_attributes(call) if counts else {})}]
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": library}, "spans": listed}]}]}


def event(call, attributes=None):
    stamp = int((call.ts + call.seconds) * 1e9)
    listed = [{"timeUnixNano": stamp, "attributes": pairs(attributes or _attributes(call))}]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": listed}]}]}


def telemetry(call):
    counts = {"input_tokens": 3, "output_tokens": call.output, "cache_read_tokens": call.read}
    about = {"event.name": "api_request", "model": MODEL, "session.id": "s1", "request_id": f"req_{call.name}"}
    return event(call, about | counts | {"cache_creation_tokens": call.write, "duration_ms": int(call.seconds * 1000)})


def transcript(call, **more):
    usage = call.usage | {"cache_creation": {"ephemeral_1h_input_tokens": call.write}}
    message = {"id": f"msg_{call.name}", "model": MODEL, "usage": usage} | more
    line = {"type": "assistant", "parentUuid": None, "sessionId": "s1", "cwd": "/srv/shop"}
    return line | {"timestamp": iso(call.ts - 20), "message": message}


def stored(db, folder, *runs, labels=()):
    """The records after each run has read its logs, as a collector of its own. Each log is a list of lines."""
    for logs in runs:
        number = len(list(folder.glob("*.jsonl")))
        paths = tuple(str(write_lines(folder / f"{number + at:03}.jsonl", lines)) for at, lines in enumerate(logs))
        with open_traffic(Selection(paths, db, labels=labels)) as traffic:
            traffic.catch_up()
    with open_traffic(Selection(db=db)) as traffic:
        records = [record_json(record) for record in traffic.queries.in_order(Filter())]
        totals = traffic.queries.totals(Filter())
        assert (totals.requests, totals.output) == (len(records), sum(each["output_tokens"] or 0 for each in records))
        return records


def call_named(db, name):
    with open_traffic(Selection(db=db)) as traffic:
        return traffic.queries.call_named(name)
