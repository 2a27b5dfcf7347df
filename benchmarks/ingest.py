"""Reading and diagnosing logs, beside ccusage and a bare `json.loads` loop.

python -m benchmarks.ingest [--ccusage PATH] [--runs 5] [--scale 10]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import CACHETOP, JSON_LOOP, Job, compare, rounds
from cachetop.durations import DAY
from cachetop.explain.wording import iso_time


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure_transcripts(small: Path, large: Path, options: argparse.Namespace) -> None:
    report = [CACHETOP, "report", "--json"]
    since = ["--since", iso_time(generate.START + (generate.DAYS - 3) * DAY)]
    jobs = {"first": Job(report, small), "again": Job(report, small), "since": Job(report + since, small, "other")}
    generate.transcripts(small / "logs")
    print(f"Transcripts, {megabytes(small):.0f} MB")
    if options.ccusage:
        jobs["ccusage"] = Job([options.ccusage, "claude", "daily", "--offline", "--json"], small)
    if options.scale > 1:
        generate.transcripts(large / "logs", generate.FILES * options.scale)
        jobs |= {"large first": Job(report, large), "large since": Job(report + since, large, "other")}
    runs, peer = rounds(jobs, options.runs), "ccusage" if options.ccusage else "first"
    for name, work in (("first", "first report"), ("again", "the same again"), ("since", "first, of the last 3 days")):
        compare(f"  {work}", runs[name], peer, runs[peer])
        if f"large {name}" in runs:
            compare(f"    {options.scale} times the input", runs[f"large {name}"], "that", runs[name])


def measure_chats(small: Path, large: Path, options: argparse.Namespace) -> None:
    log, large_log = small / "chats.jsonl", large / "chats.jsonl"
    jobs = {"ingest": Job([CACHETOP, "ingest", log], small), "loop": Job([*JSON_LOOP, log], small)}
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
