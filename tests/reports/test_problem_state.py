"""Whether a problem has stopped, what it costs a month, and what goes before misses with no known cause."""

import random
from datetime import UTC, datetime
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.domain.problems.chance import chance_of_at_least
from cachetop.domain.problems.problem import Contrast, Problem, ProblemKey
from cachetop.domain.problems.recurrence import Timeline, came_back, has_stopped
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.causes import contrast_text
from tests.core.traffic import START, Log, write_lines
from tests.reports.support import Fleet, problems_of, run, run_json

HOUR, DAY = 3600, 86_400


def timeline(times, step=HOUR):
    steps = {}
    for moment in times:
        steps.setdefault(moment // step, []).append(int((START + moment) * 1e6))
    return Timeline([Totals(len(each), first_position=each[0], last_position=each[-1])] for each in steps.values())


def state(times, is_miss):
    missed = {at for at in times if is_miss(at)}
    misses, spared = timeline(sorted(missed)), timeline(at for at in times if at not in missed)
    return has_stopped(misses, timeline(times)), came_back(misses, spared)


def test_a_nightly_job_has_neither_stopped_by_day_nor_come_back_by_night():
    assert state(range(0, 5 * DAY - HOUR, 30), lambda at: at % DAY < HOUR) == (False, False)


def test_a_nightly_job_has_stopped_after_three_quiet_nights():
    assert state(range(0, 8 * DAY, 30), lambda at: at % DAY < HOUR and at < 5 * DAY) == (True, False)


def test_a_night_with_no_traffic_is_no_pause():
    office_hours = [at for at in range(0, 3 * DAY, 30) if at % DAY < 8 * HOUR]
    assert state([*office_hours, 3 * DAY], lambda at: at < 3 * DAY) == (False, False)
    assert state([*office_hours, *range(3 * DAY, 3 * DAY + 9 * HOUR, 30)], lambda at: at < 3 * DAY) == (True, False)


def test_a_stray_miss_long_before_does_not_keep_a_fixed_problem_open():
    assert state(range(0, 6 * DAY, 30), lambda at: at == 0 or 5 * DAY < at < 5.5 * DAY) == (True, False)


def test_steady_random_misses_are_hardly_ever_said_to_have_stopped():
    chance = random.Random(3)
    said = [state(range(0, DAY, 60), lambda at: chance.random() < 0.03) for _ in range(200)]
    assert sum(stopped or back for stopped, back in said) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("one_in", [4, 25])
def test_it_has_not_stopped_while_one_replica_keeps_it(tmp_path, one_in):
    log = Fleet()
    for _ in range(300):
        log.ask(None, None, clock=True, after=80)
    for index in range(one_in * 5):
        log.ask(None, None, clock=index % one_in == 0, after=10)
    assert [each.stopped for each in problems_of(log, tmp_path) if each.key.kind == "timestamp"] == [False]


@pytest.mark.slow
def test_a_month_is_thirty_times_the_latest_day(tmp_path):
    log = Fleet().serve(200, "v42", after=240)
    for index in range(400):
        log.ask("v42", clock=index % 4 == 0, after=240 if index % 4 else 30)
    log.serve(80, "v42", after=240)
    (problem,) = [each for each in problems_of(log, tmp_path) if each.key.kind == "timestamp"]
    latest_day = run_json("report", tmp_path / "log.jsonl", "--since", iso(log.now - DAY))["problems"][0]
    assert latest_day["wasted_usd"] < problem.totals.wasted * 0.7
    assert problem.usd_per_month == pytest.approx(30 * latest_day["wasted_usd"])


def iso(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()


@pytest.mark.parametrize(("requests", "hours"), [(30, None), (61, 2)])
def test_less_than_a_day_is_scaled_and_less_than_an_hour_is_not(tmp_path, requests, hours):
    (problem,) = problems_of(Fleet().serve(requests, "v42", after=120), tmp_path)
    assert problem.usd_per_month == (hours and pytest.approx(problem.totals.wasted / hours * 720))


@given(st.integers(1, 30), st.integers(1, 30), st.data())
def test_the_chance_is_fishers(calls, others, data):
    misses, other_misses = data.draw(st.integers(0, calls)), data.draw(st.integers(0, others))
    both = misses + other_misses
    ways = sum(comb(calls, here) * comb(others, both - here) for here in range(misses, both + 1))
    exact = ways / comb(calls + others, both) if misses * others > other_misses * calls else 1
    assert chance_of_at_least(misses, calls, other_misses, others) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(
    ("trigger", "counts", "text"),
    [
        (
            "user_turn",
            (135, 1188, 14, 15_516),
            "135 of 1,188 calls after a user turn missed, against 14 of 15,516 others",
        ),
        ("user_turn", (12, 100, 90, 900), "against 90 of 900 others: these misses look random"),
        ("resume", (1, 4, 9, 100), "against 9 of 100 others: too few to tell"),
        (None, (30, 900, 0, 0), "30 of 900 calls with no trigger missed: these misses look random"),
    ],
)
def test_a_contrast_in_words(trigger, counts, text):
    problem = Problem(ProblemKey(None, "unexplained", None, None, trigger), Totals(), None, False, Contrast(*counts))
    assert contrast_text(problem).endswith(text)


def transcript(calls=120):
    """Every tenth call follows the user's words, and half of those miss. So does one other."""
    lines, size = [], 0
    for index in range(calls):
        common = {"parentUuid": None, "sessionId": "s", "timestamp": iso(START + index * 10), "version": "2.1.1"}
        said = "Go on." if index % 10 == 0 else [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]
        read = 0 if index % 20 == 10 or index == 55 else size
        size = (size or 20_000) + 500
        usage = Log().usage(read, size - read)["response"]["usage"]
        lines.append({**common, "type": "user", "message": {"role": "user", "content": said}})
        answer = {"id": f"msg_{index}", "model": "claude-opus-5-5", "usage": usage}
        lines.append({**common, "type": "assistant", "message": answer})
    return lines


def test_misses_with_no_known_cause_are_split_by_trigger(tmp_path):
    path = write_lines(tmp_path / "s.jsonl", transcript())
    first, second = run_json("report", path)["problems"]
    assert [(each["cause"], each["trigger"], each["misses"]) for each in (first, second)] == [
        ("unexplained", "user_turn", 6),
        ("unexplained", None, 1),
    ]
    assert (first["contrast"]["stands_out"], second["contrast"]["stands_out"]) == (True, False)
    assert "6 of 11 calls after a user turn missed, against 1 of 109 others\n" in run("report", path)
