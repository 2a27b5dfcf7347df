"""How soon a live session is on the dashboard's screen with older transcripts unread, against none.

python -m benchmarks.backlog [--scale 10] [--runs 5]

Each unit of scale is 470 transcripts in about 500 MB. The larger backlog is made of copies of the smaller one, which
are as slow to list and to start on. Only the first seconds of a load are measured.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import generate
from benchmarks.timing import keep_compiled_modules, scratch_variables
from cachetop.durations import DAY
from tests.dashboard.terminal import CACHETOP, Terminal

SIZE = (140, 42)


def answer(project: str) -> str:
    """One call of a session in this project, made just now."""
    message = generate.response(project, generate.MODELS[1], 0, 30_000) | {"role": "assistant", "content": []}
    line = {"parentUuid": None, "type": "assistant", "cwd": f"/home/dev/{project}", "sessionId": f"session-{project}"}
    return json.dumps({**line, "timestamp": datetime.now(UTC).isoformat(), "message": message}) + "\n"


def write_backlogs(folder: Path, scale: int) -> dict[str, Path]:
    """The Claude Code folders to compare, by name."""
    none, small, large = (folder / name for name in ("none", "small", "large"))
    generate.transcripts(small)
    for copy in range(scale if scale > 1 else 0):
        for project in (small / "projects").iterdir():
            shutil.copytree(project, large / "projects" / f"{project.name}-{copy}")
    for age, path in enumerate(sorted(folder.rglob("*.jsonl"))):
        os.utime(path, (time.time() - DAY - 60 * age,) * 2)
    os.sync()
    return {"none": none, "500 MB": small} | ({f"{scale / 2:g} GB": large} if scale > 1 else {})


def run(logs: Path, home: Path) -> tuple[float, float]:
    """Seconds until the live session is on screen, and then until a call that another session adds is."""
    shutil.rmtree(home, ignore_errors=True)
    # Last in the order of paths.
    (project := logs / "projects" / "-home-dev-zz").mkdir(parents=True, exist_ok=True)
    (project / "idle.jsonl").write_text("")
    (project / "live.jsonl").write_text(answer("zzlive"))
    started = time.monotonic()
    with Terminal(CACHETOP, SIZE, env=scratch_variables(home, logs)) as terminal:
        terminal.wait_for("zzlive")
        first = time.monotonic() - started
        terminal.read_for(0.5)
        started = time.monotonic()
        (project / "idle.jsonl").write_text(answer("zzlater"))
        terminal.wait_for("zzlater")
        return first, time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        keep_compiled_modules(folder)
        backlogs = write_backlogs(folder, options.scale)
        run(backlogs["none"], folder / "home")
        rounds = [{name: run(logs, folder / "home") for name, logs in backlogs.items()} for _ in range(options.runs)]
    medians = {name: [statistics.median(times[name][at] for times in rounds) for at in (0, 1)] for name in backlogs}
    for name, (first, later) in medians.items():
        print(f"backlog {name}: a live session on screen in {first:.2f} s", end=" ")
        print(f"({first / medians['none'][0]:.2f}x, target 1.5); a later call in {later * 1000:.0f} ms")


if __name__ == "__main__":
    main()
