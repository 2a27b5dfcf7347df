"""A comparison as text for a terminal."""

from collections.abc import Callable, Iterator
from datetime import datetime

from cachetop.app.output.lines import show, style
from cachetop.app.report_content import wasted_text
from cachetop.app.text.problems import whereabouts_text
from cachetop.app.text.tables import screen_width, table_lines, wrapped
from cachetop.domain.problems.problem import Problem
from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.causes import problem_label
from cachetop.explain.comparison.sides import Comparison, OneSided, Part, Side
from cachetop.explain.comparison.spend_change import per_request
from cachetop.explain.problem_advice import diagnose_problem
from cachetop.explain.wording import UNKNOWN, dollars, percent, plural, span
from cachetop.history.reading.queries import Queries

_PROBLEMS_SHOWN = 10
_REASONS = ("Volume", "Prompt size", "Output", "Model mix", "Caching")


def part_name(part: Part) -> str:
    """Such as `release=v42`, `without applied=true` or `2026-12-01..2026-12-04T09:30`, in local time."""
    if part.label:
        return f"{'without ' if part.is_rest else ''}{'='.join(part.label)}"
    moments = (
        datetime.fromtimestamp(ts).isoformat(timespec="seconds") if ts else "" for ts in (part.since, part.until)
    )
    return "..".join(moment.removesuffix(":00").removesuffix("T00:00") for moment in moments)


def print_comparison(queries: Queries, result: Comparison, warnings: list[str]) -> None:
    """Prints the two sides, the reasons for the change in spend, and the problems that came and went."""
    before, after = (part_name(side.part) for side in (result.before, result.after))
    service = f"{result.service}: " if result.service else ""
    lines = [style(f"{service}{before} → {after}", bold=True), ""]
    lines += table_lines([("", "Before", "After", "Change"), *_figures(result.before.totals, result.after.totals)])
    if result.change:
        rows = [*zip(_REASONS, map(_signed, result.change), strict=True), ("In all", _signed(sum(result.change)))]
        lines += ["", *table_lines([("Why the spend changed", "Dollars"), *rows])]
    lines += _problems(queries, result)
    lines += [style(f"! {warning}", fg="yellow") for warning in warnings]
    show(*lines)


def _figures(before: Totals, after: Totals) -> Iterator[tuple[str, ...]]:
    def row(
        name: str, was: float | None, now: float | None, spelled: Callable[[float], str], lacking: str = "unpriced"
    ) -> tuple[str, ...]:
        old, new = (lacking if each is None else spelled(each) for each in (was, now))
        return name, old, new, f"{now / was - 1:+z,.1%}" if was and now is not None else ""

    count, fine = "{:,.0f}".format, "${:,.4f}".format
    old, new = per_request(before), per_request(after)
    was, now = before.hit_ratio, after.hit_ratio
    yield row("Requests", before.requests, after.requests, count)
    points = UNKNOWN if was is None or now is None else f"{(now - was) * 100:+z.1f} pts"
    yield "Hit ratio", percent(was), percent(now), points
    yield row("Misses", before.misses, after.misses, count)
    yield row("Spend", before.spend, after.spend, dollars)
    yield row("Wasted", before.wasted, after.wasted, dollars)
    if has_seconds := before.wasted_seconds or after.wasted_seconds:
        yield row("Prefill wasted", before.wasted_seconds, after.wasted_seconds, _time, UNKNOWN)
    yield "For each request", "", "", ""
    yield row("  Prompt tokens", old.prompt_tokens, new.prompt_tokens, count)
    yield row("  Output tokens", old.output_tokens, new.output_tokens, count)
    yield row("  Spend", old.spend_usd, new.spend_usd, fine)
    yield row("  Wasted", old.wasted_usd, new.wasted_usd, fine)
    if has_seconds:
        was, now = (side.wasted_seconds and side.wasted_seconds / side.requests for side in (before, after))
        yield row("  Prefill wasted", was, now, _time, UNKNOWN)


def _time(seconds: float) -> str:
    return f"~{span(seconds)}"


def _signed(amount: float) -> str:
    return f"{'+' if amount >= 0.00005 else ''}{dollars(amount)}"


def _problems(queries: Queries, result: Comparison) -> Iterator[str]:
    before, after = result.before, result.after
    room = (width := screen_width()) and max(20, width - 4)
    new, back = (
        [
            [*_one_sided(each, after, "before"), f"Fix: {diagnose_problem(queries, each.problem).fix}"]
            for each in result.new_problems
            if each.came_back == came_back
        ]
        for came_back in (False, True)
    )
    gone = [list(_one_sided(each, before, "after")) for each in result.gone_problems]
    recurring = [
        [_name(each), f"only {'after' if side is after else 'before'}: {_cost(each, side)}"]
        for each, side in result.recurring_problems
    ]
    kept = [
        [_name(now), f"before: {_cost(was, before)}", f"after: {_cost(now, after)}"]
        for was, now in result.kept_problems
    ]
    switching = [
        [_name(each), f"{plural(each.totals.requests, 'miss')}, {wasted_text(each.totals)} wasted"]
        for each in result.switching_problems
    ]
    for title, colour, entries in (
        ("New", "red", new),
        ("Came back", "red", back),
        ("Gone", "green", gone),
        ("On both sides", None, kept),
        ("On one side, and at other times too", None, recurring),
        ("Only at a switch", None, switching),
    ):
        if entries:
            yield from ("", style(title, fg=colour, bold=True))
        for name, *details in entries[:_PROBLEMS_SHOWN]:
            yield f"  {style(name, bold=True)}"
            yield from (f"    {line}" for detail in details for line in wrapped(detail, room))
        if len(entries) > _PROBLEMS_SHOWN:
            yield f"  and {len(entries) - _PROBLEMS_SHOWN:,} smaller; --json lists them all"
    if not (new or back or gone):
        yield from ("", "No problem is shown to be new or gone." if recurring else "No problem came or went.")


def _one_sided(found: OneSided, side: Side, other: str) -> Iterator[str]:
    yield _name(found.problem)
    if not found.is_sure:
        elsewhere = f"too few requests {other} to be sure"
    elif found.at_the_switch:
        elsewhere = f"{other}, only {plural(found.at_the_switch, 'miss')} in switching between the two"
    else:
        elsewhere = f"none {other}"
    yield f"{_cost(found.problem, side)}; {elsewhere}"
    if whereabouts := whereabouts_text(found.problem):
        yield whereabouts


def _name(problem: Problem) -> str:
    return f"{problem_label(problem)}  {problem.key.service or ''}".rstrip()


def _cost(problem: Problem, side: Side) -> str:
    totals = problem.totals
    requests = side.by_service.get(problem.key.service, totals).requests
    return f"{plural(totals.requests, 'miss')} in {plural(requests, 'request')}, {wasted_text(totals)} wasted"
