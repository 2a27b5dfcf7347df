"""Seeded logs, shaped like real ones."""

import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

START = 1_793_500_000
MODELS = ("claude-opus-5-5", "claude-sonnet-4-6", "claude-haiku-4-5-20251001")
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
        "service_tier": "standard",
    }


def transcripts(folder: Path, scale: int = 1) -> None:
    """Claude Code transcripts: for each unit of scale, 470 files with 30k calls in about 500 MB."""
    writer = Writer(1)
    for index in range(470 * scale):
        session = writer.uuid()
        path = folder / "projects" / f"-home-dev-project{index % 12}" / f"{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(map(_line, _session(writer, session, index)))


def _session(writer: Writer, session: str, index: int) -> Iterator[dict[str, object]]:
    chance, now, cached, parent = writer.random, START + index * 5400 % (45 * 86_400), 0, None

    def entry(kind: str, message: dict[str, object], **more: object) -> dict[str, object]:
        nonlocal parent
        before, parent = parent, writer.uuid()
        stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {
            "parentUuid": before, "isSidechain": False, "cwd": f"/home/dev/project{index % 12}",
            "sessionId": session, "version": "2.1.280", "type": kind, "message": message, "uuid": parent,
            "timestamp": stamp, **more,
        }  # fmt: skip

    for _ in range(chance.randint(8, 120)):
        idle = chance.random() < 0.03
        now += 900 if idle else chance.randint(3, 40)
        result = writer.text(min(100_000, chance.expovariate(1 / 5300)))
        content = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": result}]
        yield entry("user", {"role": "user", "content": content}, toolUseResult={"stdout": result})
        read, write = (0, cached + 1500) if idle or not cached else (cached, len(result) // 4 + 100)
        cached, name = read + write, writer.uuid()[:23]
        for block in range(chance.choice((1, 2, 2, 3))):
            now += 2
            message = {
                "model": MODELS[index % 3], "id": f"msg_{name}", "type": "message", "role": "assistant",
                "content": [{"type": "text", "text": writer.text(chance.randint(200, 2400))}],
                "usage": _usage(read, write, 40 + 200 * block),
            }  # fmt: skip
            yield entry("assistant", message, requestId=f"req_{name}")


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
                    response = {"id": f"msg_{group}_{chat}_{turn}", "type": "message", "model": MODELS[1]}
                    response |= {"content": reply, "usage": _usage(read, cached - read, 120)}
                    ts = START + group * 4000 + turn * 20 + chat
                    file.write(_line({"ts": ts, "ttft_ms": 700, "request": body, "response": response}))
                    history += [{"role": "user", "content": [question]}, {"role": "assistant", "content": reply}]
