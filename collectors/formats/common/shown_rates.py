"""Works out a route's rates from its latest bills, since a router's upstreams do not charge what is listed.

Each bill is one equation in the four rates, or two where it states the prompt's part and the output's.
"""

from collections.abc import Sequence
from math import sqrt
from operator import mul

from cachetop.collectors.apis.stated_cost import StatedCost
from cachetop.collectors.formats.common.base import Context, remember
from cachetop.domain.calls.records import ShownRates, Usage

_MEMORY = "stated costs"
_ROUTES_KEPT = 16
_BILLS_KEPT = 6
"""One for each rate, and two to check them by."""
_ROUNDING, _FINE_ROUNDING = 5e-7, 5e-9
"""Dollars. A logged cost may be cut to six decimals. OpenRouter's own have eight or more."""
_LARGEST_ERROR = 0.02
"""The share of a rate by which rounding may put it out. For a read, it is a share of the input rate."""
_PRICE_STEP, _STEP_ERROR = 1e-9, 1e-4
"""Sellers quote whole thousandths of a dollar a million tokens, and a chance solution seldom comes so near to one."""
_INPUT, _READ, _WRITE, _OUTPUT = range(4)

_Row = list[float]
"""Uncached, read, written and output tokens, and then their dollars."""
_Solved = list[float | None]


def shown_rates(route: str, usage: Usage, stated: StatedCost, context: Context) -> ShownRates | None:
    """The rates that this bill and the earlier ones of its route agree on. None until they settle the input's."""
    routes = context.memory.setdefault(_MEMORY, {})
    unknown: _Solved = [None] * 4
    rates, bills = routes.get(route) or (unknown, [])
    bill = _rows(usage, stated)
    if not all(_fits(row, rates) for row in bill):
        has_strayed = any(_covers(row, rates) and not _fits(row, rates) for row in bill)
        bills = _with(bill, bills)
        # Rates change with the hour and the prompt's size, and a fee fits none: bills go until the rest agree.
        while (solved := _solve(bills)) is not None and not _is_sound(solved, bills):
            bills = bills[-1:] if has_strayed and len(bills) > 1 else bills[1:]
        rates = solved if solved and _is_checked(solved, bills) else unknown
        remember(routes, route, [rates, bills], _ROUTES_KEPT)
    return ShownRates(plain, *rates[_READ:]) if (plain := rates[_INPUT]) else None


def _rows(usage: Usage, stated: StatedCost) -> list[_Row]:
    prompt = [usage.uncached, usage.read, usage.write]
    if stated.prompt is None:
        return [[*prompt, usage.output, stated.total]]
    output: list[_Row] = [[0, 0, 0, usage.output, stated.output]] if stated.output and usage.output else []
    return [[*prompt, 0, stated.prompt], *output]


def _with(bill: list[_Row], bills: list[list[_Row]]) -> list[list[_Row]]:
    """The first bill stays longest: it is often the only one that read nothing."""
    bills = [earlier for earlier in bills if earlier != bill]  # A repeat checks nothing.
    return [*bills, bill] if len(bills) < _BILLS_KEPT else [bills[0], *bills[2:], bill]


def _covers(row: _Row, rates: _Solved) -> bool:
    return all(rate is not None or not count for count, rate in zip(row, rates, strict=False))


def _fits(row: _Row, rates: _Solved) -> bool:
    cost = sum(count * (rate or 0.0) for count, rate in zip(row, rates, strict=False))
    return _covers(row, rates) and abs(cost - row[-1]) <= 4 * _ROUNDING + row[-1] * _LARGEST_ERROR / 100


def _solve(bills: Sequence[list[_Row]]) -> _Solved | None:
    """By least squares, for the classes that have tokens. None where the bills leave a rate open."""
    columns = list(zip(*(row for bill in bills for row in bill), strict=True))
    used = [at for at, column in enumerate(columns[:4]) if any(column)]
    inverse = _inverse([[sum(map(mul, columns[one], columns[other])) for other in used] for one in used])
    if not inverse:
        return None
    dollars = [sum(map(mul, columns[at], columns[-1])) for at in used]
    found = {at: sum(map(mul, row, dollars)) for at, row in zip(used, inverse, strict=True)}
    rounding = _ROUNDING if all(abs(cost - round(cost, 6)) < 1e-12 for cost in columns[-1]) else _FINE_ROUNDING
    for place, at in enumerate(used):
        size = max(abs(found[at]), abs(found.get(_INPUT, 0.0)))
        if rounding * sqrt(abs(inverse[place][place])) > size * _LARGEST_ERROR:
            return None
    return [max(0.0, found[at]) if at in found else None for at in range(4)]


def _inverse(matrix: list[list[float]]) -> list[list[float]] | None:
    size = len(matrix)
    rows = [[*row, *(float(at == place) for at in range(size))] for place, row in enumerate(matrix)]
    for place in range(size):
        pivot = rows[place][place]
        if pivot <= matrix[place][place] * 1e-12:  # Nothing is left of it but the floats' own error.
            return None
        own = rows[place] = [cell / pivot for cell in rows[place]]
        for at, row in enumerate(rows):
            if at != place:
                rows[at] = [cell - row[place] * step for cell, step in zip(row, own, strict=True)]
    return [row[size:] for row in rows]


def _is_sound(rates: _Solved, bills: Sequence[list[_Row]]) -> bool:
    read, plain = rates[_READ], rates[_INPUT]
    is_dearer_to_read = read is not None and plain is not None and read > plain * (1 + _LARGEST_ERROR)
    return not is_dearer_to_read and all(_fits(row, rates) for bill in bills for row in bill)


def _is_checked(rates: _Solved, bills: Sequence[list[_Row]]) -> bool:
    """As many totals as rates always have a solution, even where a fee or a change of price made them."""
    rows, known = [row for bill in bills for row in bill], [rate for rate in rates if rate is not None]
    is_itemised = not any(row[_OUTPUT] and any(row[:_OUTPUT]) for row in rows)
    are_quotes = all(abs(rate / _PRICE_STEP - round(rate / _PRICE_STEP)) < _STEP_ERROR for rate in known)
    return len(rows) > len(known) or is_itemised or are_quotes
