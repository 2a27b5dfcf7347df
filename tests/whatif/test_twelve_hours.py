"""OpenAI's two TTLs, of 30 minutes and 12 hours, in every replay. The bills come from a double of its own."""

import json
import re

import httpx2
import openai
import pytest
from click.testing import CliRunner

import cachetop as library
from cachetop.app.cli import cachetop
from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.domain.calls.records import Call, Details, Usage
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.prompts.split import split_request
from cachetop.explain.savings.replays import replay_of
from cachetop.history.reading.filters import Filter
from tests.core.traffic import records_of
from tests.explain.support import flowed, output
from tests.whatif.support import START, option, prose, usage_only, whatif, write_log

MODEL, HOUR = "gpt-6.2-sol", 3600
INPUT, READ, WRITE = 2e-6, 0.1e-6, {"30m": 2.5e-6, "12h": 5e-6}
SECONDS = {"30m": HOUR / 2, "12h": 12 * HOUR}
RULES = prose("rules", 6000)
PAUSES = (0, 60, 60, 3 * HOUR, 60, 11 * HOUR, 60, 13 * HOUR, 60, 2 * HOUR)
TTLS = [("12h", "12h"), ("12h", "30m"), ("30m", "30m")]


def chat(turn, first, last, rules=RULES):
    """The rules are marked for the first TTL, and the newest message for the last."""
    texts = [rules, *(prose(number, 1200) for number in range(2 * turn + 1))]
    roles = ["developer", *["user", "assistant"] * (turn + 1)]
    parts = [{"type": "input_text", "text": text} for text in texts]
    parts[0]["prompt_cache_breakpoint"] = {"mode": "explicit", "ttl": first}
    messages = [{"role": role, "content": [part]} for role, part in zip(roles, parts, strict=False)]
    return {"model": MODEL, "input": messages, "prompt_cache_options": {"ttl": last}}


def billed(bodies, pauses=PAUSES, granted=None):
    """The rules take twice the tokens that their bytes suggest. `granted` is a TTL that is given whatever is asked."""
    entries, now, lines = {}, START, []
    for number, (body, pause) in enumerate(zip(bodies, pauses, strict=False)):
        now += pause
        texts = tuple(message["content"][0]["text"] for message in body["input"])
        entries = {prefix: (ttl, used) for prefix, (ttl, used) in entries.items() if now - used <= SECONDS[ttl]}
        hit = max((prefix for prefix in entries if texts[: len(prefix)] == prefix), key=len, default=())
        read, written = tokens(hit), dict.fromkeys(SECONDS, 0)
        first = body["input"][0]["content"][0]["prompt_cache_breakpoint"]["ttl"]
        for prefix, asked in ((hit, None), (texts[:1], first), (texts, body["prompt_cache_options"]["ttl"])):
            if prefix:
                ttl = entries[prefix][0] if prefix in entries else granted or asked
                written[ttl] += max(0, tokens(prefix) - read - sum(written.values()))
                entries[prefix] = ttl, now
        details = {
            "cached_tokens": read,
            "cache_write_tokens": sum(written.values()),
            "cache_write_tokens_details": {f"ttl_{ttl}_tokens": count for ttl, count in written.items()},
        }
        usage = {"input_tokens": tokens(texts), "output_tokens": 0, "input_tokens_details": details}
        response = {"id": f"resp_{number}", "object": "response", "model": MODEL, "usage": usage}
        line = {"ts": now, "url": "https://api.openai.com/v1/responses", "session": "chat"}
        lines.append(line | {"request": body, "response": response})
    return lines


def tokens(texts):
    return sum(len(text) // (4 if number else 2) for number, text in enumerate(texts))


def cost(line):
    details = line["response"]["usage"]["input_tokens_details"]
    written = details["cache_write_tokens_details"]
    return details["cached_tokens"] * READ + sum(written[f"ttl_{ttl}_tokens"] * WRITE[ttl] for ttl in WRITE)


def with_a_clock(first, last):
    return [chat(turn, first, last, f"It is 14:{turn:02}:07. {RULES}") for turn in range(4)]


@pytest.mark.parametrize("logged", [list, usage_only])
@pytest.mark.parametrize("ttls", TTLS, ids="+".join)
def test_the_unchanged_replay_gives_each_bill(tmp_path, ttls, logged):
    lines = billed(chat(turn, *ttls) for turn in range(len(PAUSES)))
    with read_traffic(Selection((str(write_log(tmp_path, logged(lines))),))) as traffic:
        replay = replay_of(traffic.queries, Filter())
    (service,) = replay.services.values()
    assert [request.unchanged.dollars for request in service.requests] == pytest.approx(list(map(cost, lines)))
    assert replay.calibration.reproduced == len(lines)


@pytest.mark.parametrize(("ttls", "granted"), [*((ttls, None) for ttls in TTLS), (("12h", "12h"), "30m")], ids=str)
def test_a_fix_saves_what_the_fixed_program_is_billed_less(tmp_path, ttls, granted):
    pauses = (0, 60, 3 * HOUR, 60)
    lines = billed(with_a_clock(*ttls), pauses, granted)
    fixed = billed((chat(turn, *ttls) for turn in range(4)), pauses, granted)
    predicted = option(whatif(tmp_path, lines), "fix:system_changed")
    assert predicted["spend_usd"] == pytest.approx(sum(map(cost, fixed)), rel=0.02)
    said = flowed(output("why", tmp_path / "log.jsonl"))
    assert f"~{predicted['hit_ratio']:.1%}, ~${predicted['saving_usd']:.2f} saved" in said


def assert_priced_by_ttl(said, first, last):
    """With no bill, four bytes are a token."""
    lost, dollars = re.search(r"would cost ~([\d,]+) cached tokens \(~\$([\d.]+)\)", flowed(said)).groups()
    lost, rules = int(lost.replace(",", "")), len(RULES.encode()) // 4
    assert lost > rules
    assert float(dollars) == pytest.approx(rules * WRITE[first] + (lost - rules) * WRITE[last] - lost * READ, abs=0.006)


@pytest.mark.parametrize("ttls", TTLS, ids="+".join)
def test_diff_prices_a_miss_at_the_ttls_asked_for(tmp_path, ttls):
    paths = tmp_path / "a.json", tmp_path / "b.json"
    for path, body in zip(paths, with_a_clock(*ttls)[2:], strict=True):
        path.write_text(json.dumps(body))
    assert_priced_by_ttl(CliRunner().invoke(cachetop, ["diff", *map(str, paths)]).stdout, *ttls)


@pytest.mark.parametrize("ttls", TTLS, ids="+".join)
def test_expect_stable_prices_a_miss_at_the_ttls_asked_for(ttls):
    transport = httpx2.MockTransport(lambda sent: httpx2.Response(200, json={"id": "resp_1", "object": "response"}))
    client = openai.OpenAI(
        api_key="dummy", base_url="http://127.0.0.1:9/v1", http_client=httpx2.Client(transport=transport)
    )
    with pytest.raises(AssertionError) as failure, library.expect_stable(client):
        for body in with_a_clock(*ttls)[2:]:
            client.responses.create(**body)
    assert_priced_by_ttl(str(failure.value), *ttls)


def test_a_head_that_was_only_read_keeps_its_twelve_hours():
    """The second request reads the rules and writes a tail for 30 minutes. The third finds the rules evicted."""
    bodies = [chat(0, "12h", "30m") for _ in range(3)]
    for number, body in enumerate(bodies):
        body["input"][1]["content"][0]["text"] = prose(f"question {number}", 1200)
    lines = billed(bodies, (0, 60, 2 * HOUR))
    lines[2]["response"] = billed(bodies[2:])[0]["response"] | {"id": "resp_2"}
    assert records_of(lines)[2]["cause"] == "unexplained"


@pytest.mark.parametrize(("usage", "ttl"), [(Usage(9, 0, 3000, write_12h=3000), 43_200), (Usage(9, 0, 3000), 1800)])
def test_a_loggers_prompt_has_the_ttl_that_was_billed(usage, ttl):
    prompt = split_request(
        json.dumps({"system": RULES, "messages": [{"role": "user", "content": "Hi"}]}).encode(), "anthropic"
    )
    call = Call(id="a", usage=usage, provider="openai", model=MODEL, prompt=prompt, details=Details(reshaped=True))
    assert judge(call, Memory().earlier).verdict.ttl == ttl
