"""Runs a program against a model that keeps it busy: `python -m tests.applications.record FOLDER PAUSE COMMAND...`.

Run it in a network namespace of its own. The server's clock gains PAUSE seconds at each call, and FOLDER/bills.json
gets its bill for each, in dollars. The server imports nothing from cachetop.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

from tests.capture.upstream import Upstream, sse, streamed, whole
from tests.frameworks.record import record
from tests.provider import Provider, Refused

STEPS = 4
"""The calls that an agent needs for one task."""


class Claude(Upstream):
    def __init__(self, pause):
        super().__init__()
        self.bills = []
        self._provider, self._pause = Provider(), pause

    def answer(self, seen):
        if not seen.path.partition("?")[0].endswith("/messages"):  # The Vercel AI SDK adds no /v1.
            return whole({}, 404)
        body, number = json.loads(seen.body), len(self.bills) + 1
        try:
            message = self._provider.bill(body, time.time() + number * self._pause)
        except Refused as error:
            return whole({"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}, 400)
        block = _reply_to(body, number)
        message |= {"content": [block], "stop_reason": "end_turn" if block["type"] == "text" else "tool_use"}
        message["usage"]["output_tokens"] = len(json.dumps(block)) // 4
        self.bills.append(Provider.cost(message))
        return streamed(sse(_events_of(message))) if body.get("stream") else whole(message)


def _reply_to(body, number):
    """A tool call or some code for an agent, an edit where aider asks for one, and otherwise prose."""
    is_done = number % STEPS == 0
    if body.get("tools") and not is_done:
        return {
            "type": "tool_use",
            "id": f"toolu_{number}",
            "name": body["tools"][0]["name"],
            "input": {"order": number},
        }
    if "</code>" in body.get("stop_sequences", ()):
        code = "final_answer('It is on its way.')" if is_done else f"print(look_up({number}))"
        text = f"Thought: This is step {number}.\n<code>\n{code}\n</code>"
    elif "haiku" in body["model"]:  # aider wants a commit message.
        text = "Add a limit"
    elif "Add a constant" in json.dumps(body["messages"][-1]):
        text = f"orders.py\n```python\n<<<<<<< SEARCH\n=======\nLIMIT_{number} = {number}\n>>>>>>> REPLACE\n```\n"
    else:
        text = " ".join(f"Point {point} of answer {number} is that the order is on its way." for point in range(8))
    return {"type": "text", "text": text}


def _events_of(message):
    [block], usage = message["content"], message["usage"]
    opening = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": block | {"text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": block["text"]}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage},
        {"type": "message_stop"},
    ]


if __name__ == "__main__":
    record(Path(sys.argv[1]), sys.argv[3:], partial(Claude, float(sys.argv[2])))
