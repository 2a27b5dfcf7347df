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
from tests.history.servers import until

pytestmark = pytest.mark.slow

NODE = Path(__file__).with_name("node")
WITH_SDK = f"import anthropic\nanthropic.Anthropic().messages.create(**{ASK!r})\n"
# The address is read before any HTTP library is imported, so it is the proxy's, as it is for Node.
WITHOUT_SDK = f"""
import os
if "url" not in dir():
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
import urllib.request
urllib.request.urlopen(url, {json.dumps(ASK).encode()!r}).read()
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
subprocess.run([sys.executable, "-I", "-c", {WITHOUT_SDK!r}], check=True, env=os.environ.copy())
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
    assert ["call_site" in record for record in records] == [True] * 6 + [False] * 2
    assert [record.get("service") for record in records] == [None] * 3 + ["bot"] + [None] * 4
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


def test_a_hooked_program_sees_its_own_base_urls_and_its_children_the_proxys(upstream, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    program = """
import http.client, os, subprocess
print(os.environ["ANTHROPIC_BASE_URL"], os.environ.get("OPENAI_BASE_URL"), flush=True)
show = ["sh", "-c", "echo $ANTHROPIC_BASE_URL"]
subprocess.run(show)
subprocess.run(show, env=dict(os.environ))
subprocess.run(show, env=os.environ | {"ANTHROPIC_BASE_URL": "chosen"})
os.execvpe("sh", show, os.environ)
"""
    own, inherited, copied, chosen, replaced = run_python(program).stdout.splitlines()
    assert (own, chosen) == (f"{upstream.url}/gateway None", "chosen")
    assert inherited == copied == replaced != f"{upstream.url}/gateway"


def test_labels_reach_the_hook_and_the_proxy_and_the_nearest_wins():
    program = f"""{WITHOUT_SDK}{WITH_SDK}
import cachetop
cachetop.watch(env="canary")
with cachetop.tag(feature="search"):
    cachetop.watch(anthropic.Anthropic(), release="v43", service="mine").messages.create(**{ASK!r})
"""
    variables = {"CACHETOP_LABELS": "team=a,release=v1", "OTEL_RESOURCE_ATTRIBUTES": "k8s.pod.name=b-3,service.name=x"}
    run_python(program, "--service", "bot", "--label", "release=v42", env=variables)
    records = sorted(spooled(), key=lambda record: record["ts"])
    given = {"host": "b-3", "team": "a", "release": "v42"}
    nearest = given | {"release": "v43", "env": "canary", "feature": "search"}
    assert [(each["service"], each["labels"]) for each in records] == [("bot", given)] * 2 + [("mine", nearest)]


def test_the_summary_counts_the_calls_that_passed_unrecorded(upstream):
    program = f"""
import os
proxy = os.environ["ANTHROPIC_BASE_URL"]
from urllib.request import urlopen
for url in ({upstream.url!r} + "/api/chat", proxy + "/api/chat", proxy + "/odd", proxy + "/v1/messages/count_tokens"):
    urlopen(url, {json.dumps(ASK).encode()!r}).read()
"""
    assert run_python(program).stderr.splitlines() == [
        "cachetop: no request to a model was recorded.",
        "cachetop: 2 model calls passed unrecorded: Ollama's own API is not read; its /v1 API is.",
        "cachetop: 1 model call passed unrecorded: no API that cachetop reads has a path that ends in /odd.",
    ]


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


def test_the_summary_counts_calls_that_were_pruned_meanwhile():
    program = f"""{WITH_SDK}
import pathlib, subprocess
home = pathlib.Path({str(home())!r})
[written] = home.glob("spool/*")
assert [each.samefile(written) for each in home.glob("runs/*/*")] == [True]
subprocess.run({[*CACHETOP, "prune", "--older-than", "0s"]!r}, check=True)
[held] = home.glob("runs/*/*")
assert not written.exists() and b'"request"' not in held.read_bytes() and b'"content"' not in held.read_bytes()
{WITH_SDK}{WITHOUT_SDK}"""
    assert "cachetop: 3 requests" in run_python(program).stderr
    assert len(spooled()) == 2
    assert not any(home().glob("runs/*"))


def test_a_killed_runs_text_goes_with_it_and_its_program_is_still_recorded():
    program = f"{WITH_SDK}print(flush=True)\ninput()\n{WITH_SDK}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(Path.cwd())}}
    with subprocess.Popen([*CACHETOP, "run", "--", sys.executable, "-c", program], **pipes) as run:
        run.stdout.readline()
        assert any(home().glob("runs/*/*"))
        run.kill()
        until(lambda: not any(home().glob("runs/*")) and not any(Path.cwd().glob("cachetop-*")))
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
