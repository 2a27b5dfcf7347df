"""Times commands that take turns, each in a scratch home."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CACHETOP = str(Path(sys.executable).with_name("cachetop"))
JSON_LOOP = (sys.executable, "-c", "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)")


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process."""


class Job(NamedTuple):
    command: Sequence[object]
    folder: Path
    """It holds the input, with transcripts in `logs`, and the command's home."""
    home: str = "home"


def scratch_variables(home: Path, transcripts: Path | None = None) -> dict[str, str]:
    """Keeps a command away from this computer's own history and agent logs."""
    homes = dict.fromkeys(("HOME", "CACHETOP_HOME", "CODEX_HOME"), str(home))
    return homes | {"CLAUDE_CONFIG_DIR": str(transcripts or home)}


def keep_compiled_modules(folder: Path) -> None:
    """Later commands start from compiled modules, as an installed package does."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "compiled")


def start(command: Sequence[object], home: Path, transcripts: Path | None = None) -> subprocess.Popen[bytes]:
    home.mkdir(exist_ok=True)
    environment = {"PATH": os.environ["PATH"], **scratch_variables(home, transcripts)}
    return subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)


def run(job: Job) -> Run:
    started = time.perf_counter()
    process = start(job.command, job.folder / job.home, job.folder / "logs")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{job.command} failed")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024)


def rounds(jobs: dict[str, Job], count: int) -> dict[str, Run]:
    """Each job's median. The jobs take turns, so that a busy moment slows them alike. A round begins in empty homes."""
    os.sync()  # Or a commit would wait for the input that was just generated to reach the disk.
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(count):
        for job in jobs.values():
            shutil.rmtree(job.folder / job.home, ignore_errors=True)
        for name, job in jobs.items():
            _bring_into_memory(job.folder)
            runs[name].append(run(job))
    return {name: Run(*map(statistics.median, zip(*samples, strict=True))) for name, samples in runs.items()}


def _bring_into_memory(folder: Path) -> None:
    """So that no command pays for the disk while the next one does not."""
    for path in folder.rglob("*.jsonl"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass


def compare(name: str, ours: Run, peer: str, theirs: Run) -> None:
    ratio = ours.seconds / theirs.seconds
    print(f"{name}: {ratio:.2f}x {peer} ({ours.seconds:.2f} s against {theirs.seconds:.2f} s), {ours.megabytes:.0f} MB")
