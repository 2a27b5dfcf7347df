"""Reading and diagnosing logs, beside ccusage and a bare `json.loads` loop.

python -m benchmarks.ingest [--ccusage PATH] [--runs 5] [--scale 10]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import generate

CACHETOP = str(Path(sys.executable).with_name("cachetop"))
JSON_LOOP = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process."""


class Job(NamedTuple):
    command: Sequence[object]
    folder: Path
    """It holds the input, with transcripts in `logs`, and the command's `home`."""


def run(job: Job) -> Run:
    command, home = job.command, job.folder / "home"
    home.mkdir(exist_ok=True)
    scratch = {"HOME": home, "CACHETOP_HOME": home, "CODEX_HOME": home, "CLAUDE_CONFIG_DIR": job.folder / "logs"}
    environment = {"PATH": os.environ["PATH"], **{name: str(path) for name, path in scratch.items()}}
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024)


def rounds(jobs: dict[str, Job], count: int) -> dict[str, Run]:
    """The jobs take turns, so that a busy moment slows them all alike. Each round begins with empty homes."""
    os.sync()  # Or a commit would wait for the input that was just generated to reach the disk.
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(count):
        for job in jobs.values():
            shutil.rmtree(job.folder / "home", ignore_errors=True)
        for name, job in jobs.items():
            bring_into_memory(job.folder)
            runs[name].append(run(job))
    return {name: Run(*map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()}


def bring_into_memory(folder: Path) -> None:
    """So that no command pays for the disk while the next one does not."""
    for path in folder.rglob("*.jsonl"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def compare(name: str, ours: Run, peer: str, theirs: Run) -> None:
    ratio = ours.seconds / theirs.seconds
    print(f"{name}: {ratio:.2f}x {peer} ({ours.seconds:.2f} s against {theirs.seconds:.2f} s), {ours.megabytes:.0f} MB")


def measure_transcripts(small: Path, large: Path, options: argparse.Namespace) -> None:
    report = [CACHETOP, "report", "--json"]
    jobs = {"first": Job(report, small), "again": Job(report, small)}
    generate.transcripts(small / "logs")
    print(f"Transcripts, {megabytes(small):.0f} MB")
    if options.ccusage:
        jobs["ccusage"] = Job([options.ccusage, "claude", "daily", "--offline", "--json"], small)
    if options.scale > 1:
        generate.transcripts(large / "logs", options.scale)
        jobs["large"] = Job(report, large)
    runs, peer = rounds(jobs, options.runs), "ccusage" if options.ccusage else "first"
    for name in ("first", "again"):
        compare(f"  {name} report", runs[name], peer, runs[peer])
    if "large" in runs:
        compare(f"  {options.scale} times the input", runs["large"], "first", runs["first"])


def measure_chats(small: Path, large: Path, options: argparse.Namespace) -> None:
    log, large_log = small / "chats.jsonl", large / "chats.jsonl"
    jobs = {"ingest": Job([CACHETOP, "ingest", log], small), "loop": Job([sys.executable, "-c", JSON_LOOP, log], small)}
    generate.chats(log)
    size = megabytes(small)
    print(f"Chats with bodies, {size:.0f} MB")
    if options.scale > 1:
        generate.chats(large_log, options.scale)
        jobs["large"] = Job([CACHETOP, "ingest", large_log], large)
    runs = rounds(jobs, options.runs)
    compare("  ingest", runs["ingest"], "json.loads", runs["loop"])
    print(f"  database: {megabytes(small / 'home') / size:.1%} of the log")
    if "large" in runs:
        compare(f"  {options.scale} times the input", runs["large"], "ingest", runs["ingest"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ccusage", default=shutil.which("ccusage"), help="npm install ccusage@20.0.24")
    parser.add_argument("--runs", type=int, default=5, help="the median is shown")
    parser.add_argument("--scale", type=int, default=10, help="1 skips the large inputs, which need 5 GB")
    options = parser.parse_args()
    for measure in (measure_transcripts, measure_chats):
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            measure(Path(small), Path(large), options)


if __name__ == "__main__":
    main()
