"""A loopback stand-in for three vendors' APIs. It plays a scripted model and keeps its own bill.

Like `tests.provider`, which bills its Messages API, it imports nothing from cachetop.
"""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os.path import commonprefix

from tests.agents.script import next_steps
from tests.provider import Provider, Refused

OUTPUT_TOKENS = 37


class PrefixCache:
    """A cache that reads the longest prefix that it has seen for the model, in whole blocks."""

    def __init__(self, minimum, block):
        self._minimum, self._block, self._seen = minimum, block, []

    def bill(self, model, *parts):
        """The prompt's tokens, and how many of them were read."""
        text = "".join(json.dumps(part) for part in parts)
        prefixes = (commonprefix([text, old]) for its, old in self._seen if its == model)  # noqa: RUF071 - not paths
        shared = max(map(len, prefixes), default=0) // 4
        self._seen.append((model, text))
        return len(text) // 4, (shared - shared % self._block if shared >= self._minimum else 0)


def _new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def _after_last(items, is_answer):
    """As text, what came after the model last spoke."""
    start = max((at + 1 for at, item in enumerate(items) if is_answer(item)), default=0)
    return json.dumps(items[start:])


class Vendors:
    """Each method answers one request with the events of a stream, and adds a line to `bills`."""

    def __init__(self, project):
        self.bills, self.telemetry = [], []
        self._project = project
        self._anthropic, self._openai, self._google = Provider(), PrefixCache(1024, 128), PrefixCache(2048, 1)

    def _note(self, call_id, model, tools, uncached, read, write, **more):
        tokens = {"uncached": uncached, "read": read, "write": write, "output": OUTPUT_TOKENS}
        self.bills.append({"id": call_id, "model": model, "has_tools": bool(tools), **tokens, **more})

    def messages(self, body):
        message = self._anthropic.bill(body, time.time())
        usage, tools = message["usage"], [tool["name"] for tool in body.get("tools", [])]
        counts = (usage[name] for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"))
        self._note(message["id"], body["model"], tools, *counts, is_warming=body["max_tokens"] == 1)
        steps = next_steps(
            _after_last(body["messages"], lambda item: item["role"] == "assistant"), tools, self._project
        )
        blocks = [
            (
                {"type": "tool_use", "id": _new_id("toolu_"), "name": name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
            for name, arguments in steps
        ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
        if body.get("thinking", {}).get("type") in ("adaptive", "enabled"):
            signature = {"type": "signature_delta", "signature": _new_id("")}
            blocks.insert(0, ({"type": "thinking", "thinking": "", "signature": ""}, signature))
        opening = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
        events = [{"type": "message_start", "message": opening}]
        for index, (block, delta) in enumerate(blocks):
            events += [
                {"type": "content_block_start", "index": index, "content_block": block},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        closing = {"stop_reason": "tool_use" if steps else "end_turn", "stop_sequence": None}
        end = {"type": "message_delta", "delta": closing, "usage": {"output_tokens": OUTPUT_TOKENS}}
        return [*events, end, {"type": "message_stop"}]

    def responses(self, body):
        offered = [*body.get("tools", []), *(tool for item in body["input"] for tool in item.get("tools", []))]
        spaces = {
            inner.get("name"): tool["name"] if "tools" in tool else None
            for tool in offered
            for inner in tool.get("tools", [tool])
        }
        prompt, read = self._openai.bill(body["model"], body.get("tools"), body.get("instructions"), *body["input"])
        response = {
            "id": _new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": body["model"],
        }
        self._note(response["id"], body["model"], spaces, prompt - read, read, 0)
        news = _after_last(body["input"], lambda item: item.get("role") == "assistant" or "arguments" in item)
        items = [
            {"type": "function_call", "id": _new_id("fc_"), "call_id": _new_id("call_"), "name": name}
            | {"arguments": json.dumps(arguments)}
            | ({"namespace": spaces[name]} if spaces[name] else {})
            for name, arguments in next_steps(news, spaces, self._project)
        ]
        text = [{"type": "output_text", "text": "Done.", "annotations": []}]
        items = items or [{"type": "message", "id": _new_id("msg_"), "role": "assistant", "content": text}]
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": read},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 7},
            "total_tokens": prompt + OUTPUT_TOKENS,
        }
        return [
            {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}},
            *({"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)),
            {
                "type": "response.completed",
                "response": {**response, "status": "completed", "output": items, "usage": usage},
            },
        ]

    def chat(self, body):
        tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        prompt, read = self._openai.bill(body["model"], body.get("tools"), *body["messages"])
        chunk = {"id": _new_id("chatcmpl-"), "object": "chat.completion.chunk", "model": body["model"]}
        self._note(chunk["id"], body["model"], tools, prompt - read, read, 0)
        news = _after_last(body["messages"], lambda item: item["role"] == "assistant")
        calls = [
            {"index": at, "id": _new_id("call_"), "function": {"name": name, "arguments": json.dumps(arguments)}}
            for at, (name, arguments) in enumerate(next_steps(news, tools, self._project))
        ]
        delta = {"role": "assistant"} | ({"tool_calls": calls} if calls else {"content": "Done."})
        usage = {
            "prompt_tokens": prompt,
            "prompt_tokens_details": {"cached_tokens": read},
            "completion_tokens": OUTPUT_TOKENS,
            "completion_tokens_details": {"reasoning_tokens": 7},
            "total_tokens": prompt + OUTPUT_TOKENS,
        }
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
        return [chunk | {"choices": [choice]}, chunk | {"choices": [], "usage": usage}]

    def generate_content(self, body, model):
        tools = [each["name"] for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]
        prompt, read = self._google.bill(model, body.get("tools"), body.get("systemInstruction"), *body["contents"])
        response_id = _new_id("")
        self._note(response_id, model, tools, prompt - read, read, 0)
        steps = next_steps(_after_last(body["contents"], lambda item: item["role"] == "model"), tools, self._project)
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in steps]
        candidate = {"content": {"role": "model", "parts": parts or [{"text": "Done."}]}, "finishReason": "STOP"}
        usage = {
            "promptTokenCount": prompt,
            "candidatesTokenCount": OUTPUT_TOKENS - 7,
            "thoughtsTokenCount": 7,
            "totalTokenCount": prompt + OUTPUT_TOKENS,
        } | ({"cachedContentTokenCount": read} if read else {})
        return [{"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": response_id}]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        """Codex tries a WebSocket first, and gives up at once on a 426."""
        self._send(426 if "upgrade" in self.headers else 404)

    def do_POST(self):
        body = json.loads(self._body())
        path, vendors = self.path.partition("?")[0], self.server.vendors
        try:
            with self.server.one_at_a_time:
                if path == "/v1/messages":
                    events = vendors.messages(body)
                elif path == "/v1/responses":
                    events = vendors.responses(body)
                elif path == "/v1/chat/completions":
                    events = vendors.chat(body)
                elif path.lower().endswith("generatecontent"):
                    events = vendors.generate_content(body, path.rpartition("/")[2].partition(":")[0])
                elif path in ("/v1/logs", "/v1/traces"):
                    vendors.telemetry.append(body)
                    return self._send(200, "{}")
                else:
                    return self._send(404)
        except Refused as error:
            refusal = {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}
            return self._send(400, json.dumps(refusal))
        if path.endswith(":generateContent"):
            return self._send(200, json.dumps(events[0]))
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        return self._send(200, stream, "text/event-stream")

    def _body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        chunks = []  # OpenTelemetry's exporter for Node sends no length.
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, status, text="", content_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        """Keeps standard error clean."""


@contextmanager
def serve(vendors):
    """Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.vendors, server.one_at_a_time = vendors, threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
