"""A loopback stand-in for five APIs, which keeps its own bill. It imports nothing from cachetop."""

import json
import re
import time
import uuid
from os.path import commonprefix
from urllib.parse import unquote

from tests.capture.upstream import Answer, Upstream, aws_frame, sse, streamed, whole
from tests.provider import Provider, Refused

OUTPUT_TOKENS = 2


class Vendors(Upstream):
    def __init__(self):
        super().__init__()
        self.bills = []
        self._anthropic, self._prompts = Provider(), []

    def answer(self, seen):
        self.seen.append(seen)
        try:
            return self.script.pop(0) if self.script else self._routed(seen)
        except Refused as refusal:
            return whole({"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}, 400)

    def _routed(self, seen):
        path, body = seen.path.partition("?")[0], json.loads(seen.body or b"{}")
        if path == "/v1/messages":
            return self._messages(body)
        if path == "/v1/chat/completions":
            return self._chat(body)
        if path == "/v1/responses":
            return self._responses(body)
        if path.lower().endswith("generatecontent"):
            return self._gemini(body, *path.rpartition("/")[2].split(":"))
        if path.endswith("/interactions"):
            return self._interaction(body)
        if path.endswith(("/invoke", ":rawPredict")):
            return self._messages(body | {"model": re.search(r"claude[\w-]+", path)[0]})
        if path.startswith("/model/"):
            return self._converse(body, *unquote(path).split("/")[2:])
        return whole({}, 404)

    def _bill_breakpoints(self, body):
        message = self._anthropic.bill(body, time.time())
        counts = (message["usage"][f"{name}input_tokens"] for name in ("", "cache_read_", "cache_creation_"))
        self.bills.append(dict(zip(("uncached", "read", "write"), counts, strict=True)) | {"output": OUTPUT_TOKENS})
        return message

    def _bill_longest_prefix(self, *parts):
        """The prompt's tokens, and how many of them were read."""
        text = json.dumps(parts)
        shared = max((len(commonprefix([text, old])) // 4 for old in self._prompts), default=0)  # noqa: RUF071
        prompt, read = len(text) // 4, shared - shared % 128 if shared >= 1024 else 0
        self._prompts.append(text)
        self.bills.append({"uncached": prompt - read, "read": read, "write": 0, "output": OUTPUT_TOKENS})
        return prompt, read

    def _messages(self, body):
        message = self._bill_breakpoints(body)
        if not body.get("stream"):
            return whole(message)
        events = [
            {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Done."}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": OUTPUT_TOKENS}},
            {"type": "message_stop"},
        ]
        return streamed(sse(events))

    def _converse(self, body, model, operation):
        turns = [turn | {"content": _as_anthropic_blocks(turn["content"])} for turn in body["messages"]]
        asked = {"model": model.rpartition(".")[2], "system": _as_anthropic_blocks(body["system"]), "messages": turns}
        self._bill_breakpoints(asked)
        bill = self.bills[-1]
        usage = {"inputTokens": bill["uncached"], "outputTokens": bill["output"], "totalTokens": sum(bill.values())}
        usage |= {"cacheReadInputTokens": bill["read"], "cacheWriteInputTokens": bill["write"]}
        metadata, headers = {"usage": usage, "metrics": {"latencyMs": 5}}, {"x-amzn-requestid": str(uuid.uuid4())}
        if operation == "converse":
            output = {"message": {"role": "assistant", "content": [{"text": "Done."}]}}
            reply = json.dumps({"output": output, "stopReason": "end_turn"} | metadata)
            return Answer([reply.encode()], headers=headers | {"content-type": "application/json"})
        events = {
            "messageStart": {"role": "assistant"},
            "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Done."}},
            "contentBlockStop": {"contentBlockIndex": 0},
            "messageStop": {"stopReason": "end_turn"},
            "metadata": metadata,
        }
        frames = [aws_frame(event, name.encode()) for name, event in events.items()]
        return Answer(frames, headers=headers | {"content-type": "application/vnd.amazon.eventstream"})

    def _bill_through_a_gateway(self, body):
        """As `_bill_longest_prefix`, for a Chat request that goes on to Claude."""
        turns = [turn for turn in body["messages"] if turn["role"] != "system"]
        system = [part for turn in body["messages"] if turn["role"] == "system" for part in _parts(turn["content"])]
        model = body["model"].rpartition("/")[2]
        self._bill_breakpoints({"model": model, "tools": body.get("tools", []), "system": system, "messages": turns})
        bill = self.bills[-1]
        return bill["uncached"] + bill["read"] + bill["write"], bill["read"]

    def _chat(self, body):
        is_claude = "claude" in body["model"]
        prompt, read = self._bill_through_a_gateway(body) if is_claude else self._bill_longest_prefix(body["messages"])
        usage = {"prompt_tokens": prompt, "completion_tokens": OUTPUT_TOKENS, "total_tokens": prompt + OUTPUT_TOKENS}
        usage["prompt_tokens_details"] = {"cached_tokens": read}
        if is_claude:
            usage["prompt_tokens_details"]["cache_write_tokens"] = self.bills[-1]["write"]
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": body["model"], "created": int(time.time())}
        said, choice = {"role": "assistant", "content": "Done."}, {"index": 0, "finish_reason": "stop"}
        if not body.get("stream"):
            return whole(head | {"object": "chat.completion", "choices": [choice | {"message": said}], "usage": usage})
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [choice | {"delta": said}]}]
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append(head | {"choices": [], "usage": usage})
        return streamed([*sse(chunks), b"data: [DONE]\n\n"])

    def _responses(self, body):
        if not body.get("stream"):
            return whole(self._response_events(body)[-1]["response"])
        return streamed(sse(self._response_events(body)))

    def _response_events(self, body):
        prompt, read = self._bill_longest_prefix(body.get("instructions"), body["input"])
        usage = {"input_tokens": prompt, "output_tokens": OUTPUT_TOKENS, "total_tokens": prompt + OUTPUT_TOKENS}
        usage |= {"input_tokens_details": {"cached_tokens": read}, "output_tokens_details": {"reasoning_tokens": 0}}
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
        head = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "model": body["model"], "tools": []}
        head |= {"created_at": int(time.time()), "tool_choice": "auto", "parallel_tool_calls": True}
        return [
            {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {
                "type": "response.completed",
                "response": head | {"status": "completed", "output": [item], "usage": usage},
            },
        ]

    def _gemini(self, body, model, operation):
        prompt, read = self._bill_longest_prefix(body.get("systemInstruction"), body["contents"])
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": OUTPUT_TOKENS, "cachedContentTokenCount": read}
        candidate = {"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}
        reply = {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": model,
            "responseId": uuid.uuid4().hex,
        }
        return whole(reply) if operation == "generateContent" else streamed(sse([reply]))

    def _interaction(self, body):
        prompt, read = self._bill_longest_prefix(body["input"])
        usage = {"total_input_tokens": prompt, "total_cached_tokens": read, "total_output_tokens": OUTPUT_TOKENS}
        head = {"id": f"v1_{uuid.uuid4().hex}", "object": "interaction", "model": body["model"]}
        done = head | {"status": "completed", "usage": usage}
        if not body.get("stream"):
            return whole(done)
        created = {"event_type": "interaction.created", "interaction": head | {"status": "in_progress"}}
        return streamed(sse([created, {"event_type": "interaction.completed", "interaction": done}]))


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_anthropic_blocks(parts):
    blocks = []
    for part in parts:
        if "cachePoint" in part:
            blocks[-1]["cache_control"] = part["cachePoint"] | {"type": "ephemeral"}
        else:
            blocks.append({"type": "text", "text": part["text"]})
    return blocks
