"""What a report says that its totals leave out, and when it warns of a TTL."""

import json
import subprocess
import sys

import pytest

from tests.core.traffic import HOUR_MARK, Log, chat
from tests.explain.support import answer, chat_with, output

HOURLY = {"mark": HOUR_MARK, "system_mark": HOUR_MARK}


def warnings(log, *arguments):
    return " ".join(answer("report", log, *arguments)["warnings"])


def without_cache_counts(url, **response):
    log = Log()
    log.openai(chat("Be brief.", "Hello"), 3000, 0, url=url)
    log.lines[0]["response"] |= response
    del log.lines[0]["response"]["usage"]["prompt_tokens_details"]
    return log


def test_the_flag_of_vllm_is_for_vllm_alone():
    hosted = warnings(without_cache_counts("https://api.openai.com/v1/chat/completions"))
    assert "No cache counts are reported for 1 request" in hosted
    assert "vLLM" not in hosted
    own = warnings(without_cache_counts("http://127.0.0.1:8000/v1/chat/completions", kv_transfer_params=None))
    assert "--enable-prompt-tokens-details" in own
    assert "SGLang" not in own


def test_each_reason_for_no_price_is_given():
    log = Log()
    log.usage(0, 3000, model="claude-opus-9-9", session="a")
    log.openai(chat("Be brief.", "Hello"), 3000, 0)
    log.lines[-1]["response"]["service_tier"] = "glacial"
    found = warnings(log)
    assert "(claude-opus-9-9): add a price to prices.toml" in found
    assert "(gpt-4o): no rate is known for the glacial tier" in found


def test_requests_in_which_no_miss_could_be_seen_are_counted():
    log = Log()
    for size in (3000, 4000, 5000):
        log.usage(0, size)
    assert "Misses cannot be seen in 2 of 3 requests" in warnings(log)


def test_a_readers_warning_is_shown_with_its_file():
    log = Log()
    log.usage(0, 3000, session="a", labels={"note": "x" * 200})
    assert "log.jsonl: the label 'note' was dropped" in warnings(log)


def test_a_ttl_warning_gives_the_saving_that_whatif_gives():
    log = chat_with(*[HOURLY] * 8)
    (option,) = (each for each in answer("whatif", log)["options"] if each["change"] == "ttl_5m")
    assert f"the 1h TTL costs ~${option['saving_usd']:.2f} more than it saves" in warnings(log)


def test_an_hour_that_pays_across_sessions_gets_no_warning():
    log = Log()
    for session in range(8):
        log.usage(20_000 if session else 0, 500 if session else 20_000, 1200, session=f"s{session}",
                  write_1h=500 if session else 20_000)  # fmt: skip
    assert "1h TTL" not in warnings(log)


def test_a_report_and_whatif_put_one_price_on_a_fix_that_costs_more():
    log = chat_with(*[{"model": "claude-opus-4-8"}] * 2, *[{}] * 14)
    (option,) = (each for each in answer("whatif", log)["options"] if each["change"] == "fix:model_changed")
    (problem,) = answer("report", log)["problems"]
    assert problem["fix"].startswith("Leave it")
    assert f"costs ~${-option['saving_usd']:.2f} more" in problem["fix"]


@pytest.mark.slow
def test_a_repeated_report_on_an_agents_sessions_loads_no_prices(tmp_path):
    log = chat_with({}, {}, {}, after=600, agent="Claude Code")
    output("ingest", log, "--db", tmp_path / "h.db")
    program = "import sys; sys.modules['genai_prices'] = None; from cachetop.app.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "report", "--json", "--db", tmp_path / "h.db"], capture_output=True
    )
    assert [problem["cause"] for problem in json.loads(done.stdout)["problems"]] == ["ttl_expired"]
