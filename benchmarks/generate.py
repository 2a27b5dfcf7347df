"""Seeded logs, shaped like real ones."""

import json
import os
import random
import time
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from cachetop.durations import DAY

START = 1_793_500_000
FILES, DAYS = 470, 28
MODELS = ("claude-opus-5-5", "claude-sonnet-4-6", "claude-haiku-4-5-20251001")
Line = dict[str, object]
_NOTES = {"permission-mode": 0.17, "ai-title": 0.13, "last-prompt": 0.11, "queue-operation": 0.06, "mode": 0.03}
"""Lines for each call."""
_WORDS = (
    "the", "request", "returns", "self", "value", "config", "if", "not", "None", "import", "def", "error",
    "café", "→", '"name"', "path/to/file.py", "42", "for", "in", "items", "result", "test", "assert", "with",
)  # fmt: skip


class Writer:
    """Cuts text from one long random passage, so that generating is quick and no two cuts are alike."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        lines = (" ".join(self.random.choices(_WORDS, k=self.random.randint(4, 14))) for _ in range(40_000))
        self._passage = ".\n".join(lines)

    def text(self, size: float) -> str:
        start = self.random.randrange(len(self._passage) - int(size))
        return self._passage[start : start + int(size)]

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))


def _line(record: object) -> str:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n"


def _usage(read: int, write: int, output: int) -> dict[str, object]:
    return {
        "input_tokens": 3,
        "cache_creation_input_tokens": write,
        "cache_read_input_tokens": read,
        "cache_creation": {"ephemeral_5m_input_tokens": write, "ephemeral_1h_input_tokens": 0},
        "output_tokens": output,
    }


def response(name: str, model: str, read: int, write: int, output: int = 300, uncached: int = 4) -> Line:
    """A response of the Messages API that has only its bill."""
    usage = {"input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {"id": f"msg_{name}", "type": "message", "model": model, "usage": usage | {"output_tokens": output}}


def append(log: Path, lines: Iterable[Line]) -> Path:
    with log.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return log


def conversations(times: Iterable[float], name: str) -> Iterator[Line]:
    """Conversations of 40 turns in 12 services, 50 at a time and without bodies, with one turn in 25 a miss."""
    chance, sizes = random.Random(name), [0] * 50
    for number, ts in enumerate(times):
        slot, (round_number, turn) = number % 50, divmod(number // 50, 40)
        before = sizes[slot] if turn else 0
        sizes[slot] = (before or 20_000) + chance.randint(200, 3000)
        read = 0 if chance.random() < 0.04 else before
        billed = response(f"{name}_{number}", "claude-sonnet-5-5", read, sizes[slot] - read)
        names = {"service": f"{name}-{slot % 12}", "session": f"{name}-{round_number}-{slot}"}
        yield {"ts": ts, "ttft_ms": 400 if read else 2100, **names, "response": billed}


def recent_history(log: Path, requests: int, days: float, name: str) -> None:
    """Conversations that are spread evenly over the latest days."""
    start = time.time() - days * DAY
    append(log, conversations((start + days * DAY * at / requests for at in range(requests)), name))


def transcripts(folder: Path, files: int = FILES, most_calls: int = 120) -> None:
    """Claude Code transcripts of sessions that are spread over `DAYS`. 470 files hold 30k calls in about 500 MB."""
    writer = Writer(1)
    for index in range(files):
        session = _Session(writer, index, START + index * DAYS * DAY / files)
        path = folder / "projects" / f"-home-dev-project{index % 12}" / f"{session.name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(map(_line, session.lines(most_calls)))
        os.utime(path, (session.now, session.now))


class _Session:
    """Lines in the mix of public transcripts: for each call 1.6 of the assistant, 1.2 of the user and 1.4 others."""

    def __init__(self, writer: Writer, index: int, start: float) -> None:
        self._writer, self._index, self.name, self.now = writer, index, writer.uuid(), start
        self._parent: str | None = None
        self._cached = 0

    def lines(self, most_calls: int) -> Iterator[Line]:
        chance = self._writer.random
        for _ in range(chance.randint(most_calls // 15 + 1, most_calls)):
            idle = chance.random() < 0.03
            self.now += 900 if idle else chance.uniform(3, 40)
            yield from self._asides()
            size = min(100_000, chance.expovariate(1 / 5000))
            yield self._tool_result(self._writer.text(size))
            read, write = (
                (self._cached, int(size) // 4 + 100) if self._cached and not idle else (0, self._cached + 1500)
            )
            self._cached = read + write
            yield from self._answer(read, write)

    def _entry(self, kind: str, **members: object) -> Line:
        before, self._parent = self._parent, self._writer.uuid()
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {
            "parentUuid": before, "isSidechain": False, "type": kind, **members, "uuid": self._parent,
            "timestamp": stamp, "userType": "external", "entrypoint": "cli",
            "cwd": f"/home/dev/project{self._index % 12}", "sessionId": self.name, "version": "2.1.280",
            "gitBranch": "main", "slug": "three-word-name",
        }  # fmt: skip

    def _asides(self) -> Iterator[Line]:
        writer, chance = self._writer, self._writer.random.random
        if chance() < 0.22:
            snapshot = {"messageId": writer.uuid(), "trackedFileBackups": {}}
            yield {"type": "file-history-snapshot", "snapshot": snapshot, "isSnapshotUpdate": False}
            yield self._entry("user", promptId=writer.uuid(), message={"role": "user", "content": writer.text(200)})
        if chance() < 0.39:
            names = writer.text(90).split()
            yield self._entry(
                "attachment", attachment={"type": "skill_listing", "names": names, "content": writer.text(3000)}
            )
        if chance() < 0.13:
            yield self._entry("progress", data={"type": "hook_progress", "hookName": "PostToolUse:Bash"})
        if chance() < 0.13:
            yield self._entry("system", subtype="turn_duration", durationMs=2000, isMeta=False)
        for kind, share in _NOTES.items():
            if chance() < share:
                yield {"type": kind, "content": writer.text(40), "sessionId": self.name}

    def _tool_result(self, text: str) -> Line:
        content = [{"tool_use_id": "toolu_1", "type": "tool_result", "content": text, "is_error": False}]
        result = {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
        return self._entry("user", message={"role": "user", "content": content}, toolUseResult=result)

    def _answer(self, read: int, write: int) -> Iterator[Line]:
        """One line for each block. Only the last has the stop reason, and more than the stream's opening count."""
        writer, name = self._writer, self._writer.uuid()[:23]
        blocks = writer.random.choice((1, 1, 1, 2, 3))
        for block in range(1, blocks + 1):
            self.now += 2
            command = {"command": writer.text(writer.random.randint(50, 1000)), "description": writer.text(40)}
            counts = _usage(read, write, 200 * block if block == blocks else 8)
            usage = counts | {
                "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0}, "service_tier": "standard",
                "inference_geo": "", "iterations": [counts | {"type": "message"}], "speed": "standard",
            }  # fmt: skip
            message = {
                "model": MODELS[self._index % 3], "id": f"msg_{name}", "type": "message", "role": "assistant",
                "content": [{"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": command}],
                "stop_reason": "tool_use" if block == blocks else None, "stop_sequence": None, "usage": usage,
            }  # fmt: skip
            yield self._entry("assistant", message=message, requestId=f"req_{name}")


def chats(path: Path, scale: int = 1) -> None:
    """An exchange log of growing chats: for each unit of scale, six interleaved 150-turn chats in about 170 MB."""
    writer = Writer(2)
    mark = {"type": "ephemeral"}
    schema = {"type": "object", "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}}
    tools = [{"name": f"tool{at}", "description": writer.text(900), "input_schema": schema} for at in range(12)]
    system = [{"type": "text", "text": writer.text(16_000), "cache_control": mark}]
    with path.open("w", encoding="utf-8") as file:
        for group in range(scale):
            histories: list[list[dict[str, object]]] = [[] for _ in range(6)]
            for turn in range(150):
                for chat, history in enumerate(histories):
                    question = {"type": "text", "text": writer.text(1400)}
                    asked = {"role": "user", "content": [{**question, "cache_control": mark}]}
                    reply = [{"type": "text", "text": writer.text(490)}]
                    body = {"model": MODELS[1], "tools": tools, "system": system, "messages": [*history, asked]}
                    cached = 7000 + 350 + 470 * turn
                    read = 0 if turn % 50 == 49 else cached - 470 if turn else 7000
                    answer = {"id": f"msg_{group}_{chat}_{turn}", "type": "message", "model": MODELS[1]}
                    answer |= {"content": reply, "usage": _usage(read, cached - read, 120)}
                    ts = START + group * 4000 + turn * 20 + chat
                    file.write(_line({"ts": ts, "ttft_ms": 700, "request": body, "response": answer}))
                    history += [{"role": "user", "content": [question]}, {"role": "assistant", "content": reply}]
