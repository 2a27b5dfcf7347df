"""A total yields to its thread's own calls: a session's to those of the session, and a span's to the spans below it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from cachetop.domain.calls.records import Call, position_of
from cachetop.domain.calls.same_call import CLOCK_SECONDS, named_witnesses
from cachetop.domain.calls.witness import LOG_LINE


def sums_of(call: Call) -> str | None:
    """The span or the session whose total the call may be."""
    return next((each.sums for each in call.witnesses if each.sums), None) if call.witnesses else None


def trace_of(call: Call) -> str | None:
    """The trace, for a call that has a span."""
    return next((each.trace for each in call.witnesses if each.trace and each.sums), None) if call.witnesses else None


def part_of(call: Call) -> list[str]:
    """The spans and the session whose totals would include the call.

    A line of a log does not stand for its session, since its reader has weighed the lines of that log already.
    """
    if call.usage is None:
        return []
    names = [each.parent for each in call.witnesses if each.parent]
    if call.session and call.details.summed_calls is None and named_witnesses(call)[-1].kind != LOG_LINE:
        names.append(call.session)
    return names


class Parts:
    """Some calls, by the totals that would include them."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._below: defaultdict[str | None, list[Call]] = defaultdict(list)
        self._in_trace: defaultdict[str | None, list[Call]] = defaultdict(list)
        for call in sorted(calls, key=_position):
            for name in part_of(call):
                self._below[name].append(call)
            if call.usage:
                self._in_trace[trace_of(call)].append(call)

    def of(self, total: Call) -> list[Call]:
        """Calls that it repeats or sums. With any, it is no call of its own."""
        below = self._below[sums_of(total)]
        if trace_of(total):
            return [call for call in below if call is not total] or self._spans_that_add_up_to(total)
        # With no duration it is stamped at its end, and with no time it may be of any.
        start, end = _stretch_of(total, CLOCK_SECONDS)
        first = bisect_left(below, start, key=_position) if total.ts and total.duration_ms else 0
        last = bisect_right(below, end, key=_position) if total.ts else len(below)
        return [call for call in below[first : min(last, first + 2)] if call is not total]

    def _spans_that_add_up_to(self, total: Call) -> list[Call]:
        """Where the spans between them have been forgotten, only an exact sum of several shows whose they are."""
        if total.usage is None:
            return []
        spans, (start, end) = self._in_trace[trace_of(total)], _stretch_of(total, 0)
        inner, prompt, output = [], total.usage.prompt, total.usage.output
        for at in range(bisect_left(spans, start, key=_position), bisect_right(spans, end, key=_position)):
            if (usage := spans[at].usage) and spans[at] is not total:
                inner.append(spans[at])
                prompt, output = prompt - usage.prompt, output - usage.output
            if prompt < 0:
                break
        return inner if len(inner) > 1 and prompt == output == 0 else []


def _stretch_of(call: Call, slack: float) -> tuple[int, int]:
    return call.order[0] - position_of(slack), call.order[0] + position_of((call.duration_ms or 0) / 1000 + slack)


def _position(call: Call) -> int:
    return call.order[0]
