"""The dashboard's speed, measured from outside: the real command in a pseudo-terminal, beside an empty Textual app.

python -m benchmarks.dashboard [--requests N] [--keep FOLDER] [--idle SECONDS] [--db URL]
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from benchmarks.generate import append, conversations, recent_history
from benchmarks.timing import keep_compiled_modules, scratch_variables
from tests.dashboard.terminal import CACHETOP, Terminal

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("ready")
Empty().run()
"""
SIZE = (140, 42)
RUNS = 7
DOWN, HOME, ENTER, ESCAPE = "\x1b[B", "\x1b[H", "\r", "\x1b"
KEYS = (
    (DOWN, "held"), ("n", "▌"), (ENTER, "Post-mortem"), (ESCAPE, "Hit ratio"), (HOME, "following"),
    ("2", "Tokens a turn"), ("3", "3 Problems"), ("4", "Time▾"), ("s", "▾Prompt"), ("5", "5 Labels"),
    ("1", "Hit ratio"),
    ("?", "Help"), ("q", "Hit ratio"), ("w", "cachetop"), ("W", "cachetop"), ("p", "paused"), ("p", "cachetop"),
    ("/", "esc clears"), (ENTER, "▌"), ("t", "cachetop"), ("t", "cachetop"),
)  # fmt: skip
"""Each key, with what shows that it has been answered."""


def first_frames(db: Path | str, target: int = 2) -> None:
    runs: dict[str, list[float]] = {"empty": [], "cachetop": []}
    for _ in range(1 + RUNS):
        for name, command, marks in (
            ("empty", [sys.executable, "-c", EMPTY_APP], ["ready"]),
            ("cachetop", [*CACHETOP, "--db", str(db)], ["Time▾", " requests"]),
        ):
            started = time.monotonic()
            with Terminal(command, SIZE) as terminal:
                terminal.wait_for(*marks)
                runs[name].append(time.monotonic() - started)
    empty, ours = (statistics.median(times[1:]) for times in runs.values())
    print(f"first frame with data: {ours:.2f} s, empty app {empty:.2f} s, ratio {ours / empty:.2f} (target {target})")


def keys(terminal: Terminal, when: str) -> None:
    times = []
    for key, mark in KEYS:
        terminal.read_for(0.5)
        started = time.monotonic()
        terminal.press(key)
        terminal.wait_for(mark)
        times.append((round((time.monotonic() - started) * 1000), key))
    median = statistics.median(milliseconds for milliseconds, _ in times)
    print(f"keys {when}: median {median:.0f} ms, slowest {sorted(times, reverse=True)[:6]} (target 100)")


def appended(terminal: Terminal, log: Path, when: str) -> None:
    times = []
    for _ in range(15):
        terminal.read_for(random.uniform(0.4, 0.9))
        # A little ahead, so that it stays on top of a busy feed.
        name, started = f"new{time.monotonic_ns() % 10**6}", time.monotonic()
        append(log, conversations([time.time() + 1], name))
        terminal.wait_for(name)
        times.append((time.monotonic() - started) * 1000)
    print(f"line to screen {when}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} (target 300)")


def idle(terminal: Terminal, seconds: float) -> None:
    def used() -> tuple[float, float]:
        fields = Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(")")[2].split()
        cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    terminal.read_for(5)
    cpu, memory = used()
    terminal.read_for(seconds)
    cpu_after, memory_after = used()
    print(f"idle for {seconds:.0f} s: {(cpu_after - cpu) / seconds:.1%} of a core (target 3%)", end=", ")
    print(f"{memory:.1f} MB, then {memory_after:.1f} MB")


@contextmanager
def flood(log: Path, rate: int) -> Iterator[None]:
    stop = threading.Event()

    def write() -> None:
        source, started, written = conversations(iter(time.time, None), f"busy{os.getpid()}"), time.monotonic(), 0
        while not stop.wait(0.02):
            due = int((time.monotonic() - started) * rate) - written
            append(log, islice(source, due))
            written += due

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def measure(folder: Path, requests: int, idle_seconds: float, url: str | None) -> None:
    os.environ.update(scratch_variables(folder / "home"))
    keep_compiled_modules(folder)
    db, history, live = folder / "history.db", folder / "history.jsonl", folder / f"live-{os.getpid()}.jsonl"
    if not history.exists():
        folder.mkdir(parents=True, exist_ok=True)
        recent_history(history, requests, 30, "stored")
    subprocess.run([*CACHETOP, "ingest", str(history), "--db", url or str(db)], check=True)
    if url:
        first_frames(url, target=3)
        return
    first_frames(db)
    live.touch()
    following = [*CACHETOP, str(live), "--db", str(db)]
    with opened(following) as terminal:
        appended(terminal, live, "at rest")
        idle(terminal, idle_seconds)
        keys(terminal, "at rest")
    with flood(live, 1000), opened(following) as terminal:
        terminal.read_for(5)
        appended(terminal, live, "at 1,000 requests a second")
        keys(terminal, "at 1,000 requests a second")
    with opened([*CACHETOP, str(history)]) as terminal:
        keys(terminal, "during a first load")


@contextmanager
def opened(command: list[str]) -> Iterator[Terminal]:
    with Terminal(command, SIZE) as terminal:
        terminal.wait_for("Time▾")
        terminal.read_for(2)
        yield terminal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="keep the history in this folder, for the next run")
    parser.add_argument("--idle", type=float, default=60)
    parser.add_argument("--db", metavar="URL", help="measure only the first frame, on this PostgreSQL database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.keep or Path(scratch), options.requests, options.idle, options.db)


if __name__ == "__main__":
    main()
