"""Writes Claude Code's transcripts, line by line, where cachetop looks for them."""

import json
import os
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

MODEL = "claude-opus-5-6"
READ, WRITE, WRITE_1H, OUTPUT = 0.2e-6, 5e-6, 8e-6, 20e-6
_numbers = count()


def usage(read, write, output=100, ttl="1h"):
    written = {f"ephemeral_{name}_input_tokens": write if name == ttl else 0 for name in ("5m", "1h")}
    counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write, "cache_creation": written}
    return {"input_tokens": 0, "output_tokens": output, **counts}


class Transcript:
    """Each method appends to the file at once, and returns the transcript."""

    def __init__(self, session, now, project="shop", agent=None, folder=None):
        self.session, self.now, self.project, self.agent, self.size = session, now, project, agent, 0
        self.folder = Path(folder or os.environ["CLAUDE_CONFIG_DIR"])
        name = f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl"
        self.path = self.folder / "projects" / f"-src-{project}" / name

    def wait(self, seconds):
        self.now += seconds
        return self

    def raw(self, line, path=None):
        path = path or self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(json.dumps({"sessionId": self.session} | line) + "\n")
        return self

    def line(self, kind, path=None, **fields):
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat()
        frame = {"type": kind, "parentUuid": None, "uuid": f"u{next(_numbers)}", "timestamp": stamp}
        agent = {"isSidechain": True, "agentId": self.agent} if self.agent else {}
        return self.raw(frame | {"cwd": f"/src/{self.project}", "version": "2.1.358"} | agent | fields, path)

    def say(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def answer(self, bill, tool=None, model=MODEL):
        """`tool` is a name and its arguments."""
        self.size = bill["cache_read_input_tokens"] + bill["cache_creation_input_tokens"]
        self.tool_id = f"toolu_{next(_numbers)}"
        content = [{"type": "tool_use", "id": self.tool_id, "name": tool[0], "input": tool[1]}] if tool else []
        message = {"id": f"msg_{next(_numbers)}", "model": model, "content": content, "usage": bill}
        return self.line("assistant", message=message | {"stop_reason": "tool_use" if tool else "end_turn"})

    def turn(self, grown, read=None, ttl="1h", **options):
        """A second later. By default it reads all that the last turn left."""
        return self.wait(1).answer(usage(self.size if read is None else read, grown, ttl=ttl), **options)

    def result(self, tokens):
        return self.say([{"type": "tool_result", "tool_use_id": self.tool_id, "content": "x" * tokens * 4}])

    def side_call(self, bill, model=MODEL):
        path = self.path.with_suffix("") / "subagents" / "model-calls" / "calls.jsonl.record"
        for half in ({"sent": {"model": model}}, {"came": {"usage": bill}}):
            self.line("attachment", path, agentId="model-calls", attachment={"type": "model_call", **half})
        return self

    def compact(self):
        return self.wait(1).line("system", subtype="compact_boundary").say("It was this.", isCompactSummary=True)

    def command(self, name):
        return self.wait(1).say(f"<command-name>/{name}</command-name>")

    def close(self):
        """What both `/clear` and `/exit` leave in the old session's file."""
        return self.raw({"type": "cost-state"})

    def subagent(self, kind=None):
        helper = Transcript(self.session, self.now, self.project, f"a{next(_numbers):07x}", self.folder)
        if kind:
            helper.path.parent.mkdir(parents=True, exist_ok=True)
            helper.path.with_suffix(".meta.json").write_text(json.dumps({"agentType": kind}))
        return helper
