"""What sessions, subagents, releases and weeks are called."""

import pytest

from cachetop.app.text.problems import when_seen
from cachetop.settings import database_path
from tests.core.rollouts import Rollout
from tests.core.traffic import START, Log, write_lines
from tests.explain.support import answer, output
from tests.reports.support import Fleet, problems_of, run, run_json
from tests.sessions.transcripts import Transcript, usage


def titles(*paths):
    return {group["key"]: group["title"] for group in run_json("report", *paths, "--by", "session")["groups"]}


@pytest.mark.parametrize(
    "prompt",
    [
        "Fix the cart\nand more",
        "<ide_opened_file>a.py\n</ide_opened_file>\n[Image #1] Fix the cart",
        "Implement the following plan:\n\n# Fix the cart\n",
        [{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "Fix the cart"}],
    ],
)
def test_a_session_with_no_title_goes_by_its_users_first_words(prompt):
    log = Transcript("s", START).say("Caveat: The messages below", isMeta=True).command("model").say(prompt)
    log.turn(9000).say("And now this").turn(100)
    assert titles() == {"s": "Fix the cart"}


def test_a_session_that_opens_with_a_skill_goes_by_that():
    typed = "<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>12"
    Transcript("s", START).say(f"{typed}</command-args>").turn(9000).say("Thanks").turn(100)
    assert titles() == {"s": "/review 12"}


def test_the_agents_own_title_wins_whichever_comes_first():
    Transcript("early", START).raw({"type": "ai-title", "aiTitle": "Cart"}).say("Hello").turn(9000)
    late = Transcript("late", START).say("Hello").turn(9000)
    assert titles() == {"early": "Cart", "late": "Hello"}
    late.raw({"type": "ai-title", "aiTitle": "Docs"})
    assert titles() == {"early": "Cart", "late": "Docs"}


def test_codex_has_them_too(tmp_path):
    assert titles(write_lines(tmp_path / "rollout.jsonl", Rollout().call().lines)) == {"s1": "Go on."}


@pytest.mark.parametrize("how", ["keep_text", "prune"])
def test_a_first_prompt_is_text(how, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", "0" if how == "keep_text" else "1")
    Transcript("s", START).say("A private matter").turn(9000)
    run("ingest")
    if how == "prune":
        run("prune", "--older-than", "0s")
    assert titles() == {"s": None}
    assert not any(b"private matter" in path.read_bytes() for path in database_path().parent.glob("cachetop.db*"))


def test_a_relayed_subagent_goes_by_the_kind_that_its_parent_asked_for():
    log, calls = Transcript("s", START), {}
    for kind in ("Explore", "Plan"):
        calls[kind] = log.turn(9000, tool=("Task", {"subagent_type": kind})).tool_id
    for number, tool_id in enumerate(calls.values()):
        message = {"id": f"msg_relayed{number}", "model": "claude-opus-5-6", "usage": usage(0, 5000 * (number + 1))}
        relayed = {"agentId": f"a{number}", "message": {"type": "assistant", "message": message}}
        log.line("progress", parentToolUseID=tool_id, data=relayed)
    log.subagent().turn(1000)
    parts = run_json("context")["parts"]
    assert [part["name"] for part in parts if part["kind"] == "subagent"] == ["Plan", "Explore", "of unknown kind"]


@pytest.mark.parametrize(
    ("used", "listed"),
    [
        (("2.1.100", "2.1.9", "2.1.100-beta.2", "v3"), ["2.1.9", "2.1.100-beta.2", "2.1.100", "v3"]),
        (("9f3a", "1234567", "c0de"), ["9f3a", "1234567", "c0de"]),
    ],
)
def test_releases_are_in_order_of_their_numbers_or_else_of_their_first_use(used, listed):
    fleet = Fleet(faulty=used[:1])
    for release in used:
        fleet.serve(4, release)
    groups = answer("report", fleet, "--by", "release")["groups"]
    assert [group["key"] for group in groups] == listed
    (faulty,) = (group for group in groups if group["key"] == used[0])
    assert faulty["waste_rate"] == pytest.approx(faulty["wasted_usd"] / faulty["spend_usd"])
    assert f"{faulty['waste_rate']:.1%}" in output("report", fleet, "--by", "release")


def test_a_span_of_days_shows_its_dates(tmp_path):
    log = Log()
    for days in (0, 0, 3, 0):
        log.usage(0, 9000, after=days * 86_400 + 400, session="s")
    assert "2026-12-01 to 2026-12-04" in output("report", log, "--by", "model")
    assert "2026-W49  Nov 30 to Dec 06" in output("report", log, "--by", "week")
    (problem,) = problems_of(log, tmp_path)
    assert " to 2026-12-04 " in when_seen(problem, log.now)
