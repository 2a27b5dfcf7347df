"""From a recording to a smaller bill: `run --out`, `whatif --save` and `run --apply`, on the real applications."""

import json

import pytest

from tests.applications.test_switches import AGNO_SYSTEM, AGNO_TURN, ALL_RUNS, NO_CLOCK
from tests.capture.support import CACHETOP, cachetop

pytestmark = pytest.mark.slow

TOLERANCE = 0.05


def planned(program, folder):
    """The server's bill for the program as it is, and the plan, which is also saved as `cache-plan`."""
    before = program.bill(under=[*CACHETOP, "run", "--out", folder / "before.jsonl", "--"])
    shown = cachetop("whatif", "before.jsonl", "--save", "cache-plan", "--json", cwd=folder)
    assert shown.returncode == 0, shown.stderr
    return before, json.loads(shown.stdout)["plan"]


@pytest.mark.parametrize("name", ["aider", "llm", "smolagents", "mastra"])
def test_the_applied_plan_lowers_the_bill_as_predicted(program_named, tmp_path, name):
    program = program_named(name)
    before, plan = planned(program, tmp_path)
    after = program.bill(under=[*CACHETOP, "run", "--apply", tmp_path / "cache-plan", "--"])

    print(f"{name}: ${before:.4f} to ${after:.4f}, against ${plan['automatic_spend_usd']:.4f}")
    assert after < before * 0.6
    assert after == pytest.approx(plan["automatic_spend_usd"], rel=TOLERANCE)


def test_one_plan_has_the_three_steps_for_agno_and_its_options_make_them(program_named, tmp_path):
    program = program_named("agno")
    before, plan = planned(program, tmp_path)
    changes = sorted(step["change"] for step in plan["steps"])
    assert changes == ["best_breakpoints", "fix:messages_changed", "fix:system_changed"]

    advice = " ".join(step["advice"] for step in plan["steps"])
    named = [each for each in (NO_CLOCK, ALL_RUNS, AGNO_TURN, AGNO_SYSTEM) if each.partition(":")[2] in advice]
    assert named[:3] == [NO_CLOCK, ALL_RUNS, AGNO_TURN], advice
    after = program.bill(*named)

    print(f"agno: ${before:.4f} to ${after:.4f}, against ${plan['spend_usd']:.4f}")
    assert after < before * 0.6
    assert after == pytest.approx(plan["spend_usd"], rel=TOLERANCE)
