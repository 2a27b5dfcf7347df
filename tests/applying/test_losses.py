"""Applying stops when the independent provider bills more than it would have for the unedited requests."""

import json
import random

import pytest

from cachetop.changes.breakpoints import NO_CACHING, Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.losing import FEWEST_CALLS, MARGIN
from cachetop.changes.places import END_OF_SYSTEM, NEWEST
from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying import ledger
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.bills import Bill, bill_in
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.exchanges.exchange import Exchange
from tests.applying.support import EPHEMERAL, MARK_NEWEST, MARK_SYSTEM, MARKED_RULES, RULES, URL, ask, service_plan
from tests.provider import Provider


def call(applier, body, respond, now=1000.0, url=URL):
    edit = applier.edit("generation", url, {}, json.dumps(body).encode(), None)
    response = respond(json.loads(edit.body) if edit.body else body)
    edit.answered(200)
    edit.record(lambda _: None, Exchange(ts=now, status=200, response=json.dumps(response).encode()))
    return edit.outcome, response


def edited_until_stopped(requests, *changes, pause=10, provider=None):
    """How many calls went out before the stop, and their bill as a share of the unedited one."""
    applier, provider, unedited = Applier([service_plan(*changes)]), provider or Provider(), Provider()
    calls, bill, original = 0, 0, 0
    for now, body in ((1000 + pause * at, body) for at, body in enumerate(requests)):
        outcome, response = call(applier, body, lambda sent, now=now: provider.bill(sent, now), now)
        if outcome == Outcome.STOPPED:
            break
        calls, bill, original = (
            calls + 1,
            bill + Provider.cost(response),
            original + Provider.cost(unedited.bill(body, now)),
        )
    return calls, bill / original


def words(seed, size):
    return " ".join(map(str, random.Random(seed).choices(range(1000), k=size // 4)))


def chat(system, turns=30, window=None, size=800):
    said = [{"role": ("user", "assistant")[at % 2], "content": words(at, size)} for at in range(2 * turns)]
    return [ask(system=system, messages=said[: 2 * at + 1][-(window or 0) :]) for at in range(turns)]


def questions(system, size=2000):
    return [ask(words(at, size), system) for at in range(30)]


def shuffled_tools():
    tools = [{"name": name, "description": words(name, 2000)} for name in "abcde"]
    return [ask(system=MARKED_RULES, tools=random.Random(at).sample(tools, 5)) for at in range(30)]


@pytest.mark.parametrize(
    ("requests", "changes", "pause"),
    [
        (questions(RULES), [MARK_SYSTEM], 10),
        (chat(RULES), [MARK_NEWEST], 10),
        (chat(MARKED_RULES), [MARK_NEWEST], 10),
        (chat(RULES, window=5), [MARK_SYSTEM], 10),
        (questions(MARKED_RULES), [SetTtl(3600)], 600),
        (questions(MARKED_RULES), [NO_CACHING], 600),
        (shuffled_tools(), [SortTools()], 10),
        (questions(MARKED_RULES), [MARK_SYSTEM], 10),
        (questions("Too short to be cached.", 100), [MARK_SYSTEM, MARK_NEWEST], 10),
        (questions(MARKED_RULES, 8), [MARK_NEWEST], 10),
    ],
    ids=range(10),
)
def test_a_plan_that_pays_or_makes_no_difference_goes_on(requests, changes, pause, capsys):
    calls, share = edited_until_stopped(requests, *changes, pause=pause)
    assert (calls, capsys.readouterr().err) == (30, "")
    assert share < 1.002


@pytest.mark.parametrize(
    ("requests", "changes", "pause"),
    [
        (questions(RULES), [MARK_NEWEST], 10),
        (questions(RULES), [MARK_SYSTEM], 600),
        (questions(MARKED_RULES), [MARK_NEWEST], 10),
        (questions(MARKED_RULES, 600), [MARK_NEWEST], 10),
        (questions(MARKED_RULES), [NO_CACHING], 10),
        (questions(MARKED_RULES), [SetTtl(3600)], 10),
        (chat(MARKED_RULES, window=3, size=2000), [Mark(((END_OF_SYSTEM, 300), (NEWEST, 300)))], 10),
    ],
    ids=range(7),
)
def test_a_real_loss_stops_at_the_tenth_call_and_is_said_once(requests, changes, pause, capsys):
    calls, share = edited_until_stopped(requests, *changes, pause=pause)
    [said] = capsys.readouterr().err.splitlines()
    assert calls == FEWEST_CALLS
    assert said.startswith("cachetop: stopped applying the plan: the input of 10 calls cost about ")
    assert int(said.split("about ")[1].partition("%")[0]) == pytest.approx(100 * (share - 1), rel=0.05, abs=1)


@pytest.mark.parametrize(("excess", "stops"), [(MARGIN * 0.9, False), (MARGIN * 1.1, True)])
def test_the_margin(excess, stops):
    write = round(100_000 * excess / 0.25)
    usage = {"input_tokens": 100_000 - write, "cache_creation_input_tokens": write}
    applier = Applier([service_plan(MARK_SYSTEM)])
    outcomes = [call(applier, ask(), lambda _: {"type": "message", "usage": usage})[0] for _ in range(11)]
    assert outcomes == [Outcome.EDITED] * 10 + [Outcome.STOPPED if stops else Outcome.EDITED]


def test_a_cache_that_was_warm_before_hides_no_loss():
    provider = Provider()
    provider.bill(ask(system=MARKED_RULES), 999)
    assert edited_until_stopped(questions(MARKED_RULES), MARK_NEWEST, provider=provider)[0] == FEWEST_CALLS


def test_a_loss_that_the_original_would_have_had_too_is_not_the_plans():
    """The replay knows nothing of `tool_choice`, whose change loses the messages."""
    requests = [
        body | {"cache_control": EPHEMERAL, "tool_choice": {"type": f"kind {at}"}}
        for at, body in enumerate(chat(MARKED_RULES))
    ]
    assert edited_until_stopped(requests, MARK_NEWEST) == (30, 1)


@pytest.mark.parametrize("rest", [200, 6000])
@pytest.mark.parametrize(("is_a_chat", "stops"), [(True, False), (False, True)])
def test_text_that_is_dense_or_sparse_in_tokens_misleads_neither_way(rest, is_a_chat, stops):
    """The system prompt has 4,000 tokens, and each later message has `rest` in the same 2,000 bytes."""
    applier, outcomes = Applier([service_plan(MARK_NEWEST)]), []
    for at, body in enumerate(chat(MARKED_RULES, size=2000) if is_a_chat else questions(MARKED_RULES)):
        prompt = 4000 + rest * len(body["messages"])
        read = 0 if not at else prompt - 2 * rest if is_a_chat else 4000
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": prompt - read}
        outcomes.append(call(applier, body, lambda _, usage=usage: {"type": "message", "usage": usage})[0])
    assert (Outcome.STOPPED in outcomes) == stops


def test_a_best_effort_cache_that_often_misses_is_no_loss():
    applier, chance = Applier([service_plan(SetCacheKey("shop"), models=["gpt-4o"])]), random.Random(0)
    for body in chat(RULES):
        prompt = len(json.dumps(body["messages"])) // 4 + 2000
        usage = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": chance.choice([0, prompt - 500])}}
        url = URL.replace("messages", "chat/completions")
        assert (
            call(applier, body | {"model": "gpt-4o"}, lambda _, usage=usage: {"usage": usage}, url=url)[0]
            == Outcome.EDITED
        )


@pytest.mark.parametrize(
    ("usage", "bill"),
    [
        ({"inputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}, Bill(321, 20, 300)),
        (
            {"input_tokens": 321, "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 300}},
            Bill(321, 20, 300),
        ),
        ({"prompt_tokens": 321, "cache_creation_input_tokens": 300, "cache_read_input_tokens": 20}, Bill(321, 20, 300)),
        ({"prompt_tokens": 1, "cache_creation_input_tokens": 300, "cache_read_input_tokens": 20}, Bill(321, 20, 300)),
        ({"prompt_tokens": 321, "prompt_tokens_details": {"cached_tokens": 20}}, Bill(321, 20, None)),
        ({"prompt_tokens": 321}, None),
        ("none", None),
    ],
)
def test_each_apis_bill(usage, bill):
    assert bill_in({"usage": usage}) == bill


def test_the_account_has_a_fixed_size_and_holds_no_text(tmp_path):
    applier, provider = Applier.shared_in(tmp_path, [service_plan(MARK_SYSTEM)]), Provider()
    size = (tmp_path / "ledger").stat().st_size
    for at in range(100):
        call(applier, ask(system=f"{at // 4} {RULES}"), lambda sent: provider.bill(sent, 1000))
    kept = (tmp_path / "ledger").read_bytes()
    assert applier.counts() == {Outcome.EDITED: 100}
    assert len(kept) == size < 1_600_000
    assert b"Rule" not in kept


def test_applying_ends_with_its_account(tmp_path, capsys):
    applier = Applier.shared_in(tmp_path, [service_plan(MARK_SYSTEM)])
    (tmp_path / "ledger").unlink()
    assert [call(applier, ask(), lambda _: {})[0] for _ in range(2)] == [Outcome.EDITED, Outcome.STOPPED]
    assert capsys.readouterr().err == ""


def test_a_job_that_begins_inside_another_waits_its_turn(tmp_path):
    ledger.Ledger.begin(tmp_path / "ledger")
    account = ledger.Ledger(tmp_path / "ledger")
    account.update(lambda _: account.update(lambda page: page.count(Outcome.EDITED)))
    assert account.page.calls(Outcome.EDITED) == 1
