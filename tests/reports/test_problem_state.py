"""Whether a problem has stopped or come back."""

import random
from datetime import UTC, datetime
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.domain.diff.spans import classify, is_new_date
from cachetop.domain.problems.chance import chance_of_at_least
from cachetop.domain.problems.recurrence import Timeline, came_back, has_stopped
from cachetop.domain.problems.totals import Totals
from tests.core.traffic import START, Log, prose, request, tool, turns
from tests.reports.support import Fleet, problems_of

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


def sliding(log, turns_asked, **marks):
    for count in turns_asked:
        log.send(request(turns(count, tokens=300)[-5:], mark=None, **marks), 30)
    return log


def test_a_missing_breakpoint_has_not_stopped_until_something_is_read(tmp_path):
    log = sliding(Log(), range(1, 17), system_mark=None)
    for number in range(40):
        log.send(request(f"Question {number}?", mark=None, system_mark=None), 30)
    assert set(log.outcomes()) == {"uncached", "miss"}
    assert [(each.key.cause, each.stopped) for each in problems_of(log, tmp_path)] == [("no_breakpoint", False)] * 2
    found = problems_of(sliding(log, range(17, 40)), tmp_path)
    assert [each.stopped for each in found if each.key.cause == "no_breakpoint"] == [True] * 2


@pytest.mark.parametrize(("first", "then", "stopped"), [("tools", "system", True), ("system", "tools", False)])
def test_a_change_early_in_the_prompt_hides_a_later_one(tmp_path, first, then, stopped):
    log = Log()
    for number, changing in enumerate([first] * 20 + [then] * 20):
        system = f"Now: 2026-12-01 09:{number if changing == 'system' else 19:02}:00\n{prose('system', 3000)}"
        tools = [tool(f"tool_{number}" if changing == "tools" else "tool_19"), tool("search")]
        log.send(request(f"Question {number}?", system, mark=None, tools=tools), 30)
    assert [each.stopped for each in problems_of(log, tmp_path) if each.key.cause == f"{first}_changed"] == [stopped]


def test_a_fix_shows_within_minutes_at_the_end_of_a_long_history(tmp_path):
    log = Fleet().serve(4, None, after=10 * DAY).serve(20, None, after=60)
    log.serve(1, None, after=8 * HOUR).serve(20, None, clock=True, after=5).serve(20, None, after=5)
    assert [each.stopped for each in problems_of(log, tmp_path) if each.key.kind == "timestamp"] == [True]


@given(st.integers(1, 30), st.integers(1, 30), st.data())
def test_the_chance_is_fishers(calls, others, data):
    misses, other_misses = data.draw(st.integers(0, calls)), data.draw(st.integers(0, others))
    both = misses + other_misses
    ways = sum(comb(calls, here) * comb(others, both - here) for here in range(misses, both + 1))
    exact = ways / comb(calls + others, both) if misses * others > other_misses * calls else 1
    assert chance_of_at_least(misses, calls, other_misses, others) == pytest.approx(exact, rel=1e-4)


def nightly(stamp, until=20):
    """A bot whose prompt opens with this `strftime` stamp, asked every four minutes from 22:00 UTC on."""
    log, system = Log(), prose("system", 2500)
    log.now = START + 13 * HOUR
    while log.now < START + 15 * HOUR + until * HOUR:
        opening = datetime.fromtimestamp(log.now + 240, UTC).strftime(stamp(log.now))
        log.send(request(f"Question {len(log.lines)}?", f"{opening}\n{system}", mark=None), 240, service="bot")
    return log


@pytest.mark.parametrize("stamp", ["Today is %Y-%m-%d.", "Today is %A, %B %d, %Y.", "Date: %d.%m.%Y", "Day %Y%m%d"])
def test_a_date_that_turns_at_midnight_has_not_stopped(stamp, tmp_path):
    (problem,) = problems_of(nightly(lambda now: stamp), tmp_path)
    assert (problem.key.kind, problem.totals.misses, problem.stopped) == ("timestamp", 1, False)


@pytest.mark.parametrize(("hours", "stopped"), [(25.8, False), (26.2, True)])
def test_a_date_has_stopped_once_a_midnight_has_passed_without_it(hours, stopped, tmp_path):
    log = nightly(lambda now: "Today is %Y-%m-%d." if now < START + 16 * HOUR else "Today is 2026-12-02.", hours)
    assert [problem.stopped for problem in problems_of(log, tmp_path)] == [stopped]


@pytest.mark.parametrize("clock", ["%Y-%m-%d %H:%M", "%I:%M %p", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%s", "%Hh%M"])
def test_a_clock_is_no_date(clock):
    was, now = (datetime.fromtimestamp(START + late, UTC).strftime(f"Now: {clock}. Go.") for late in (0, 90_060))
    assert (classify(was, now), is_new_date(was, now)) == ("timestamp", False)
