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
LARGE_RUNS = 3
JSON_LOOP = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process."""


def run(command: Sequence[object], home: Path, logs: Path) -> Run:
    scratch = {"HOME": home, "CACHETOP_HOME": home, "CODEX_HOME": home, "CLAUDE_CONFIG_DIR": logs}
    environment = {"PATH": os.environ["PATH"], **{name: str(path) for name, path in scratch.items()}}
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024)


def rounds(commands: dict[str, Sequence[object]], count: int, folder: Path) -> dict[str, Run]:
    """The commands take turns, each round in an empty home, so that a busy moment slows them all alike."""
    os.sync()  # Or a commit would wait for the input that was just generated to reach the disk.
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(count):
        shutil.rmtree(folder / "home", ignore_errors=True)
        (folder / "home").mkdir()
        bring_into_memory(folder)
        for name, command in commands.items():
            runs[name].append(run(command, folder / "home", folder / "logs"))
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


def measure_transcripts(folder: Path, options: argparse.Namespace) -> None:
    report = [CACHETOP, "report", "--json"]
    commands: dict[str, Sequence[object]] = {"first": report, "again": report}
    if options.ccusage:
        commands["ccusage"] = [options.ccusage, "claude", "daily", "--offline", "--json"]
    generate.transcripts(folder / "logs")
    print(f"Transcripts, {megabytes(folder / 'logs'):.0f} MB")
    runs = rounds(commands, options.runs, folder)
    for name in ("first", "again"):
        peer = "ccusage" if options.ccusage else "first"
        compare(f"  {name} report", runs[name], peer, runs[peer])
    if options.scale > 1:
        generate.transcripts(folder / "logs", options.scale)
        large = rounds({"large": report}, LARGE_RUNS, folder)["large"]
        compare(f"  {options.scale} times the input", large, "first", runs["first"])
    shutil.rmtree(folder / "logs")


def measure_chats(folder: Path, options: argparse.Namespace) -> None:
    log = folder / "chats.jsonl"
    ingest = [CACHETOP, "ingest", log]
    generate.chats(log)
    size = log.stat().st_size / 1e6
    print(f"Chats with bodies, {size:.0f} MB")
    runs = rounds({"ingest": ingest, "loop": [sys.executable, "-c", JSON_LOOP, log]}, options.runs, folder)
    compare("  ingest", runs["ingest"], "json.loads", runs["loop"])
    print(f"  database: {megabytes(folder / 'home') / size:.1%} of the log")
    if options.scale > 1:
        generate.chats(log, options.scale)
        large = rounds({"large": ingest}, LARGE_RUNS, folder)["large"]
        compare(f"  {options.scale} times the input", large, "ingest", runs["ingest"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ccusage", default=shutil.which("ccusage"), help="npm install ccusage@20.0.24")
    parser.add_argument("--runs", type=int, default=5, help="the median is shown")
    parser.add_argument("--scale", type=int, default=10, help="1 skips the large inputs, which need 5 GB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure_transcripts(Path(folder), options)
        measure_chats(Path(folder), options)


if __name__ == "__main__":
    main()
