"""docs/deploys.md is true: each of its commands prints what the page says."""

import re
import shlex
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.core.traffic import write_lines
from tests.history.servers import Server
from tests.reports.support import Fleet, run
from tests.reports.week import week

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/deploys.md").read_text()


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def test_monday_from_start_to_finish(tmp_path, monkeypatch, in_utc):
    monkeypatch.chdir(tmp_path)
    write_lines("week.jsonl", week())
    steps = re.findall(r"```console\n\$ cachetop (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert len(steps) == 7
    for line, promised in steps:
        shown = run(*shlex.split(line))
        for passage in promised.split("…\n"):
            assert passage in shown, f"cachetop {line}\n{shown}"
    page = Path("week.html").read_text()
    assert "still on host b-3, which runs v42" in page
    assert "Current time" not in page
    # The quiet service's latest requests save more, and the busy one's plan saves far more a month.
    assert re.findall(r"The plan for (\S+)", run("report"))[:2] == ["support-bot", "research"]


def test_postgresql_gives_the_same_answers(tmp_path):
    log = Fleet().serve(40, "v41").serve(40, "v42").serve(120, "v43", stale={"b-3": "v42"})
    path = log.write(tmp_path / "log.jsonl")
    with closing(Server()) as server:
        url = server.new_database()
        run("ingest", path, "--db", url)
        for line in ("report --by host", "report --markdown", "compare", "check --max-wasted 9"):
            assert run(*line.split(), "--db", url) == run(*line.split(), path)
