import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from cachetop.settings import home, spool_path
from tests.capture.support import (
    ASK,
    CACHETOP,
    CHAT,
    KEY,
    PATIENCE,
    cachetop,
    everything_stored,
    exported,
    lines_of,
    spooled,
)

NODE = Path(__file__).with_name("node")
WITH_SDK = f"import anthropic\nanthropic.Anthropic().messages.create(**{ASK!r})\n"
WITHOUT_SDK = f"""
import os, urllib.request
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {json.dumps(ASK).encode()!r}).read()
"""


@pytest.fixture(autouse=True)
def environment(home, upstream, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{upstream.url}/gateway")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/openai/v1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def run_python(code, *options, python=sys.executable, **more):
    Path("program.py").write_text(code)
    ran = cachetop("run", *options, "--", python, "program.py", **more)
    assert ran.returncode == 0, ran.stderr
    return ran


def test_python_and_its_subprocesses_are_each_recorded_once(upstream, tmp_path):
    program = f"""{WITH_SDK}
import asyncio, cachetop, openai, os, subprocess, sys
os.chdir("/")
list(openai.OpenAI().with_options(timeout=30).chat.completions.create(**{CHAT!r}, stream=True))
asyncio.run(anthropic.AsyncAnthropic().messages.create(**{ASK!r}))
cachetop.watch(anthropic.Anthropic(), service="bot").with_options(timeout=30).messages.create(**{ASK!r})
late = anthropic.Anthropic()
late.base_url = os.environ["ANTHROPIC_BASE_URL"]
late.messages.create(**{ASK!r})
subprocess.run([sys.executable, "-c", {WITH_SDK!r}], check=True)
subprocess.run([sys.executable, "-c", {WITHOUT_SDK!r}], check=True)
"""
    Path("run.jsonl").write_text("an earlier run\n")
    run_python(program, "--out", "run.jsonl")

    records = sorted(lines_of(Path("run.jsonl")), key=lambda record: record["ts"])
    assert records == sorted(spooled(), key=lambda record: record["ts"])
    assert [record["url"] for record in records] == [upstream.url + seen.path for seen in upstream.seen]
    assert [record["url"].removeprefix(upstream.url) for record in records[:2]] == [
        "/gateway/v1/messages",
        "/openai/v1/chat/completions",
    ]
    assert records[0]["call_site"] == f"{tmp_path}/program.py:2"
    assert ["call_site" in record for record in records] == [True, True, False, True, False, True, False]
    assert [record.get("service") for record in records] == [None, None, None, "bot", None, None, None]
    assert KEY not in everything_stored()


@pytest.fixture
def other_python(tmp_path):
    """An empty virtual environment: its Python, and its folder of packages."""
    venv.create(tmp_path / "venv")
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    return tmp_path / "venv/bin/python", packages


def test_from_an_environment_without_cachetop(other_python, tmp_path):
    python, packages = other_python
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("cachetop", "msgspec", "aiohttp", ".pth")):
            (packages / entry.name).symlink_to(entry)
    (packages / "sitecustomize.py").write_text("print('own sitecustomize')")
    report = """
import importlib.util, sitecustomize, sys
print(sitecustomize.__file__, importlib.util.find_spec("msgspec"), sys.path)
"""
    own = {"PYTHONPATH": str(tmp_path / "own")}
    ran = run_python(WITH_SDK + report, python=python, env=own)

    Path("program.py").write_text(report)
    unrecorded = subprocess.check_output([python, "program.py"], env=os.environ | own, text=True)
    assert ran.stdout == unrecorded
    assert ran.stdout.startswith("own sitecustomize\n")
    assert [record["call_site"] for record in spooled()] == [f"{tmp_path}/program.py:2"]


def test_an_sdk_too_old_to_hook_is_left_to_the_proxy(other_python):
    python, packages = other_python
    (packages / "anthropic").mkdir()
    (packages / "anthropic/_base_client.py").write_text("class SyncAPIClient: ...\nclass AsyncAPIClient: ...")
    (packages / "anthropic/__init__.py").write_text("from . import _base_client")
    ran = run_python("import anthropic\n" + WITHOUT_SDK, python=python)
    assert "this anthropic is too old to hook" in ran.stderr
    assert [record["request"] for record in spooled()] == [ASK]


def test_node(upstream):
    if not (shutil.which("node") and (NODE / "node_modules").exists()):
        pytest.skip("needs node, and `npm install --prefix tests/capture/node --no-package-lock`")
    ran = cachetop("run", "--", "node", NODE / "ask.mjs", json.dumps(ASK))
    assert (ran.returncode, ran.stdout) == (0, "msg_1 msg_2\n")
    plain, stream = spooled()
    assert [plain["request"], stream["request"]] == [json.loads(seen.body) for seen in upstream.seen]
    assert (plain["url"], plain["response"]["id"]) == (f"{upstream.url}/gateway/v1/messages", "msg_1")
    assert "message_stop" in stream["response"]
    assert KEY not in everything_stored()


def test_streams_arguments_and_status_pass_through():
    script = 'cat; echo "$@"; echo oops >&2; yes | head -1; exit 7'
    ran = cachetop("run", "sh", "-c", script, "sh", "--out", "--help", input="in\n")
    assert (ran.returncode, ran.stdout) == (7, "in\n--out --help\ny\n")
    assert ran.stderr.startswith("oops\n")
    assert "Broken pipe" not in ran.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_and_its_death_is_ours(number):
    command = [*CACHETOP, "run", "--", "sh", "-c", "echo ready; exec sleep 600"]
    as_from_a_shell = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL, **as_from_a_shell) as run:
        run.stdout.readline()
        run.send_signal(number)
        assert run.wait(PATIENCE) == -number
        assert run.stdout.read() == b""


def test_ctrl_c_at_a_terminal_arrives_once():
    counter = """
import os, signal
awaited = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
signal.sigwait({signal.SIGINT})
os.kill(os.getppid(), signal.SIGTERM)
raise SystemExit(signal.sigwait(awaited))
"""
    terminal, its_end = pty.openpty()
    command = [*CACHETOP, "run", "--", sys.executable, "-c", counter]
    with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(its_end)) as run:
        assert os.read(terminal, 100).startswith(b"ready")
        os.write(terminal, b"\x03")
        assert run.wait(PATIENCE) == signal.SIGTERM
    os.close(terminal)
    os.close(its_end)


def test_out_is_written_where_the_spool_cannot_be():
    home().write_text("in the way")
    ran = run_python(WITHOUT_SDK * 2, "--out", "run.jsonl", env={"CACHETOP_KEEP_TEXT": "0"})
    assert ran.stderr.count("cannot record to") == 1
    assert len(lines_of(Path("run.jsonl"))) == 2
    assert "confidential" not in Path("run.jsonl").read_text()
    assert Path("run.jsonl").stat().st_mode & 0o777 == 0o600


def test_the_summary_counts_calls_that_left_the_spool_meanwhile():
    program = f"""{WITH_SDK}
import pathlib, subprocess
home = pathlib.Path({str(home())!r})
[written] = home.glob("spool/*")
assert [each.samefile(written) for each in home.glob("runs/*/*")] == [True]
subprocess.run({[*CACHETOP, "ingest"]!r}, env=os.environ | {{"CACHETOP_SPOOL_MEGABYTES": "0"}}, check=True)
assert not written.exists()
{WITH_SDK}{WITHOUT_SDK}"""
    assert "cachetop: 3 requests" in run_python(f"import os\n{program}").stderr
    assert len(spooled()) == 2
    assert not any(home().glob("runs/*"))


def test_a_killed_runs_text_goes_with_the_next_ingest_and_its_program_is_still_recorded():
    program = f"{WITH_SDK}print(flush=True)\ninput()\n{WITH_SDK}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(Path.cwd())}}
    with subprocess.Popen([*CACHETOP, "run", "--", sys.executable, "-c", program], **pipes) as run:
        run.stdout.readline()
        run.kill()
        run.wait()
        assert any(home().glob("runs/*/*"))
        cachetop("ingest", check=True)
        assert not any(home().glob("runs/*"))
        run.communicate(b"\n", timeout=PATIENCE)
    assert len(exported()) == 2


def test_a_projects_own_runs_are_left_alone():
    own = home() / "runs/first/metrics.jsonl"
    own.parent.mkdir(parents=True)
    own.write_text("precious")
    run_python(WITHOUT_SDK)
    cachetop("ingest", check=True)
    assert own.read_text() == "precious"


def test_where_there_are_no_hard_links_each_call_is_still_recorded_and_summarised_once():
    refuse = "import pathlib\ndef refuse(*_): raise PermissionError\npathlib.Path.hardlink_to = refuse\n"
    assert "cachetop: 2 requests" in run_python(refuse + WITH_SDK * 2).stderr
    assert len(spooled()) == 2


def test_a_run_with_a_full_spool_is_summarised_once():
    spool_path().mkdir(parents=True)
    (spool_path() / "earlier.jsonl").write_text("\n" * 2**20)
    assert "cachetop: 2 requests" in run_python(WITHOUT_SDK * 2, env={"CACHETOP_SPOOL_MEGABYTES": "1"}).stderr
    assert "confidential" not in everything_stored()


def test_on_a_full_disk_the_program_runs_all_the_same(upstream):
    ran = cachetop(
        *("run", "--", sys.executable, "-c", WITHOUT_SDK * 2 + "raise SystemExit(7)"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (ran.returncode, len(upstream.seen)) == (7, 2)
    assert ran.stderr.count("cannot record to") == 1


def test_a_base_url_that_the_program_chooses_elsewhere_is_not_overruled(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    Path(".env").write_text("export OPENAI_BASE_URL=http://127.0.0.1:1/v1\n")
    ran = cachetop("run", "--", "sh", "-c", "echo ${OPENAI_BASE_URL-unset}")
    assert ran.stdout == "unset\n"
    assert "leaving OPENAI_BASE_URL unset because of .env" in ran.stderr


def test_a_missing_command_is_one_line_and_spares_the_out_file():
    Path("run.jsonl").write_text("precious")
    ran = cachetop("run", "--out", "run.jsonl", "--", "no-such-program")
    assert (ran.returncode, ran.stderr) == (2, "cachetop: cannot run no-such-program: no such command\n")
    assert Path("run.jsonl").read_text() == "precious"
