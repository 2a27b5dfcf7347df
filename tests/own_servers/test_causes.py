"""Evicted, changed or misrouted, and the seconds that each lost."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachetop.app.options import Selection
from cachetop.app.tailing.metrics import Exporter
from cachetop.app.traffic import read_traffic
from cachetop.history.reading.filters import Filter
from tests.core.traffic import cachetop, prose, records_of, report, timestamped_log, write_lines
from tests.own_servers.engine import SECONDS_A_TOKEN, line, message, served, workload

FIRST = [message("system", prose("first", 3000)), message("user", "Hello?")]
NEXT = [*FIRST, message("assistant", "Hello."), message("user", "And then?")]
OTHER = [message("system", prose("other", 3000)), message("user", "Who is there?")]


def lost_after(*between, first=(), last=(), every=()):
    """The record of a turn that read nothing of the turn before it."""
    turns = [(FIRST, first), *((OTHER, members) for members in between), (NEXT, last)]
    lines = [line(at, sent, (3000 + at, 0, 2), **dict(every) | dict(own)) for at, (sent, own) in enumerate(turns)]
    return records_of(lines)[-1]


def cause(record):
    return record["cause"], record["path"], record["inferred"]


EVICTED, MOVED, UNEXPLAINED = ("evicted", None, True), ("scope_changed", "replica", False), ("unexplained", None, False)


def test_another_prompt_on_the_replica_makes_it_an_eviction():
    assert cause(lost_after({})) == EVICTED


@pytest.mark.parametrize("between", [(), [{"port": 8002}], [{"labels": {"replica": "b"}}]])
def test_with_nothing_between_on_that_replica_it_is_unexplained(between):
    assert cause(lost_after(*between)) == UNEXPLAINED


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ({}, {"port": 8002}, MOVED),
        ({"labels": {"replica": "a"}}, {"labels": {"replica": "b"}}, MOVED),
        ({"labels": {"host": "gpu-1"}}, {"labels": {"host": "gpu-2"}}, MOVED),
        ({}, {"url": "http://localhost:8001/v1/chat/completions"}, EVICTED),
    ],
    ids=["port", "label", "two machines' loopback", "two spellings"],
)
def test_replicas_are_told_apart(first, last, expected):
    assert cause(lost_after(first, first=first, last=last)) == expected


def test_two_callers_of_one_address_share_its_cache():
    first, last = ({"labels": {"host": host}} for host in ("web-1", "web-2"))
    assert (
        cause(lost_after({}, first=first, last=last, every={"url": "http://gpu:8000/v1/chat/completions"})) == EVICTED
    )


@pytest.mark.parametrize(
    ("members", "expected"),
    [({}, UNEXPLAINED), ({"labels": {"replica": "a"}}, EVICTED), ({"server": "sglang"}, EVICTED)],
)
def test_a_server_that_does_not_name_itself_may_be_a_vendors(members, expected):
    assert cause(lost_after({}, every={"fingerprint": None, **members})) == expected


def test_without_bodies_an_eviction_cannot_be_told_from_a_change():
    turns = [("a", 3000, 0), ("a", 3500, 2992), ("b", 3000, 0), ("a", 4000, 0)]
    lines = [line(at, [], (*counts, 2), session=session) for at, (session, *counts) in enumerate(turns)]
    assert cause(records_of([each | {"request": None} for each in lines])[-1]) == UNEXPLAINED


def test_a_changed_prompt_on_a_full_server_is_still_a_change():
    causes = {(each["service"], each["cause"]) for each in records_of(served(workload(1), 20_000)) if each["cause"]}
    assert {cause for service, cause in causes if service == "digest"} == {"system_changed"}
    assert {cause for service, cause in causes if service != "digest"} == {"evicted"}


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 99))
def test_the_order_of_arrival_changes_no_cause_and_no_second(seed):
    chance, lines = random.Random(seed), served(workload(seed, 40), 10_000, replicas=2)
    lines = [each | {"ttft_ms": each["ttft_ms"] * chance.uniform(0.7, 1)} for each in lines]
    shuffled = chance.sample(lines, len(lines))
    assert records_of(shuffled[:15], shuffled[15:30], shuffled[30:]) == records_of(lines)


def second_turn(*, reasoning=True, output=3100, read=3000, resent=None, **members):
    reply = message("assistant", prose("reply", 3000))
    first = line(0, FIRST, (3000, 0, output), **members)
    first["response"]["choices"] = [{"message": reply | {"reasoning_content": "Let me see." if reasoning else None}}]
    return records_of(
        [first, line(1, [*FIRST, reply | (resent or {}), message("user", "Go on.")], (6010, read, 9), **members)]
    )[1]


@pytest.mark.parametrize("shown_by", [{}, {"reasoning": False, "output": 3500}], ids=["the response", "its size"])
def test_a_reply_that_comes_back_without_its_reasoning_is_a_miss(shown_by):
    record = second_turn(**shown_by)
    assert cause(record) == ("messages_changed", "reply", True)
    assert (record["lost_tokens"], record["estimated"]) == (pytest.approx(3000, abs=20), True)


@pytest.mark.parametrize("member", ["reasoning_content", "reasoning"])
def test_reasoning_that_is_sent_back_and_dropped_is_the_templates_doing(member):
    assert second_turn(output=4000, resent={member: prose("thoughts", 1000)})["path"] == "reasoning"


@pytest.mark.parametrize(
    "members", [{"read": 5990}, {"reasoning": False, "output": 3400}, {"output": 1900}, {"fingerprint": None}]
)
def test_a_reply_that_was_read_or_is_short_or_may_not_have_been_held_is_none(members):
    assert second_turn(**members)["outcome"] == "hit"


def test_a_dense_reply_beside_a_long_result_has_not_come_back_shorter():
    sent = [*FIRST, message("assistant", prose("code", 3000)), message("user", prose("result", 9000))]
    assert records_of([line(0, FIRST, (3000, 0, 5000)), line(1, sent, (17_000, 3000, 9))])[1]["outcome"] == "hit"


def test_a_streamed_reply_shows_its_reasoning_too():
    first, reply = line(0, FIRST, (3000, 0, 3100)), message("assistant", prose("reply", 3000))
    chunk = first["response"] | {"object": "chat.completion.chunk"}
    deltas = ({"reasoning": "Let me see."}, {"content": reply["content"]})
    first["response"] = "".join(f"data: {json.dumps(chunk | {'choices': [{'delta': each}]})}\n\n" for each in deltas)
    assert (
        records_of([first, line(1, [*FIRST, reply, message("user", "Go on.")], (6010, 3000, 9))])[1]["path"] == "reply"
    )


def test_seconds_leave_out_the_fixed_delay_and_the_queue():
    lines = served(workload(2), 20_000)
    for each in lines[::7]:
        each["ttft_ms"], each["duration_ms"] = each["ttft_ms"] + 30_000, each["duration_ms"] * 20 + 60_000
    misses = [each for each in records_of(lines) if each["outcome"] == "miss"]
    lost = sum(each["lost_tokens"] for each in misses)
    assert sum(each["wasted_seconds"] for each in misses) == pytest.approx(lost * SECONDS_A_TOKEN, rel=0.05)


def test_the_servers_own_timings_win():
    lines = [line(0, FIRST, (3000, 0, 2)), line(1, NEXT, (4000, 0, 2), ttft_ms=90_000)]
    lines[1]["response"]["timings"] = {"prompt_n": 4000, "prompt_ms": 8000}
    assert records_of(lines)[1]["wasted_seconds"] == 6


@pytest.mark.parametrize(("first_token", "output", "seconds"), [(950, 17, 0.95), (951, 16, 0.951), (951, 17, None)])
def test_the_time_to_a_whole_long_reply_is_no_time_to_the_first_token(first_token, output, seconds):
    lines = [line(at, FIRST, (3000, 0, output), ttft_ms=first_token, duration_ms=1000) for at in range(2)]
    assert records_of(lines)[1]["wasted_seconds"] == seconds


@pytest.mark.parametrize(("fewer", "seconds"), [(1500, 1.0), (1501, 2.0)])
def test_a_slope_needs_calls_of_clearly_different_sizes(fewer, seconds):
    lines = [line(0, FIRST, (3000, 3000 - fewer, 2), ttft_ms=1500), line(1, FIRST, (3000, 0, 2), ttft_ms=2000)]
    assert records_of(lines)[1]["wasted_seconds"] == seconds


@pytest.mark.slow
def test_with_no_price_the_slowest_miss_comes_first(tmp_path):
    long = [message("system", prose("long", 9000)), message("user", "Hi")]
    quick = [line(at, long, (9000, 0, 2), service="quick", ttft_ms=100) for at in (0, 1)]
    slow = [line(at, FIRST, (3000, 0, 2), service="slow", ttft_ms=48_000, port=8002) for at in (2, 3)]
    path = write_lines(tmp_path / "log.jsonl", quick + slow)
    found = report(path)
    assert [(each["service"], each["wasted_seconds"]) for each in found["problems"]] == [("slow", 48), ("quick", 0.1)]
    assert (found["totals"]["wasted_usd"], found["totals"]["wasted_seconds"]) == (None, 48.1)
    assert "Wasted ~48s of prefill in 2 misses" in cachetop("report", path).stdout
    assert "3,000 cached tokens (~48s of prefill)" in cachetop("why", path).stdout


def test_the_metrics_have_seconds_only_where_a_miss_can_have_them(tmp_path):
    lines = [*timestamped_log(1, service="hosted").lines, *(line(at, FIRST, (3000, 0, 2)) for at in (0, 1))]
    with read_traffic(Selection((str(write_lines(tmp_path / "log.jsonl", lines)),), tmp_path / "db")) as traffic:
        exporter = Exporter(traffic, Filter(), None)
        exporter.start()
        (family,) = (each for each in exporter.collect() if each.name == "cachetop_wasted_seconds")
    assert {each.labels["model"] for each in family.samples} == {"qwen"}
    assert {each.labels["cause"]: each.value for each in family.samples if each.value} == {
        "unexplained": pytest.approx(1.54)
    }


@pytest.mark.slow
def test_a_comparison_has_the_seconds_of_each_side(tmp_path):
    lines = [
        line(at, FIRST, (3000, read, 2), ttft_ms=8000, labels={"release": release})
        for at, (release, read) in enumerate([("v1", 0), ("v1", 0), ("v2", 2992), ("v2", 2992)])
    ]
    rows = map(str.split, cachetop("compare", write_lines(tmp_path / "log.jsonl", lines)).stdout.splitlines())
    assert [row[2:4] for row in rows if row[:1] == ["Prefill"]] == [["~8.0s", "~0.0s"], ["~4.0s", "~0.0s"]]
