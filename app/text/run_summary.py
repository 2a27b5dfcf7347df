"""The few lines after a recorded run."""

import shlex
from pathlib import Path

from cachetop.app.disk import write_fault
from cachetop.app.options import Selection
from cachetop.app.report_content import wasted_text
from cachetop.app.traffic import open_traffic
from cachetop.explain.advice.causes import problem_label
from cachetop.explain.caveats import uncounted_caveat
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.wording import dollars, percent, plural
from cachetop.history.reading.filters import Filter
from cachetop.settings import home, spool_path


def summarise_run(logs: list[Path], kept_log: Path | None) -> list[str]:
    """`kept_log` will still be there, so the printed command may name it."""
    with open_traffic(Selection(tuple(map(str, logs)))) as traffic:
        traffic.catch_up()
        queries, everything = traffic.queries, Filter()
        totals, left_out = queries.totals(everything), uncounted_caveat(queries.uncounted(everything))
        notes = [f"  {left_out}"] if left_out else []
        if not totals.requests:
            return [f"cachetop: no request {'could be counted' if notes else 'to a model was recorded'}.", *notes]
        lines = [
            f"cachetop: {plural(totals.requests, 'request')}, hit ratio {percent(totals.hit_ratio)}, "
            f"spend {dollars(totals.spend)}, wasted {wasted_text(totals)} in {plural(totals.misses, 'miss')}"
        ]
        lines += notes
        for problem in find_problems(queries, everything, located=False)[:1]:
            lines.append(f"  Top problem: {problem_label(problem)}, {plural(problem.totals.requests, 'time')}")
        for miss in queries.ranked(Filter(misses=True), "wasted", 1):
            lines.append(f"  {_how_to_explain(miss.id, kept_log)}")
    return lines


def _how_to_explain(miss_id: str, kept_log: Path | None) -> str:
    if kept_log:
        return shlex.join(["cachetop", "why", str(kept_log), "--id", miss_id])
    for folder in (home(), spool_path()):
        if fault := write_fault(folder):
            advice = "To explain a miss, run again with --out FILE, then `cachetop why FILE`."
            return f"{folder} is not writable ({fault}). {advice}"
    return shlex.join(["cachetop", "why", "--id", miss_id])
