"""The calls that went out under `--apply`. They are recorded as edited, so a replay finds that plan's steps done."""

from typing import NamedTuple

from msgspec.structs import replace

from cachetop.explain.problems.releases import APPLIED
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries


class AppliedCalls(NamedTuple):
    requests: int = 0
    whole_services: bool = False
    """Some service has no other calls, so nothing shows what its program sends by itself."""

    def notes(self, *, are_left_out: bool) -> list[str]:
        fact = f"{plural(self.requests, 'request')} went out under --apply"
        if are_left_out:
            return [f"Left out, so that the saved plan is whole: {fact}."]
        whole = "record without --apply" if self.whole_services else "use --save, which leaves those out"
        return [f"{fact}, so the steps made there count as done. For a whole plan, {whole}."] if self.requests else []


def applied_calls(queries: Queries, chosen: Filter) -> AppliedCalls:
    if APPLIED[0] not in queries.label_sizes():
        return AppliedCalls()
    applied = queries.grouped(replace(chosen, labels=tuple({*chosen.labels, APPLIED})), ("service",))
    every = queries.grouped(chosen, ("service",))
    return AppliedCalls(
        requests=sum(totals.requests for totals in applied.values()),
        whole_services=any(totals.requests == every[service].requests for service, totals in applied.items()),
    )
