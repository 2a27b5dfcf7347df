"""A small fleet's traffic, and ways to store it and to compare what was stored."""

import random

import pytest

from cachetop.app.options import Selection
from cachetop.app.public import record_json
from cachetop.app.traffic import open_traffic, read_traffic
from cachetop.history.reading.filters import Filter
from tests.core.traffic import Log, prose, request, turns, write_lines

HOSTS = ("a-1", "a-2", "b-3", "b-4")


def fleet_lines(chats=6, length=6, usage=120, seed=1):
    """Chats and bodiless sessions that each cross the hosts. One host puts a clock in its system prompt."""
    log, chooser = Log(), random.Random(seed)
    waiting = [(f"chat{chat}", 1) for chat in range(chats)] + [(f"s{each % 8}", 0) for each in range(usage)]
    sizes = {}
    while waiting:
        name, turn = waiting.pop(chooser.randrange(len(waiting)))
        host, gap = chooser.choice(HOSTS), chooser.choice((1, 2, 5, 40, 700))
        about = {"labels": {"host": host, "release": "v2" if host < "b" else "v1"}, "tenant": f"t{len(name) % 3}"}
        if turn:
            clock = f"Now: 14:{len(log.lines) % 60:02}:07\n" if host == "b-3" else ""
            log.send(request(turns(turn, name, 300), clock + prose("system", 2500)), gap, service="bot", **about)
            waiting += [(name, turn + 1)] * (turn < length)
        else:
            size = sizes[name] = sizes.get(name, 9000) + 500
            read = 0 if chooser.random() < 0.2 else size - 500
            log.usage(read, size - read, gap, service=f"api{name[-1] < '4':d}", session=name, **about)
        log.lines[-1]["response"]["id"] = f"msg_{seed}_{len(log.lines):05}"
    return log.lines


def write_by_host(folder, lines):
    return [write_lines(folder / f"{host}.jsonl", of_host(lines, host)) for host in HOSTS]


def of_host(lines, host):
    return [line for line in lines if line["labels"]["host"] == host]


def collect(db, *paths):
    with read_traffic(Selection(tuple(map(str, paths)), db)):
        pass


def contents(db):
    """Every record, and the sums that are kept beside them."""
    with open_traffic(Selection(db=db)) as traffic:
        queries, by = traffic.queries, ("service", "model", "outcome", "cause", "kind", "place", "trigger")
        sums = {
            (label, step): {key: figures(totals) for key, totals in queries.grouped(Filter(), by, step, label).items()}
            for label in (None, *queries.label_sizes())
            for step in (None, 3600 * 10**6)
        }
        return [record_json(record) for record in queries.in_order(Filter())], sums


def figures(totals):
    values = {name: getattr(totals, name) for name in totals.__struct_fields__}
    return {name: round(value, 10) + 0.0 if isinstance(value, float) else value for name, value in values.items()}


def contents_of_one_file(folder, lines):
    """What one SQLite database holds once it is fed with all the lines, in order."""
    collect(folder / "one.db", write_lines(folder / "all.jsonl", lines))
    records, sums = contents(folder / "one.db")
    assert len(records) == len(lines)
    return records, {name: {key: pytest.approx(each) for key, each in rows.items()} for name, rows in sums.items()}
