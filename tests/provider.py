"""A test double of Anthropic's Messages API that bills by the documented cache rules.

It imports nothing from cachetop, so that its bills are an independent check on the judge and the simulator.
"""

import hashlib
import json
import re
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate, groupby
from typing import NamedTuple

LOOKBACK = 20
SECONDS = {"5m": 300, "1h": 3600}
REPLY = [{"type": "text", "text": "Done."}]
REPLY_TOKENS = 2
MESSAGE_SETTINGS = ("tool_choice", "thinking", "output_config")


class Model(NamedTuple):
    input: float  # dollars a million tokens
    read: float
    output: float
    minimum: int
    keeps_thinking: bool = True


MODELS = {
    "claude-fable-5-2": Model(8, 0.20, 40, 512),
    "claude-opus-5-6": Model(4, 0.20, 20, 512),
    "claude-opus-5-5": Model(4, 0.20, 20, 512),
    "claude-opus-5": Model(5, 0.50, 25, 512),
    "claude-opus-4-8": Model(5, 0.50, 25, 1024),
    "claude-opus-4-7": Model(5, 0.50, 25, 2048),
    "claude-opus-4-6": Model(5, 0.50, 25, 4096),
    "claude-opus-4-5": Model(5, 0.50, 25, 4096),
    "claude-sonnet-5-6": Model(2, 0.10, 10, 512),
    "claude-sonnet-5-5": Model(2, 0.10, 10, 512),
    "claude-sonnet-5": Model(2, 0.20, 10, 1024),
    "claude-sonnet-4-6": Model(3, 0.30, 15, 1024),
    "claude-sonnet-4-5": Model(3, 0.30, 15, 1024, keeps_thinking=False),
    "claude-haiku-4-5": Model(1, 0.10, 5, 4096, keeps_thinking=False),
}


class Refused(Exception):
    """A request that the API answers with status 400."""


class Prefix(NamedTuple):
    """The prompt up to and including one block."""

    key: bytes
    tokens: int
    type: str
    ttl: str | None  # of the block's marker


@dataclass
class Entry:
    ttl: str
    readable: float
    expires: float


class Provider:
    """Send requests in order of start time."""

    def __init__(self):
        self._entries = {}
        self._threads = {}
        self._lock = threading.Lock()

    def bill(self, body: dict, now: float, ttft: float = 0.0, scope: str = "") -> dict:
        """The response to a request that starts at `now`. Raises Refused where the API would."""
        with self._lock:
            body = self._with_thread(body)
            _validate(body)
            usage = self._use_cache(_prefixes(body, scope), _model(body).minimum, now, ttft)
            response = _response(body, usage)
            if "thread" in body:
                reply = {"role": "assistant", "content": REPLY}
                self._threads[response["id"]] = json.dumps({**body, "messages": [*body["messages"], reply]})
            return response

    def bill_sizes(self, model: str, blocks: list[tuple[object, int]], ttls: dict[int, str], now: float) -> dict:
        """The prompt's usage, for blocks that are only a name and a size. `ttls` has the markers, by block."""
        prefixes, key, tokens = [], model, 0
        for at, (name, size) in enumerate(blocks):
            key, tokens = hash((key, name, size)), tokens + size
            prefixes.append(Prefix(key, tokens, "text", ttls.get(at)))
        return self._use_cache(prefixes, MODELS[model].minimum, now, 0)

    def exchange(self, body: dict, now: float, ttft: float = 0.0, **extra) -> dict:
        """An exchange-log line. `extra` adds fields such as `service`; `scope` is also billed."""
        return {
            "ts": now,
            "ttft_ms": ttft * 1000,
            "url": "https://api.anthropic.com/v1/messages",
            "request": json.loads(json.dumps(body)),
            "response": self.bill(body, now, ttft, extra.get("scope", "")),
            **extra,
        }

    @staticmethod
    def cost(response: dict) -> float:
        usage, model = response["usage"], _model(response)
        written = usage["cache_creation"]
        at_input_rate = (
            usage["input_tokens"]
            + 1.25 * written["ephemeral_5m_input_tokens"]
            + 2 * written["ephemeral_1h_input_tokens"]
        )
        dollars = (
            at_input_rate * model.input
            + usage["cache_read_input_tokens"] * model.read
            + usage["output_tokens"] * model.output
        ) / 1e6
        return dollars * (2 if usage.get("speed") == "fast" else 1)

    def _with_thread(self, body):
        thread = body.get("thread", {})
        if thread.get("type") != "continue":
            return body
        if thread["previous_message_id"] not in self._threads:
            raise Refused("previous_message_id was not found")
        earlier = json.loads(self._threads[thread["previous_message_id"]])
        history = [
            {**message, "content": [_unmarked(block) for block in _blocks(message["content"])]}
            for message in earlier["messages"]
        ]
        preamble = {name: earlier[name] for name in ("tools", "system") if name in earlier}
        return {**body, **preamble, "messages": history + body["messages"]}

    def _use_cache(self, prefixes, minimum, now, ttft):
        marks = [at for at, prefix in enumerate(prefixes) if prefix.ttl and prefix.tokens >= minimum]
        hit = self._best_hit(prefixes, marks, now)
        read = prefixes[hit].tokens if hit >= 0 else 0
        for at in {hit, *marks} - {-1}:
            self._touch(prefixes[at], now, ttft, paid=at > hit)
        missed = [prefixes[at] for at in marks if at > hit]
        cached = max((prefix.tokens for prefix in missed), default=read)
        hourly = max((prefix.tokens for prefix in missed if prefix.ttl == "1h"), default=read)
        return {
            "input_tokens": prefixes[-1].tokens - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": cached - hourly,
                "ephemeral_1h_input_tokens": hourly - read,
            },
        }

    def _best_hit(self, prefixes, marks, now):
        """The index of the longest prefix that can be read, or -1."""
        last_hourly = max((at for at in marks if prefixes[at].ttl == "1h"), default=-1)
        for at in sorted({at for mark in marks for at in _lookback(prefixes, mark)}, reverse=True):
            entry = self._entries.get(prefixes[at].key)
            live = entry and entry.readable <= now <= entry.expires
            if live and not (entry.ttl == "5m" and at < last_hourly):
                return at
        return -1

    def _touch(self, prefix, now, ttft, paid):
        """Renews a live entry for its original TTL, or writes a new one."""
        entry = self._entries.get(prefix.key)
        if entry and now <= entry.expires:
            entry.ttl = "1h" if paid and prefix.ttl == "1h" else entry.ttl
            entry.readable = min(entry.readable, now + ttft)
            entry.expires = max(entry.expires, now + SECONDS[entry.ttl])
        else:
            self._entries[prefix.key] = Entry(prefix.ttl, now + ttft, now + SECONDS[prefix.ttl])


def _model(body):
    name = re.sub(r"-\d{8}$", "", body.get("model", ""))
    if name not in MODELS:
        raise Refused(f"model: {name}")
    return MODELS[name]


def _validate(body):
    if not body.get("messages"):
        raise Refused("messages: at least one is required")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    thinks = body.get("thinking", {}).get("type") == "enabled"
    if body.get("max_tokens") == 0 and (body.get("stream") or forced or thinks):
        raise Refused("max_tokens: 0 cannot stream, force a tool or think")


def _response(body, usage):
    warming = body.get("max_tokens") == 0
    speed = {"speed": body["speed"]} if "speed" in body else {}
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [] if warming else [dict(block) for block in REPLY],
        "stop_reason": "max_tokens" if warming else "end_turn",
        "stop_sequence": None,
        "usage": {**usage, "output_tokens": 0 if warming else REPLY_TOKENS, **speed},
    }


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or [])


def _unmarked(block):
    return {name: value for name, value in sorted(block.items()) if name != "cache_control"}


def _ttl(marked):
    return marked["cache_control"].get("ttl", "5m") if marked.get("cache_control") else None


def _message_blocks(body):
    """(role, block) pairs, less the thinking that older models drop at the next plain user turn."""
    pairs = [(message["role"], block) for message in body["messages"] for block in _blocks(message["content"])]
    if _model(body).keeps_thinking:
        return pairs
    plain = [at for at, (role, block) in enumerate(pairs) if role == "user" and block["type"] != "tool_result"]
    turn = max(plain, default=0)
    return [pair for at, pair in enumerate(pairs) if at > turn or "thinking" not in pair[1]["type"]]


def _keyed_blocks(body):
    """(context, block) pairs in prompt order. The context is keyed with the block and costs no tokens."""
    messages = _message_blocks(body)
    results = [block.get("content") for _, block in messages if block["type"] == "tool_result"]
    parts = [block for _, block in messages] + [part for result in results for part in _blocks(result)]
    images = any(part["type"] == "image" for part in parts)
    system = _blocks(body.get("system"))
    if system and system[0]["text"].startswith("x-anthropic-billing-header:"):
        del system[0]
    speed = body.get("speed", "standard")
    settings = [speed, images, *(body.get(name) for name in MESSAGE_SETTINGS)]
    return [
        *(("tool", tool) for tool in body.get("tools", []) if not tool.get("defer_loading")),
        *((["system", speed], block) for block in system),
        *(([role, settings], block) for role, block in messages),
    ]


def _prefixes(body, scope):
    key, tokens, prefixes = json.dumps([body["model"], scope]).encode(), 0, []
    for context, block in _keyed_blocks(body):
        keyed = json.dumps(_unmarked(block), ensure_ascii=False)
        key = hashlib.sha256(key + json.dumps([json.dumps(context, sort_keys=True), keyed]).encode()).digest()
        tokens += max(1, len(block.get("text", keyed).encode(errors="replace")) // 4)
        prefixes.append(Prefix(key, tokens, block.get("type", "tool"), _ttl(block)))
    if _ttl(body):
        last = max(at for at, prefix in enumerate(prefixes) if "thinking" not in prefix.type)
        prefixes[last] = prefixes[last]._replace(ttl=prefixes[last].ttl or _ttl(body))
    ttls = [SECONDS[prefix.ttl] for prefix in prefixes if prefix.ttl]
    if len(ttls) > 4:
        raise Refused("at most 4 blocks may have cache_control")
    if ttls != sorted(ttls, reverse=True):
        raise Refused("a 1h cache_control must not come after a 5m one")
    return prefixes


def _lookback(prefixes, mark):
    """The indexes that a breakpoint tries. A run of tool calls, or of tool results, is one position."""
    sizes = []
    for kind, run in groupby(prefix.type for prefix in prefixes[: mark + 1]):
        count = len(list(run))
        sizes += [count] if kind in ("tool_use", "tool_result") else [1] * count
    starts = [0, *accumulate(sizes)][:-1]
    return range(starts[-LOOKBACK:][0], mark + 1)


def _event_stream(response):
    opening = {
        **response,
        "content": [],
        "stop_reason": None,
        "usage": {**response["usage"], "output_tokens": 1},
    }
    closing = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    events = [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": REPLY[0]["text"]},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": closing, "usage": {"output_tokens": REPLY_TOKENS}},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0] != "/v1/messages":
            return self._refuse(404, "not_found_error", self.path)
        try:
            body = json.loads(sent)
            response = self.server.provider.bill(body, self.server.clock())
        except (Refused, json.JSONDecodeError) as error:
            return self._refuse(400, "invalid_request_error", str(error))
        if body.get("stream"):
            return self._send(200, "text/event-stream", _event_stream(response))
        return self._send(200, "application/json", json.dumps(response))

    def _refuse(self, status, kind, message):
        error = {"type": "error", "error": {"type": kind, "message": message}}
        self._send(status, "application/json", json.dumps(error))

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        """Keeps the tests' standard error clean."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serve(provider, clock=time.time):
    """Yields the base URL of a loopback server that answers /v1/messages from `provider`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.provider, server.clock = provider, clock
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
