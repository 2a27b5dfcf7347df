"""Whose the waste is, and what sets apart the misses that have no known cause."""

import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.patterns import Observed, find_pattern
from tests.core.rollouts import Rollout
from tests.core.traffic import START, Log, chat, prose, write_lines
from tests.reports.support import run, run_json

HOUR = 3600


def transcript(calls=120):
    """Every tenth call follows the user's words, and half of those miss. So does one other."""
    lines, size = [], 0
    for index in range(calls):
        stamp = datetime.fromtimestamp(START + index * index / 10 + index, UTC).isoformat()
        common = {"parentUuid": None, "sessionId": "s", "timestamp": stamp, "version": "2.1.1"}
        said = "Go on." if index % 10 == 0 else [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]
        read = 0 if index in (10, 20, 50, 55, 80, 100, 110) else size
        size = (size or 20_000) + 500
        usage = Log().usage(read, size - read)["response"]["usage"]
        lines.append({**common, "type": "user", "message": {"role": "user", "content": said}})
        answer = {"id": f"msg_{index}", "model": "claude-opus-5-5", "usage": usage}
        lines.append({**common, "type": "assistant", "message": answer})
    return lines


def test_unexplained_misses_are_one_problem_with_the_triggers_that_stand_out(tmp_path):
    path = write_lines(tmp_path / "s.jsonl", transcript())
    (problem,) = run_json("report", path)["problems"]
    counts = {"misses": 6, "calls": 11, "other_misses": 1, "other_calls": 109}
    assert (problem["misses"], problem["whose"], problem["trigger"]) == (7, "unknown", "user_turn")
    assert (problem["triggers"], problem["contrast"]) == ({"user_turn": counts}, counts | {"stands_out": True})
    assert "7x unexplained, after a user turn" in (shown := run("report", path))
    assert "6 of 11 calls after a user turn missed, against 1 of 109 others\n" in shown
    assert "after a user turn" in run_json("why", path)["summary"]


def test_a_trigger_that_does_not_stand_out_stays_in_the_record_alone(tmp_path):
    path = write_lines(tmp_path / "s.jsonl", transcript(11))
    (problem,) = run_json("report", path)["problems"]
    assert (problem["trigger"], problem["triggers"], problem["contrast"]["stands_out"]) == (None, {}, False)
    assert "user turn" not in run("report", path) + run_json("why", path)["summary"]
    assert '"trigger": "user_turn"' in run("export", path)


@pytest.mark.parametrize(
    ("counts", "stands_out"),
    [((200, 1000, 100, 1000), True), ((199, 1000, 100, 1000), False), ((1, 1, 0, 100), True), ((1, 1, 0, 98), False)],
)
def test_a_trigger_stands_out_at_twice_the_rate_and_one_chance_in_100(counts, stands_out):
    assert Contrast(*counts).stands_out == stands_out


@pytest.fixture
def week(tmp_path):
    """In each of three projects: a long break, a turn's reasoning dropped, and a miss with no evidence."""
    for project in ("shop", "blog", "docs"):
        rollout = Rollout(project, project).call(20_000, reasoning=2000).call(30_000).ask().call(28_200, 19_968)
        write_lines(tmp_path / f"{project}.jsonl", rollout.call(read=0, after=HOUR).call().call(read=0).lines)
    return tmp_path


def test_the_waste_is_split_by_who_can_change_it(week):
    report = run_json("report", week)
    whose = {(each["cause"], each["whose"]) for each in report["problems"]}
    assert whose == {("ttl_expired", "yours"), ("messages_changed", "provider"), ("unexplained", "unknown")}
    assert [share["misses"] for share in report["waste"].values()] == [3, 3, 3]
    assert sum(share["wasted_usd"] for share in report["waste"].values()) == pytest.approx(
        report["totals"]["wasted_usd"]
    )


@pytest.mark.parametrize("form", [(), ("--markdown",), ("--html", "-")])
def test_what_the_reader_cannot_change_is_one_line_for_all_projects(week, form):
    shown = run("report", week, *form)
    yours, rest = shown.rpartition("Yours to change")[2].split("Not yours to change")
    theirs, unexplained = rest.split("Unexplained")
    assert (yours.count("idle past the TTL"), theirs.count("reasoning dropped")) == (3, 1)
    assert all("3 services" in part and "16.7% of 18 calls" in part for part in (theirs, unexplained))


def chats(misses, *, count=12, turns=10, step=97, read=0):
    """Chats one after another. `misses` says, from a call's number, turn, size and time, whether it misses."""
    calls, chooser = [], random.Random(0)
    for _ in range(count):
        size = chooser.randrange(3000, 30_000)
        for turn in range(turns):
            at, size = len(calls), size + chooser.randrange(100, 900)
            missed = bool(turn) and misses(at=at, turn=turn, size=size, ts=START + at * step)
            billed = read if missed or not turn else calls[-1].prompt
            calls.append(Observed(START + at * step, size, billed, 0, missed, at - 1 if turn else None))
    return calls


def at_random(seed, rate=0.2):
    chooser = random.Random(seed)
    return lambda **_: chooser.random() < rate


def test_each_pattern_is_found_with_its_figures():
    assert find_pattern(chats(lambda **_: True))[:3] == ("never_read", 108, 120)
    assert find_pattern(chats(lambda turn, **_: turn == 1))[:3] == ("first_repeats", 12, 1)
    assert find_pattern(chats(lambda turn, **_: turn <= 3))[:3] == ("first_repeats", 36, 3)
    assert find_pattern(chats(lambda at, **_: at % 7 == 3))[::2][:2] == ("period", 7)
    assert find_pattern(chats(lambda turn, **_: turn % 3 == 0))[::2][:2] == ("period", 3)
    timer = find_pattern(chats(lambda ts, **_: ts % 900 < 40, count=1, turns=400, step=17))
    assert (timer.kind, timer.low) == ("interval", pytest.approx(900, abs=17))
    band = find_pattern(chats(lambda size, **_: 9000 < size < 17_000))
    assert (band.kind, 9000 < band.low < 10_500, 16_000 < band.high < 17_000) == ("sizes", True, True)
    some = at_random(1, 0.6)
    busy = chats(lambda ts, **_: 14 <= ts // HOUR % 24 < 17 and some(), count=40, step=600)
    assert find_pattern(busy)[:4:2] == ("hours", 14)
    assert find_pattern(chats(at_random(2), read=2432))[::2][:2] == ("shared_head", 2432)


@pytest.mark.parametrize(("count", "kind"), [(2, None), (3, "first_repeats")])
def test_a_pattern_takes_three_misses(count, kind):
    pattern = find_pattern(chats(lambda turn, **_: turn == 1, count=count, turns=4))
    assert (pattern and pattern.kind) == kind


@pytest.mark.parametrize(("turns", "kind"), [(29, None), (36, "period")])
def test_a_period_takes_four_equal_intervals(turns, kind):
    pattern = find_pattern(chats(lambda turn, **_: turn % 7 == 0, count=1, turns=turns))
    assert (pattern and pattern.kind) == kind


@pytest.mark.parametrize(("length", "kind"), [(7, "hours"), (9, None)])
def test_four_fifths_of_the_misses_must_fall_within_six_hours(length, kind):
    some = at_random(3, 0.7)
    pattern = find_pattern(chats(lambda ts, **_: ts // HOUR % 24 < length and some(), count=200, step=600))
    assert (pattern and pattern.kind) == kind


def test_one_bad_stretch_is_no_band_of_sizes_and_no_time_of_day():
    assert find_pattern(chats(lambda at, **_: 100 < at < 130, count=1, turns=300, step=600)) is None


def test_misses_at_random_seldom_show_a_pattern():
    shapes = [(count, rate) for count in (2, 12, 60) for rate in (0.05, 0.2, 0.5)]
    found = [
        find_pattern(chats(at_random(seed, rate), count=count, step=700))
        for count, rate in shapes
        for seed in range(30)
    ]
    assert sum(map(bool, found)) <= len(found) * 0.02


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.none() | st.integers(0, 10**6), st.integers(0, 9), st.booleans(), st.integers(0, 9))))
def test_any_calls_can_be_searched(rows):
    calls = [
        Observed(ts, 1000 * size + 1, 500 * size, back, missed, at - back if 0 < back <= at else None)
        for at, (ts, size, missed, back) in enumerate(rows)
    ]
    pattern = find_pattern(calls)
    assert pattern is None or 0 < pattern.misses <= sum(call.missed for call in calls)


def test_a_pattern_takes_the_place_of_stock_advice(tmp_path):
    log = Log()
    for document in "abc":
        for read in (0, 0, 7984, 7984):
            log.openai(
                chat("Hi.", prose(document, 8000)), 8000, read, model="qwen3", url="http://a:1/v1/chat/completions"
            )
    path = log.write(tmp_path / "log.jsonl")
    (problem,) = run_json("report", path)["problems"]
    assert (problem["pattern"], problem["fix"]) == ("first_repeats", run_json("why", path)["fix"])
    assert "speculative decoding" in problem["fix"]
    seen = "3 of 3 calls that were the first repeat of their prompt missed, against 0 of 6 others"
    assert seen in " ".join(run("why", path).split())


def test_no_saving_is_promised_for_what_only_the_provider_can_change(week):
    assert [each["change"] for each in run_json("whatif", week)["options"]] == ["smaller_start"]
