"""A log of every kind that cachetop reads, with text wherever that kind can hold it."""

import json

from tests.formats import test_agent_activity as claude
from tests.formats import test_agents_damage as agents
from tests.formats import test_agents_documents as documents
from tests.formats import test_agents_qwen_kimi as lines
from tests.formats import test_fuzz as formats
from tests.formats.agent_logs import PI_SESSION, pi_answer
from tests.formats.logs import (
    MODEL,
    NOON,
    at,
    completion,
    conversation,
    gemini_message,
    generation,
    message,
    response,
    rollout_line,
    token_count,
    transcript_line,
    usage,
)
from tests.formats.test_agents import HEADER, rollout

PATH = "/home/a/shop/src/a.py"
ARGUMENTS = {"file_path": PATH, "name": "Ann", "model": "Beetle", "type": "car", "command": "ls -l"}
SCHEMA = {"type": "object", "description": "A form", "properties": {"name": {"default": "Ann", "enum": ["Ann"]}}}
FORMAT = {"type": "json_schema", "name": "form", "schema": SCHEMA}
OTHERS = {"metadata": {"note": "Hi"}, "user": "Ann", "stop": ["Bye"], "made_up": {"name": "Ann", "mode": "Hi"}}
REQUESTS = {
    "v1/messages": {
        "system": "Be brief.",
        "tools": [{"name": "look", "description": "Looks", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": [{"type": "document", "title": "Will", "source": {"url": "http://a/b.pdf"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "look", "input": ARGUMENTS}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Found"}]},
        ],
        "context_management": {"edits": [{"type": "compact_20260112", "instructions": "Keep the names"}]},
        "output_config": {"effort": "high", "format": FORMAT},
    },
    "v1/chat/completions": {
        "messages": [{"role": "user", "name": "Ann", "content": "Hi"}],
        "response_format": {"type": "json_schema", "json_schema": FORMAT},
        "prompt_cache_key": "ann",
        "cache_salt": "pepper",
        "chat_template_kwargs": {"persona": "Ann"},
    },
    "v1/responses": {
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": [{"type": "input_file", "filename": "will.pdf", "file_data": "AA"}]}],
        "prompt": {"id": "pmpt_1", "variables": ARGUMENTS},
        "text": {"format": FORMAT},
        "reasoning": {"effort": "high"},
    },
    "v1beta/models/gemini-2.5-flash:generateContent": {
        "contents": [{"role": "model", "parts": [{"functionCall": {"name": "look", "args": ARGUMENTS}}]}],
        "generationConfig": {"responseSchema": SCHEMA},
    },
    f"model/{MODEL}/converse": {
        "messages": [{"role": "user", "content": [{"document": {"name": "will", "source": {"bytes": "AA"}}}]}],
        "promptVariables": {"name": {"text": "Ann"}},
    },
}
REPLY = [{"type": "text", "text": "Hello"}, {"type": "tool_use", "id": "u", "name": "look", "input": ARGUMENTS}]
RESPONSES = (message(content=REPLY), completion(), response(output=REPLY), generation(), conversation())
EXCHANGES = [
    {"ts": NOON, "url": f"https://api.example/{path}", "request": {"model": MODEL} | body | OTHERS, "response": reply}
    for (path, body), reply in zip(REQUESTS.items(), RESPONSES, strict=True)
]
FAILURES = [
    EXCHANGES[0] | {"response": None, "status": 400, "error": "Bad name"},
    EXCHANGES[1] | {"response": {"error": {"type": "invalid_request_error", "message": "Bad name"}}},
]


def _answer(number, *blocks):
    said = message(id=f"msg_{number}", content=list(blocks), usage=usage(read=2000 * number))
    return transcript_line("assistant", f"a{number}", None, number, message=said, gitBranch="fix-ann")


def _use(name, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}


def _result(name):
    return claude.ask("r", "a", 1, [{"type": "tool_result", "tool_use_id": f"toolu_{name}", "content": "Found"}])


def _copilot(kind, **data):
    return {"type": kind, "id": kind, "timestamp": at(1), "data": data}


_CODEX_USE = rollout_line("response_item", 1, type="function_call", call_id="c", name="shell", arguments='{"cmd":"ls"}')
_CODEX_RESULT = rollout_line("response_item", 1, type="function_call_output", call_id="c", output="Found")
_PI_USE = [{"type": "toolCall", "id": "t", "name": "read", "arguments": ARGUMENTS}]
_PI_RESULT = {"type": "message", "message": {"role": "toolResult", "toolCallId": "t", "content": "Found"}}
_GEMINI_USE = [{"name": "read_file", "args": ARGUMENTS, "result": "Found"}]
_QWEN_USE = {"functionCall": {"id": "t", "name": "read_file", "args": ARGUMENTS}}
_KIMI_USE = lines.kimi_event("tool.call", 1, toolCallId="t", name="Read", args=ARGUMENTS)
_SKILL = claude.ask("s", "a", 1, [{"type": "text", "text": "Base directory for this skill: /skills/pdf"}])

# Each agent's log ends between two calls, so that its reader has something to remember.
LOGS = json.loads(json.dumps({
    **formats.LOGS,
    **agents.LOGS,
    "bodies of each API": EXCHANGES,
    "failures": FAILURES,
    "claude code at work": [
        {"type": "custom-title", "customTitle": "Fix the cart", "sessionId": "s1"},
        claude.ask("u", None, 0, "Go on"),
        _answer(1, _use("Read", **ARGUMENTS), _use("Bash", command="./secret"), _use("Skill", skill="pdf")),
        *map(_result, ("Read", "Bash", "Skill")), _SKILL,
        _answer(2, _use("Read", **ARGUMENTS), _use("Edit", **ARGUMENTS)), _result("Read"), _SKILL,
    ],
    "codex at work": [
        *rollout(git={"branch": "fix-ann"}),
        rollout_line("event_msg", 1, type="thread_name_updated", thread_name="Fix the cart"),
        _CODEX_USE, _CODEX_RESULT, token_count(2, 3000, 3000), token_count(3, 3000, 6000), _CODEX_USE, _CODEX_RESULT,
    ],
    "gemini at work": [
        HEADER | {"summary": "Fix the cart"}, *(gemini_message(name, 1, toolCalls=_GEMINI_USE) for name in "ab"),
    ],
    "pi at work": [
        PI_SESSION, {"type": "session_info", "name": "Fix the cart"},
        pi_answer(0, content=_PI_USE), _PI_RESULT, pi_answer(5, content=_PI_USE), _PI_RESULT,
    ],
    "copilot at work": [
        _copilot("session.start", sessionId="s1", context={"cwd": "/home/a/shop", "branch": "fix-ann"}),
        _copilot("session.title_changed", title="Fix the cart"),
        _copilot("assistant.usage", model=MODEL, inputTokens=2000, outputTokens=4),
        _copilot("tool.execution_start", toolCallId="t", toolName="view", arguments=ARGUMENTS),
    ],
    "qwen at work": [
        lines.QWEN_ASKED | {"gitBranch": "fix-ann"},
        lines.qwen_line("system", 1, subtype="custom_title", systemPayload={"customTitle": "Fix the cart"}),
        lines.qwen_answer(3, 2010, _QWEN_USE),
    ],
    "kimi at work": [
        lines.KIMI_HEADER, lines.kimi_line("config.update", 0, cwd="/home/a/shop"), lines.kimi_usage(1), _KIMI_USE,
    ],
    "amp with a title": [documents.amp_thread(documents.amp_answer(5, content=[documents.USE]), title="Fix the cart")],
}))  # fmt: skip
del LOGS["bodies"]  # Its files lie beside it.
