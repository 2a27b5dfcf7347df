"""A plan's edits are made, the result goes to the independent test server, and its bill is the predicted one."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cachetop.app.cli import cachetop
from cachetop.changes.losing import FEWEST_CALLS
from cachetop.changes.plan_file import parse_plan
from cachetop.explain.savings import service_replay
from cachetop.whatif.options import plan as planning
from cachetop.whatif.options.placement import FEWEST_TO_CUT_BACK
from tests.explain.support import answer, flowed, output
from tests.whatif.programs import FAULTS, Program, applied, bill, planned
from tests.whatif.support import START, billed, chat, prose, question, run, text, tool, usage_only, whatif, write_log

pytestmark = pytest.mark.slow

PROGRAMS = st.builds(
    lambda faults, seed, shape, system, turn: Program(frozenset(faults), seed, *shape, system, turn),
    st.sets(st.sampled_from(FAULTS), min_size=1, max_size=3),
    st.integers(0, 1000),
    st.sampled_from([(1, 10), (3, 7), (14, 1)]),
    st.sampled_from([1500, 6000]),
    st.sampled_from([100, 900]),
)


def with_faults(*faults, **shape):
    return Program(frozenset(faults), **shape)


def steps_of(result):
    return [(step["change"], step["automatic"]) for step in result["plan"]["steps"]]


@settings(max_examples=30, phases=[Phase.generate])
@given(program=PROGRAMS)
def test_any_plan_is_billed_as_predicted_and_never_above_the_original(tmp_path, program):
    result, changes = planned(tmp_path, program.requests())
    plan, original = result["plan"], bill(program.requests())
    automatic = bill(applied(program.requests(), changes))
    assert automatic == pytest.approx(plan["automatic_spend_usd"], rel=0.03)
    assert automatic <= original + 1e-9
    assert sum(step["saving_usd"] for step in plan["steps"]) == pytest.approx(plan["saving_usd"], abs=1e-6)
    assert (
        plan["spend_usd"]
        <= min(each["spend_usd"] for each in result["options"] if each["change"] != "keep_warm") + original * 0.03
    )

    # The code is changed as the plan says, and a new plan applies the rest.
    mended = program.mended(plan["steps"])
    whole = bill(applied(mended.requests(), planned(tmp_path, mended.requests())[1]))
    assert whole == pytest.approx(plan["spend_usd"], rel=0.03)
    assert whole <= original + 1e-9


def test_shuffled_tools_with_no_breakpoint_are_two_automatic_steps(tmp_path):
    program = with_faults("shuffled tools", "no breakpoint", users=14, turns=1)
    result, changes = planned(tmp_path, program.requests())
    assert steps_of(result) == [("fix:tools_changed", True), ("best_breakpoints", True)]
    assert bill(applied(program.requests(), changes)) < 0.3 * bill(program.requests())


def test_three_faults_that_hide_each_other_are_in_one_plan(tmp_path):
    program = with_faults("clock", "no breakpoint", "sliding window", turns=12, turn_tokens=900)
    result, _ = planned(tmp_path, program.requests())
    advice = " ".join(step["advice"] for step in result["plan"]["steps"])
    assert all(words in advice for words in ("date or time", "Only append", "on the newest message"))


def test_breakpoints_that_pay_only_after_a_change_of_code_are_not_saved(tmp_path):
    def system(n):
        return [text(f"It is 2026-06-21 14:00:{n:02}. {prose('rules', 3000)}")]

    result, changes = planned(tmp_path, [(n, question(n, system(n))) for n in range(12)])
    assert (steps_of(result), changes) == ([("fix:system_changed", False), ("best_breakpoints", False)], [])
    first, _ = result["plan"]["steps"]
    assert (first["saving_usd"], "together with step 2" in first["advice"]) == (0, True)
    assert result["plan"]["automatic_spend_usd"] == result["baseline"]["spend_usd"]


def test_breakpoints_are_not_taken_out_for_a_fault_that_the_plan_mends(tmp_path):
    result, changes = planned(tmp_path, with_faults("clock", users=14, turns=1).requests())
    assert not any(getattr(change, "alone", False) for change in changes)
    assert ("fix:system_changed", False) in steps_of(result)


def test_a_history_that_is_cheaper_trimmed_is_left_to_slide(tmp_path):
    def turn(n):
        body = chat("a", n, None, system=[text(prose("rules", 3000), "1h")])
        return {**body, "messages": body["messages"][-3:]}

    result, _ = planned(tmp_path, [(n * 4000, turn(n)) for n in range(8)])
    assert steps_of(result) == [("no_cache", True)]


def test_only_what_came_in_any_order_is_sorted(tmp_path):
    def tools(n):
        return [
            tool("steady", ("reasoning", "answer")),
            tool("loose", "wxyz" if n % 2 else "zyxw" if n % 4 else "xwzy"),
        ]

    requests = [(n * 400 / 3, chat("a", n, tools=tools(n))) for n in range(8)]
    _, changes = planned(tmp_path, requests)
    _, sent = next(applied(requests, changes))
    assert [(each["name"], *each["input_schema"]["properties"]) for each in sent["tools"]] == [
        ("steady", "reasoning", "answer"),
        ("loose", "w", "x", "y", "z"),
    ]


def test_a_healthy_program_has_no_plan(tmp_path):
    result, changes = planned(tmp_path, with_faults().requests())
    assert (result["plan"]["steps"], result["plan"]["saving_usd"], changes) == ([], 0, [])
    assert "There is no plan" in run(tmp_path / "log.jsonl").stdout


def test_a_step_must_save_its_share(tmp_path, monkeypatch):
    lines = billed(with_faults("stuck breakpoint").requests())
    result = whatif(tmp_path, lines)
    share = result["plan"]["saving_usd"] / result["baseline"]["spend_usd"]
    for least, count in ((share - 0.001, 1), (share + 0.001, 0)):
        monkeypatch.setattr(planning, "WORTH_A_STEP", least)
        assert len(whatif(tmp_path, lines)["plan"]["steps"]) == count


@pytest.mark.parametrize(
    ("requests", "steps"), [(FEWEST_TO_CUT_BACK - 1, []), (FEWEST_TO_CUT_BACK, [("no_cache", True)])]
)
def test_a_few_requests_are_no_reason_to_stop_caching(tmp_path, requests, steps):
    result, _ = planned(tmp_path, [(n, question(n, [text(prose(n, 3000), "5m")])) for n in range(requests)])
    assert steps_of(result) == steps


def test_a_recording_too_short_for_a_pause_says_so_of_a_shorter_ttl(tmp_path):
    for gap, is_said in ((20, True), (100, False)):
        result, _ = planned(tmp_path, [(n * gap, chat("a", n, "1h")) for n in range(8)])
        (step,) = result["plan"]["steps"]
        assert (step["change"], "keep the longer TTL" in step["advice"]) == ("ttl_5m", is_said)


def clock_then_none(faulty, sound):
    def system(n):
        return [text(f"It is 2026-06-21 14:00:{n:02}. " * (n < faulty) + prose("rules", 3000), "5m")]

    return billed((n * 10, question(n, system(n))) for n in range(faulty + sound))


def test_a_fault_that_has_been_fixed_is_no_step_and_no_reason_to_stop_caching(tmp_path, monkeypatch):
    lines = clock_then_none(50, 12)
    result = whatif(tmp_path, lines)
    assert steps_of(result) == []
    monkeypatch.setattr(service_replay, "COLOURS_THE_TRAFFIC", 1.0)
    assert "fix:system_changed" not in dict(steps_of(whatif(tmp_path, lines)))


@pytest.mark.parametrize("layout", ["Time: {} UTC\n{rules}", "{rules}\nTime: {} UTC"])
def test_a_prompt_without_its_clock_is_that_of_the_hosts_that_never_had_one(tmp_path, layout):
    def system(n):
        rules = prose("rules", 3000).strip()
        return [text(layout.format(f"2026-06-21 14:00:{n:02}", rules=rules) if n % 2 else rules, "5m")]

    result, _ = planned(tmp_path, [(n * 5, question(n, system(n))) for n in range(12)])
    assert steps_of(result) == [("fix:system_changed", False)]
    fixed = [(n * 5, question(n, system(0))) for n in range(12)]
    assert result["plan"]["spend_usd"] == pytest.approx(bill(fixed), rel=0.03)


def test_a_shuffle_that_stops_missing_once_every_order_is_warm_is_still_a_step(tmp_path):
    def ask(n):
        return question(n, [text(prose("rules", 3000), "5m")], tools=[tool(name) for name in ("abc" * 2)[n % 3 :][:3]])

    result, _ = planned(tmp_path, [(n * 20, ask(n)) for n in range(40)])
    assert [problem["stopped"] for problem in answer("report", tmp_path / "log.jsonl")["problems"]] == [True]
    assert steps_of(result) == [("fix:tools_changed", True)]


def test_breakpoints_that_a_gateway_drops_are_not_planned(tmp_path):
    lines = billed((n * 20, chat("a", n, None)) for n in range(6))
    for n, line in enumerate(lines):
        line["request"] = chat("a", n)
    assert steps_of(whatif(tmp_path, lines)) == [("fix:breakpoint_ignored", False)]


@pytest.mark.parametrize(("busy_calls", "is_automatic"), [(FEWEST_CALLS - 1, True), (FEWEST_CALLS, False)])
def test_a_ttl_that_applying_would_stop_before_it_pays_is_left_to_the_code(tmp_path, busy_calls, is_automatic):
    times = [*range(0, busy_calls * 10, 10), *range(1000, 9000, 1000)]
    result, changes = planned(tmp_path, [(at, question(at, [text(prose("rules", 3000), "5m")])) for at in times])
    assert (steps_of(result), bool(changes)) == ([("ttl_1h", is_automatic)], is_automatic)
    assert ("would stop it" in result["plan"]["steps"][0]["advice"]) != is_automatic


def test_a_ttl_is_planned_from_usage_alone(tmp_path):
    requests = [(n * 700, chat("a", n)) for n in range(8)]
    result = whatif(
        tmp_path, usage_only(billed((*each, {"session": "s"}) for each in requests)), "--save", tmp_path / "p"
    )
    (saved,) = parse_plan((tmp_path / "p").read_text())
    assert steps_of(result) == [("ttl_1h", True)]
    assert bill(applied(requests, saved.changes)) == pytest.approx(saved.predicted_usd, rel=0.03)


@pytest.mark.parametrize(("agent", "steps"), [("Claude Code", [("ttl_1h", False)]), ("opencode", [("ttl_1h", True)])])
def test_an_agents_plan_has_no_change_of_code(tmp_path, agent, steps):
    def turn(n):
        return chat("a", n, model="claude-opus-4-8" if n >= 6 else "claude-sonnet-4-6")

    result = whatif(tmp_path, billed((n * 700, turn(n), {"agent": agent}) for n in range(8)))
    assert steps_of(result) == steps


def test_a_cache_key_that_varies_becomes_one(tmp_path):
    def exchange(n, **labels):
        messages = [{"role": "system", "content": prose("rules", 3000)}, {"role": "user", "content": prose(n, 60)}]
        usage = {"prompt_tokens": 3100, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 0}}
        response = {"id": f"chatcmpl-{n}", "object": "chat.completion", "model": "gpt-4o", "usage": usage}
        body = {"model": "gpt-4o", "messages": messages, "prompt_cache_key": f"request-{n}"}
        return {
            "ts": 1e9 + 8e8 + n,
            "url": "https://api.openai.com/v1/chat/completions",
            "request": body,
            "response": response,
        } | labels

    assert steps_of(whatif(tmp_path, [exchange(n) for n in range(8)])) == [("fix:scope_changed", True)]
    by_tenant = [exchange(n, tenant=f"t{n % 2}") for n in range(8)]
    assert not any(automatic for _, automatic in steps_of(whatif(tmp_path, by_tenant)))


def test_why_gives_all_the_steps_where_one_fix_is_not_enough(tmp_path):
    log = write_log(tmp_path, billed(with_faults("clock", "shuffled tools", turns=10).requests()))
    fix = answer("why", log)["fix"]
    assert all(words in fix for words in ("No one change is enough", "Sort the tools", "date or time"))
    assert "With these steps: hit ratio" in flowed(output("why", log))


@pytest.mark.parametrize("form", [(), ("--markdown",), ("--html", "-")])
def test_a_report_shows_the_plan_though_nothing_missed(tmp_path, form):
    def tools(n):
        return [tool(name) for name in ("abcdef" * 2)[n % 6 :][:6]]

    requests = [(n * 20, question(n, [text(prose("rules", 3000))], tools=tools(n))) for n in range(6)]
    log = write_log(tmp_path, billed(requests))
    shown = flowed(output("report", log, *form))
    assert all(words in shown for words in ("The plan", "Sort the tools by name", "cachetop can apply it"))
    assert answer("report", log)["plan"] == answer("whatif", log)["plan"]


def test_a_redacted_plan_has_no_key_of_a_schema(tmp_path):
    def tools(n):
        schema = {"type": "object", "properties": {"salary_band": {"description": f"As of 2026-06-21 14:00:{n:02}"}}}
        return [tool("a") | {"input_schema": schema}]

    log = write_log(tmp_path, billed((n * 20, chat("a", n, None, tools=tools(n))) for n in range(8)))
    assert "salary_band" in output("report", log)
    assert "salary_band" not in output("report", log, "--redact") + output("why", log, "--redact")


def test_rows_that_save_nothing_are_shown_only_when_asked_for(tmp_path):
    log = write_log(tmp_path, billed(with_faults("clock").requests()))
    assert run(log).stdout.startswith("The plan saves")
    assert ("1h TTL" in run(log).stdout, "1h TTL" in run(log, "--all").stdout) == (False, True)


def test_saving_never_replaces_a_log_and_may_replace_a_plan(tmp_path):
    log = write_log(tmp_path, billed(with_faults("no breakpoint").requests()))
    before = log.read_bytes()
    refused = CliRunner().invoke(cachetop, ["whatif", "--save", str(log)])
    assert (refused.exit_code != 0, log.read_bytes()) == (True, before)
    for _ in range(2):
        assert "cachetop run --apply" in run(log, "--save", tmp_path / "cache-plan").stdout
    (service,) = json.loads((tmp_path / "cache-plan").read_text())["services"]
    assert service["steps"][0]["places"] == {"the end of the system prompt": "5m", "the newest message": "5m"}


def test_tools_that_come_in_any_order_are_sorted_for_responses_too(tmp_path):
    def exchange(n):
        names = ("abcdef" * 2)[n:][:6]
        tools = [{"type": "function", "name": name, "description": prose(name, 300)} for name in names]
        body = {"model": "gpt-5", "tools": tools, "instructions": prose("rules", 3000), "input": prose(n, 40)}
        usage = {"input_tokens": 5000, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 0}}
        response = {"id": f"resp_{n}", "object": "response", "model": "gpt-5", "usage": usage}
        return {"ts": START + n, "url": "https://api.openai.com/v1/responses", "request": body, "response": response}

    result = whatif(tmp_path, [exchange(n) for n in range(6)])
    assert steps_of(result) == [("fix:tools_changed", True)]
    assert result["plan"]["hit_ratio"] == pytest.approx(5 / 6, abs=0.03)


@pytest.mark.parametrize(("pauses", "has_a_month"), [(3, False), (6, True)])
def test_a_plan_that_rests_on_a_few_misses_has_no_figure_a_month(tmp_path, pauses, has_a_month):
    times = [pause * 2000 + call * 10 for pause in range(pauses + 1) for call in range(3)]
    log = write_log(tmp_path, billed((at, question(at, [text(prose("rules", 3000), "5m")])) for at in times))
    shown = run(log).stdout
    assert (shown.startswith("The plan saves"), "a month" in shown) == (True, has_a_month)
