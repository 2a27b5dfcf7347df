"""Traffic from labelled replicas, billed by the test provider, and ways to ask about it."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import cycle, islice

from click.testing import CliRunner

from cachetop.app.cli import cachetop
from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.explain.problems.finding import find_problems
from cachetop.history.reading.filters import Filter
from tests.core.traffic import Log, prose, request

HOSTS = ("a-1", "a-2", "b-1", "b-3")
_prose = cache(prose)


class Fleet(Log):
    """A bot that answers single questions. Its faulty releases put the time in front of the system prompt."""

    def __init__(self, faulty=("v42",)):
        super().__init__()
        self.faulty = faulty

    def ask(self, release, host="a-1", *, clock=None, after=20, service="bot", tokens=2500, model=None, **labels):
        stamp = datetime.fromtimestamp(self.now + after, UTC).strftime("Current time: %Y-%m-%d %H:%M:%S\n")
        has_clock = release in self.faulty if clock is None else clock
        system = f"You are {service}.\n{stamp if has_clock else ''}{_prose(service, tokens)}"
        body = request(f"Question {len(self.lines)}?", system, mark=None, **({"model": model} if model else {}))
        named = {name: value for name, value in {"release": release, "host": host, **labels}.items() if value}
        return self.send(body, after, service=service, labels=named)

    def serve(self, count, release, stale=None, **options):
        """The hosts take turns. `stale` maps a host to the release that it runs instead."""
        for host in islice(cycle(HOSTS), count):
            self.ask((stale or {}).get(host, release), host, **options)
        return self


def habit(log, chance, share, after=9000, **extra):
    """One session of a coding agent's user. So many of the sessions have breaks that outlast the cache."""
    has_breaks, session = chance.random() < share, f"session-{len(log.lines)}"
    for turn in range(chance.randint(4, 14)):
        is_late = turn and has_breaks and chance.random() < 0.35
        read = 0 if is_late else 9000 * turn
        log.usage(read, 9000 * (turn + 1) - read, 900 if is_late else 30 if turn else after, session=session, **extra)


@contextmanager
def queries_of(log, folder):
    with read_traffic(Selection((str(log.write(folder / "log.jsonl")),))) as traffic:
        yield traffic.queries


def problems_of(log, folder, **chosen):
    with queries_of(log, folder) as queries:
        return find_problems(queries, Filter(**chosen))


def run(*arguments, status=0):
    """A command's output. It runs in this process, which is quicker than starting one."""
    result = CliRunner().invoke(cachetop, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def run_json(*arguments):
    return json.loads(run(*arguments, "--json"))
