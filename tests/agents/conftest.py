import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.agents.record import PROGRAMS, REPOSITORY


class Recording(NamedTuple):
    """What one agent left behind, and what the server billed it."""

    home: Path
    cachetop_home: Path
    """It holds the spool that `cachetop run` wrote."""
    run_logs: Path
    bills: list[dict]


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives the recording of a scenario. Each is made once, the first time that a test asks for it."""
    folder = os.environ.get(PROGRAMS)
    if not folder or not Path(folder, "node_modules", ".bin").is_dir():
        _missing(f"the coding agents are not installed: run `.ci/agents DIR` and set {PROGRAMS}=DIR")
    isolated = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*isolated, "true"]).returncode:
        _missing("the agents run only in a network namespace, which needs Linux, `unshare` and `ip`")
    if not shutil.which("tmux"):
        _missing("an agent's own screen is read with `tmux`")

    @cache
    def attempt(scenario):
        out = tmp_path_factory.mktemp(scenario)
        command = [*isolated, sys.executable, "-m", "tests.agents.record", scenario, out]
        variables = os.environ | {PROGRAMS: str(Path(folder).absolute())}
        return out, subprocess.run(command, cwd=REPOSITORY, env=variables, capture_output=True, text=True)

    def recording(scenario):
        out, done = attempt(scenario)
        assert done.returncode == 0, done.stderr[-3000:]
        return Recording(out / "home", out / "cachetop", out / "run", json.loads((out / "bills.json").read_text()))

    return recording


def _missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
