"""What an operator sees of a server that has no price and no TTL."""

import re

import pytest
from click.testing import CliRunner

from cachetop.app.cli import cachetop
from tests.core.traffic import write_lines
from tests.dashboard.support import watching
from tests.explain.support import answer, flowed, output
from tests.own_servers.engine import served, workload
from tests.reports.support import run_json

pytestmark = pytest.mark.slow

REQUESTS = list(workload(1))


@pytest.fixture
def lines():
    return served(REQUESTS, 20_000)


async def test_the_dashboard_has_tokens_and_seconds_and_neither_a_countdown_nor_a_warning(tmp_path, lines):
    async with watching(write_lines(tmp_path / "log.jsonl", lines), clock=lambda: lines[-1]["ts"] + 20) as user:
        assert "no TTL" in user.line_with("+0:20")
        assert "Tokens  per" in user.screen
        assert "left out of the dollars" not in user.screen
        await user.press("3")
        await user.until(lambda: re.search(r"ongoing +~[\dm .]+s…", user.line_with("timestamp in messages[0]")))
        await user.until(lambda: "s in all" in user.line_with("evicted"))


def test_the_status_line_has_no_countdown(tmp_path):
    lines = [each | {"ts": each["ts"] + 90 * at} for at, each in enumerate(served(REQUESTS, 20_000))]
    output("ingest", write_lines(tmp_path / "log.jsonl", lines))
    found = run_json("status", "--session", "chat-0")
    assert (found["likely_warm_until"], "no TTL" in found["line"]) == (None, True)


@pytest.mark.parametrize(
    ("capacity", "replicas", "cause", "change"),
    [(20_000, 1, "system_changed", "fix:system_changed"), (40_000, 3, "scope_changed", "sticky_routing")],
)
def test_a_post_mortem_predicts_what_whatif_does(tmp_path, capacity, replicas, cause, change):
    log = write_lines(tmp_path / "log.jsonl", served(REQUESTS, capacity, replicas=replicas))
    miss = re.search(rf'"id": ?"(\w+)".*"miss", ?"cause": ?"{cause}"', output("export", log))[1]
    option = next(each for each in answer("whatif", log)["options"] if each["change"] == change)
    assert f"With the fix: hit ratio ~{option['hit_ratio']:.1%}, ~" in flowed(output("why", log, "--id", miss))


def test_an_eviction_has_the_figures_of_the_plan(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", served(workload(1, clock=None), 20_000))
    ratio = answer("whatif", log)["plan"]["hit_ratio"]
    assert f"With the server's plan: hit ratio ~{ratio:.1%}" in flowed(output("why", log))


def test_a_report_has_no_column_for_writes_that_nothing_counts(tmp_path, lines):
    log = write_lines(tmp_path / "log.jsonl", lines)
    assert re.search(r"Hit +Read +Uncached", output("report", log))


def test_a_check_names_the_service_of_each_problem(tmp_path, lines):
    shown = CliRunner().invoke(cachetop, ["check", str(write_lines(tmp_path / "log.jsonl", lines))]).stdout
    assert "timestamp in messages[0], in digest. " in shown
