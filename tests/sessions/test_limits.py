"""A subscription's limits: where they come from, and who took their rise."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from cachetop.domain.calls.subscription import limit_reading
from cachetop.explain.limits import MOST_ABOVE_THE_USUAL, SAME_RESET_SECONDS, present_windows
from cachetop.settings import database_path
from tests.core.rollouts import Rollout
from tests.core.traffic import cachetop, write_lines
from tests.dashboard.support import watching
from tests.reports.support import run, run_json
from tests.sessions.transcripts import Transcript

NOW = time.time() // 1
RESET = NOW + 7200


def at(rollout, percent, resets_at=RESET, **more):
    """Gives the last call these limits."""
    primary = {"used_percent": percent, "window_minutes": 300, "resets_at": resets_at}
    rollout.lines[-1]["payload"]["rate_limits"] = {"primary": primary, "secondary": None} | more
    return rollout


def saved(**rollouts):
    folder = Path(os.environ["CODEX_HOME"], "sessions")
    folder.mkdir(parents=True)
    for name, rollout in rollouts.items():
        write_lines(folder / f"rollout-{name}.jsonl", rollout.lines)
    return folder


def steady(name, start, percents):
    """Each call costs the same. A call is logged a second after it starts, and then has its reading."""
    rollout = Rollout(name, start=start)
    rollout.lines[-1]["payload"]["message"] = f"Work on {name}"
    for percent in percents:
        rollout.wait(9)._add("response_item", type="function_call_output", call_id="c", output="")
        at(rollout.call(20_000, 19_968, after=1), percent)
    return rollout


def test_codex_limits_reach_the_status_line():
    weekly = {"used_percent": 18.0, "window_minutes": 10_080, "resets_in_seconds": 90_000}
    saved(a=at(Rollout(start=NOW - 60).call(), 42.0, secondary=weekly))
    run("ingest")
    found = run_json("status", "--session", "s1")
    assert "limit 5h 42%, 7d 18%" in found["line"]
    assert [(each["name"], each["used_percent"]) for each in found["limits"]] == [("five_hour", 42), ("seven_day", 18)]
    assert found["limits"][0]["resets_at"] == time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(RESET))


def test_a_window_that_has_been_reset_is_not_shown():
    saved(a=at(Rollout(start=NOW - 600).call(), 99.0, NOW - 10))
    assert run_json("report")["limits"] == []


@pytest.mark.parametrize(
    "window", [{"used_percent": "x"}, {"window_minutes": -1}, {"resets_at": NOW + 40_000}, None, []]
)
def test_odd_limits_cost_no_call(window):
    rollout = at(Rollout(start=NOW - 60).call(), 5)
    limits = rollout.lines[-1]["payload"]["rate_limits"]
    limits["primary"] = limits["primary"] | window if window else window
    saved(a=rollout)
    found = run_json("report")
    assert (found["totals"]["requests"], found["limits"]) == (1, [])


def test_limits_may_be_spelled_as_text_or_in_milliseconds():
    rollout = at(Rollout(start=NOW - 60).call(), "42", RESET * 1000)
    rollout.lines[-1]["payload"]["rate_limits"]["primary"]["window_minutes"] = 300.0
    saved(a=rollout)
    assert [(each["name"], each["used_percent"]) for each in run_json("report")["limits"]] == [("five_hour", 42)]


def test_a_limit_that_some_models_have_to_themselves_stands_apart_and_its_name_stays_text():
    rollout = at(Rollout(start=NOW - 60).call(), 42)
    saved(a=at(rollout.call(), 7, limit_id="other", limit_name="Spark\x1b\0\ud800"))
    assert [(each["pool"] or "")[:5] for each in run_json("report")["limits"]] == ["", "Spark"]
    assert "limit 5h 42%, Spark\\x1b" in run("status", "--session", "s1")


def test_the_rise_is_shared_among_the_sessions_that_led_up_to_it():
    saved(cart=steady("cart", NOW - 900, (30, 32, 34)), docs=steady("docs", NOW - 600, (34, 38, 40)))
    (limit,) = run_json("report")["limits"]
    assert (limit["used_percent"], limit["rise"]["points"], limit["rise"]["elsewhere"]) == (40, 10, 0)
    shares = [(each["title"], each["points"]) for each in limit["rise"]["sessions"]]
    assert shares == [("Work on docs", 6), ("Work on cart", 4)]
    assert "Up 10 points: “Work on docs” ~6.0, “Work on cart” ~4.0" in run("report")
    assert "Work on" not in run("report", "--markdown", "--redact") + run("report", "--json", "--redact")


def test_a_miss_takes_what_it_wasted_of_its_step():
    rollout = steady("cart", NOW - 900, (30, 31))
    at(rollout.call(20_000, 0, after=100), 32)
    at(rollout.call(20_000, 19_968), 40)
    saved(cart=rollout)
    found = run_json("report")
    assert found["totals"]["misses"] == 1
    assert 6 < found["limits"][0]["rise"]["misses"] < 8


@pytest.mark.parametrize(("more", "elsewhere"), [(-0.1, 0), (1, 2 * MOST_ABOVE_THE_USUAL)])
def test_a_jump_that_the_calls_cannot_explain_is_other_use(more, elsewhere):
    jump = 1 + 2 * MOST_ABOVE_THE_USUAL + more
    saved(cart=steady("cart", NOW - 900, (10, 12, 14, 16, 16 + jump)))
    assert run_json("report")["limits"][0]["rise"]["elsewhere"] == pytest.approx(elsewhere)


@pytest.mark.parametrize(("later_by", "percents"), [(SAME_RESET_SECONDS, [10, 20]), (SAME_RESET_SECONDS + 1, [5])])
def test_a_fall_is_old_news_unless_the_window_is_a_new_one(later_by, percents):
    seen = ((RESET, 10, NOW - 30), (RESET, 20, NOW - 20), (RESET + later_by, 5, NOW - 10))
    (window,) = present_windows([limit_reading("Codex", 18_000, *each) for each in seen], NOW)
    assert [reading.used_percent for reading in window.readings] == percents


def status_line(percent):
    sent = {"session_id": "s", "rate_limits": {"five_hour": {"used_percentage": percent, "resets_at": RESET}}}
    return cachetop("status", input=json.dumps(sent)).stdout


@pytest.mark.slow
def test_what_claude_code_tells_the_status_line_is_kept():
    log = Transcript("s", time.time() - 5).say("Fix the cart").turn(20_000)
    assert "limit 5h 40%" in status_line(40)
    log.now = time.time() - 1
    log.turn(1000)
    assert "limit 5h 43%" in status_line(43)
    assert "limit 5h 43%" in status_line(41), "an idle window's old figure"
    assert "Claude Code 5h limit: 43% used" in (report := run("report"))
    assert "Up 3 points: “Fix the cart” ~3.0" in report
    with closing(sqlite3.connect(database_path())) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "limit 5h 50%" in status_line(50)


def test_merging_brings_them_along_and_pruning_takes_old_ones(tmp_path):
    then = NOW - 9 * 86_400
    folder = saved(old=at(Rollout("old", start=then).call(), 9, then + 600), new=steady("new", NOW - 99, [7]))
    run("ingest", folder, "--db", tmp_path / "a.db")
    run("ingest", tmp_path / "a.db", "--db", tmp_path / "b.db")
    run("prune", "--history-before", "1d", "--db", tmp_path / "b.db")
    with closing(sqlite3.connect(tmp_path / "b.db")) as db:
        assert db.execute("SELECT used_percent FROM limits").fetchall() == [(7,)]


@pytest.mark.slow
async def test_the_dashboard_shows_them_at_any_size():
    async with watching(saved(cart=steady("cart", NOW - 900, (30, 32, 94))), clock=lambda: NOW) as user:
        assert all(words in user.line_with("Codex 5h") for words in ("94% resets in 2h", "“Work on cart”"))
        await user.resize(48, 14)
        await user.sees("Codex 5h 94%")


def test_a_rise_is_not_put_down_to_other_use_alone_where_calls_have_no_price():
    rollout = steady("cart", NOW - 900, (30, 32, 34))
    for line in rollout.lines:
        if line["type"] == "turn_context":
            line["payload"]["model"] = "gpt-unheard-of"
    saved(cart=rollout)
    assert "Up 4 points: unpriced or other use ~4.0" in run("report")
