"""The lifetime that is learnt for a cache that promises none, and its countdown."""

import time

import pytest

from cachetop.domain.problems.lifetime import Lifetime, Pause, learn_lifetime, went_cold
from screenshots.stage import NOW
from tests.core.rollouts import Rollout
from tests.core.traffic import write_lines
from tests.dashboard.support import watching
from tests.reports.support import run, run_json
from tests.simulation.countdown import forecasts

WARM, COLD = (2, 3, 5, 8, 12, 16), (25, 30, 45, 60, 90)


def learnt(warm, cold):
    return learn_lifetime([*(Pause(each, False) for each in warm), *(Pause(each, True) for each in cold)])


@pytest.mark.parametrize(
    ("warm", "cold", "lifetime"),
    [
        (WARM, COLD, Lifetime(20)),
        ((*WARM, 4, 6, 7, 9, 10, 50), (*COLD, 3.5, 70, 80), Lifetime(20)),
        (WARM[1:], COLD, Lifetime(20)),
        (WARM[2:], COLD, None),
        (WARM, COLD[:4], Lifetime(3, at_least=True)),
        (WARM, (64, 70, 80, 90, 99), Lifetime(32)),
        (WARM, (65, 70, 80, 90, 99), Lifetime(3, at_least=True)),
        ((*WARM, 100, 200, 300, 400, 500), (), Lifetime(100, at_least=True)),
        (range(2, 40, 2), range(1, 40, 2), None),
        ((), (), None),
    ],
)
def test_a_lifetime_takes_five_pauses_on_each_side_and_no_wide_gap(warm, cold, lifetime):
    assert learnt(warm, cold) == lifetime


def test_a_change_of_the_reasoning_parameter_says_nothing_of_the_caches_life():
    assert went_cold("miss", "params_changed", "reasoning", 0, 9000) is None
    assert went_cold("miss", "messages_changed", "reasoning", 3000, 9000) is False
    assert went_cold("miss", "evicted", None, 3000, 9000) is True


def status(path, session="s1"):
    return run("status", path, "--session", session)


def history(folder, now, idle, warm=WARM, cold=COLD, **fields):
    """A session with these pauses, whose last call was `idle` minutes ago."""
    start = now - 60 * (idle + sum(warm) + sum(cold)) - 10
    return write_lines(folder / "rollout.jsonl", Rollout(start=start, **fields).call().pauses(warm, cold).lines)


@pytest.mark.parametrize(
    ("idle", "warm", "cold", "line"),
    [
        (8, WARM, COLD, "likely cold in ~12m, $0.25 at risk"),
        (21, WARM, COLD, "likely cold, idle 21m, ~$0.25 to rewarm"),
        (8, WARM[:3], COLD[:2], "idle 8m, too little history for a countdown"),
        (8, (20, 30, 40, 50, 60), (), "likely warm for at least ~12m, $0.17 at risk"),
        (21, (20, 30, 40, 50, 60), (), "idle 21m, too little history for a countdown"),
        (1500, (), (), "likely cold, idle 1d, ~$0.10 to rewarm"),
    ],
)
def test_status_shows_an_estimate_or_says_that_it_has_none(idle, warm, cold, line, tmp_path):
    assert status(history(tmp_path, time.time(), idle, warm, cold)).split(" · ")[0].strip() == line


def test_an_estimate_is_never_given_as_an_expiry(tmp_path):
    shown = run_json("status", "--session", "s1", history(tmp_path, NOW, 8))
    assert (shown["expires_at"], shown["seconds_left"], shown["may_last_longer"]) == (None, None, False)
    assert shown["likely_warm_until"].startswith(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(NOW + 12 * 60)))


def test_each_route_learns_from_its_own_pauses(tmp_path):
    history(tmp_path, time.time(), 9)
    write_lines(tmp_path / "other.jsonl", Rollout("s2", model="gpt-5.4", start=time.time() - 100).call().lines)
    assert "too little history" in status(tmp_path, "s2")


def test_a_pause_that_ends_at_dropped_reasoning_shows_a_live_cache(tmp_path):
    rollout = Rollout(start=time.time() - 5 * 1810)
    for _ in range(5):
        start = rollout.call(reasoning=500, after=1).prompt
        rollout.call(start + 90_000, after=1).ask().call(start + 89_700, start, after=1800)
    assert status(write_lines(tmp_path / "a.jsonl", rollout.lines)).startswith("likely warm for at least ~29m")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("idle", "cold", "shown"),
    [(15, COLD, ("~5m", "~20m")), (21, COLD, ("No prefix is warm",)), (4, (), ("+4:00", "learning"))],
)
async def test_warm_counts_down_an_estimate(idle, cold, shown, tmp_path):
    async with watching(history(tmp_path, NOW, idle, cold=cold), size=(170, 40)) as user:
        await user.sees(shown[0])
        assert all(words in user.line_with(shown[0]) for words in shown)


def test_a_forecast_is_scored_on_pauses_that_it_has_not_seen():
    pauses = [*(Pause(each, False) for each in WARM), *(Pause(each, True) for each in COLD), Pause(19, True)]
    assert [said for _, said in forecasts(pauses)] == [None] * 11 + [False]
