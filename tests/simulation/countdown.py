"""Prints how well a lifetime that is learnt on earlier calls predicts the later ones, on logs of your own.

python -m tests.simulation.countdown PATH...
"""

import sys
from collections import defaultdict

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.domain.problems.lifetime import learn_lifetime
from cachetop.explain.lifetimes import MOST_PAUSES
from cachetop.history.reading.filters import Filter

BANDS = {"1 to 5m": 300, "5 to 10m": 600, "10 to 30m": 1800, "Longer": float("inf")}


def forecasts(pauses):
    """Each pause, and whether those before it said that it would go cold. None where they said nothing."""
    for at, pause in enumerate(pauses):
        lifetime = learn_lifetime(pauses[max(0, at - MOST_PAUSES) : at])
        is_past = lifetime and pause.seconds > lifetime.seconds
        yield pause, None if not lifetime or (is_past and lifetime.at_least) else is_past


def row(name, scored):
    told = [(pause, said) for pause, said in scored if said is not None]
    rules = (lambda _, said: said, lambda pause, _: pause.seconds > 300, lambda pause, _: pause.seconds > 600)
    right = (sum(rule(pause, said) == pause.went_cold for pause, said in told) for rule in rules)
    cells = (name, len(scored), sum(pause.went_cold for pause, _ in scored), len(told), *right)
    return f"| {' | '.join(map(str, cells))} |"


def main(paths):
    by_route = defaultdict(list)
    with read_traffic(Selection(tuple(paths))) as traffic:
        for group in traffic.queries.groups(Filter(), "model"):
            for route, pause in traffic.queries.pauses(group.key or "", sys.maxsize):
                by_route[route].append(pause)
    scored = [each for pauses in by_route.values() for each in forecasts(pauses[::-1])]
    print("| Pause | Calls | Went cold | Forecast | Right | Right at a fixed 5m | Right at a fixed 10m |")
    print("|---" * 7 + "|")
    for (name, end), start in zip(BANDS.items(), (0, *BANDS.values()), strict=False):
        print(row(name, [each for each in scored if start < each[0].seconds <= end]))
    print(row("All", scored))
    for route, pauses in by_route.items():
        print(*route, learn_lifetime(pauses[:MOST_PAUSES]))


if __name__ == "__main__":
    main(sys.argv[1:])
