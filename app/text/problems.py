"""What is known about a problem, as phrases: when it was seen, where it lives and what it costs a month.

The phrases may hold logged text, such as a host's name.
"""

from collections.abc import Iterator, Sequence

from cachetop.domain.problems.problem import Problem
from cachetop.explain.advice.unexplained import rate_text
from cachetop.explain.wording import a_month, dated_time, days_between, listed, local_time, plural

_VALUES_NAMED = 3


def when_seen(problem: Problem, now: float) -> str:
    """Such as "from 09:00:20 to 09:00:50, and has stopped"."""
    if problem.totals.last_seen is None:
        return "at an unknown time"
    began, ended = problem.totals.first_seen, problem.totals.last_seen
    is_of_days = days_between(began, ended) != days_between(ended, ended)
    first, last = (dated_time(ts) if ts and is_of_days else local_time(ts, now) for ts in (began, ended))
    seen = f"at {first}" if first == last else f"from {first} to {last}"
    return f"{seen}, and has stopped" if problem.stopped else seen


def services_text(problem: Problem) -> str:
    """Its service, how many it is in, or nothing."""
    return plural(problem.services, "service") if problem.services > 1 else problem.key.service or ""


def whose_text(problem: Problem) -> str | None:
    """Such as "the provider's doing, in 3.4% of 1,130 calls". None for the reader's own."""
    if problem.whose in (None, "yours"):
        return None
    rate = f"in {rate_text(problem)}"
    return rate if problem.whose == "unknown" else f"the {problem.whose}'s doing, {rate}"


def monthly_text(problem: Problem) -> str | None:
    """Such as "about $310 a month". None where there is no such estimate, or it is below a cent."""
    amount = problem.usd_per_month
    return a_month(amount).replace("~", "about ") if amount and amount >= 0.01 else None


def whereabouts_text(problem: Problem) -> str | None:
    """Such as "began with v42; about $310 a month"."""
    monthly = monthly_text(problem)
    if monthly and problem.whereabouts.still_in:
        monthly += " since it began"  # It is not the cost of the part that is left.
    return "; ".join(filter(None, (*whereabouts_phrases(problem), monthly))) or None


def whereabouts_phrases(problem: Problem) -> Iterator[str]:
    """The parts of `whereabouts_text`, without the dollars."""
    where = problem.whereabouts
    if where.began_with:
        yield f"began with {where.began_with}"
    if where.regression:
        yield f"regression: came back with {where.came_back_with}" if where.came_back_with else "regression: came back"
    if where.fixed_in:
        yield f"fixed in {where.fixed_in}"
    if hosts := where.still_in.get("host"):
        one = len(hosts) == 1
        running = f", which {'runs' if one else 'run'} {_listed(where.still_running)}" if where.still_running else ""
        yield f"still on {'host' if one else 'hosts'} {_listed(hosts)}{running}"
    else:
        yield from (f"still in {name} {_listed(values)}" for name, values in where.still_in.items())


def _listed(values: Sequence[str]) -> str:
    rest = len(values) - _VALUES_NAMED
    return listed([*values[:_VALUES_NAMED], f"{rest:,} more"] if rest > 0 else values)
