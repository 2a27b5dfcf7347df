"""What a problem costs a month."""

import random

import pytest

from cachetop.domain.problems.problem import LONGEST_RATE_SECONDS, monthly_waste
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR
from cachetop.explain.problems.finding import find_problems
from cachetop.history.reading.filters import Filter
from tests.core.traffic import START, Log
from tests.reports.support import Fleet, habit, problems_of, queries_of


def over(seconds, count=1000):
    """So many requests from the start on, which wasted a dollar each."""
    ends = {"first_position": int(START * 1e6), "last_position": int((START + seconds) * 1e6)}
    return Totals(count, misses=count, usd_wasted=count, **ends)


@pytest.mark.parametrize(
    ("misses", "service", "end", "usd"),
    [
        (over(HOUR, 5), HOUR, HOUR, 4 * 720),
        (over(DAY, 4), DAY, DAY, None),
        (over(HOUR - 1, 29), DAY, DAY, None),
        (over(60, 30), DAY, DAY, 29 * 30),
        (over(60, 30), HOUR, 60, 29 * 720),
        (over(HOUR - 1), HOUR - 1, HOUR, None),
        (over(HOUR, 11), HOUR, DAY + HOUR, 10 * 720 / 25),
        (over(HOUR, 11), HOUR, DAY + HOUR + 1, None),
        (over(5 * DAY, 11), 5 * DAY, 10 * DAY, 30),
        (over(5 * DAY, 11), 5 * DAY, 10 * DAY + 1, None),
        (over(DAY, 28), 90 * DAY, 90 * DAY, 30),
    ],
)
def test_a_rate_needs_enough_misses_and_traffic(misses, service, end, usd):
    assert monthly_waste(misses, over(service), START, START + end) == (usd and pytest.approx(usd))


def test_the_sound_time_before_a_problem_is_left_out(tmp_path):
    (problem,) = problems_of(Fleet().serve(60, "v41", after=120).serve(60, "v42", after=120), tmp_path)
    assert problem.usd_per_month == pytest.approx(problem.totals.wasted / 2 * 720)


def test_a_quiet_service_costs_less_as_others_go_on_and_a_wrong_clock_changes_nothing(tmp_path):
    log = Fleet().serve(61, "v42", after=120)
    (busy,) = problems_of(log, tmp_path)
    log.ask("v1", service="other", after=118 * 60)
    log.ask("v1", service="broken", after=36_500 * DAY)
    for chosen in ({}, {"service": "bot"}):
        assert problems_of(log, tmp_path, **chosen)[0].usd_per_month == pytest.approx(busy.usd_per_month / 2)


def bursty(seed):
    """Six weeks with one to eight sessions a working day. On some days most have breaks, and on many none has."""
    log, chance = Log(), random.Random(seed)
    for day in range(42):
        log.now, share = START + (day - 60) * DAY, chance.choice((0, 0.2, 0.9))
        for _ in range(chance.randint(1, 8) if day % 7 < 5 else 0):
            habit(log, chance, share, after=1800)
    return log


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_bursty_habit_holds_still_from_day_to_day_and_in_any_window(tmp_path, seed):
    figures, of_each_day = [], []
    with queries_of(bursty(seed), tmp_path) as queries:
        for until in (START + (day - 60) * DAY for day in range(36, 41)):
            (problem,) = find_problems(queries, Filter(until=until))
            figures.append(problem.usd_per_month)
            of_each_day.append(queries.totals(Filter(since=until - DAY, until=until)).usd_wasted * 30)
            end = queries.totals(Filter(until=until)).last_seen
            recent = queries.totals(Filter(since=end - LONGEST_RATE_SECONDS, until=until))
            assert problem.usd_per_month == pytest.approx(recent.usd_wasted * 30 / 28)
            for chosen in (
                Filter(since=problem.totals.last_seen - 1, until=until),
                Filter(problem=problem.key, until=until),
            ):
                (same,) = find_problems(queries, chosen, located=False, patterns=False)
                assert same.usd_per_month == problem.usd_per_month
    assert max(figures) < 2 * min(figures)
    assert max(of_each_day) > 10 * min(of_each_day)
