"""`cachetop context`: the parts of a session, what they cost, and what carrying on costs."""

import json
import random
import time
from collections import defaultdict

import pytest

from cachetop.domain.calls.records import Usage
from cachetop.domain.pricing.prices import Cost
from cachetop.explain.context.tally import Account, PartName, Tally
from cachetop.explain.wording import short_part
from tests.core.traffic import MODEL, START, Log, prose, request, text, tool
from tests.explain.support import answer, flowed, output

READ, WRITE, OUTPUT = 0.3e-6, 3.75e-6, 15e-6


def parts_of(result):
    return {part["name"]: part for part in result["parts"]}


def session_with_bodies(path="src/big.py", **extra):
    log, messages = Log(), [{"role": "user", "content": [text("Fix the bug.")]}]
    tools = [tool("Read"), tool("mcp__notes__find", 1500)]
    calls = [("Read", {"file_path": path}, 8000), ("Bash", {"command": "curl -u me:secret x"}, 900), ("Grep", {}, 20)]
    for number, (name, arguments, tokens) in enumerate(calls):
        log.send(request(messages, tools=tools), **extra)
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": prose(name, tokens)}
        messages += [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": f"t{number}", "name": name, "input": arguments}],
            },
            {"role": "user", "content": [result]},
        ]
    log.send(request(messages, tools=tools), **extra)
    return log


def test_prompts_give_the_parts_by_server_tool_and_file():
    log = session_with_bodies(session="s")
    result = answer("context", log)
    parts = parts_of(result)
    big = parts["Read src/big.py"]
    assert result["parts"][0] == big
    assert (big["kind"], big["reads"], big["estimated"]) == ("tool_result", 2, False)
    assert big["tokens"] == pytest.approx(8000, rel=0.03)
    assert big["usd"] == pytest.approx(big["tokens"] * (WRITE + 2 * READ))
    assert (parts["notes"]["kind"], parts["notes"]["reads"]) == ("mcp", 3)
    assert parts["system prompt"]["tokens"] == pytest.approx(3000, rel=0.03)
    assert "Bash curl" in parts
    assert "secret" not in json.dumps(result)
    assert sum(part["tokens"] for part in result["parts"]) == result["tokens"]
    assert result["usd"] == pytest.approx(answer("report", log)["totals"]["spend_usd"])


def test_a_conversation_with_no_session_id_is_followed_by_its_content():
    assert (
        answer("context", session_with_bodies())["parts"]
        == answer("context", session_with_bodies(session="s"))["parts"]
    )


def test_chat_completions_results_are_named_after_their_calls():
    log, call = Log(), {"id": "c1", "type": "function", "function": {"name": "open", "arguments": '{"path": "a.md"}'}}
    log.openai([("system", prose("rules", 2000)), ("user", "Go.")], 2010, 0, session="s")
    log.openai([("system", prose("rules", 2000)), ("user", "Go.")], 5050, 1920, session="s")
    log.lines[-1]["request"]["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": prose("a", 3000)},
    ]
    assert parts_of(answer("context", log))["open a.md"]["tokens"] == pytest.approx(3000, rel=0.03)


class Transcript:
    """A Claude Code session in which every call reads what the one before it left."""

    def __init__(self):
        self.lines, self.size = [], 0

    def line(self, kind, **fields):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + len(self.lines)))
        common = {
            "parentUuid": None,
            "sessionId": "s",
            "uuid": f"u{len(self.lines)}",
            "timestamp": stamp,
            "cwd": "/shop",
        }
        self.lines.append({"type": kind, **common, "version": "2.1.0", **fields})

    def call(self, grown, content=(), read=None, **fields):
        read = self.size if read is None else read
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": grown}
        message = {"id": f"msg_{len(self.lines)}", "type": "message", "role": "assistant", "model": MODEL}
        self.line(
            "assistant", message=message | {"content": list(content), "usage": usage | {"output_tokens": 100}}, **fields
        )
        self.size = self.size if fields else read + grown

    def read_file(self, grown_before, name, tokens):
        self.call(
            grown_before, [{"type": "tool_use", "id": name, "name": "Read", "input": {"file_path": f"/shop/{name}"}}]
        )
        result = {"type": "tool_result", "tool_use_id": name, "content": "x" * tokens * 4}
        self.line("user", message={"role": "user", "content": [result]})

    def write(self, folder):
        (folder / "s.jsonl").write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return folder / "s.jsonl"


def test_the_growth_of_the_bill_gives_estimated_parts(tmp_path):
    session = Transcript()
    session.read_file(20_000, "big.py", 9000)
    session.read_file(9100, "small.py", 1000)
    session.call(1100)
    session.call(5000, read=0, isSidechain=True, agentId="helper")
    session.call(30_100)
    path = session.write(tmp_path)
    result = answer("context", path)
    parts = parts_of(result)
    assert [(parts[name]["tokens"], parts[name]["reads"]) for name in ("Read big.py", "Read small.py")] == [
        (9000, 2),
        (1000, 1),
    ]
    assert parts["system prompt and tools"]["usd"] == pytest.approx(20_000 * (WRITE + 3 * READ))
    assert parts["growth that the log does not explain"]["tokens"] == 30_000
    helper = parts["of unknown kind"]
    assert (helper["kind"], helper["usd"]) == ("subagent", pytest.approx(5000 * WRITE + 100 * OUTPUT))
    assert parts["Read big.py"]["estimated"]
    assert result["usd"] == pytest.approx(answer("report", path)["totals"]["spend_usd"])
    assert "~9.0k" in output("context", path)


def test_compacting_ends_a_parts_cost_and_keeps_the_preamble(tmp_path):
    session = Transcript()
    session.read_file(20_000, "big.py", 9000)
    session.call(9100)
    session.line("system", subtype="compact_boundary")
    session.call(3000, read=20_000)
    session.call(100)
    parts = parts_of(answer("context", session.write(tmp_path)))
    assert (parts["Read big.py"]["in_context"], parts["Read big.py"]["usd"]) == (False, pytest.approx(9000 * WRITE))
    assert (parts["what compacting left"]["tokens"], parts["system prompt and tools"]["reads"]) == (3000, 3)


def long_session(ended_ago):
    log = Log()
    log.now = time.time() - ended_ago - 20
    log.usage(0, 20_000, uncached=0, session="s")
    log.usage(20_000, 80_000, uncached=0, session="s")
    return log


def test_a_warm_session_has_three_ways_on():
    assert answer("context", long_session(0))["carry_on"] == pytest.approx(
        {
            "now_usd": 100_000 * READ + 50 * WRITE,
            "cold_usd": 100_050 * WRITE,
            "compacting_usd": 100_000 * READ + 50 * WRITE + 4000 * OUTPUT,
            "after_compacting_usd": 20_000 * READ + 4000 * WRITE,
            "after_clearing_usd": None,
        }
    )
    assert "(24k tokens, an assumed size)" in flowed(output("context", long_session(0)))


def test_a_cold_session_has_no_warm_price():
    assert answer("context", long_session(600))["carry_on"]["now_usd"] is None


def test_the_latest_session_is_shown_unless_one_is_named():
    log = Log()
    log.usage(0, 3000, session="first")
    log.usage(0, 4000, session="second")
    assert answer("context", log)["session"] == "second"
    assert answer("context", log, "--session", "fir")["session"] == "first"
    assert answer("context", log, "--session", "none")["parts"] == []


def test_an_unpriced_session_has_sizes_and_no_dollars():
    log = Log()
    log.usage(0, 3000, uncached=0, session="s", model="claude-opus-9-9")
    result = answer("context", log)
    assert [(part["tokens"], part["usd"]) for part in result["parts"]] == [(3000, None)]
    assert result["carry_on"] is None


def test_a_files_name_cannot_drive_the_terminal():
    assert "\\x1b[2J[bold]" in output("context", session_with_bodies("\x1b[2J[bold]", session="s"))


@pytest.mark.parametrize("seed", range(20))
def test_the_tally_equals_a_charge_for_every_token(seed):
    rng, accounts, expected = random.Random(seed), defaultdict(Account), dict.fromkeys("abc", 0.0)
    tally = Tally(accounts)
    for _ in range(30):
        tally.keep(rng.randrange(12))
        tally.add([(PartName("user", rng.choice("abc")), rng.randrange(9)) for _ in range(3)], estimated=False)
        read, cached = sorted(rng.randrange(tally.tokens + 1) for _ in range(2))
        usage, rates = Usage(tally.tokens - cached, read, cached - read), [rng.random() for _ in range(3)]
        tally.charge(usage, Cost(usage.uncached * rates[2], read * rates[0], usage.write * rates[1]))
        for at, name in enumerate(part.name for part, tokens in tally.parts() for _ in range(tokens)):
            expected[name] += rates[(at >= read) + (at >= cached)]
    tally.keep(0)
    assert {part.name: account.usd for part, account in accounts.items()} == pytest.approx(expected)


def test_with_no_text_the_results_of_one_tool_are_one_part(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    session = Transcript()
    session.read_file(20_000, "big.py", 9000)
    session.read_file(9100, "small.py", 1000)
    session.call(1100)
    parts = answer("context", session.write(tmp_path))["parts"]
    assert [(part["name"], part["tokens"]) for part in parts if part["kind"] == "tool_result"] == [("Read", 10_000)]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("Read src/shop/billing/orders.py", "Read …ling/orders.py"),
        ("src/shop/billing/all/orders.py", "…lling/all/orders.py"),
        ("growth that the log does not explain", "growth that the log…"),
        ("Read src/orders.py", "Read src/orders.py"),
    ],
)
def test_a_long_part_keeps_its_tool_and_its_file(name, short):
    assert short_part(name, 20) == short
