"""`guard` beside `status`, on a long transcript among others that are already stored.

python -m benchmarks.guard
"""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import CACHETOP, Run, keep_compiled_modules, scratch_variables

RUNS = 11


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        keep_compiled_modules(folder)
        generate.transcripts(folder / "logs")
        variables = os.environ | scratch_variables(folder / "home", folder / "logs") | {"CACHETOP_GUARD_DOLLARS": "0"}
        subprocess.run([CACHETOP, "ingest"], env=variables, check=True, capture_output=True)
        cold = max((folder / "logs").rglob("*.jsonl"), key=lambda path: path.stat().st_size)
        cold_now = folder / "cold.jsonl"
        # The generated sessions may end in a tool call, which `guard` takes for a turn that is still running.
        said = {"type": "user", "sessionId": cold.stem, "message": {"content": "Go on."}}
        for path, ts in ((cold_now, generate.START), (warm := folder / "warm.jsonl", time.time())):
            generate.append(Path(shutil.copy(cold, path)), [said | {"timestamp": ts}])

        def timed(command: str, transcript: Path, is_held: bool) -> float:
            if is_held:
                shutil.rmtree(folder / "home" / "guard", ignore_errors=True)
            sent = json.dumps({"session_id": cold.stem, "transcript_path": str(transcript), "prompt": "Go on."})
            started = time.perf_counter()
            done = subprocess.run([CACHETOP, command], input=sent, env=variables, capture_output=True, text=True)
            assert ("decision" in done.stdout, done.stderr) == (is_held, ""), done
            return time.perf_counter() - started

        jobs = {
            "status": ("status", cold, False),
            "a warm prompt": ("guard", warm, False),
            "a prompt that is held": ("guard", cold_now, True),
            "the same, sent again": ("guard", cold_now, False),
        }
        rounds = [[timed(*job) for job in jobs.values()] for _ in range(RUNS)]
        status, *others = (Run(statistics.median(times), 0) for times in zip(*rounds, strict=True))
        for name, run in zip(list(jobs)[1:], others, strict=True):
            print(f"guard, {name}: {run.seconds / status.seconds:.2f}x status ({run.seconds:.2f} s)")


if __name__ == "__main__":
    main()
