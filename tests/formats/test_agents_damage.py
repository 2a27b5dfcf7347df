"""No value in any place of an agent's log makes its reader crash."""

import json
from copy import deepcopy

import pytest

from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.collectors.formats.search import read_record
from tests.formats import test_agents_documents as documents
from tests.formats import test_agents_qwen_kimi as lines
from tests.formats.agent_logs import PI_SESSION, pi_answer
from tests.formats.logs import at

RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "x", "run": {"result": "x"}}
EVENT = {"toMessageId": 5, "timestamp": at(5), "operationType": "title", "tokens": {"input": 9}}
TRACE = {"name": "inference", "startTime": at(1), "endTime": at(5)}
PARTS = {"functionCall": {"id": "t", "name": "agent", "args": {}}}, {"functionResponse": {"id": "t"}}
OLDER_KIMI = {"type": "StatusUpdate", "payload": {"token_usage": {"output": 4}, "message_id": "c"}}
LOGS = {
    "pi": [
        PI_SESSION,
        pi_answer(0),
        {"type": "compaction", "usage": {"input": 3}},
        {"type": "usage", "kind": "cache_warm"},
    ],
    "archive": [{"kind": "event", "row": {"event_json": json.dumps(pi_answer(0))}}],
    "cline": [
        documents.cline_session(
            documents.cline_answer(1, documents.USE),
            documents.cline_user(2, [RESULT], metadata={"kind": "compaction"}),
            origin={"mode": "import", "version": "3"},
        )
    ],
    "amp": [
        documents.amp_thread(
            documents.amp_user(1),
            documents.amp_answer(5, content=[documents.USE, RESULT], state={"type": "error"}),
            usageLedger={"events": [EVENT]},
            meta={"traces": [TRACE]},
        )
    ],
    "mini": [documents.trajectory({"role": "user", "content": "Hi"}, documents.mini_answer(1), calls=1)],
    "qwen": [
        lines.QWEN_ASKED,
        lines.qwen_event(1, auth_type="anthropic"),
        lines.qwen_answer(2, 3000, *PARTS, agentId="h"),
    ],
    "kimi": [
        lines.KIMI_HEADER,
        lines.kimi_line("llm.request", 1, model="m", modelAlias="a"),
        lines.kimi_event("tool.call", 1, toolCallId="t", name="Bash", args={"command": "ls"}),
        lines.kimi_event("step.end", 2, llmFirstTokenLatencyMs=9, llmStreamDurationMs=9),
        lines.kimi_usage(2),
        {"timestamp": 1.8e9, "message": {"type": "SubagentEvent", "payload": {"event": OLDER_KIMI}}},
    ],
}
ODD_VALUES = (None, True, -1, 1e300, 10**30, "", "\0/..", [], [[1]], {}, {"a": []})


def places(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in members:
        yield (*path, name)
        yield from places(inner, (*path, name))


def calls_in(log):
    context, calls = Context(path="log.jsonl"), []
    for record in log:
        try:
            calls += read_record(json.dumps(record).encode(), context) or []
        except BrokenRecord as error:
            context.faults.append(str(error))
        assert "internal error" not in str(context.faults)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_an_odd_value_is_read_or_refused_and_adds_at_most_one_call(name):
    log = json.loads(json.dumps(LOGS[name]))
    assert (whole := len(calls_in(log)))
    for *outer, last in (place for place in places(log) if len(place) > 1):
        for value in ODD_VALUES:
            holder = damaged = deepcopy(log)
            for step in outer:
                holder = holder[step]
            holder[last] = value
            assert len(calls_in(damaged)) <= whole + 1, (outer, last, value)
