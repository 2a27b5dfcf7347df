"""Each option that advice names lowers the real program's bill."""

import re
from typing import NamedTuple

import pytest

from cachetop.explain.advice.switches import SWITCHES, Switches
from tests.capture.support import CACHETOP, lines_of

pytestmark = pytest.mark.slow

TEN_MINUTES = 600
"""A pause between calls that only the one-hour TTL outlasts."""
LEAST_SAVING = 0.05
"""Far more than two runs of one program differ by."""


class Trial(NamedTuple):
    options: tuple[str, ...]
    given: tuple[str, ...] = ()
    """The options that it needs in order to pay, which both runs have."""


def through_litellm(owner):
    """`owner` is how the program takes the list."""
    hour = '"control": {"type": "ephemeral", "ttl": "1h"}'
    return {
        "system_prompt": Trial((owner + '[{"location": "message", "role": "system"}]',)),
        "every_turn": Trial((owner + '[{"location": "message", "index": -1}]',)),
        "one_hour": Trial((owner + f'[{{"location": "message", "index": -1, {hour}}}]',)),
    }


NO_CLOCK, ALL_RUNS = "Agent:add_datetime_to_context=False", "Agent:num_history_runs=1000"
AGNO_SYSTEM = "Claude:cache_system_prompt=True"
AGNO_TURN = 'Claude:request_params={"cache_control": {"type": "ephemeral"}}'
AGNO_HOUR = (AGNO_SYSTEM, "Claude:extended_cache_time=True", AGNO_TURN.replace('"}', '", "ttl": "1h"}'))
MARKER = 'providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } }'
MASTRA_SYSTEM, MASTRA_TURN = f"instructions:{MARKER}", f"generate:{MARKER}"
HOURS_MARKER = MARKER.replace('" }', '", ttl: "1h" }')
MASTRA_HOUR = (f"instructions:{HOURS_MARKER}", f"generate:{HOURS_MARKER}")
ALL_MESSAGES = "Memory:lastMessages: Number.MAX_SAFE_INTEGER"
CREWAI_CLOCK = ('Agent:date_format="%Y-%m-%d %H:%M:%S.%f"', 'Agent:goal="Help."', "Agent:inject_date=True")
TRIALS = {
    "aider": {"breakpoint": Trial(("--cache-prompts",))},
    "llm": {"every_turn": Trial(("-o", "cache", "1"))},
    "litellm": through_litellm("completion:cache_control_injection_points="),
    "litellm_proxy": through_litellm("litellm_params:cache_control_injection_points: "),
    "smolagents": through_litellm("LiteLLMModel:cache_control_injection_points="),
    "agno": {
        "added_text": Trial((NO_CLOCK,), given=(AGNO_SYSTEM,)),
        "system_prompt": Trial((AGNO_SYSTEM,), given=(NO_CLOCK,)),
        "every_turn": Trial((AGNO_TURN,), given=(NO_CLOCK, AGNO_SYSTEM, ALL_RUNS)),
        "whole_history": Trial((ALL_RUNS,), given=(NO_CLOCK, AGNO_SYSTEM, AGNO_TURN)),
        "one_hour": Trial(AGNO_HOUR, given=(NO_CLOCK, ALL_RUNS)),
    },
    "crewai": {"added_text": Trial(("Agent:inject_date=False",), given=CREWAI_CLOCK)},
    "ai": {
        "every_turn": Trial((f"generateText:{MARKER}",)),
        "one_hour": Trial((f"generateText:{HOURS_MARKER}",)),
    },
    "mastra": {
        "system_prompt": Trial((MASTRA_SYSTEM,)),
        "every_turn": Trial((MASTRA_TURN,), given=(MASTRA_SYSTEM, ALL_MESSAGES)),
        "whole_history": Trial((ALL_MESSAGES,), given=(MASTRA_SYSTEM, MASTRA_TURN)),
        "one_hour": Trial(MASTRA_HOUR, given=(ALL_MESSAGES,)),
    },
}
TRIED_ELSEWHERE = {("litellm", "breakpoint"), ("ai", "breakpoint")}
"""By tests/frameworks."""


@pytest.mark.parametrize("name", TRIALS)
def test_each_option_is_tried_as_it_is_worded(name):
    named = {field: value for field, value in SWITCHES[name]._asdict().items() if value and field != "name"}
    assert {field for field in named if (name, field) not in TRIED_ELSEWHERE} == TRIALS[name].keys()
    for field, trial in TRIALS[name].items():
        assert [code for code in code_in(SWITCHES[name], field) if code not in " ".join(trial.options)] == []


def code_in(switches: Switches, field):
    if field == "added_text":
        return [f"{added.keyword}=False" for added in switches.added_text]
    return re.findall("`(.+?)`", getattr(switches, field))


@pytest.mark.parametrize("name", TRIALS)
def test_each_option_lowers_the_bill(program_named, tmp_path, name):
    program, out = program_named(name), tmp_path / "calls.jsonl"
    first = next(iter(TRIALS[name].values())).given
    bills = {frozenset(first): program.bill(*first, under=[*CACHETOP, "run", "--out", out, "--"])}
    calls = lines_of(out)
    assert {call["framework"] for call in calls} == {name}
    assert all(added.opening in str(calls[0]["request"]["system"]) for added in SWITCHES[name].added_text)

    def bill(*options, pause=0):
        if (key := frozenset(options)) not in bills:
            bills[key] = program.bill(*options, pause=pause)
        return bills[key]

    for field, (options, given) in TRIALS[name].items():
        # The trial of the long TTL is given no breakpoint, so pauses would not change the bill before it.
        before, after = bill(*given), bill(*given, *options, pause=TEN_MINUTES if field == "one_hour" else 0)
        print(f"{name}, {field}: ${before:.4f} to ${after:.4f}")
        assert after < before * (1 - LEAST_SAVING), field
