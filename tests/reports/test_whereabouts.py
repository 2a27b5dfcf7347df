"""A problem names its release and its hosts where the traffic shows them, and only there."""

import random

import pytest

from cachetop.app.text.problems import whereabouts_text
from cachetop.domain.problems.problem import Whereabouts
from cachetop.history.reading.queries import Queries
from tests.core.traffic import request, turns
from tests.reports.support import HOSTS, Fleet, problems_of


@pytest.fixture
def clock(tmp_path):
    def problem(log, **chosen):
        (found,) = [each for each in problems_of(log, tmp_path, **chosen) if each.key.kind == "timestamp"]
        return found

    return problem


def bad_deploy(**options):
    return Fleet(**options).serve(40, "v41").serve(40, "v42")


def test_a_bad_deploy_a_fix_and_a_stale_host(clock):
    problem = clock(bad_deploy().serve(120, "v43", stale={"b-3": "v42"}))
    assert not problem.stopped
    assert problem.whereabouts.still_in == {"host": ("b-3",), "release": ("v42",)}
    assert whereabouts_text(problem).startswith(
        "began with v42; fixed in v43; still on host b-3, which runs v42; about $"
    )


def test_a_fix_on_every_host_stops_it(clock):
    problem = clock(bad_deploy().serve(40, "v43"))
    assert (problem.stopped, problem.usd_per_month) == (True, None)
    assert problem.whereabouts == Whereabouts(began_with="v42", fixed_in="v43")


def test_a_stale_host_is_found_with_no_releases(clock):
    log = Fleet().serve(40, None, clock=True)
    for host in HOSTS * 15:
        log.ask(None, host, clock=host == "b-3")
    assert clock(log).whereabouts == Whereabouts(still_in={"host": ("b-3",)})


@pytest.mark.slow
def test_chats_that_move_between_hosts_do_not_blame_the_sound_ones(clock):
    log, chance = Fleet(), random.Random(1)
    for chat in range(24):
        for count in range(1, 7):
            host = chance.choice(HOSTS)
            release = "v41" if chat < 5 else "v42" if chat < 10 or host == "b-3" else "v43"
            stamp = f"Current time: 2026-12-01 10:{chat:02}:{count:02}\n" if release == "v42" else ""
            body = request(turns(count, chat, 2100), f"{stamp}Be brief.", system_mark=None)
            log.send(body, session=f"chat-{chat}", labels={"release": release, "host": host})
    where = clock(log).whereabouts
    assert (where.began_with, where.fixed_in, where.still_in["host"]) == ("v42", "v43", ("b-3",))


def test_a_problem_that_was_always_there_blames_no_release(clock):
    assert clock(bad_deploy(faulty=("v41", "v42"))).whereabouts == Whereabouts()


def test_nor_does_one_from_before_releases_were_labelled(clock):
    log = Fleet().serve(20, None, clock=True).serve(40, "v41").serve(40, "v42")
    assert clock(log).whereabouts.began_with is None


@pytest.mark.parametrize(("before", "after"), [(3, 40), (40, 3)])
def test_too_few_requests_blame_no_release(clock, before, after):
    assert clock(Fleet().serve(before, "v41").serve(after, "v42")).whereabouts.began_with is None


def test_too_few_requests_prove_no_fix(clock):
    assert clock(bad_deploy().serve(3, "v43")).whereabouts.fixed_in is None


def test_a_problem_that_starts_long_after_a_deploy_does_not_blame_it(clock):
    log = Fleet().serve(40, "v41").serve(60, "v42", clock=False).serve(40, "v42")
    assert clock(log).whereabouts.began_with is None


def test_a_problem_that_ends_long_before_a_deploy_does_not_credit_it(clock):
    log = bad_deploy().serve(60, "v42", clock=False).serve(40, "v43")
    assert clock(log).whereabouts == Whereabouts(began_with="v42")


@pytest.mark.parametrize("stale", ["a-1", "b-3"])
def test_two_releases_that_both_run_from_the_start_have_no_order(clock, stale):
    where = clock(Fleet().serve(120, "v43", stale={stale: "v42"})).whereabouts
    assert (where.began_with, where.fixed_in) == (None, None)


def test_a_filter_does_not_change_where_it_began(clock):
    log = bad_deploy().serve(80, "v43", stale={"b-3": "v42"})
    where = clock(log, since=log.now - 600, labels=(("host", "b-3"),)).whereabouts
    assert (where.began_with, where.fixed_in) == ("v42", "v43")


def test_a_problem_that_comes_back_with_a_release_is_a_regression(clock):
    log = bad_deploy(faulty=("v42", "v44")).serve(40, "v43").serve(40, "v44")
    problem = clock(log)
    assert not problem.stopped
    assert problem.whereabouts == Whereabouts(began_with="v42", regression=True, came_back_with="v44")
    problem = clock(log.serve(20, "v45"))
    assert (problem.stopped, problem.whereabouts.fixed_in) == (True, "v45")


def test_a_faulty_canary_is_a_regression_and_no_fix(clock):
    log = bad_deploy(faulty=("v42", "v44")).serve(40, "v43").serve(60, "v43", stale={"a-1": "v44"})
    where = clock(log).whereabouts
    assert (where.fixed_in, where.came_back_with, where.still_in["host"]) == (None, "v44", ("a-1",))


def test_a_problem_that_a_larger_one_hid_for_a_while_is_no_regression(tmp_path):
    log = Fleet()
    for chat in range(90):
        release, size = f"v{chat // 30}", 0
        for turn in range(4):
            model = "claude-opus-5-5" if release == "v1" and turn % 2 else "claude-sonnet-4-6"
            read = 0 if release == "v1" or (turn == 2 and chat % 2) else size
            size += 9000
            log.usage(read, size - read, model=model, session=f"chat-{chat}", labels={"release": release})
    found = {each.key.cause: each.whereabouts for each in problems_of(log, tmp_path)}
    assert found == {"model_changed": Whereabouts(began_with="v1", fixed_in="v2"), "unexplained": Whereabouts()}


def bursts(seed, chats=150):
    """One chat in 25 switches its model on every turn, whatever its release, host and tenant."""
    log, chance = Fleet(), random.Random(seed)
    for chat in range(chats):
        labels = {"release": f"v{chat * 5 // chats}", "host": chance.choice(HOSTS), "tenant": f"t{chance.randrange(8)}"}
        switches = chance.random() < 0.04
        for turn in range(8):
            model = "claude-opus-5-5" if switches and turn % 2 else "claude-sonnet-4-6"
            read = 0 if switches else 9000 * turn
            log.usage(read, 9000 * (turn + 1) - read, model=model, session=f"chat-{chat}", labels=labels)
    return log


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 13, 19])
def test_a_few_bad_conversations_single_out_nothing(tmp_path, seed):
    (problem,) = problems_of(bursts(seed), tmp_path)
    assert problem.whereabouts == Whereabouts()


def test_a_regression_is_seen_with_no_labels(clock):
    log = Fleet().serve(30, None, clock=True).serve(60, None).serve(30, None, clock=True)
    assert clock(log).whereabouts.regression


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_misses_that_fall_at_random_single_out_nothing(clock, seed):
    log, chance = Fleet(), random.Random(seed)
    for index in range(300):
        labels = {"tenant": f"t{chance.randrange(20)}", "feature": chance.choice("abc")}
        log.ask(f"v{index // 60}", chance.choice(HOSTS), clock=chance.random() < 0.3, **labels)
    problem = clock(log)
    assert (problem.stopped, problem.whereabouts) == (False, Whereabouts())


def test_a_label_with_a_value_for_each_request_is_not_searched(clock, monkeypatch):
    log, asked, grouped = Fleet(), set(), Queries.grouped
    for index in range(250):
        log.ask("v41" if index < 100 else "v42", user=f"u{index}")
    monkeypatch.setattr(
        Queries, "grouped", lambda *given, **named: asked.add(named.get("label")) or grouped(*given, **named)
    )
    assert clock(log).whereabouts.began_with == "v42"
    assert asked == {None, "release"}
