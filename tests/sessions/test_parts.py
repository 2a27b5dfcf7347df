"""Where the money of many sessions went, in `context --all`, the reports and the dashboard."""

import re
from pathlib import Path

import pytest

from cachetop.explain.context import all_sessions
from tests.core.traffic import START, Log, write_lines
from tests.dashboard.support import call, watching
from tests.explain.support import answer, flowed, output
from tests.explain.test_context import session_with_bodies
from tests.sessions.transcripts import READ, WRITE_1H, Transcript
from tests.sessions.week import work


@pytest.fixture
def days(tmp_path):
    work(tmp_path / "logs", days=3)
    return tmp_path / "logs"


def usd_of(result):
    return {part["name"]: part["usd"] for part in result["parts"]}


def test_a_file_is_summed_over_the_sessions_that_read_it(tmp_path):
    for name in "ab":
        log = Transcript(name, START, folder=tmp_path).turn(20_000, tool=("Read", {"file_path": "/src/shop/big.py"}))
        log.result(9000).turn(9100).turn(100)
    (part,) = (part for part in answer("context", tmp_path, "--all")["parts"] if part["kind"] == "tool_result")
    assert (part["name"], part["sessions"], part["tokens"]) == ("Read big.py", 2, 9000)
    assert part["usd"] == pytest.approx(2 * 9000 * (WRITE_1H + READ))


@pytest.mark.parametrize(
    "only", [(), ("--since", "2026-12-02T10:00:00Z"), ("--until", "2026-12-02T10:00:00Z"), ("--model", "opus")]
)
def test_the_parts_add_up_to_the_report_whatever_the_filter(days, only):
    found, report = answer("context", days, "--all", *only), answer("report", days, *only)
    spend = pytest.approx(report["totals"]["spend_usd"])
    assert (sum(usd_of(found).values()), sum(found["kinds"].values()), report["context"]["usd"]) == (spend,) * 3
    assert found["requests"] == report["totals"]["requests"]
    assert min(usd_of(found).values()) > 0


def test_a_window_that_opens_in_mid_session_still_knows_what_was_read_before(tmp_path):
    log = Transcript("s", START, folder=tmp_path).turn(20_000, tool=("Read", {"file_path": "/src/shop/big.py"}))
    log.result(9000).turn(9100).wait(600).turn(100)
    found = answer("context", tmp_path, "--all", "--since", "2026-12-01T09:05:00Z")
    assert usd_of(found)["Read big.py"] == pytest.approx(9000 * READ)


def test_each_mcp_server_is_a_part_of_the_starting_context():
    log = session_with_bodies(session="s", agent="Claude Code")
    assert re.search(r"starting context .*MCP server notes", flowed(output("context", log, "--all")))
    assert "notes" not in output("report", log, "--markdown", "--redact")


@pytest.mark.parametrize("form", [(), ("--markdown",), ("--html", "-"), ("--json",)])
def test_every_form_of_the_report_has_the_dearest_parts_and_redacts_their_names(days, form):
    assert all(name in output("report", days, *form) for name in ("orders.py", "Explore"))
    redacted = output("report", days, "--redact", *form)
    assert [name for name in ("Grep", "orders.py", "pytest", "tracker") if name in redacted] == []


@pytest.mark.parametrize("form", [(), ("--markdown",), ("--html", "-")])
def test_a_files_name_stays_text(tmp_path, form):
    log = Transcript("s", START, folder=tmp_path).turn(20_000, tool=("Read", {"file_path": "\x1b[2J<i>`x`"}))
    log.result(9000).turn(9100)
    shown = output("report", tmp_path, *form)
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "<i>" not in shown or "--html" not in form


def test_a_report_says_where_it_has_only_the_latest_sessions(days, monkeypatch):
    monkeypatch.setattr(all_sessions, "MOST_IN_A_REPORT", 1)
    assert "in the latest 1 session" in output("report", days)
    assert answer("context", days, "--all")["sessions"] == 3


def test_traffic_of_no_agent_has_no_parts_in_a_report_and_says_what_it_leaves_out():
    log = Log()
    log.usage(0, 3000, session="s")
    log.usage(0, 4000)
    assert answer("report", log)["context"] is None
    assert "Left out of the dollars: 1 request in no session." in output("context", log, "--all")


@pytest.mark.slow
async def test_an_agents_overview_charts_the_parts_and_drops_what_is_empty(days, tmp_path):
    async with watching(days, size=(200, 40), clock=lambda: START + 3 * 86_400) as user:
        assert [words in user.screen for words in ("Spend by part", "Hit ratio", "TTFT")] == [True, False, False]
        chart = user.app.main.query_one("PartsChart")
        assert sum(map(sum, chart._dollars)) == pytest.approx(user.app.live.totals.spend)
        await user.press("6")
        assert "Claude Code" in user.line_with("▌")
        assert "compact" in user.screen
        assert "--apply" not in user.screen
    async with watching(write_lines(tmp_path / "bot.jsonl", [call(5, read=9000, ttft_ms=300)]), size=(200, 40)) as user:
        assert [words in user.screen for words in ("Spend by part", "Hit ratio", "TTFT")] == [False, True, True]


@pytest.mark.slow
def test_the_manuals_week_is_what_the_commands_print(tmp_path):
    work(tmp_path)
    page = Path(__file__).parents[2].joinpath("docs", "week.md").read_text()
    examples = re.findall(r"```console\n\$ cachetop (\w+)( --all)? --since 7d\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for name, option, shown in examples:
        printed = flowed(output(name, tmp_path, *option.split()))
        assert [part for line in shown.splitlines() for part in line.split("…") if flowed(part) not in printed] == []
