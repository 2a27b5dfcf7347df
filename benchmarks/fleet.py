"""Collectors on PostgreSQL, beside one on SQLite. It starts a server of its own on loopback, with fsync on.

python -m benchmarks.fleet [--requests 60000] [--history 10]
"""

import argparse
import resource
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from benchmarks.generate import chats, recent_history
from benchmarks.timing import CACHETOP, start
from tests.history.servers import Server, sql

COLLECTORS = 4


def ingest(db: object, groups: Sequence[Sequence[Path]]) -> float:
    """The seconds until one collector for each group of logs has stored it."""
    started = time.perf_counter()
    processes = [start([CACHETOP, "ingest", *logs, "--db", db], logs[0].with_suffix(".home")) for logs in groups]
    if any([process.wait() for process in processes]):  # noqa: C419 - every one is waited for
        raise SystemExit("a collector failed")
    return time.perf_counter() - started


def collectors_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def throughput(server: Server, folder: Path, requests: int) -> None:
    apart = [folder / f"service{index}.jsonl" for index in range(COLLECTORS)]
    for log in apart:
        recent_history(log, requests // COLLECTORS, 1, log.stem)
    lines = [line for log in apart for line in log.read_text().splitlines(keepends=True)]
    crossing = [folder / f"replica{index}.jsonl" for index in range(COLLECTORS)]
    for index, log in enumerate(crossing):
        log.write_text("".join(lines[index::COLLECTORS]))
    alone = ingest(folder / "one.db", [apart])
    print(f"One collector on SQLite: {requests / alone:,.0f} requests a second")
    for name, logs in (("each with its own conversations", apart), ("with every conversation crossing them", crossing)):
        url, cpu = server.new_database(), collectors_cpu()
        seconds = ingest(url, [[log] for log in logs])
        size = sql(url, "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname IN ('calls', 'call_keys')")
        print(
            f"{COLLECTORS} on PostgreSQL, {name}: {alone / seconds:.2f}x that, {requests / seconds:,.0f} a second;"
            f" {(collectors_cpu() - cpu) / requests * 1e6:.0f} µs of the collectors' CPU"
            f" and {size[0][0] / requests:,.0f} bytes a request"
        )


def one_collector(server: Server, folder: Path, requests: int) -> None:
    """What each request costs the primary. The step that collectors take in turn is timed by sampling its lock."""
    recent_history(log := folder / "alone.jsonl", requests, 1, log.stem)
    url, written = server.new_database(), "SELECT pg_current_wal_lsn() - '0/0'"
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 2 AND granted"
    log_start, samples = sql(url, written)[0][0], []
    with ThreadPoolExecutor() as pool, psycopg.connect(url, autocommit=True) as connection:
        running = pool.submit(ingest, url, [[log]])
        while not running.done():
            samples.append(connection.execute(held).fetchall()[0][0])
            time.sleep(0.01)
    cost = running.result() / requests * 1e6
    print(
        f"One on PostgreSQL: {cost:.0f} µs a request, {cost * statistics.mean(samples):.0f} of them in its turn;"
        f" {(sql(url, written)[0][0] - log_start) / requests:,.0f} bytes of write-ahead log a request"
    )


def bytes_sent(server: Server, folder: Path) -> None:
    """Through a relay that counts what goes to the server."""
    chats(log := folder / "chats.jsonl")
    sent = [0]

    def carry(source: socket.socket, sink: socket.socket, counts: bool) -> None:
        with suppress(OSError):
            while chunk := source.recv(2**16):
                sent[0] += len(chunk) * counts
                sink.sendall(chunk)

    def relay(listener: socket.socket) -> None:
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", server.port)) as upstream:
            threading.Thread(target=carry, args=(upstream, client, False), daemon=True).start()
            carry(client, upstream, True)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        ingest(server.new_database().replace(str(server.port), str(listener.getsockname()[1])), [[log]])
    print(f"Growing chats: the bytes sent are {sent[0] / log.stat().st_size:.1%} of the log")


def growth(server: Server, folder: Path, requests: int, factor: int) -> None:
    urls = {size: server.new_database() for size in (requests, requests * factor)}
    for size, url in urls.items():
        recent_history(log := folder / f"past{size}.jsonl", size, 30, "past")
        ingest(url, [[log]])
    seconds = dict.fromkeys(urls, 0.0)
    for turn in range(3):
        recent_history(log := folder / f"new{turn}.jsonl", requests // 3, 0.1, log.stem)
        for size, url in urls.items():
            seconds[size] += ingest(url, [[log]])
    print(f"With {factor} times the history, a collector takes {seconds[requests * factor] / seconds[requests]:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=60_000)
    parser.add_argument("--history", type=int, default=10, help="how many times larger the long history is; 1 skips it")
    options = parser.parse_args()
    with closing(Server(durable=True)) as server, tempfile.TemporaryDirectory() as name:
        throughput(server, Path(name), options.requests)
        one_collector(server, Path(name), options.requests)
        bytes_sent(server, Path(name))
        if options.history > 1:
            growth(server, Path(name), options.requests // 2, options.history)


if __name__ == "__main__":
    main()
