"""TTLs, pings and no caching, with bodies and without, against the bills of really sending the change."""

import json
import random
import re
from datetime import UTC, datetime

import anthropic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.provider import Provider, serve
from tests.whatif.support import (
    START,
    assert_calibrated,
    assert_matches_bill,
    billed,
    chat,
    option,
    prose,
    question,
    text,
    usage_only,
    whatif,
)

pytestmark = pytest.mark.slow

CHANGES = {"ttl_5m": "5m", "ttl_1h": "1h", "no_cache": None}


def sessions(ttl, seed=1, count=4):
    """Conversations that overlap, share a system prompt and pause for seconds or for hours."""
    rng, program = random.Random(seed), []
    for who in range(count):
        at = who * 1000 + rng.random()
        for turn in range(8):
            program.append((at, chat(who, turn, ttl), {"session": f"s{who}"}))
            at += rng.choice((20, 45, 200, 420, 700, 1500, 5000))
    return program


def questions(ttl):
    times = [0, 40, 500, 520, 1400, 1410, 1420, 2300, 9000, 9030]
    return [(at, question(at, [text(prose("rules", 5000), ttl)]), {}) for at in times]


def mixed_ttls(ttl):
    system = [text(prose("rules", 3000), "1h" if ttl == "mixed" else ttl)]
    turns = sessions("5m" if ttl == "mixed" else ttl)
    return [(at, {**body, "system": system}, fields) for at, body, fields in turns]


def as_transcript(lines):
    return [
        {
            "type": "assistant",
            "sessionId": line.get("session", "only"),
            "uuid": line["response"]["id"],
            "timestamp": datetime.fromtimestamp(line["ts"], UTC).isoformat(),
            "message": line["response"],
        }
        for line in lines
    ]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("logged", [list, usage_only, as_transcript])
@pytest.mark.parametrize(
    ("program", "ttl"),
    [(sessions, "5m"), (sessions, "1h"), (questions, "5m"), (questions, "1h"), (mixed_ttls, "mixed")],
)
def test_another_lifetime_is_billed_as_predicted(tmp_path, program, ttl, logged, change):
    result = whatif(tmp_path, logged(billed(program(ttl))))
    assert_calibrated(result)
    predicted = next(each for each in result["options"] if each["change"] == change)
    assert_matches_bill(predicted, billed(program(CHANGES[change])))


def with_pings(program, advice):
    """Follows the advice as a program would: a timer for each conversation, reset by its next request."""
    assert "idle for 4m 30s" in advice
    most = 1 if "at most once" in advice else int(re.search(r"at most (\d+) times", advice)[1])
    pings = []
    for at, body, fields in program:
        next_turn = min((later for later, _, its in program if later > at and its == fields), default=float("inf"))
        times = (at + 270 * count for count in range(1, most + 1))
        pings += [(time, {**body, "max_tokens": 0}, fields) for time in times if time < next_turn]
    assert f"Pings paid for: {len(pings)}," in advice
    return [*program, *pings]


@pytest.mark.parametrize("logged", [list, usage_only])
@pytest.mark.parametrize("program", [sessions, questions])
def test_pings_are_billed_as_predicted_with_those_after_the_last_turn(tmp_path, program, logged):
    predicted = option(whatif(tmp_path, logged(billed(program("5m")))), "keep_warm")
    assert_matches_bill(predicted, billed(with_pings(program("5m"), predicted["advice"])))
    assert predicted["saving_usd"] > 0


def test_pings_lose_money_where_nothing_idles(tmp_path):
    predicted = option(whatif(tmp_path, billed((n * 20, chat("a", n)) for n in range(5))), "keep_warm")
    assert predicted["saving_usd"] < 0
    assert "at most once" in predicted["advice"]


def test_no_caching_wins_where_nothing_is_read_in_time(tmp_path):
    result = whatif(tmp_path, usage_only(billed((n * 4000, chat("a", n), {"session": "s"}) for n in range(5))))
    assert result["options"][0]["change"] == "no_cache"
    assert "0.00 reads for each write, against a break-even of 0.28" in result["options"][0]["advice"]


def test_the_real_sdk_is_billed_as_predicted(tmp_path):
    def send(program):
        lines, now = [], 0.0
        with serve(Provider(), lambda: now) as url, anthropic.Anthropic(base_url=url, api_key="dummy") as client:
            for at, body, _ in sorted(program, key=lambda each: each[0]):
                now = START + at
                raw = client.messages.with_raw_response.create(**body).http_response
                lines.append({"ts": now, "request": json.loads(raw.request.content), "response": raw.json()})
        return lines

    result = whatif(tmp_path, send(sessions("5m", count=2)))
    pinged = option(result, "keep_warm")
    assert_matches_bill(option(result, "ttl_1h"), send(sessions("1h", count=2)))
    assert_matches_bill(pinged, send(with_pings(sessions("5m", count=2), pinged["advice"])))


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), ttls=st.permutations(["5m", "1h"]))
def test_any_timing_is_reproduced_and_predicted(tmp_path, seed, ttls):
    recorded, other = ttls
    result = whatif(tmp_path, billed(sessions(recorded, seed, count=3)))
    assert_calibrated(result)
    assert_matches_bill(option(result, f"ttl_{other}"), billed(sessions(other, seed, count=3)))
