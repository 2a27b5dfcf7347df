"""Sessions that can be told apart, and figures that say what they leave out."""

import os
import threading
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.app.dashboard.session_names import session_name, under_parents
from cachetop.collectors.collector import Collector
from cachetop.history.reading.filters import Filter
from screenshots.stage import NOW
from tests.dashboard.support import append, call, conversation, using, watching

pytestmark = pytest.mark.slow


def line_after(user, text):
    lines = user.screen.splitlines()
    return lines[lines.index(user.line_with(text)) + 1]


async def test_a_session_has_its_title_project_branch_and_agent_and_its_subagents_below(demo):
    async with using(demo, (160, 40)) as user:
        await user.search("service=billing")
        warm = user.screen.partition("─ Warm")[2].partition("─ Requests")[0]
        assert "3 prefixes" in warm, "one for each session"
        assert "Explore" not in warm, "a subagent ran a minute ago, but has finished"
        await user.press("2")
        assert all(fact in user.line_with("▌") for fact in ("Fix rounding of tax", "fix/tax-rounding", "Claude Code"))
        assert "↳ Explore (included)" in line_after(user, "▌")
        await user.resize(50, 15)
        assert "Fix rounding of tax" in user.line_with("▌")
        assert "billing · Claude Code · fix/tax" in user.screen


async def test_a_source_with_only_totals_is_not_shown_as_one_request(log):
    ended = datetime.fromtimestamp(NOW - 5, UTC).isoformat()
    metrics = {"requests": {"count": 12}, "usage": {"inputTokens": 9000, "cacheReadTokens": 8000, "outputTokens": 9}}
    append(
        log,
        {"type": "session.start", "data": {"sessionId": "whole", "copilotVersion": "1.0"}},
        {"type": "session.shutdown", "timestamp": ended, "data": {"modelMetrics": {"claude-sonnet-5-5": metrics}}},
    )
    async with watching(log) as user:
        assert "the total of 12 requests" in user.line_with("Σ sum")
        await user.press("2")
        assert "Σ whole (totals)" in user.screen
        await user.press("x")
        assert "no bill for each request" in user.screen
        await user.press("3")
        assert "calls.jsonl: Copilot CLI" in user.screen


async def test_a_sessions_context_lists_its_parts_and_counts_down_to_the_cost_of_a_cold_cache(demo_db):
    now = [NOW]
    async with watching(db=demo_db, clock=lambda: now[0], only=Filter(service="billing")) as user:
        await user.press("2", "enter", "x")
        assert {"system", "tool_result", "subagent"} <= {part.kind for part in user.table.rows}
        assert "~" in user.line_with("system prompt and tools"), "a size from the growth of the bill is an estimate"
        assert "for another 59m" in user.screen
        now[0] += 3600
        await user.sees("The cache is cold")
        await user.press("x")
        assert "Turns  Fix rounding of tax" in user.screen
        assert "next request" not in user.screen


async def test_where_misses_cannot_be_seen_no_figure_says_that_there_were_none(log):
    append(log, *(call(ago, write=30_000 * ago) for ago in (1, 2, 3)))  # The first had nothing to read.
    async with watching(log) as user:
        assert "WASTED unknown" in user.screen
        assert "Misses cannot be seen in 2 of 3 requests" in user.screen
        append(log, *conversation(4))
        await user.sees("in 0 misses, 2 not judged")
        assert "Misses cannot be seen in 2 of 7 requests" in user.screen


async def test_an_unexplained_miss_shows_its_trigger_in_the_feed_the_problems_and_the_post_mortem(demo):
    async with using(demo) as user:
        await user.search("trigger=slash_command")
        assert "slash command" in user.line_with("▌")
        await user.press("escape", "3")
        await user.search("service=storefront")
        assert "2 of 2 calls after a slash command missed, against 0 of" in user.screen
        assert "held" in user.line_with("│ Read ")
        await user.press("enter")
        assert "held" in user.line_with("Read ")
        assert "slash command" in user.screen


async def test_totals_are_partial_until_the_backlog_is_in(tmp_path, monkeypatch):
    (folder := tmp_path / "logs").mkdir()
    for old in (folder / f"archive-{number}.jsonl" for number in range(4)):
        append(old, *(call(9) for _ in range(1000)))
        os.utime(old, (NOW - 86_400, NOW - 86_400))
    append(folder / "new.jsonl", call(0, service="live-now"))
    go_on, collect = threading.Event(), Collector.collect

    def slowly(self):
        for commit in collect(self):
            yield commit
            go_on.wait(30)

    monkeypatch.setattr(Collector, "collect", slowly)
    async with watching(folder, settled=False) as user:
        await user.until(lambda: "live-now" in user.screen and "partial" in user.screen, settled=False)
        go_on.set()
        await user.sees("4,001 requests")
        assert "partial" not in user.screen


def test_of_a_uuid_enough_is_shown_to_tell_two_apart():
    assert session_name("2f7a33aa-6881-44b3-990d-b87b75fe82c3", None).plain == "2f7a33aa"
    assert session_name("0199a213-81c0-7800-8aa1-bbab2a035a53", None).plain == "0199a213-81c0"
    assert session_name("ticket-4107", None).plain == "ticket-4107"


@given(st.lists(st.none() | st.integers(0, 9), max_size=8))
def test_nesting_keeps_every_row_once_whatever_the_parents(parents):
    rows = list(range(len(parents)))
    nested = under_parents(rows, lambda row: row, parents.__getitem__)
    assert sorted(nested) == rows
    for row, parent in enumerate(parents):
        if parent in rows and parents[parent] is None:
            assert nested.index(parent) < nested.index(row)
