"""Reads a plan's file, and finds the steps that a call gets."""

from collections.abc import Sequence
from pathlib import Path

from cachetop.changes.plan_file import Model, ServicePlan, parse_plan
from cachetop.collectors.capture.applying.outline import is_claude
from cachetop.collectors.capture.spool.failures import say_once
from cachetop.errors import CachetopError, reason_for

LARGEST_PLAN = 1 << 20
"""Bytes. A service takes under a thousand, so a larger file is a log that was named by mistake."""


def read_plan(path: Path) -> list[ServicePlan]:
    """Raises `CachetopError`."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ValueError("it is not a regular file")
        if size > LARGEST_PLAN:
            raise ValueError(f"it is over {LARGEST_PLAN >> 20} MB, which is too large for a plan")
        return parse_plan(path.read_bytes())
    except OSError as error:
        raise CachetopError(f"{path}: {reason_for(error)}") from error
    except ValueError as error:
        raise CachetopError(f"{path}: {error}") from error


def plans_with_steps(path: Path) -> list[ServicePlan]:
    """As `read_plan`, but a plan with nothing to do is no plan, and that is said."""
    plans = read_plan(path)
    if any(plan.changes for plan in plans):
        return plans
    say_once(f"{path} has no steps to apply, so requests pass unchanged")
    return []


def plan_for(plans: Sequence[ServicePlan], service: str | None) -> ServicePlan | None:
    """A recording is often named and the run that follows is not, or the other way round."""
    if len(plans) == 1 and None in (plans[0].service, service):
        return plans[0]
    return next((plan for plan in plans if plan.service == service), None)


def rates_for(plan: ServicePlan, model: str) -> Model | None:
    """None for a model that the plan is not for. Claude's models all cache alike, so one stands in for another."""
    if model in plan.models or not is_claude(model):
        return plan.models.get(model)
    return next((rates for name, rates in plan.models.items() if is_claude(name)), None)
