"""`status` and `guard` on a long transcript, among few or many others that are already stored.

python -m benchmarks.status [--transcripts 20 20000 200000]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import CACHETOP, keep_compiled_modules, scratch_variables
from cachetop.collectors.follow.framing.cursor import SETTLING_NS

RUNS = 11
WORKS = (
    "status, with nothing new", "status, with a new call", "guard, a warm prompt", "guard, a prompt that is held",
    "guard, the same again",
)  # fmt: skip


class Home:
    """A history of one long session, and so many short ones."""

    def __init__(self, folder: Path, transcripts: int) -> None:
        self._folder, logs = folder, folder / "logs"
        generate.transcripts(folder / "long", 20)
        longest = max((folder / "long").rglob("*.jsonl"), key=lambda path: path.stat().st_size)
        generate.transcripts(logs, transcripts - 1, most_calls=4)
        self._live = Path(shutil.copy(longest, next((logs / "projects").iterdir()) / "live.jsonl"))
        self._session, self._longest = longest.stem, longest
        self._variables = os.environ | scratch_variables(folder / "home", logs) | {"CACHETOP_GUARD_DOLLARS": "0"}
        subprocess.run([CACHETOP, "ingest"], env=self._variables, check=True, capture_output=True)

    def round(self) -> list[float]:
        """The seconds of each of `WORKS`."""
        # The generated sessions may end in a tool call, which `guard` takes for a turn that is still running.
        said = {"type": "user", "sessionId": self._session, "message": {"content": "Go on."}}
        for name, ts in (("cold.jsonl", generate.START), ("warm.jsonl", time.time())):
            generate.append(Path(shutil.copy(self._longest, self._folder / name)), [said | {"timestamp": ts}])
        time.sleep(SETTLING_NS / 1e9)  # As between a status bar's calls.
        self._timed("status", self._live)
        idle = self._timed("status", self._live)
        message = generate.response(str(time.time_ns()), generate.MODELS[0], 90_000, 500)
        line = {"parentUuid": None, "type": "assistant", "sessionId": self._session, "timestamp": time.time()}
        generate.append(self._live, [line | {"message": message}])
        busy, warm = self._timed("status", self._live), self._timed("guard", self._folder / "warm.jsonl")
        shutil.rmtree(self._folder / "home" / "guard", ignore_errors=True)
        held = self._timed("guard", self._folder / "cold.jsonl", is_held=True)
        return [idle, busy, warm, held, self._timed("guard", self._folder / "cold.jsonl")]

    def _timed(self, command: str, transcript: Path, *, is_held: bool = False) -> float:
        sent = json.dumps({"session_id": self._session, "transcript_path": str(transcript), "prompt": "Go on."})
        started = time.perf_counter()
        done = subprocess.run([CACHETOP, command], input=sent, env=self._variables, capture_output=True, text=True)
        assert ("decision" in done.stdout, "still reading" in done.stdout, done.stderr) == (is_held, False, ""), done
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transcripts", type=int, nargs="+", default=[20, 20_000, 200_000], help="the last needs 9 GB")
    sizes = parser.parse_args().transcripts
    with tempfile.TemporaryDirectory() as name:
        keep_compiled_modules(Path(name))
        homes = [Home(Path(name, str(size)), size) for size in sizes]
        os.sync()
        rounds = [[home.round() for home in homes] for _ in range(RUNS)]
    for at, work in enumerate(WORKS):
        few, *many = (statistics.median(each[home][at] for each in rounds) for home in range(len(sizes)))
        ratios = (f"{seconds / few:.2f}x with {size:,}" for size, seconds in zip(sizes[1:], many, strict=True))
        print(f"{work}: {few:.2f} s with {sizes[0]:,} transcripts, {', '.join(ratios)}")


if __name__ == "__main__":
    main()
