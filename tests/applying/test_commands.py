"""`run --apply` and `proxy --apply`."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from cachetop.app.text.run_summary import UNCACHED_SHARE, may_gain
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.plan_file import plan_text
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.proxy import upstreams
from cachetop.collectors.capture.proxy.server import serving
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.domain.problems.totals import Totals
from cachetop.explain.wording import dollars
from tests.applying.support import (
    MARK_NEWEST,
    MARK_SYSTEM,
    MARKED_RULES,
    REFUSAL,
    are_marked,
    ask,
    bodies,
    plan_in,
    service_plan,
)
from tests.capture.support import CACHETOP, cachetop, dead_url, lines_of, spooled
from tests.provider import Provider

pytestmark = pytest.mark.slow

PROGRAM = """
import json, os, sys, time
from urllib.request import urlopen
body = json.load(open("body.json"))
for _ in range(int(sys.argv[1])):
    body["messages"][0]["content"] = os.urandom(500).hex()
    url = sys.argv[2] if sys.argv[2:] else os.environ["ANTHROPIC_BASE_URL"]
    urlopen(url + "/v1/messages", json.dumps(body).encode()).read()
"""
HOOKED, PROXIED = f"{sys.executable} program.py", f"{sys.executable} -I program.py"


@pytest.fixture
def run(server, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "body.json").write_text(json.dumps(ask()))

    def run_shell(line, *options):
        variables = dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), server.url)
        return cachetop("run", *options, "--", "sh", "-ec", line, env=variables, cwd=tmp_path)

    return run_shell


def billed(bills):
    return (
        sum(3 * (each["uncached"] + 1.25 * each["write"] + 0.1 * each["read"]) + 15 * each["output"] for each in bills)
        / 1e6
    )


def test_three_commands_end_with_the_bill_against_the_prediction_and_compare_shows_it(server, run, tmp_path):
    before = run(f"{HOOKED} 12", "--out", "before.jsonl")
    assert before.stderr.splitlines()[1] == "  To plan a smaller bill: cachetop whatif before.jsonl --save cache-plan"
    provider, spend = Provider(), billed(server.bills)
    predicted = sum(Provider.cost(provider.bill(body | {"system": MARKED_RULES}, 0)) for body in bodies(server))
    plan_in(tmp_path, MARK_SYSTEM, requests=12, spend=spend, predicted=predicted)

    after = run(f"{HOOKED} 12", "--apply", "cache-plan", "--out", "after.jsonl")
    assert after.stderr.splitlines()[1:] == [
        "cachetop: the plan edited 12 calls, and 0 passed unchanged.",
        f"  The bill is ${predicted:.2f}, against ${predicted:.2f} predicted (+0.0%) and ${spend:.2f} before.",
    ]
    assert [line["request"] for line in lines_of(tmp_path / "after.jsonl")] == bodies(server)[12:]

    sides = "--after", "applied=true"
    proof = json.loads(cachetop("compare", "before.jsonl", "after.jsonl", *sides, "--json", cwd=tmp_path).stdout)
    assert (proof["before"]["spend_usd"], proof["after"]["spend_usd"]) == pytest.approx((spend, predicted))


def test_the_hook_and_the_proxy_never_both_edit_a_call(server, run, tmp_path):
    plan_in(tmp_path, MARK_SYSTEM, requests=6, spend=0.12, predicted=0.06)
    ran = run(f'{HOOKED} 1; {PROXIED} 1; {HOOKED} 1 "$ANTHROPIC_BASE_URL"', "--apply", "cache-plan")
    each = billed(server.bills) / 3
    assert ran.stderr.splitlines()[-2:] == [
        "cachetop: the plan edited 3 calls, and 0 passed unchanged.",
        f"  The bill is ${each:.4f} a request, against $0.0100 predicted ({each / 0.01 - 1:+.1%}) and $0.0200 before. "
        "It is compared per request, since this run made 3 requests and the plan was priced on 6.",
    ]
    assert [line["labels"]["applied"] for line in spooled()] == ["true"] * 3


def test_a_loss_and_its_stop_hold_across_processes(server, run, tmp_path):
    """Only a replay that the processes share knows that the original would have read its system prompt."""
    (tmp_path / "body.json").write_text(json.dumps(ask(system=MARKED_RULES)))
    plan_in(tmp_path, MARK_NEWEST)
    ran = run(f"{PROXIED} 1; for _ in $(seq 10); do {HOOKED} 1; done; {PROXIED} 1", "--apply", "cache-plan")
    assert [seen.body.count(b"cache_control") for seen in server.seen] == [2] * 10 + [1] * 2
    assert (ran.returncode, ran.stderr.count("stopped applying")) == (0, 1)
    assert "the plan edited 10 calls, and 2 passed unchanged.\n  2 because applying had stopped.\n" in ran.stderr


def test_processes_at_work_together_lose_no_count(run, tmp_path):
    plan_in(tmp_path, MARK_SYSTEM)
    ran = run(f"for _ in 1 2 3 4; do {HOOKED} 15 & done; wait", "--apply", "cache-plan")
    assert "the plan edited 60 calls, and 0 passed unchanged." in ran.stderr


@pytest.mark.parametrize("first", [HOOKED, PROXIED], ids=["hooked", "proxied"])
def test_a_400_in_one_process_stops_them_all(server, run, tmp_path, first):
    plan_in(tmp_path, MARK_SYSTEM)
    server.script = [REFUSAL]
    ran = run(f"{first} 1; {HOOKED} 1; {PROXIED} 1", "--apply", "cache-plan")
    assert (ran.returncode, ran.stderr.count("stopped applying")) == (0, 1)
    assert are_marked(server) == [True, False, False, False]
    assert "  1 because the API refused the edited request, so the original was sent." in ran.stderr


def test_each_service_has_its_own_bill(server, run, tmp_path):
    plans = [service_plan(MARK_SYSTEM, service=name, requests=1) for name in ("shop", "blog")]
    (tmp_path / "cache-plan").write_text(plan_text(plans))
    line = "; ".join(f"OTEL_SERVICE_NAME={name} {HOOKED} 1" for name in ("shop", "blog", "mail"))
    said = run(line, "--apply", "cache-plan").stderr
    assert are_marked(server) == [True, True, False]
    assert "  1 because the plan has no steps for the service." in said
    for name, bill in zip(("shop", "blog"), server.bills, strict=False):
        assert f"  The bill of {name} is {dollars(billed([bill]))}, against $0.02 predicted" in said


@pytest.mark.parametrize("plan", ["missing", ".", "body.json", "/dev/zero", "kept.jsonl"])
def test_a_bad_plan_is_an_error_before_anything_happens(run, tmp_path, plan):
    (tmp_path / "kept.jsonl").write_text(kept := plan_text([service_plan(MARK_SYSTEM)]))
    ran = run("touch started", "--apply", plan, "--out", "kept.jsonl")
    assert (ran.returncode, len(ran.stderr.splitlines())) == (2, 1)
    assert f"{plan}: " in ran.stderr
    assert ((tmp_path / "started").exists(), (tmp_path / "kept.jsonl").read_text()) == (False, kept)


def test_a_plan_with_no_steps_says_so(server, run, tmp_path):
    plan_in(tmp_path)
    ran = run(f"{HOOKED} 1", "--apply", "cache-plan")
    assert ran.stderr.startswith("cachetop: cache-plan has no steps to apply, so requests pass unchanged\n")
    assert (ran.returncode, are_marked(server), spooled()[0]["labels"].get("applied")) == (0, [False], None)


def test_without_a_plan_nothing_that_edits_is_even_imported(server, run, tmp_path):
    (tmp_path / "program.py").write_text(
        PROGRAM + "print([m for m in sys.modules if 'applying' in m or 'editors' in m])"
    )
    assert (run(f"{HOOKED} 1").stdout, are_marked(server), len(spooled())) == ("[]\n", [False], 1)


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        (Totals(requests=2, uncached=1024), True),
        (Totals(requests=2, uncached=1023), False),
        (Totals(requests=1, uncached=9000), False),
        (Totals(requests=2, uncached=2001, read=int(2000 / UNCACHED_SHARE) - 2001), True),
        (Totals(requests=2, uncached=1999, read=int(2000 / UNCACHED_SHARE) - 1999), False),
        (Totals(requests=2, write=9000, misses=1), True),
    ],
)
def test_when_a_run_points_to_whatif(totals, expected):
    assert may_gain(totals) == expected


def test_a_program_that_went_unseen_is_pointed_to_the_proxy(server, run):
    assert "point that at `cachetop proxy`" in run(f"{PROXIED} 1 {server.url}").stderr
    assert len(server.seen) == 1
    for python in ([sys.executable, "-c", ""], [Path(sys.executable).with_name("pytest"), "--version"]):
        assert "proxy" not in cachetop("run", "--", *python).stderr


@contextmanager
def proxy_applying(plan, upstream):
    arguments = [*CACHETOP, "proxy", "--port", "0", "--upstream", upstream, "--apply", plan]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0] + "/v1/messages"
            yield process
        finally:
            process.terminate()
            process.said = process.stderr.read().splitlines()


def test_the_proxy_edits_streams_and_gives_its_counts(server, tmp_path):
    with proxy_applying(plan_in(tmp_path, MARK_SYSTEM), server.url) as proxy:
        assert "message_stop" in httpx2.post(proxy.url, json=ask(stream=True), headers={"expect": "100-continue"}).text
        httpx2.post(proxy.url, json=ask(), headers={"Authorization": "Bearer sk-ant-oat01-test"})
        httpx2.post(f"{proxy.url}/count_tokens", json=ask())
        server.script = [REFUSAL, REFUSAL]
        assert httpx2.post(proxy.url, json=ask()).status_code == 400
        httpx2.post(proxy.url, json=ask())
    assert are_marked(server) == [True, False, False, True, False, True]
    assert server.bills[-1]["read"] > 0
    assert [line["labels"].get("applied") for line in spooled()] == ["true", None, "true", None, "true"]
    assert proxy.said[-3:] == [
        "cachetop: the plan edited 2 calls, and 2 passed unchanged.",
        "  1 because the request was sent on a subscription's login.",
        "  1 because the API refused the edited request, so the original was sent.",
    ]


def test_the_proxy_answers_502_with_a_plan_too_and_refuses_a_bad_one(tmp_path):
    with dead_url() as dead:
        with proxy_applying(plan_in(tmp_path, MARK_SYSTEM), dead) as proxy:
            assert httpx2.post(proxy.url, json=ask()).status_code == 502
        assert cachetop("proxy", "--port", "0", "--upstream", dead, "--apply", tmp_path / "missing").returncode == 2
    assert proxy.said[-1] == "cachetop: the plan edited 1 call, and 0 passed unchanged."


async def test_a_call_over_a_websocket_passes_unchanged_and_is_counted():
    async def echo(request):
        server_end = web.WebSocketResponse()
        await server_end.prepare(request)
        await server_end.send_str(await server_end.receive_str())
        await server_end.receive()
        return server_end

    recorder, asked = Recorder.of_host(), {"type": "response.create", "model": "gpt-4o", "input": "Hello"}
    recorder.applier = Applier([service_plan(SetCacheKey("shop"), models=["gpt-4o"])])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with (
            RawTestServer(echo) as upstream,
            serving({listener: upstreams.fixed(str(upstream.make_url("")))}, recorder),
            aiohttp.ClientSession() as session,
            session.ws_connect(f"http://127.0.0.1:{listener.getsockname()[1]}/v1/responses") as client_end,
        ):
            await client_end.send_json(asked)
            assert await client_end.receive_json() == asked
    assert recorder.applier.counts() == {Outcome.OTHER_LIBRARY: 1}
