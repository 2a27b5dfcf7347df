"""Where the money of many sessions went: their parts, summed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.text_keys import Texts
from cachetop.explain.context.ledger import Ledger, names_of_files
from cachetop.explain.context.tally import PartName
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

MOST_IN_A_REPORT = 10_000
"""Requests, about two weeks of heavy use. Each has to be read, whereas the rest of a report comes from stored sums."""
RESULTS, START, REPLIES, SUBAGENTS, REST = GROUPS = (
    "tool results", "starting context", "replies", "subagents", "prompts and the rest",
)  # fmt: skip
_GROUP_OF = {
    "tool_result": RESULTS, "system": START, "tools": START, "mcp": START, "assistant": REPLIES, "subagent": SUBAGENTS,
}  # fmt: skip
_NAMED_BY_TEXT = ("tool_result", "mcp", "skill")
NAMELESS = ""
"""The name of all of a kind's parts together."""
_SENT_AT_THE_START = re.compile(r"listing|deferred tools|instructions|\.md$")
"""Agents put their lists of skills and tools, and their user's instruction files, in the first message."""


class SummedPart(Struct):
    """One thing in the contexts of some sessions. Its name may hold logged text."""

    kind: str
    name: str
    usd: float = 0.0
    tokens: int = 0
    """The largest size that it had in any of them."""
    reads: int = 0
    sessions: int = 0
    estimated: bool = False

    @property
    def group(self) -> str:
        return _group_of(self.kind, self.name)


@lru_cache(maxsize=4096)
def _group_of(kind: str, name: str) -> str:
    return START if kind == "attachment" and _SENT_AT_THE_START.search(name) else _GROUP_OF.get(kind, REST)


class Spending(Struct, frozen=True, kw_only=True):
    """The parts' dollars add up to what the chosen, priced requests of these sessions cost."""

    sessions: int
    requests: int
    unpriced: int
    parts: list[SummedPart]
    """The dearest first."""
    is_cut: bool
    """Earlier sessions were left out."""

    @property
    def usd(self) -> float | None:
        return None if self.unpriced == self.requests else sum(part.usd for part in self.parts)

    def without_text(self) -> "Spending":
        """With no name of a tool, a file, a program, a skill or a server."""
        return replace(self, parts=summed(self.parts, _without_text))


def _without_text(part: SummedPart) -> PartName:
    is_file = part.kind == "attachment" and part.name.endswith(".md")
    name = NAMELESS if part.kind in _NAMED_BY_TEXT else part.name
    return PartName(part.kind, "instruction files" if is_file else name)


def summed(parts: Iterable[SummedPart], name_of: Callable[[SummedPart], PartName]) -> list[SummedPart]:
    """Those that are given one name, as one. The dearest first."""
    sums: dict[PartName, SummedPart] = {}
    for part in parts:
        if (whole := sums.get(name := name_of(part))) is None:
            whole = sums[name] = SummedPart(*name)
        whole.usd += part.usd
        whole.tokens, whole.estimated = max(whole.tokens, part.tokens), whole.estimated or part.estimated
        whole.reads, whole.sessions = whole.reads + part.reads, whole.sessions + part.sessions
    return sorted(sums.values(), key=lambda part: (-part.usd, -part.tokens, part.name))


def spending(queries: Queries, chosen: Filter, most: int | None = None) -> Spending:
    """Of the sessions that have a chosen request or, with `most`, of the latest that hold about so many."""
    sessions, is_cut = _latest_sessions(queries, chosen, most)
    parts: list[SummedPart] = []
    requests, unpriced, texts = 0, 0, Texts()
    for calls in queries.session_calls(sessions, chosen):
        ledger = Ledger(names_of_files(queries, (call for call, _, _ in calls), texts))
        for call, cost, is_chosen in calls:
            ledger.add(call, cost, is_counted=is_chosen)
        ledger.close()
        requests, unpriced = requests + ledger.requests, unpriced + ledger.unpriced
        parts += (
            SummedPart(*part, account.usd, account.largest, max(0, account.requests - 1), 1, account.estimated)
            for part, account in ledger.accounts.items()
            if account.usd or account.requests
        )
    whole = summed(parts, lambda part: PartName(part.kind, part.name))
    return Spending(sessions=len(sessions), requests=requests, unpriced=unpriced, parts=whole, is_cut=is_cut)


def spend_by_group(queries: Queries, chosen: Filter, step: int) -> tuple[dict[float, list[float]], bool]:
    """Dollars for each of `GROUPS`, by the start of each step of seconds, and whether any are left out."""
    sessions, is_cut = _latest_sessions(queries, chosen, MOST_IN_A_REPORT)
    steps: defaultdict[float, list[float]] = defaultdict(lambda: [0.0] * len(GROUPS))
    for calls in queries.session_calls(sessions, chosen):
        ledger, before = Ledger({}), [0.0] * len(GROUPS)
        starts = [(call.ts or 0) // step * step for call, _, _ in calls]
        for (call, cost, is_chosen), start, following in zip(calls, starts, [*starts[1:], None], strict=True):
            ledger.add(call, cost, is_counted=is_chosen)
            if start != following and ledger.requests:
                so_far = _by_group(ledger)
                steps[start] = [usd + now - was for usd, now, was in zip(steps[start], so_far, before, strict=True)]
                before = so_far
    return dict(steps), is_cut


def _by_group(ledger: Ledger) -> list[float]:
    usd = dict.fromkeys(GROUPS, 0.0)
    for part, amount in ledger.so_far():
        usd[_group_of(*part)] += amount
    return list(usd.values())


def _latest_sessions(queries: Queries, chosen: Filter, most: int | None) -> tuple[list[str], bool]:
    sizes = queries.session_sizes(chosen)
    before = accumulate((size for _, size in sizes), initial=0)
    kept = [session for (session, _), count in zip(sizes, before, strict=False) if most is None or count < most]
    return kept, len(kept) < len(sizes)
