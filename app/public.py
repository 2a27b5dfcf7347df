"""The JSON that programs rely on. Fields may be added, and never renamed or removed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.savings.hit_ratio import hit_ratio
from cachetop.explain.wording import iso_time
from cachetop.history.reading.results import JudgedCall

if TYPE_CHECKING:
    from cachetop.explain.context.all_sessions import Spending
    from cachetop.explain.limits import Rise, Window
    from cachetop.explain.savings.plans import Plan
    from cachetop.explain.savings.sizing import Sizing

Json = dict[str, object]

RECORD_FIELDS = (
    "id", "ts", "ttft_ms", "provider", "model", "service", "session",
    "uncached_tokens", "read_tokens", "write_tokens", "output_tokens", "spend_usd", "expires_at",
    "outcome", "cause", "kind", "lost_tokens", "wasted_usd", "against", "path", "offset", "estimated", "inferred",
    "trigger", "labels", "wasted_seconds",
)  # fmt: skip
"""The columns of `export --csv`, in order."""


def usd(amount: float | None) -> float | None:
    """Rounded, so that the order in which a sum was taken does not show."""
    return None if amount is None else round(amount, 9) + 0.0


def seconds(estimate: float | None) -> float | None:
    """To the millisecond."""
    return None if estimate is None else round(estimate, 3) + 0.0


def record_json(record: JudgedCall) -> Json:
    """One request of `export`, `tail --json` and `why --json`."""
    reported = record.outcome not in ("unreported", "failed")
    return {
        "id": record.id, "ts": iso_time(record.ts), "ttft_ms": record.ttft_ms, "provider": record.provider,
        "model": record.model, "service": record.service, "session": record.session,
        "uncached_tokens": record.uncached, "read_tokens": record.read if reported else None,
        "write_tokens": record.write if reported else None, "output_tokens": record.output,
        "spend_usd": usd(record.spend), "expires_at": iso_time(record.expires_at),
        "outcome": record.outcome, "cause": record.cause, "kind": record.kind,
        "lost_tokens": record.lost if reported else None, "wasted_usd": usd(record.wasted) if reported else None,
        "against": record.against, "path": record.path, "offset": record.offset,
        "estimated": bool(record.estimated), "inferred": bool(record.inferred),
        "trigger": record.trigger if record.outcome == "miss" else None, "labels": record.labels,
        "wasted_seconds": seconds(record.wasted_seconds) if record.outcome == "miss" else 0.0 if reported else None,
    }  # fmt: skip


def totals_json(totals: Totals) -> Json:
    """The totals of a report, of one of its groups, or of one side of a comparison."""
    return {
        "requests": totals.requests,
        "uncached_tokens": totals.uncached,
        "read_tokens": totals.read,
        "write_tokens": totals.write,
        "output_tokens": totals.output,
        "hit_ratio": totals.hit_ratio,
        "spend_usd": usd(totals.spend),
        "saved_usd": usd(totals.saved),
        "wasted_usd": usd(totals.wasted),
        "waste_rate": usd(totals.waste_rate),
        "misses": totals.misses,
        "unpriced_requests": totals.unpriced,
        "unjudged_requests": totals.unjudged,
        "wasted_seconds": seconds(totals.wasted_seconds),
    }


def problem_json(problem: Problem, diagnosis: Diagnosis) -> Json:
    """One problem of `report` and `compare`."""
    where, triggers, contrast = problem.whereabouts, problem.triggers, None
    trigger = next(iter(triggers), None)
    if problem.key.cause == UNCERTAIN_CAUSE:
        contrast = triggers[trigger] if trigger else Contrast(problem.totals.requests, problem.calls, 0, 0)
    return {
        "service": problem.key.service,
        "cause": problem.key.cause,
        "kind": problem.key.kind,
        "path": problem.path,
        "misses": problem.totals.requests,
        "wasted_usd": usd(problem.totals.wasted),
        "wasted_seconds": seconds(problem.totals.wasted_seconds),
        "first_seen": iso_time(problem.totals.first_seen),
        "last_seen": iso_time(problem.totals.last_seen),
        "stopped": problem.stopped,
        "fix": diagnosis.fix,
        "whose": diagnosis.whose,
        "trigger": trigger,
        "contrast": contrast and asdict(contrast) | {"stands_out": bool(trigger)},
        "triggers": {name: asdict(each) for name, each in triggers.items()},
        "pattern": problem.pattern and problem.pattern.kind,
        "began_with": where.began_with,
        "fixed_in": where.fixed_in,
        "regression": where.regression,
        "came_back_with": where.came_back_with,
        "still_in": {name: list(values) for name, values in where.still_in.items()},
        "usd_per_month": usd(problem.usd_per_month),
    }


def spending_json(found: "Spending", most_parts: int | None = None) -> Json:
    """The parts of many sessions, in `context --all` and `report`."""
    kinds = dict.fromkeys((part.kind for part in found.parts), 0.0)
    for part in found.parts:
        kinds[part.kind] += part.usd
    is_priced = found.usd is not None
    return {
        "sessions": found.sessions,
        "requests": found.requests,
        "partial": found.is_cut,
        "usd": usd(found.usd),
        "kinds": {kind: usd(amount if is_priced else None) for kind, amount in kinds.items()},
        "parts": [asdict(part) | {"usd": usd(part.usd if is_priced else None)} for part in found.parts[:most_parts]],
    }


def window_json(window: "Window") -> Json:
    """One of a subscription's limits, in `status` and `report`."""
    latest = window.latest
    return {
        "name": window.name, "used_percent": latest.used_percent, "resets_at": iso_time(latest.resets_at),
        "agent": latest.agent, "pool": latest.pool or None, "since": iso_time(latest.ts),
    }  # fmt: skip


def rise_json(rise: "Rise", *, with_titles: bool) -> Json:
    """The same, with who took the points by which it was seen to rise."""
    sessions = [
        {"session": share.session, "title": share.title if with_titles else None, "points": round(share.points, 3)}
        for share in rise.sessions
    ]
    taken = {"points": rise.points, "misses": rise.misses, "elsewhere": rise.elsewhere}
    return window_json(rise.window) | {"rise": {name: round(taken[name], 3) for name in taken} | {"sessions": sessions}}


def plan_json(plans: "Sequence[Plan]", baseline: Totals) -> Json:
    """The plans of `whatif` and `report`. Spend and hit ratio are those of all the chosen traffic."""
    saving, automatic = sum(plan.saving for plan in plans), sum(plan.automatic_saving for plan in plans)
    spared = [plan.spared.seconds for plan in plans if plan.spared and plan.spared.seconds is not None]
    steps = (
        {
            "service": step.service or plan.service, "change": step.change, "advice": step.advice.fix,
            "saving_usd": None if plan.spend is None else usd(step.saving), "automatic": step.automatic,
            "agent": plan.agent, "model": plan.model, "capacity_tokens": step.capacity,
            "saving_seconds": seconds(step.prefill.seconds) if step.prefill else None,
        }
        for plan in plans
        for step in plan.steps
    )  # fmt: skip
    return {
        "spend_usd": None if baseline.spend is None else usd(baseline.spend - saving),
        "saving_usd": None if plans and baseline.spend is None else usd(saving),
        "saving_seconds": seconds(sum(spared)) if spared else None,
        "hit_ratio": hit_ratio(baseline, *(plan.effect for plan in plans)),
        "automatic_spend_usd": None if baseline.spend is None else usd(baseline.spend - automatic),
        "requests": sum(plan.requests for plan in plans),
        "steps": list(steps),
    }


def server_json(server: "Sizing") -> Json:
    """One model's replicas, or a trace, in `whatif`."""
    capacity = server.capacity
    return {
        "model": server.model,
        "requests": server.requests,
        "replicas": server.replicas,
        "hit_ratio": server.hit_ratio,
        "capacity_tokens": capacity and capacity.tokens,
        "capacity_source": capacity and ("scrape" if capacity.is_stated else "inferred"),
        "lower_bound": bool(capacity and capacity.is_lower_bound),
        "block_size": server.block,
        "curve": [{"capacity_tokens": tokens, "hit_ratio": round(ratio, 6)} for tokens, ratio in server.curve],
        "notes": server.notes,
    }
