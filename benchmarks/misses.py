"""Ingesting traffic in which no request extends another, beside a bare `json.loads` loop.

python -m benchmarks.misses [--runs 5] [--requests 3000] [--scale 10]
"""

import argparse
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from benchmarks.generate import START, Line, append, response
from benchmarks.timing import CACHETOP, JSON_LOOP, Job, compare, rounds

MARK = {"type": "ephemeral"}
LETTERS = "etaoinshrdlucmfwyp"


def prose(chooser: random.Random, size: int) -> str:
    """Sentences of made-up words, in paragraphs."""
    words = ["".join(chooser.choices(LETTERS, k=chooser.randint(2, 9))) for _ in range(max(20, size // 40))]
    sentences = (" ".join(chooser.choices(words, k=14)).capitalize() for _ in range(size // 60 + 1))
    return "".join(sentence + chooser.choice((". ", ". ", ". ", ".\n\n")) for sentence in sentences)[:size]


def exchange(index: int, system: str, asked: dict[str, object], read: int, write: int) -> Line:
    model = "claude-sonnet-4-6"
    request = {
        "model": model,
        "max_tokens": 1024,
        "system": [{"type": "text", "text": system, "cache_control": MARK}],
        "messages": [{"role": "user", "content": [{"type": "text", **asked}]}],
    }
    return {
        "ts": START + index,
        "url": "https://api.anthropic.com/v1/messages",
        "request": request,
        "response": response(f"{index:08}", model, read, write, output=200, uncached=20),
    }


def timestamped(count: int) -> Iterator[Line]:
    """Each request has the time above a system prompt of 45 KB, and misses."""
    chooser = random.Random(1)
    instructions = prose(chooser, 45_000)
    for index in range(count):
        system = f"The time is {datetime.fromtimestamp(START + index, UTC).isoformat()}.\n{instructions}"
        yield exchange(index, system, {"text": prose(chooser, 80)}, 0, len(system) // 4)


def retrieval(count: int) -> Iterator[Line]:
    """Each request reads a cached system prompt of 11 KB, and then sends 4 of 200 passages of 4 KB and a question."""
    chooser = random.Random(2)
    system, passages = prose(chooser, 11_000), [prose(chooser, 4000) for _ in range(200)]
    for index in range(count):
        asked = "\n\n".join([*chooser.sample(passages, 4), prose(chooser, 80)])
        read = len(system) // 4 if index else 0
        write = (len(system) + len(asked)) // 4 - read
        yield exchange(index, system, {"text": asked, "cache_control": MARK}, read, write)


def measure(workload: Callable[[int], Iterator[Line]], counts: Sequence[int], runs: int, folder: Path) -> None:
    jobs = {}
    for count in counts:
        (place := folder / str(count)).mkdir()
        log = append(place / "log.jsonl", workload(count))
        jobs[f"loop {count}"] = Job([*JSON_LOOP, log], place)
        jobs[f"ingest {count}"] = Job([CACHETOP, "ingest", log], place)
    medians = rounds(jobs, runs)
    print(workload.__name__)
    for count in counts:
        compare(f"  {count:,} requests", medians[f"ingest {count}"], "json.loads", medians[f"loop {count}"])
    for fewer, more in pairwise(counts):
        compare(f"  {more:,} requests", medians[f"ingest {more}"], f"{fewer:,}", medians[f"ingest {fewer}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="the median is shown")
    parser.add_argument("--requests", type=int, default=3000)
    parser.add_argument("--scale", type=int, default=10, help="1 skips the large inputs, which need 2 GB")
    options = parser.parse_args()
    counts = sorted({options.requests, options.requests * options.scale})
    for workload in (timestamped, retrieval):
        with tempfile.TemporaryDirectory() as folder:
            measure(workload, counts, options.runs, Path(folder))


if __name__ == "__main__":
    main()
