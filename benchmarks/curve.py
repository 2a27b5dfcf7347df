"""The whole curve of a trace of block hashes, against a bare `json.loads` loop, and with ten times the requests.

python -m benchmarks.curve [TRACE]
"""

import argparse
import gzip
import json
import random
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import CACHETOP, JSON_LOOP, Job, compare, keep_compiled_modules, rounds

RUNS = 5
TIMES = 10


def chats(requests: int) -> Iterator[generate.Line]:
    """Shaped like Mooncake's conversation trace: one shared block, and some two dozen in a prompt."""
    chance, ids, open_chats = random.Random(0), count(1), [[0] for _ in range(400)]
    for at in range(requests):
        slot = chance.randrange(len(open_chats))
        history = open_chats[slot] if chance.random() < 0.4 else [0]
        blocks = open_chats[slot] = [*history, *(next(ids) for _ in range(chance.randrange(1, 28)))]
        yield {"timestamp": at * 300, "input_length": len(blocks) * 512 - 100, "output_length": 300, "hash_ids": blocks}


def repeated(lines: list[generate.Line]) -> Iterator[generate.Line]:
    """Each copy comes later and has blocks of its own, apart from the first."""
    span, most = lines[-1]["timestamp"] + 1, max(max(line["hash_ids"]) for line in lines)
    for copy in range(TIMES):
        for line in lines:
            ids = [each and each + copy * most for each in line["hash_ids"]]
            yield line | {"timestamp": line["timestamp"] + copy * span, "hash_ids": ids}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="by default, a generated one of 12,000 requests")
    if path := parser.parse_args().trace:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            lines = list(map(json.loads, file))
    else:
        lines = list(chats(12_000))
    with tempfile.TemporaryDirectory() as name:
        keep_compiled_modules(folder := Path(name))
        generate.append(once := folder / "once.jsonl", lines)
        generate.append(often := folder / "often.jsonl", repeated(lines))
        commands = {
            "loop": [*JSON_LOOP, once],
            "once": [CACHETOP, "whatif", once],
            "often": [CACHETOP, "whatif", often],
        }
        runs = rounds({name: Job(command, folder) for name, command in commands.items()}, RUNS)
        compare(f"The curve of {len(lines):,} requests", runs["once"], "json.loads", runs["loop"])
        compare(f"{TIMES} times the requests", runs["often"], "that", runs["once"])


if __name__ == "__main__":
    main()
