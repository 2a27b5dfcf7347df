"""The hit ratio after a change. It stands apart so that a report can give it without loading the replay."""

from typing import TYPE_CHECKING

from cachetop.domain.problems.totals import Totals

if TYPE_CHECKING:
    from cachetop.whatif.simulator.requests import Effect


def hit_ratio(baseline: Totals, *effects: "Effect") -> float | None:
    """That of the baseline's traffic with these changes made."""
    prompt = baseline.reported_prompt + sum(effect.prompt for effect in effects)
    read = baseline.read + sum(effect.read for effect in effects)
    return min(1.0, max(0.0, read / prompt)) if prompt > 0 else None
