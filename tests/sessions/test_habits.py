"""An agent's plan, against the bill of the same work done with its steps taken."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.domain.calls.records import Usage
from cachetop.domain.pricing.compacting import BREAK_SECONDS, THRASHING_TURNS
from cachetop.whatif.habits.conversations import Span, without
from tests.core.rollouts import Rollout
from tests.core.traffic import START, Log, request, tool, turns, write_lines
from tests.explain.support import answer, flowed, output
from tests.sessions.transcripts import Transcript
from tests.sessions.week import Habits, work


def options_of(result):
    return {option["change"]: option for option in result["options"]}


def followed(steps):
    """The habits of someone who has only the advice to go by."""
    habits, words = Habits(), " ".join(step["advice"] for step in steps)
    for name, pattern, value in (
        ("compact_at", r'"autoCompactWindow": (\d+)', lambda window: int(window) - 33_000),
        ("compact_before_breaks_from", r"a context of over (\d+)k", lambda size: int(size) * 1000),
        ("instructions", r"which is about ([\d.]+)k", lambda cut: Habits().instructions - round(float(cut) * 1000)),
        ("subagent_model", r'SUBAGENT_MODEL": "([\w-]+)', str),
        ("ttl", r'"promptCacheTtl": "(\w+)', str),
        ("subagent_ttl", r'"subagentPromptCacheTtl": "(\w+)', str),
    ):
        if found := re.search(pattern, words):
            habits = habits._replace(**{name: value(found[1])})
    return habits


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
def test_each_habit_and_the_whole_plan_save_about_what_they_say(tmp_path, seed):
    before = work(tmp_path / "before", seed=seed)
    result = answer("whatif", tmp_path / "before")
    options, plan = options_of(result), result["plan"]
    assert result["baseline"]["spend_usd"] == pytest.approx(before)
    for name in ("compact_earlier", "compact_before_breaks", "smaller_start", "subagent_model"):
        saved = before - work(tmp_path / name, followed([options[name]]), seed=seed)
        assert options[name]["saving_usd"] == pytest.approx(saved, rel=0.03), name
    assert plan["spend_usd"] == pytest.approx(work(tmp_path / "after", followed(plan["steps"]), seed=seed), rel=0.03)
    assert sum(step["saving_usd"] for step in plan["steps"]) == pytest.approx(plan["saving_usd"])
    assert {(step["agent"], step["automatic"]) for step in plan["steps"]} == {("Claude Code", False)}


@pytest.mark.slow
def test_pauses_call_for_the_long_ttl_of_whoever_makes_them(tmp_path):
    ways = {"pause": (400, 1500), "slowest_tool": 700, "days": 2}
    work(tmp_path / "before", Habits(ttl="5m"), **ways)
    plan = answer("whatif", tmp_path / "before")["plan"]
    habits = followed(plan["steps"])
    assert (habits.ttl, habits.subagent_ttl) == ("1h", "1h")
    assert [step["change"] for step in plan["steps"]].count("ttl_1h") == 2
    assert plan["spend_usd"] == pytest.approx(work(tmp_path / "after", habits, **ways), rel=0.06)


@pytest.mark.parametrize(("days", "is_advised"), [(1, False), (3, True)])
def test_a_shorter_ttl_takes_more_than_a_day_of_evidence(tmp_path, days, is_advised):
    work(tmp_path, days=days)
    plan = answer("whatif", tmp_path)["plan"]
    assert ("ttl_5m" in [step["change"] for step in plan["steps"]]) == is_advised


def test_the_screen_has_nothing_that_an_agents_user_cannot_use(tmp_path):
    work(tmp_path, days=2)
    shown = flowed(output("whatif", tmp_path, "--all"))
    assert "The plan for Claude Code saves" in shown
    assert "quality of the work" in shown
    assert [words for words in ("no caching", "break-even", "breakpoint", "pings") if words in shown] == []
    assert {"no_cache", "keep_warm", "ttl_5m", "ttl_1h"} <= options_of(answer("whatif", tmp_path)).keys()


def test_one_plan_covers_all_of_an_agents_projects(tmp_path):
    for project in ("shop", "blog"):
        log = Transcript(project, START, project, folder=tmp_path).turn(18_000)
        log.subagent("Explore").turn(90_000, ttl="5m")
    (step,) = answer("whatif", tmp_path)["plan"]["steps"]
    assert (step["change"], step["service"]) == ("subagent_model", None)
    assert step["saving_usd"] == pytest.approx(2 * (90_000 * 2.5e-6 + 100 * 10e-6))


def test_a_model_that_would_make_cheap_subagents_dearer_is_not_advised(tmp_path):
    log = Transcript("s", START, folder=tmp_path).turn(18_000)
    log.subagent("Explore").turn(90_000, ttl="5m", model="claude-haiku-5-5")
    log.subagent("fork").turn(90_000, ttl="5m")
    assert "subagent_model" not in options_of(answer("whatif", tmp_path))


@pytest.mark.parametrize(("pause", "is_a_break"), [(BREAK_SECONDS - 2, False), (BREAK_SECONDS + 2, True)])
def test_only_a_pause_of_over_an_hour_is_a_break(tmp_path, pause, is_a_break):
    log = Transcript("s", START, folder=tmp_path).turn(18_000, ttl="5m").turn(130_000, ttl="5m")
    log.wait(pause).turn(149_000, read=0, ttl="5m")
    assert ("compact_before_breaks" in options_of(answer("whatif", tmp_path))) == is_a_break


def test_no_window_is_advised_in_which_the_agent_would_thrash(tmp_path):
    log = Transcript("s", START, folder=tmp_path).turn(18_000)
    for _ in range(3 * THRASHING_TURNS):
        log.turn(28_000)
    advice = options_of(answer("whatif", tmp_path))["compact_earlier"]["advice"]
    assert int(re.search(r'"autoCompactWindow": (\d+)', advice)[1]) - 33_000 >= 53_000 + THRASHING_TURNS * 28_000


def test_codex_is_given_its_own_setting(tmp_path):
    rollout = Rollout()
    for _ in range(75):
        rollout.call()
    steps = answer("whatif", write_lines(tmp_path / "rollout.jsonl", rollout.lines))["plan"]["steps"]
    assert re.search(r"`model_auto_compact_token_limit = \d+` in its config.toml", steps[0]["advice"])


@pytest.mark.parametrize(("sessions", "is_named"), [(2, False), (3, True)])
def test_a_server_that_was_never_called_is_named_and_priced(sessions, is_named):
    def billed(*idle):
        log, tools = Log(), [tool("Read"), tool("mcp__used__find", 3000), *idle]
        call = {"type": "tool_use", "id": "t", "name": "mcp__used__find", "input": {}}
        use = {"role": "assistant", "content": [call]}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Found."}]}
        for number in range(sessions):
            for more in ([], [use, result]):
                body = request([*turns(1, seed=number), *more], tools=tools)
                log.send(body, session=f"s{number}", thread=f"s{number}", agent="Claude Code")
        return answer("whatif", log)

    option = options_of(billed(tool("mcp__idle__find", 6000))).get("smaller_start")
    assert bool(option) == is_named
    if option:
        assert "`claude mcp remove NAME`: MCP server `idle`." in option["advice"]
        assert option["spend_usd"] == pytest.approx(billed()["baseline"]["spend_usd"], rel=0.03)


def test_a_window_that_opens_in_mid_session_takes_no_history_for_the_start(tmp_path):
    log = Transcript("s", START, folder=tmp_path).turn(18_000).turn(60_000).wait(600).turn(100).turn(100)
    assert log.size > 70_000
    assert "smaller_start" not in options_of(answer("whatif", tmp_path, "--since", "2026-12-01T09:05:00Z"))


@given(*[st.integers(0, 50)] * 5)
def test_leaving_tokens_out_is_cutting_them_from_the_prompt(read, write, uncached, start, count):
    tokens = "r" * read + "w" * write + "u" * uncached
    rest = tokens[:start] + tokens[start + count :]
    cut = without(Usage(uncached, read, write, write_1h=write), Span(start, count))
    assert (cut.read, cut.write, cut.write_1h, cut.uncached) == tuple(map(rest.count, "rwwu"))


def test_the_start_that_is_named_is_that_of_the_sessions_which_can_be_shortened(tmp_path):
    for number, (project, start) in enumerate([("bare", 18_000)] * 3 + [("shop", 40_000)] * 2):
        log = Transcript(f"s{number}", START + 600 * number, project, folder=tmp_path).turn(start - 1)
        for _ in range(20):
            log.turn(100)
    advice = options_of(answer("whatif", tmp_path))["smaller_start"]["advice"]
    assert "starts with about 40k tokens" in advice
    assert "what exceeds 18k tokens can go, which is about 11k" in advice
