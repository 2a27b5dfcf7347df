"""A plan that is made after `--apply` has run must not lose the steps that were applied."""

import pytest

from cachetop.changes.plan_file import parse_plan
from cachetop.errors import CachetopError
from tests.whatif.programs import applied, planned
from tests.whatif.support import billed, chat, run, write_log

UNMARKED = [(turn * 10, chat("a", turn, None)) for turn in range(8)]


def edited(changes):
    """The same program an hour later, under the plan."""
    return [(at + 3600, body, {"labels": {"applied": "true"}}) for at, body in applied(UNMARKED, changes)]


def test_a_plan_is_saved_from_the_calls_that_no_plan_edited(tmp_path):
    _, changes = planned(tmp_path, UNMARKED)
    log, plan = write_log(tmp_path, billed([*UNMARKED, *edited(changes)])), tmp_path / "cache-plan"
    first = plan.read_text()
    assert "8 requests went out under --apply" in run(log, "--json").stderr
    assert "Left out, so that the saved plan is whole" in run(log, "--json", "--save", plan).stderr
    assert changes
    assert plan.read_text() == first


def test_with_only_edited_calls_no_plan_is_replaced(tmp_path):
    _, changes = planned(tmp_path, UNMARKED)
    log, plan = write_log(tmp_path, billed(edited(changes))), tmp_path / "cache-plan"
    with pytest.raises(CachetopError, match="record without --apply"):
        run(log, "--save", plan)
    assert list(parse_plan(plan.read_text())[0].changes) == changes
    assert "record without --apply" in run(log, "--json", "--save", tmp_path / "rest").stderr
