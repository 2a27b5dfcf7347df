"""`cachetop compare`, and `check` against a baseline."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.domain.problems.problem import Whereabouts
from cachetop.domain.problems.totals import Totals
from cachetop.explain.comparison.spend_change import SpendChange, spend_change
from tests.core.traffic import Log, cachetop, request, tool, turns, write_lines
from tests.reports.support import Fleet, habit, problems_of, run, run_json

RATES = {"small": 1e-6, "large": 5e-6, "other": 3e-6}


def bill(model="small", requests=100, prompt=10_000, output=200, hit=0.9):
    rate, tokens = RATES[model], requests * prompt
    read = round(tokens * hit)
    totals = Totals(
        requests, tokens - read, read, output=requests * output, usd_uncached=(tokens - read) * rate,
        usd_read=read * rate / 10, usd_output=requests * output * rate * 5, usd_saved=read * rate * 0.9,
        first_position=1, last_position=1,
    )  # fmt: skip
    return {model: totals}


@pytest.mark.parametrize(
    ("after", "reason", "usd"),
    [
        (bill(requests=300), "volume", 2 * 0.29),
        (bill(prompt=20_000), "prompt_size", 0.19),
        (bill(output=100), "output", -0.05),
        (bill("large"), "model_mix", 4 * 0.29),
        (bill(requests=50) | bill("large", requests=50), "model_mix", 2 * 0.29),
        (bill(hit=0), "caching", 0.81),
    ],
)
def test_one_change_has_one_reason(after, reason, usd):
    expected = dict.fromkeys(SpendChange._fields, 0) | {reason: usd}
    assert spend_change(bill(), after)._asdict() == pytest.approx(expected, abs=1e-9)


def test_a_new_model_with_a_larger_prompt_is_two_reasons():
    change = spend_change(bill(), bill("large", prompt=20_000))
    assert (change.prompt_size, change.model_mix, change.caching) == pytest.approx((0.19, 4 * 0.48, 0), abs=1e-9)


BILLS = st.lists(
    st.builds(
        bill,
        st.sampled_from(list(RATES)),
        st.integers(1, 999),
        st.integers(0, 10**5),
        st.integers(0, 999),
        st.floats(0, 1),
    ),
    min_size=1,
).map(lambda bills: {model: totals for each in bills for model, totals in each.items()})


@given(BILLS, BILLS)
def test_the_reasons_add_up_and_equal_bills_have_none(before, after):
    was, now = (sum(each.spend for each in side.values()) for side in (before, after))
    assert sum(spend_change(before, after)) == pytest.approx(now - was, abs=1e-9)
    assert spend_change(before, before) == pytest.approx([0] * 5, abs=1e-9)


def test_unpriced_requests_are_left_out():
    unpriced = {"new": Totals(50, 10**6, unpriced=50)}
    assert spend_change(bill(), bill() | unpriced) == pytest.approx([0] * 5, abs=1e-9)
    assert spend_change(bill(), unpriced) is None


@pytest.fixture(scope="module")
def deploys(tmp_path_factory):
    log = Fleet().serve(8, "1.0", service="search").serve(8, "1.1", service="search")
    log.serve(40, "v41").serve(40, "v42").serve(40, "v43", stale={"b-3": "v42"})
    return log.write(tmp_path_factory.mktemp("deploys") / "log.jsonl")


def kinds(problems):
    return [(each["kind"], each["sure"]) for each in problems]


def test_by_default_the_latest_two_releases_prove_the_fix(deploys):
    result = run_json("compare", deploys)
    before, after = result["before"], result["after"]
    assert (result["service"], before["key"], after["key"]) == ("bot", "release=v42", "release=v43")
    assert (before["requests"], after["requests"]) == (50, 30)
    assert (kinds(result["gone_problems"]), result["new_problems"]) == ([("timestamp", True)], [])
    assert [each["misses"] for each in result["switching_problems"]] == [1]
    assert sum(result["spend_change_usd"].values()) == pytest.approx(after["spend_usd"] - before["spend_usd"], abs=1e-8)
    assert after["per_request"]["spend_usd"] == pytest.approx(after["spend_usd"] / 30, abs=1e-9)
    assert "Gone\n  timestamp in system[0]  bot\n" in run("compare", deploys)


@pytest.mark.parametrize("options", ["--after release=v42", "--before release=v41"])
def test_one_release_is_set_beside_its_neighbour(deploys, options):
    result = run_json("compare", deploys, *options.split())
    assert (result["before"]["key"], result["after"]["key"]) == ("release=v41", "release=v42")
    assert kinds(result["new_problems"]) == [("timestamp", True)]
    assert max(result["spend_change_usd"], key=result["spend_change_usd"].get) == "caching"


def test_a_service_has_its_own_releases(deploys):
    assert run_json("compare", deploys, "--service", "search")["after"]["key"] == "release=1.1"


def test_two_services(deploys):
    result = run_json("compare", deploys, "--before", "service=search", "--after", "service=bot")
    assert (result["before"]["requests"], result["after"]["requests"]) == (16, 120)


def test_hosts_that_share_a_problem(deploys):
    result = run_json("compare", deploys, "--before", "host=a-2", "--after", "host=b-3")
    assert (result["new_problems"], result["gone_problems"], len(result["kept_problems"])) == ([], [], 1)


@pytest.mark.parametrize(
    "options",
    [
        "--before ..2026-12-01T09:18:50Z --after 2026-12-01T09:18:50Z..",
        "--before ..2026-12-01T09:18:50Z",
        "--after 2026-12-01T09:18:50Z..",
    ],
)
def test_periods(deploys, options):
    result = run_json("compare", deploys, *options.split())
    assert (result["before"]["requests"], result["after"]["requests"]) == (56, 80)
    assert kinds(result["new_problems"])[0] == ("timestamp", True)


def test_a_problem_of_an_earlier_period_is_shown_as_it_stands_today(tmp_path):
    log = Fleet().serve(40, None, clock=True, after=120).serve(40, None, after=120)
    result = run_json("compare", log.write(tmp_path / "log.jsonl"), "--after", "2026-12-01T10:21Z..")
    assert [(each["stopped"], each["usd_per_month"]) for each in result["gone_problems"]] == [(True, None)]


def test_two_requests_do_not_prove_that_a_problem_has_gone(tmp_path):
    path = Fleet().serve(40, "v42").serve(2, "v43").write(tmp_path / "log.jsonl")
    assert kinds(run_json("compare", path)["gone_problems"]) == [("timestamp", False)]
    assert "too few requests after to be sure" in run("compare", path)


def test_one_miss_in_a_few_requests_is_no_rate_to_go_by(tmp_path):
    log = Fleet().serve(4, "v40").serve(1, "v40", after=400).serve(40, "v41")
    assert [each["sure"] for each in run_json("compare", log.write(tmp_path / "log.jsonl"))["gone_problems"]] == [False]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """Thirty releases of a coding agent, whose user takes long breaks in some weeks and none in others."""
    log, chance = Log(), random.Random(1)
    for number in range(30):
        share = 0.9 if number == 0 else chance.choice((0, 0.05, 0.2, 0.9))
        for _ in range(chance.randint(2, 12)):
            habit(log, chance, share, labels={"release": f"v{number}"})
    folder = tmp_path_factory.mktemp("agent")
    run("ingest", log.write(folder / "log.jsonl"), "--db", folder / "history.db")
    return log, folder / "history.db"


@pytest.mark.slow
def test_a_habit_is_neither_new_nor_gone_in_any_release(agent, tmp_path):
    log, db = agent
    results = [run_json("compare", "--db", db, "--after", f"release=v{number}") for number in range(2, 30)]
    assert [each["new_problems"] + each["gone_problems"] for each in results] == [[]] * 28
    assert {problem["side"] for each in results for problem in each["recurring_problems"]} == {"before", "after"}
    one_sided = next(each["after"]["key"] for each in results if each["recurring_problems"])
    assert "On one side, and at other times too\n  idle past" in run("compare", "--db", db, "--after", one_sided)
    assert [each.whereabouts for each in problems_of(log, tmp_path)] == [Whereabouts()]


@pytest.mark.slow
def test_nor_on_any_day(agent):
    days = (f"2026-12-{day:02}T00:00Z..2026-12-{day + 1:02}T00:00Z" for day in range(5, 20))
    results = [run_json("compare", "--db", agent[1], "--after", day) for day in days]
    assert [each["new_problems"] + each["gone_problems"] for each in results] == [[]] * 15
    assert any(each["recurring_problems"] for each in results)


@pytest.mark.parametrize("sides", ["", "--before 2026-12-01T09:27Z..2026-12-01T09:53:30Z"])
def test_a_problem_that_was_fixed_and_is_back_is_a_regression(tmp_path, sides):
    path = (
        Fleet(("v42", "v44"))
        .serve(40, "v41")
        .serve(38, "v42")
        .serve(82, "v43")
        .serve(40, "v44")
        .write(tmp_path / "log")
    )
    (found,) = run_json("compare", path, *sides.split())["new_problems"]
    assert (found["came_back"], found["regression"], found["sure"]) == (True, True, True)
    shown = run("compare", path, *sides.split())
    assert "Came back\n  timestamp in system[0]" in shown and "\nNew\n" not in shown
    assert kinds(run_json("compare", path, "--after", "release=v43")["gone_problems"]) == [("timestamp", True)]


def test_a_problem_of_several_releases_is_new_beside_an_older_one_and_gone_with_its_fix(tmp_path):
    log = Fleet(("v42", "v43")).serve(20, "v41").serve(20, "v42").serve(20, "v43").serve(20, "v44")
    path = log.write(tmp_path / "log.jsonl")
    (found,) = run_json("compare", path, "--before", "release=v41", "--after", "release=v43")["new_problems"]
    assert (found["kind"], found["came_back"]) == ("timestamp", False)
    assert kinds(run_json("compare", path)["gone_problems"]) == [("timestamp", True)]


def test_a_label_is_set_beside_the_rest_of_its_services(deploys):
    result = run_json("compare", deploys, "--before", "host=a-1")
    assert (result["after"]["key"], result["before"]["requests"], result["after"]["requests"]) == (
        "without host=a-1", 34, 102,
    )  # fmt: skip


@pytest.mark.parametrize("services", [("bot",), (None,), ("bot", None)])
def test_calls_under_a_plan_are_set_beside_those_without(tmp_path, services):
    log, tools, chance = Log(), [tool(name) for name in "abcdef"], random.Random(1)
    for service in services:
        for number in range(12):
            shuffled = chance.sample(tools, len(tools))
            log.send(request(f"{service} {number}?", mark=None, tools=shuffled), service=service)
        for number in range(12, 22):
            log.send(
                request(f"{service} {number}?", mark=None, tools=tools), service=service, labels={"applied": "true"}
            )
        tools = [tool(name) for name in "uvwxyz"]
    log.usage(0, 9000, service="other")
    before = write_lines(tmp_path / "before.jsonl", [line for line in log.lines if "labels" not in line])
    after = write_lines(tmp_path / "after.jsonl", [line for line in log.lines if "labels" in line])
    result = run_json("compare", before, after)
    assert [(result[side]["key"], result[side]["requests"]) for side in ("before", "after")] == [
        ("without applied=true", 12 * len(services)), ("applied=true", 10 * len(services)),
    ]  # fmt: skip
    gone = {(each["service"], each["kind"], each["sure"]) for each in result["gone_problems"]}
    assert (gone, result["kept_problems"]) == ({(service, "reordered", True) for service in services}, [])
    run("ingest", before, after)
    assert run_json("compare", "--after", "applied=true") == run_json("compare") == result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--before v41", "neither NAME=VALUE"),
        ("--before 1d..2d", "ends before it starts"),
        ("--before service=bot", "add --after"),
        ("--after host=z", "no request matches host=z"),
        ("--after service=bot --where host=a-1", "add --before"),
        ("--after host=a-1 --where host=a-1", "no request matches without host=a-1"),
        ("--after release=v9", "no request has release=v9"),
        ("--after release=v41", "no release comes before v41"),
        ("--before host=a-1 --after host=z", "no request matches host=z"),
        ("--where release=v42", "no service has two releases"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(deploys, options, message):
    done = cachetop("compare", deploys, *options.split())
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)


def test_check_fails_only_on_a_problem_that_the_baseline_lacks(tmp_path):
    known = Fleet().serve(4, "v42", service="before").write(tmp_path / "known.jsonl")
    log = Fleet().serve(12, "v42")
    assert run("check", log.write(tmp_path / "same.jsonl"), "--baseline", known).startswith("PASS")
    run("check", tmp_path / "same.jsonl", "--baseline", known, "--max-wasted", "0", status=1)
    log.send(request(turns(1)), service="bot")
    log.send(request(turns(2)), after=400, service="bot")
    shown = run("check", log.write(tmp_path / "worse.jsonl"), "--baseline", known, status=1).splitlines()
    assert shown[1] == "  1 problem that the baseline lacks"
    assert shown[2].startswith("  new: ") and "ttl_expired" in shown[2]


@pytest.mark.slow
def test_check_does_not_pass_against_a_baseline_that_is_empty_or_missing(tmp_path):
    recording = Fleet().serve(4, "v41").write(tmp_path / "run.jsonl")
    assert cachetop("check", recording, "--baseline", Log().write(tmp_path / "empty.jsonl")).returncode == 3
    assert cachetop("check", recording, "--baseline", tmp_path / "absent.jsonl").returncode == 2
