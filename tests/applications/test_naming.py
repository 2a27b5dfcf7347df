"""The hook names the application and the calling line, and `watch` follows agents that make their clients later."""

import subprocess
import sys

import pytest

from tests.applications.support import PROGRAMS, bills_of
from tests.capture.support import spooled
from tests.capture.upstream import Upstream, running
from tests.frameworks.test_frameworks import marked_lines, watching

pytestmark = pytest.mark.slow

ASK = """
from urllib.request import Request, urlopen
def ask(url): urlopen(Request(url + "/v1/messages", b"{}", {"anthropic-version": "2023-06-01"})).read()
"""


@pytest.mark.parametrize("name", ["agno", "aider", "crewai", "llm", "smolagents"])
def test_a_watched_agent_is_recorded_and_its_twin_is_not(installed, home, name):
    program = PROGRAMS / f"watched_{name}.py"
    bills = bills_of(home, *watching(installed / name / "bin/python", program))

    records = sorted(spooled(), key=lambda each: each["ts"])
    assert [(each["call_site"], each["framework"]) for each in records] == [(at, name) for at in marked_lines(program)]
    assert len(bills) == len(records) + 1


@pytest.mark.parametrize("folder", ["src", "site-packages"])
@pytest.mark.parametrize("package", ["llm", "agents"])
def test_a_programs_own_package_is_not_its_namesake(tmp_path, folder, package):
    module = tmp_path / folder / package / "__init__.py"
    module.parent.mkdir(parents=True)
    module.write_text(ASK)
    code = f"import cachetop, threading, {package}; cachetop.watch({package}); cachetop.watch()\n"
    with running(Upstream()) as server:
        code += f"threading.Thread(target={package}.ask, args=[{server.url!r}]).start()"
        ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path / folder, capture_output=True, text=True)

    assert [(each["call_site"], each.get("framework")) for each in spooled()] == [(f"{module}:3", None)]
    assert "module is not a client or a model" in ran.stderr
