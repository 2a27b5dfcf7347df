"""Real libraries, each with a clock in its prompt. TEST_FRAMEWORKS names the folder that `.ci/frameworks` filled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cachetop.settings import spool_path
from tests.capture.support import CACHETOP, KEY, everything_stored, exported, spooled

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
MARK = "# the call"
PYTHON_PROGRAMS = {
    "with_langchain": ("langchain", "langchain"),
    "with_langchain_openai": ("langchain", "langchain"),
    "with_pydantic_ai": ("pydantic-ai", "pydantic_ai"),
    "with_openai_agents": ("openai-agents", "agents"),
    "with_litellm": ("litellm", "litellm"),
    "with_boto3": ("aws", "boto3"),
    "with_strands": ("aws", "strands"),
    "with_google_genai": ("google-genai", "google.genai"),
    "with_old_anthropic": ("old-sdks", None),
    "with_old_openai": ("old-sdks", None),
}
"""Each one's environment, and the framework that its calls go through."""


@pytest.fixture
def installed():
    folder = Path(os.environ.get("TEST_FRAMEWORKS") or "missing")
    if not folder.is_dir() or not shutil.which("unshare") or not shutil.which("ip"):
        reason = "needs `unshare`, `ip`, and TEST_FRAMEWORKS naming the folder that `.ci/frameworks` filled"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return folder.absolute()


def record(home, *command):
    """The server's bill for each call."""
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.frameworks.record"]
    ran = subprocess.run([*isolated, home, *command], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "cachetop: cannot" not in ran.stderr
    return json.loads((home / "bills.json").read_text())


def marked_lines(program):
    return [f"{program}:{at}" for at, line in enumerate(program.read_text().splitlines(), 1) if line.endswith(MARK)]


def watching(python, program):
    return ["env", f"PYTHONPATH={ROOT / 'src'}", python, program, "--watch"]


def assert_billed_exactly(records, bills):
    counted = [[each[f"{name}_tokens"] for name in bills[0]] for each in records]
    assert sorted(counted) == sorted(list(bill.values()) for bill in bills)


def assert_billed_exactly_and_the_clock_blamed(bills):
    """Returns the lines of the spool, which exporting empties."""
    lines = sorted(spooled(), key=lambda each: each["ts"])
    assert len(lines) == len(bills)
    assert KEY not in everything_stored()
    records = sorted(exported(), key=lambda each: each["ts"])
    assert [{name: each[f"{name}_tokens"] for name in bills[0]} for each in records] == bills
    causes = [(each["outcome"], each["cause"], each["kind"]) for each in records]
    assert causes == [("cold", None, None)] + [("miss", "system_changed", "timestamp")] * (len(bills) - 1)
    return lines


@pytest.mark.parametrize("way", ["run", "watch"])
@pytest.mark.parametrize("name", PYTHON_PROGRAMS)
def test_python(installed, home, name, way):
    (environment, framework), program = PYTHON_PROGRAMS[name], PROGRAMS / f"{name}.py"
    python = installed / environment / "bin/python"
    bills = record(home, *([*CACHETOP, "run", "--", python, program] if way == "run" else watching(python, program)))

    records = assert_billed_exactly_and_the_clock_blamed(bills)
    lines = marked_lines(program)
    assert [(each.get("call_site"), each.get("framework")) for each in records] == [(at, framework) for at in lines]


def test_responses_over_a_websocket(installed, home):
    program = PROGRAMS / "with_websockets.py"
    record(home, *watching(installed / "openai-agents/bin/python", program))
    assert [each["call_site"] for each in spooled()] == marked_lines(program)
    assert [(each["id"], each["read_tokens"]) for each in exported()] == [("resp_1", 1024), ("resp_2", 1024)]


def test_geminis_interactions(installed, home):
    program = PROGRAMS / "with_interactions.py"
    bills = record(home, *watching(installed / "google-genai/bin/python", program))
    assert [each["call_site"] for each in spooled()] == marked_lines(program)
    assert [each["uncached_tokens"] for each in exported()] == [bill["uncached"] for bill in bills]


def test_a_client_and_litellms_proxy_both_recorded_count_each_call_once(installed, home):
    python, program = installed / "litellm-proxy/bin/python", PROGRAMS / "behind_litellm.py"
    bills = record(home, "env", "CACHETOP_LABELS=service=shop", *CACHETOP, "run", "--", python, program)
    assert sorted(each["service"] for each in spooled()) == ["gateway"] * 8 + ["shop"] * 8
    assert_billed_exactly(exported(home / "litellm.log"), bills)
    for records in (exported(spool_path()), exported(spool_path(), home / "litellm.log")):
        assert_billed_exactly(records, bills)
        assert {(each["model"], each["service"]) for each in records} == {("claude-sonnet-4-6", "shop")}
        assert [each["cause"] for each in records if each["outcome"] == "miss"] == []


def test_spans_events_the_hook_and_a_usage_line_count_each_call_once(installed, home):
    python, program = installed / "opentelemetry/bin/python", PROGRAMS / "with_opentelemetry.py"
    bills = record(home, *CACHETOP, "run", "--service", "shop", "--", python, program)
    spans, events, lines = (home / name for name in ("spans.jsonl", "events.jsonl", "app.log"))
    for paths in ([spans], [events], [spans, events], [spool_path(), lines], [spans, events, spool_path(), lines]):
        assert_billed_exactly(records := exported(*paths), bills)
    assert {each["service"] for each in records} == {"shop"}


def test_the_vercel_ai_sdk(installed, home):
    program = shutil.copy(PROGRAMS / "with_vercel.mjs", home)
    (home / "node_modules").symlink_to(installed / "vercel/node_modules")
    bills = record(home, *CACHETOP, "run", "--", shutil.which("node"), program)
    assert [each["framework"] for each in assert_billed_exactly_and_the_clock_blamed(bills)] == ["ai"] * 2


def test_the_hook_alone_brings_nothing_with_it_and_records(installed, home):
    [packages] = installed.glob("hook-alone/lib/*/site-packages")
    assert [each.name.partition("-")[0] for each in packages.glob("*.dist-info")] == ["cachetop_hook"]
    bills = record(home, installed / "hook-alone/bin/python", PROGRAMS / "with_urllib.py")
    assert_billed_exactly_and_the_clock_blamed(bills)
