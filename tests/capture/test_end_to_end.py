"""From a recorded program to a verdict, against a server that bills by the cache's rules."""

import json
import resource
import shlex
import sys

import anthropic
import pytest

from cachetop import watch
from cachetop.settings import spool_path
from tests.capture.support import ASK, KEY, cachetop, everything_stored, exported
from tests.provider import Provider, serve

pytestmark = pytest.mark.slow

HANDBOOK = " ".join(f"Confidential rule {number} is to be kind." for number in range(600))
PROGRAM = f"""
import anthropic
client = anthropic.Anthropic()
for second in ("07", "41", "41"):
    text = f"Now: 2026-06-21 14:32:{{second}}\\n" + {HANDBOOK!r}
    system = [{{"type": "text", "text": text, "cache_control": {{"type": "ephemeral"}}}}]
    list(client.messages.create(**{ASK!r}, system=system, stream=True))
"""


@pytest.fixture
def provider(home, monkeypatch):
    with serve(Provider()) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield url


def test_the_summary_names_a_command_that_explains_the_miss(provider):
    ran = cachetop("run", "--", sys.executable, "-c", PROGRAM)
    assert (ran.returncode, ran.stdout) == (0, "")
    assert "3 requests" in ran.stderr
    assert "timestamp" in ran.stderr

    suggested = shlex.split(ran.stderr.splitlines()[-1])
    assert suggested[:3] == ["cachetop", "why", "--id"]
    miss = json.loads(cachetop(*suggested[1:], "--json").stdout)
    assert (miss["cause"], miss["kind"]) == ("system_changed", "timestamp")
    assert (miss["path"], miss["offset"]) == ("system[0].text", len("Now: 2026-06-21 14:32:"))
    assert list(spool_path().iterdir()) == []
    assert [record["outcome"] for record in exported()] == ["cold", "miss", "hit"]


def test_with_an_unwritable_home_the_summary_names_only_a_command_that_works(provider, tmp_path):
    spool_path().parent.write_text("in the way")
    ran = cachetop("run", "--", sys.executable, "-c", PROGRAM)
    assert "in 1 miss" in ran.stderr
    assert "--id" not in ran.stderr
    assert "run again with --out FILE" in ran.stderr.splitlines()[-1]

    ran = cachetop("run", "--out", tmp_path / "run.jsonl", "--", sys.executable, "-c", PROGRAM.replace("41", "42"))
    suggested = shlex.split(ran.stderr.splitlines()[-1])
    assert json.loads(cachetop(*suggested[1:], "--json").stdout)["kind"] == "timestamp"


def test_with_no_room_for_the_history_the_summary_says_so(provider):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    ran = cachetop("run", "--", sys.executable, "-c", PROGRAM, preexec_fn=limit_files)
    assert "in 1 miss" in ran.stderr
    assert "--id" not in ran.stderr
    assert "is not writable (file too large)" in ran.stderr.splitlines()[-1]


def test_without_text_the_cause_and_path_remain(provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0")
    out = tmp_path / "run.jsonl"
    cachetop("run", "--out", out, "--", sys.executable, "-c", PROGRAM, check=True)
    assert "onfidential" not in everything_stored() + out.read_text()
    assert [(record["outcome"], record["cause"], record["path"]) for record in exported(out)] == [
        ("cold", None, None),
        ("miss", "system_changed", "system[0].text"),
        ("hit", None, None),
    ]


@pytest.mark.parametrize("setting", ["CACHETOP_KEEP_TEXT", "CACHETOP_SPOOL_MEGABYTES"])
def test_a_reduced_record_has_the_bill_of_a_whole_one(options, monkeypatch, setting):
    for _ in range(2):
        list(watch(anthropic.Anthropic(**options)).messages.create(**ASK, stream=True))
        monkeypatch.setenv(setting, "0")
    monkeypatch.delenv(setting)
    whole, reduced = exported()
    bill = ("model", "uncached_tokens", "read_tokens", "write_tokens", "output_tokens", "spend_usd")
    assert [reduced[key] for key in bill] == [whole[key] for key in bill]
    assert (whole["read_tokens"], whole["output_tokens"]) == (3000, 5)
