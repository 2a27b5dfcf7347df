"""The commands of docs/deploys.md beside a bare SQL sum, and a table of 30,000 sessions beside its JSON.

python -m benchmarks.reports [--requests N] [--sessions N] [--keep FOLDER]

Storing a million requests takes some minutes. With --keep, a second run takes under one.
"""

import argparse
import random
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path

from benchmarks.generate import START, Line, append, response
from benchmarks.timing import CACHETOP, Job, compare, rounds, run
from cachetop.durations import DAY

WEEK = 7 * DAY
AFTER_THE_FIX = datetime.fromtimestamp(START + WEEK - 80_000).isoformat()
RUNS = 5
COMMANDS = {
    "report": "report",
    "the dearest tenant": "report --by tenant",
    "the releases": "report --by release",
    "the stale host": f"report --service service-0 --since {AFTER_THE_FIX} --by host",
    "two labels at once": "report --by host --where release=v42",
    "the bad deploy": "compare --after release=v42",
    "the proof of the fix": "compare",
    "Markdown": "report --markdown",
    "HTML": "report --html -",
}
BARE_SUM = f"""
import sqlite3, sys
sums = "count(*), sum(uncached), sum(read), sum(write), sum(output)"
print(*sqlite3.connect(sys.argv[1]).execute(f"SELECT ts / {DAY}, {{sums}} FROM requests GROUP BY 1"))
"""
"""The yardstick shares no code and no table with cachetop, so it does not slow down when cachetop does."""


def week(requests: int, turns: int) -> Iterator[Line]:
    """A week of chats in 3 services on 4 hosts, with 40 tenants and a user for each chat.

    One turn in 50 misses. In one service, v42 switches the model on every turn, and one host never gets v43.
    """
    chance, sizes = random.Random(1), [0] * 48
    for number in range(requests):
        slot, (round_number, turn) = number % 48, divmod(number // 48, turns)
        day, service, host = number / requests * 7, f"service-{slot % 3}", f"host-{slot % 4}"
        release = "v41" if day < 4 or slot % 3 else "v42" if day < 6 or slot % 4 == 3 else "v43"
        before = sizes[slot] if turn else 0
        sizes[slot] = (before or 20_000) + chance.randint(200, 3000)
        read = 0 if chance.random() < 0.02 else before
        model = "claude-opus-5-5" if release == "v42" and turn % 2 else "claude-sonnet-5-5"
        read = 0 if release == "v42" else read
        chat = f"{round_number}-{slot}"
        labels = {"release": release, "host": host, "tenant": f"t{(round_number * 7 + slot) % 40}", "user": f"u{chat}"}
        billed = response(str(number), model, read, sizes[slot] - read)
        names = {"service": service, "session": f"chat-{chat}", "labels": labels}
        yield {"ts": START + WEEK * number / requests, **names, "response": billed}


def stored(db: Path, lines: Iterator[Line]) -> Path:
    """A database of cachetop's, filled unless it is there already."""
    if not db.exists():
        log = append(db.with_suffix(".jsonl"), lines)
        run(Job([CACHETOP, "ingest", log, "--db", db], db.parent))
        log.unlink()
    return db


def bare_table(db: Path, lines: Iterator[Line]) -> Path:
    """A database with only each request's time and counts, filled unless it is there already."""
    if not db.exists():
        rows = ((int(line["ts"]), *line["response"]["usage"].values()) for line in lines)
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.execute("CREATE TABLE requests (ts, uncached, read, write, output)")
            connection.executemany("INSERT INTO requests VALUES (?, ?, ?, ?, ?)", rows)
    return db


def measure_week(folder: Path, requests: int) -> None:
    db = stored(folder / f"week-{requests}.db", week(requests, turns=10))
    bare = bare_table(folder / f"bare-{requests}.db", week(requests, turns=10))
    jobs = {name: Job([CACHETOP, *line.split(), "--db", db], folder) for name, line in COMMANDS.items()}
    runs = rounds(jobs | {"sum": Job([sys.executable, "-c", BARE_SUM, bare], folder)}, RUNS)
    print(f"{requests:,} stored requests (target 1.2x at a million)")
    for name in COMMANDS:
        compare(f"  {name}", runs[name], "the bare sum", runs["sum"])


def measure_sessions(folder: Path, sessions: int) -> None:
    db = stored(folder / f"sessions-{sessions}.db", week(sessions * 2, turns=2))
    table = [CACHETOP, "report", "--by", "session", "--db", db]
    runs = rounds({"table": Job(table, folder), "json": Job([*table, "--json"], folder)}, RUNS)
    compare(f"{sessions:,} sessions as a table (target 1.5x)", runs["table"], "--json", runs["json"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000, help="0 skips the week")
    parser.add_argument("--sessions", type=int, default=30_000, help="0 skips the table")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the databases here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if options.requests:
            measure_week(folder, options.requests)
        if options.sessions:
            measure_sessions(folder, options.sessions)


if __name__ == "__main__":
    main()
