"""`whatif` beside `report` on the same logs, each from an empty history.

python -m benchmarks.whatif
"""

import tempfile
from pathlib import Path

from benchmarks import generate
from benchmarks.ingest import CACHETOP, Job, compare, rounds

RUNS = 3


def main() -> None:
    for name, write in (("transcripts", generate.transcripts), ("chats.jsonl", generate.chats)):
        with tempfile.TemporaryDirectory() as folder:
            logs = Path(folder) / name
            write(logs)
            jobs = {command: Job([CACHETOP, command, logs, "--json"], Path(folder)) for command in ("whatif", "report")}
            runs = rounds(jobs, RUNS)
            compare(f"whatif on {name}", runs["whatif"], "report", runs["report"])


if __name__ == "__main__":
    main()
