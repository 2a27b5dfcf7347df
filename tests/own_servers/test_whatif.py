"""Predictions from one log, against what the stand-in bills when the change is really made."""

import json
import random
import re

import pytest
from click.testing import CliRunner

from cachetop.app.cli import cachetop
from cachetop.settings import home
from cachetop.whatif.servers import plan
from tests.core.traffic import prose, write_lines
from tests.own_servers.engine import SECONDS_A_TOKEN, hit_ratio, line, message, served, workload
from tests.server.engine import serve_page, vllm_page, vllm_sizes
from tests.test_project import ROOT

pytestmark = pytest.mark.slow

SMALL = 20_000
REQUESTS = list(workload(1))


@pytest.fixture
def run(tmp_path):
    def run(command, lines, *arguments):
        path = write_lines(tmp_path / "log.jsonl", lines)
        done = CliRunner().invoke(cachetop, [command, str(path), *map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


def option(found, change, capacity=None):
    return next(each for each in found["options"] if (each["change"], each["capacity_tokens"]) == (change, capacity))


def steps(found):
    return [step["change"] for step in found["plan"]["steps"]]


def near(ratio, points=0.3):
    return pytest.approx(ratio, abs=points / 100)


@pytest.mark.parametrize(("keep_text", "points"), [("1", 0.3), ("0", 1)])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_other_capacities(run, monkeypatch, seed, keep_text, points):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    requests = list(workload(seed))
    found = run("whatif", served(requests, SMALL), "--capacity", "10k", "--capacity", "40,000", "--json")
    assert found["servers"][0]["capacity_tokens"] == pytest.approx(SMALL, rel=0.02)
    assert (found["servers"][0]["lower_bound"], found["calibration"]) == (False, {"reproduced": 150, "of": 150})
    for capacity in (10_000, 40_000, None):
        truth = hit_ratio(served(requests, capacity or 10**7))
        assert option(found, "capacity", capacity)["hit_ratio"] == near(truth, points)


def test_the_plan_mends_the_prompt_before_it_asks_for_memory(run):
    before = served(REQUESTS, SMALL)
    found = run("whatif", before, "--json")
    assert steps(found) == ["fix:system_changed", "capacity"]
    after = served(workload(1, clock="last"), found["plan"]["steps"][1]["capacity_tokens"])
    assert found["plan"]["hit_ratio"] == near(hit_ratio(after))
    seconds = sum(was["ttft_ms"] - now["ttft_ms"] for was, now in zip(before, after, strict=True)) / 1000
    assert found["plan"]["saving_seconds"] == pytest.approx(seconds, rel=0.02)
    assert sum(step["saving_seconds"] for step in found["plan"]["steps"]) == pytest.approx(seconds, rel=0.02)
    assert (found["plan"]["saving_usd"], found["plan"]["spend_usd"]) == (None, None)
    assert run("report", before, "--json")["plan"] == found["plan"]


@pytest.mark.parametrize(("above", "planned"), [(-0.001, ["capacity"]), (0.001, [])])
def test_memory_must_spare_enough_of_the_work(run, monkeypatch, above, planned):
    lines = served(workload(1, clock=None), SMALL)
    unlimited = option(run("whatif", lines, "--json"), "capacity")["hit_ratio"]
    monkeypatch.setattr(plan, "WORTH_MEMORY", (unlimited - hit_ratio(lines)) / (1 - hit_ratio(lines)) + above)
    assert steps(run("whatif", lines, "--json")) == planned


@pytest.mark.parametrize("told_by", ["url", "label", "no session"])
def test_sticky_routing_comes_before_memory_and_here_replaces_it(run, told_by):
    lines = served(REQUESTS, 2 * SMALL, replicas=3)
    if told_by == "label":
        lines = [each | {"url": lines[0]["url"], "labels": {"replica": each["url"][17:21]}} for each in lines]
    found = run("whatif", [each | {"session": None} for each in lines] if told_by == "no session" else lines, "--json")
    assert option(found, "sticky_routing")["hit_ratio"] == near(
        hit_ratio(served(REQUESTS, 2 * SMALL, replicas=3, sticky=True)), 1
    )
    assert (steps(found), found["servers"][0]["replicas"]) == (["fix:system_changed", "sticky_routing"], 3)


def test_a_healthy_server_has_a_lower_bound_and_no_plan(run):
    lines = served(workload(1, clock="last"), 10**6, replicas=2, sticky=True)
    found = run("whatif", lines, "--json")
    assert (found["servers"][0]["lower_bound"], steps(found), found["servers"][0]["notes"]) == (True, [], [])
    assert option(found, "capacity")["hit_ratio"] == option(found, "sticky_routing")["hit_ratio"] == hit_ratio(lines)
    assert re.search(r"Capacity at least \d+k tokens a replica, a lower bound", run("whatif", lines))


@pytest.mark.parametrize("replicas", [2, 3, 16])
def test_replicas_behind_one_address_get_no_advice_to_buy_memory(run, replicas):
    lines = served(workload(4, 400, clock=None), 10**6, replicas=replicas)
    found = run("whatif", [each | {"url": lines[0]["url"]} for each in lines], "--json")
    assert "capacity" not in steps(found)
    assert found["servers"][0]["capacity_tokens"] is None
    assert "behind one address" in found["servers"][0]["notes"][0]


def test_nor_does_a_server_whose_caching_is_off_or_a_log_without_bodies(run):
    off = run("whatif", served(workload(1, clock=None), 0), "--json")
    assert (steps(off), "switched on" in off["servers"][0]["notes"][0]) == ([], True)
    bodiless = run("whatif", [each | {"request": None} for each in served(REQUESTS, SMALL)], "--json")
    assert steps(bodiless) == []
    assert option(bodiless, "capacity")["hit_ratio"] == near(hit_ratio(served(REQUESTS, 10**7)), 5)


@pytest.mark.parametrize("keep", [lambda at: random.Random(at).random() < 0.5, lambda at: at >= 75])
def test_a_log_with_gaps_says_that_it_predicts_too_low(run, keep):
    lines = [each for at, each in enumerate(served(REQUESTS, SMALL)) if keep(at)]
    assert "sampled, or begun mid-run, predicts too low" in " ".join(run("whatif", lines).split())


def test_a_filter_chooses_the_figures_and_the_other_services_still_take_room(run):
    found = run("whatif", served(REQUESTS, SMALL), "--service", "sales", "--capacity", 2 * SMALL, "--json")
    truth = hit_ratio([each for each in served(REQUESTS, 2 * SMALL) if each["service"] == "sales"])
    assert option(found, "capacity", 2 * SMALL)["hit_ratio"] == near(truth)
    assert steps(found) == ["capacity"]


def test_a_scraped_capacity_replaces_a_lower_bound(run):
    page = vllm_page((1, 2, [])) + vllm_sizes(block_size=16, kv_cache_size_tokens=10**6)
    with serve_page(page) as server:
        found = run("whatif", served(REQUESTS, 10**6), "--scrape", server.url, "--json")["servers"][0]
    assert [found[name] for name in ("capacity_tokens", "capacity_source", "block_size")] == [10**6, "scrape", 16]
    assert re.match("The server's own hit ratio is 50.0%.*aborted", found["notes"][0])


def test_what_the_log_lacks_takes_its_share_of_a_scraped_capacity(run):
    with serve_page(vllm_page((1, 2, [])) + vllm_sizes(kv_cache_size_tokens=3 * SMALL)) as server:
        found = run("whatif", served(REQUESTS, SMALL), "--scrape", server.url, "--capacity", 6 * SMALL, "--json")
    assert option(found, "capacity", 6 * SMALL)["hit_ratio"] == near(hit_ratio(served(REQUESTS, 2 * SMALL)))
    assert "room for only about 20k" in found["servers"][0]["notes"][1]


def test_with_a_price_the_steps_are_in_dollars_and_none_stands_twice(run):
    home().mkdir(exist_ok=True, parents=True)
    (home() / "prices.toml").write_text('["qwen"]\ninput = 1\nread = 0.1\noutput = 2\n')
    lines = served(REQUESTS, SMALL)
    found = run("whatif", lines, "--json")
    assert sorted(steps(found)) == ["capacity", "fix:system_changed"]
    unlimited = option(found, "capacity")
    assert unlimited["saving_usd"] == pytest.approx(unlimited["saving_seconds"] / SECONDS_A_TOKEN * 0.9e-6, rel=0.01)


def test_an_unknown_address_is_sized_only_on_request(run):
    lines = [each | {"response": each["response"] | {"system_fingerprint": None}} for each in served(REQUESTS, SMALL)]
    assert run("whatif", lines, "--json")["servers"] == []
    found = run("whatif", lines, "--capacity", 2 * SMALL, "--json")
    assert option(found, "capacity", 2 * SMALL)["hit_ratio"] == near(hit_ratio(served(REQUESTS, 2 * SMALL)))


def test_dropped_reasoning_is_a_step_of_its_own_and_no_reason_for_memory(run):
    sent, lines = [message("system", prose("rules", 500))], []
    for turn in range(5):
        sent = [*sent, message("user", f"Question {turn}")]
        lines.append(line(turn, sent, (500 + turn * 3000, max(0, turn * 3000 - 2500), 5000)))
        sent = [*sent, message("assistant", prose(turn, 3000))]
    found = run("whatif", lines, "--json")
    assert (steps(found), "reasoning" in found["plan"]["steps"][0]["advice"]) == (["fix:messages_changed"], True)
    assert option(found, "capacity")["hit_ratio"] == hit_ratio(lines)


def test_the_curve_is_drawn_with_todays_place_and_logged_names_stay_text(run):
    lines = [each | {"response": each["response"] | {"model": "<b>\x1b[2J"}} for each in served(REQUESTS, SMALL)]
    printed, page = run("whatif", lines), run("report", lines, "--html", "-")
    assert re.search(r"│ +today", printed)
    assert re.search(r'<path class="ratio" d="M0.00 [\d.]+L.*today</text>', page, re.DOTALL)
    assert "capacity about 20k tokens" in page
    assert "\x1b[2J" not in printed + page
    assert "<b>\\x1b" not in page


def test_the_manuals_walk_through_and_its_plan_come_true(run):
    lines = served(REQUESTS, SMALL, replicas=2)
    shown = re.findall(r"(?s)\$ cachetop (\w+) vllm.jsonl\n(.*?)```", (ROOT / "docs/servers.md").read_text())
    assert [command for command, _ in shown] == ["report", "whatif"]
    for command, output in shown:
        printed, words = run(command, lines), re.sub(r"(?s)in tokens\n.*?\n\n", "\n", output)
        assert [each for each in words.splitlines() if each not in printed] == []
    assert hit_ratio(served(workload(1, clock="last"), 40_000, replicas=2, sticky=True)) == near(0.849)
