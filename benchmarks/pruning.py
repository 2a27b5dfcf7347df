"""A collector beside `cachetop prune`, against one that is left alone, at one size of history and ten times that.

python -m benchmarks.pruning [--requests 10000]

The history is 30 days of usage and of chats with bodies, and the older half is pruned. The collector stores a batch of
both kinds ten times a second. It starts a PostgreSQL server of its own on loopback, with fsync on.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

from benchmarks.generate import Writer
from benchmarks.timing import CACHETOP, scratch_variables, start
from cachetop.app.options import Selection
from cachetop.app.traffic import Traffic, open_traffic
from cachetop.durations import DAY
from tests.history.servers import Server

BATCH, TICK_SECONDS, ALONE_SECONDS = 20, 0.1, 5
TURNS, CHAT_EVERY, TENANTS = 10, 5, 200
WITHOUT_REWRITING = """
import sys, time
from cachetop.history.opening import History
retention = History(sys.argv[1], writable=True).store.retention
retention.prune_text(time.time() - 30 * 86400)
retention.prune_history(float(sys.argv[2]))
"""


def lines(name: str, clock: Callable[[int], float]) -> Iterator[str]:
    """Conversations of ten turns, one in five of them with bodies."""
    writer = Writer(len(name))
    system = writer.text(6000)
    for conversation in count():
        messages = []
        for turn in range(TURNS):
            read, number = 2000 + 100 * turn + conversation % 97, conversation * TURNS + turn
            usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": 100}
            reply = {"id": f"{name}{number}", "type": "message", "model": "claude-sonnet-4-6", "usage": usage}
            line = {"ts": clock(number), "session": f"{name}{conversation}", "response": reply}
            line["labels"] = {"host": f"h{number % 4}", "tenant": f"t{conversation % TENANTS}"}
            if conversation % CHAT_EVERY == 0:
                messages.append({"role": "user", "content": f"{name}{number} {writer.text(400)}"})
                line["request"] = {"model": reply["model"], "system": system, "messages": messages}
            yield json.dumps(line) + "\n"


def waits(traffic: Traffic, log: Path, new: Iterator[str], goes_on: Callable[[], bool]) -> list[float]:
    """The seconds that each batch took to store."""
    taken = []
    while goes_on():
        with log.open("a") as file:
            file.writelines(islice(new, BATCH))
        started = time.perf_counter()
        traffic.catch_up()
        taken.append(time.perf_counter() - started)
        time.sleep(max(0, TICK_SECONDS - taken[-1]))
    return taken


def measure(name: str, db: str, folder: Path, requests: int) -> None:
    now, home, log = time.time(), folder / "home", Path(tempfile.mkdtemp(dir=folder), "new.jsonl")
    with (past := log.with_name("past.jsonl")).open("w") as file:
        file.writelines(islice(lines("past", lambda number: now - 30 * DAY * (1 - number / requests)), requests))
    if start([CACHETOP, "ingest", past, "--db", db], home).wait():
        sys.exit("the history could not be stored")
    jobs = {"prune": [CACHETOP, "prune", "--db", db, "--history-before", "15d"]}
    if "://" not in db:  # Then the command has only the file to write again.
        jobs = {
            "deleting": [sys.executable, "-c", WITHOUT_REWRITING, db, now - 15 * DAY],
            "writing again": jobs["prune"],
        }
    log.touch()
    new = lines("new", lambda _: time.time())
    with patch.dict("os.environ", scratch_variables(home)), open_traffic(Selection((str(log),), db)) as traffic:
        end = time.monotonic() + ALONE_SECONDS
        alone = waits(traffic, log, new, lambda: time.monotonic() < end)[1:]
        for job, command in jobs.items():
            started, process = time.monotonic(), start(command, folder / "pruner")
            beside = waits(traffic, log, new, lambda process=process: process.poll() is None)
            if process.returncode:
                sys.exit(f"{job} failed")
            print(
                f"{name}, {requests:,} requests, {job} ({time.monotonic() - started:.0f} s): the longest batch takes"
                f" {max(beside) / max(alone):.1f}x ({max(beside) * 1000:.0f} ms against {max(alone) * 1000:.0f} ms),"
                f" and the mean {statistics.mean(beside) / statistics.mean(alone):.1f}x",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    requests = parser.parse_args().requests
    with closing(Server(durable=True)) as server, tempfile.TemporaryDirectory() as name:
        for size in (requests, 10 * requests):
            measure("PostgreSQL", server.new_database(), Path(name), size)
            measure("SQLite", f"{name}/{size}.db", Path(name), size)


if __name__ == "__main__":
    main()
