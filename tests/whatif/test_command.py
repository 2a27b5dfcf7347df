"""What the command and the phrase say: services, the bill's last word, and what is left out."""

import re

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.savings import forecast, predictions, replays
from cachetop.history.reading.filters import Filter
from tests.whatif.support import (
    assert_calibrated,
    assert_matches_bill,
    billed,
    chat,
    option,
    prose,
    question,
    run,
    text,
    whatif,
    write_log,
)
from tests.whatif.test_fixes import timestamp_on_top


def service(name, gap, ttl, rules=None):
    system = [text(prose(rules or name, 4000), ttl)]
    return [(n * gap + len(name), question(f"{name} {n}", system), {"service": name}) for n in range(8)]


def nothing_read(line):
    usage = line["response"]["usage"]
    usage["cache_creation_input_tokens"] += usage["cache_read_input_tokens"]
    usage["cache_read_input_tokens"] = 0
    del usage["cache_creation"]


def test_each_service_gets_its_own_advice_priced_on_all_the_traffic(tmp_path):
    result = whatif(tmp_path, billed([*service("slow", 600, "5m"), *service("busy", 20, "1h")]))
    slow, busy = option(result, "ttl_1h", "slow"), option(result, "ttl_5m", "busy")
    assert_matches_bill(slow, billed([*service("slow", 600, "1h"), *service("busy", 20, "1h")]))
    assert_matches_bill(busy, billed([*service("slow", 600, "5m"), *service("busy", 20, "5m")]))
    assert slow["saving_usd"] == pytest.approx(result["baseline"]["spend_usd"] - slow["spend_usd"])
    spends = [each["spend_usd"] for each in result["options"]]
    assert spends == sorted(spends)
    assert set(slow) - {"model", "capacity_tokens", "saving_seconds"} == {
        "agent",
        "change",
        "service",
        "path",
        "hit_ratio",
        "spend_usd",
        "saving_usd",
        "advice",
        "saving_usd_per_month",
    }


def test_a_service_that_stops_caching_leaves_its_neighbour_cold(tmp_path):
    def program(ttl):
        return [*service("busy", 200, ttl, "shared"), *service("nightly", 400, "5m", "shared")]

    result = whatif(tmp_path, billed(program("5m")))
    assert_calibrated(result)
    assert_matches_bill(option(result, "no_cache", "busy"), billed(program(None)))


def test_a_read_warmed_elsewhere_stays_available(tmp_path):
    def recorded(ttl):
        unseen = [
            (at, question(at, [text(prose("ours", 4000), ttl)]), {"service": "unseen"}) for at in range(99, 5000, 200)
        ]
        lines = billed([*service("ours", 600, ttl), *unseen])
        return [line for line in lines if line["service"] == "ours"]

    result = whatif(tmp_path, recorded("5m"))
    assert result["calibration"] == {"reproduced": 1, "of": 8}
    assert_matches_bill(option(result, "ttl_1h", "ours"), recorded("1h"))


def test_a_miss_that_no_rule_explains_is_not_promised_away(tmp_path):
    def recorded(ttl):
        lines = billed((n * 20, chat("a", n, ttl)) for n in range(6))
        nothing_read(lines[3])
        return lines

    result = whatif(tmp_path, recorded("5m"))
    assert result["calibration"] == {"reproduced": 5, "of": 6}
    assert option(result, "ttl_1h")["hit_ratio"] == result["baseline"]["hit_ratio"]
    assert not any(each["change"].startswith("fix:") for each in result["options"])


def test_the_text_opens_with_the_plan_and_says_how_far_to_trust_it(tmp_path):
    lines = run(write_log(tmp_path, billed(timestamp_on_top(fixed=False)))).stdout.splitlines()
    assert lines[0].startswith("The plan saves ~$")
    assert "timestamp in system[0]  needs a change of code" in lines[1]
    assert "The unchanged replay reproduces 30 of 30 billed reads." in lines
    assert not any("too few" in line for line in lines)


def test_too_few_reproduced_reads_are_a_warning(tmp_path):
    lines = billed(service("bot", 20, "5m"))
    for line in lines:
        nothing_read(line)
    log = write_log(tmp_path, lines)
    assert "too few billed reads (1 of 8)" in run(log).stdout
    assert "too few billed reads (1 of 8)" in run(log, "--json").stderr


def test_an_unpriced_model_is_left_out_and_named(tmp_path):
    lines = billed(service("bot", 20, "5m"))
    for line in lines:
        line["response"]["model"] = "claude-opus-9-9"
    assert "Left out, with no price: 8 requests (claude-opus-9-9)" in run(write_log(tmp_path, lines)).stdout
    result = whatif(tmp_path, lines)
    assert (result["options"], result["baseline"]["spend_usd"]) == ([], None)


def test_calls_with_no_time_get_no_advice_on_lifetimes(tmp_path):
    lines = [{"request": line["request"], "response": line["response"]} for line in billed(service("bot", 20, "1h"))]
    result = whatif(tmp_path, lines)
    assert_calibrated(result)
    assert {each["change"]: each["saving_usd"] > 0 for each in result["options"]} == {
        "best_breakpoints": False,
        "no_cache": False,
    }


def test_no_traffic_is_no_error(tmp_path):
    assert whatif(tmp_path, billed(service("bot", 20, "5m")), "--service", "other") == {
        "calibration": {"reproduced": 0, "of": 0},
        "baseline": {"hit_ratio": None, "spend_usd": 0},
        "plan": {
            "spend_usd": 0, "saving_usd": 0, "hit_ratio": None, "automatic_spend_usd": 0, "requests": 0, "steps": [],
            "saving_seconds": None,
        },
        "options": [],
        "servers": [],
    }  # fmt: skip


def test_a_service_name_cannot_drive_the_terminal(tmp_path):
    output = run(write_log(tmp_path, billed(service("\x1b[2J[bold]", 20, None))), "--all").stdout
    assert "\\x1b[2J[bold]" in output
    assert "\x1b" not in output


def phrase(tmp_path, lines):
    with read_traffic(Selection((str(write_log(tmp_path, lines)),))) as traffic:
        (problem,) = find_problems(traffic.queries, Filter())
        prediction = predictions.predict_fix(traffic.queries, Filter(), problem.key)
    return prediction and prediction.phrase


def test_the_phrase_agrees_with_the_command(tmp_path):
    lines = billed(timestamp_on_top(fixed=False))
    fix = option(whatif(tmp_path, lines), "fix:system_changed")
    assert (
        phrase(tmp_path, lines) == f"with the fix: hit ratio ~{fix['hit_ratio']:.1%}, ~${fix['saving_usd']:.2f} saved"
    )


def test_the_phrase_for_an_expiry_names_the_better_remedy(tmp_path):
    assert phrase(tmp_path, billed(service("bot", 3000, "5m"))).startswith("with the 1h TTL: hit ratio ~8")


def test_there_is_no_phrase_for_an_unexplained_miss(tmp_path):
    lines = billed(service("bot", 20, "5m"))
    nothing_read(lines[3])
    assert phrase(tmp_path, lines) is None


def test_a_long_history_is_cut_and_the_cut_is_stated(tmp_path, monkeypatch):
    monkeypatch.setattr(replays, "MOST_REPLAYED_BESIDE_A_PROBLEM", 10)
    monkeypatch.setattr(forecast, "MOST_REPLAYED", 10)
    broken = timestamp_on_top(fixed=False)
    healthy = [(at + 1000, body) for at, body, _ in service("bot", 20, "5m") + service("other", 20, "5m")]
    assert phrase(tmp_path, billed(broken)).endswith("saved over the latest 10 requests")
    assert phrase(tmp_path, billed(broken + healthy)).endswith("saved over the 10 requests up to its last miss")
    assert "Only the latest 10 requests were changed" in run(write_log(tmp_path, billed(broken))).stdout


def clocked(count, gap, start=0, stamped=True):
    def system(n):
        return [
            text((f"Now: 2026-06-21 14:{n // 60:02}:{n % 60:02}\n" if stamped else "") + prose("rules", 3000), "5m")
        ]

    return [(start + n * gap, question(n, system(n))) for n in range(count)]


def test_a_month_is_thirty_days_at_the_rate_of_the_traffic(tmp_path):
    log = write_log(tmp_path, billed(clocked(37, 200)))
    fix = option(whatif(tmp_path, billed(clocked(37, 200))), "fix:system_changed")
    assert fix["saving_usd_per_month"] == pytest.approx(fix["saving_usd"] * 12 * 30)
    assert f"saves ~${fix['saving_usd_per_month']:,.0f} a month" in run(log, "--all").stdout


def test_a_sample_of_the_latest_requests_gives_about_the_same_month(tmp_path, monkeypatch):
    lines = billed(clocked(60, 100))
    whole = option(whatif(tmp_path, lines), "fix:system_changed")["saving_usd_per_month"]
    monkeypatch.setattr(replays, "MOST_REPLAYED_BESIDE_A_PROBLEM", 30)
    sampled = re.fullmatch(r".*, ~\$(\d+) a month saved", phrase(tmp_path, lines))
    assert float(sampled[1]) == pytest.approx(whole, rel=0.05)


@pytest.mark.parametrize("program", [clocked(10, 20), clocked(10, 200) + clocked(30, 200, 2000, stamped=False)])
def test_there_is_no_month_for_under_an_hour_or_a_problem_that_has_stopped(tmp_path, program):
    fix = option(whatif(tmp_path, billed(program)), "fix:system_changed")
    assert (fix["saving_usd"] > 0, fix["saving_usd_per_month"]) == (True, None)
