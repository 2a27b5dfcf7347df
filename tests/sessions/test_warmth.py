"""Which of an agent's prefixes are at risk, and for how long."""

import time

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.explain.status import status
from cachetop.explain.warmth import warm_prefixes
from cachetop.history.reading.filters import Filter
from tests.core.rollouts import Rollout
from tests.core.traffic import START, Log, request, turns, write_lines
from tests.formats.agent_logs import PI_SESSION, pi_answer
from tests.formats.logs import NOON, at
from tests.reports.support import run, run_json
from tests.sessions.transcripts import Transcript, usage


def warm(now, *paths):
    with read_traffic(Selection(tuple(map(str, paths)))) as traffic:
        found = warm_prefixes(traffic.queries, Filter(), now)
    return sorted((record.session, record.subagent or "", record.prompt) for record in found)


def seconds_left(now, *paths):
    with read_traffic(Selection(tuple(map(str, paths)))) as traffic:
        return status(traffic.queries, Filter(), now).session.seconds_left


def test_a_subagent_is_at_risk_only_while_it_runs():
    log = Transcript("s", START).turn(30_000)
    log.subagent("Plan").turn(8000, tool=("Grep", {})).turn(100)
    log.subagent("Explore").turn(9000, tool=("Grep", {}))
    assert warm(START + 10) == [("s", "", 30_000), ("s", "Explore", 9000)]
    log.wait(5).turn(100)
    assert warm(START + 10) == [("s", "", 30_100)]


def test_a_side_call_is_never_at_risk():
    Transcript("s", START).turn(30_000).side_call(usage(0, 9000))
    assert warm(START + 10) == [("s", "", 30_000)]


def test_an_abandoned_model_and_a_compacted_history_are_not_at_risk_with_bodies_either(tmp_path):
    log, names = Log(), {"agent": "Claude Code", "session": "s"}
    log.send(request(turns(3)), **names)
    log.send(request(turns(4), model="claude-opus-4-8"), **names)
    last = log.send(request(turns(1, seed="summary"), model="claude-opus-4-8"), **names)["response"]["usage"]
    size = last["cache_read_input_tokens"] + last["cache_creation_input_tokens"]
    assert warm(log.now, log.write(tmp_path / "log.jsonl")) == [("s", "", size)]


@pytest.mark.parametrize("end", [Transcript.compact, Transcript.close, lambda log: log.command("clear")])
def test_an_ending_is_noticed_before_the_next_call(end):
    log = Transcript("s", START).turn(130_000)
    assert warm(START + 10) == [("s", "", 130_000)]
    end(log)
    assert warm(START + 10) == []
    log.turn(40_000, read=0)
    assert warm(START + 10) == [("s", "", 40_000)]


def test_codex_compacts_at_once_too(tmp_path):
    rollout = Rollout().call().call()
    assert warm(rollout.now, write_lines(tmp_path / "a.jsonl", rollout.lines))
    compacted = rollout.lines[-1] | {"type": "compacted", "payload": {}}
    assert warm(rollout.now, write_lines(tmp_path / "b.jsonl", [*rollout.lines, compacted])) == []


def test_status_and_context_go_by_a_compaction_that_has_just_happened():
    Transcript("s", time.time() - 60).turn(20_000).turn(130_000).compact().close()
    found = run_json("status", "--session", "s")
    assert (found["line"], found["at_risk_usd"], found["emptied"]) == ("compacted, nothing at risk", 0, "compacted")
    costs = run_json("context")["carry_on"]
    assert (costs["now_usd"], costs["compacting_usd"]) == (pytest.approx(15_000 * 0.2e-6 + 25_000 * 8e-6), None)


def test_a_session_that_was_closed_keeps_its_own_countdown():
    Transcript("s", time.time() - 60).turn(20_000).close()
    assert run("status", "--session", "s").startswith("warm 5")


@pytest.mark.parametrize(("is_marked", "left"), [(False, ["idle", "new", "other"]), (True, ["last", "new", "other"])])
def test_where_no_log_marks_the_cleared_session_it_is_the_projects_last(is_marked, left):
    idle = Transcript("idle", START).turn(30_000)
    Transcript("last", START + 10).turn(30_000)
    Transcript("other", START + 20, "blog").turn(30_000)
    Transcript("new", START + 30).command("clear").turn(20_000)
    if is_marked:
        idle.close()
    assert [session for session, _, _ in warm(START + 60)] == left


def test_a_call_that_reads_the_whole_prefix_renews_the_countdown():
    log = Transcript("s", START - 1).turn(50_000)
    log.wait(3000).side_call(usage(49_999, 0)).side_call(usage(50_000, 0), "claude-sonnet-5-6")
    assert seconds_left(START + 3500) == 100
    log.side_call(usage(50_000, 0))
    assert seconds_left(START + 3500) == 3100
    assert warm(START + 6000) == [("s", "", 50_000)]
    assert warm(START + 6601) == []


@pytest.mark.parametrize(("after", "left"), [(180, 170), (301, 0)])
def test_claude_codes_recap_renews_it_too_unless_it_came_late(after, left):
    Transcript("s", START - 1).turn(50_000, ttl="5m").wait(after).line("system", subtype="away_summary")
    assert seconds_left(START + 310) == left


def test_so_does_pis_warming(tmp_path):
    counts = {"input": 0, "cacheRead": 30_000, "cacheWrite": 0, "output": 1}
    warming = {"type": "usage", "kind": "cache_warm", "timestamp": at(270), "model": "claude-sonnet-4-6"}
    lines = [PI_SESSION, pi_answer(0, (0, 0, 30_000, 4)), warming | {"usage": counts}]
    assert seconds_left(NOON + 400, write_lines(tmp_path / "pi.jsonl", lines)) == 170
