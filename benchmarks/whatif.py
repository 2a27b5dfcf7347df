"""`whatif` beside `report` on the same logs, each from an empty history.

python -m benchmarks.whatif
"""

import tempfile
from pathlib import Path

from benchmarks import generate
from benchmarks.ingest import CACHETOP, compare, rounds

RUNS = 3


def main() -> None:
    for name, write in (("transcripts", generate.transcripts), ("chats.jsonl", generate.chats)):
        with tempfile.TemporaryDirectory() as folder:
            logs = Path(folder) / name
            write(logs)
            commands = {command: [CACHETOP, command, logs, "--json"] for command in ("whatif", "report")}
            runs = rounds(commands, RUNS, Path(folder))
            compare(f"whatif on {name}", runs["whatif"], "report", runs["report"])


if __name__ == "__main__":
    main()
