"""`whatif` beside `report` on the same logs, and its memory on many requests that have no bodies.

python -m benchmarks.whatif [--only speed|memory] [--requests 300000]
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import CACHETOP, Job, compare, rounds, run

RUNS = 3
TURNS = 20


def usage_only(requests: int) -> Iterator[generate.Line]:
    """One service's chats, which share a preamble. One pause in twenty outlasts the TTL."""
    chance = random.Random(0)
    for chat in range(requests // TURNS):
        ts, cached = generate.START + chat * 40.0, 3000
        for turn in range(TURNS):
            pause = 600 if chance.random() < 0.05 else chance.uniform(5, 60)
            ts += pause
            read = 3000 if pause > 300 else cached
            cached += chance.randrange(200, 2000)
            output = chance.randrange(50, 500)
            billed = generate.response(f"{chat:012}{turn:012}", "claude-sonnet-4-6", read, cached - read, output)
            yield {"ts": ts, "service": "chat", "session": f"{chat:036}", "response": billed}


def memory(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, db = Path(folder) / "usage.jsonl", Path(folder) / "usage.db"
        generate.append(log, usage_only(requests))
        run(Job([CACHETOP, "ingest", log, "--db", db], Path(folder)))
        seconds, megabytes = run(Job([CACHETOP, "whatif", "--db", db, "--json"], Path(folder)))
        print(f"whatif on {requests:,} stored usage-only requests: {megabytes:.0f} MB, {seconds:.1f} s")


def speed() -> None:
    for name, write in (("transcripts", generate.transcripts), ("chats.jsonl", generate.chats)):
        with tempfile.TemporaryDirectory() as folder:
            logs = Path(folder) / name
            write(logs)
            jobs = {command: Job([CACHETOP, command, logs, "--json"], Path(folder)) for command in ("whatif", "report")}
            runs = rounds(jobs, RUNS)
            compare(f"whatif on {name}", runs["whatif"], "report", runs["report"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("--requests", type=int, default=300_000)
    options = parser.parse_args()
    if options.only != "memory":
        speed()
    if options.only != "speed":
        memory(options.requests)


if __name__ == "__main__":
    main()
