"""Runs the real applications. TEST_FRAMEWORKS names the folder that `.ci/frameworks` filled."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.frameworks.test_frameworks import ROOT

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENTS = {"litellm_proxy": "litellm-proxy", "ai": "vercel"}
"""The others have their framework's name."""


def bills_of(folder, *command, pause=0):
    """What a new server charged for each call, in dollars. `folder` is the program's home."""
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.applications.record"]
    ran = subprocess.run([*isolated, folder, str(pause), *command], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "cachetop: cannot" not in ran.stderr
    return json.loads((folder / "bills.json").read_text())


class Program:
    """One of `programs/support_*`, by the name under which advice knows its framework."""

    def __init__(self, name, installed, scratch):
        self._name, self._environment, self._scratch = name, installed / ENVIRONMENTS.get(name, name), scratch

    def bill(self, *options, under=(), pause=0):
        """The dollars for one session, from a new home. `under` is a command that starts the program."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        bills = bills_of(folder, *under, *self._command(folder), *options, pause=pause)
        assert len(bills) == 16
        return sum(bills)

    def _command(self, folder):
        [program], packages = PROGRAMS.glob(f"support_{self._name}.*"), self._environment / "node_modules"
        if program.suffix == ".py":
            return [self._environment / "bin/python", program]
        (folder / "node_modules").symlink_to(packages)
        shutil.copy(PROGRAMS / "helpdesk.mjs", folder)
        node = shutil.which("node", path=packages / ".bin") or shutil.which("node")
        return [node, shutil.copy(program, folder)]
