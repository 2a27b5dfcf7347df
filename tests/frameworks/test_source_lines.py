"""`why --source` and `lint` on real frameworks, whose own code writes part of the prompt."""

import json
import re
import shutil

import pytest

from tests.capture.support import CACHETOP, cachetop
from tests.frameworks.test_frameworks import PROGRAMS, installed, record  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def project(installed, home, tmp_path):  # noqa: F811
    def recorded(program, environment):
        """A copy of the program with its `.venv`, and the line of its `app.py` that causes the misses."""
        folder = shutil.copytree(PROGRAMS / program, tmp_path / "project")
        (folder / ".venv").symlink_to(installed / environment)
        record(
            home, *CACHETOP, "run", "--out", folder / "run.jsonl", "--", folder / ".venv/bin/python", folder / "app.py"
        )
        lines = (folder / "app.py").read_text().splitlines()
        return folder, next(at for at, line in enumerate(lines, 1) if line.endswith("# the cause"))

    return recorded


def source(folder, *options):
    return json.loads(cachetop("why", folder / "run.jsonl", "--source", folder, "--json", *options).stdout)["source"]


def test_agnos_clock_is_agnos_line_and_the_programs_option(project):
    folder, line = project("dated_agno", "agno")

    answer = source(folder)
    file, number = re.match(r"(agno/agent/\S+):(\d+)", answer).groups()
    [path] = folder.glob(f".venv/lib/*/site-packages/{file}")
    assert "The current time is" in path.read_text().split("\n")[int(number) - 1]
    assert "not yours" in answer and "`add_datetime_to_context`" in answer and "app.py" not in answer

    redacted = source(folder, "--redact")
    assert "`add_datetime_to_context`" in redacted and "The current time" not in redacted

    [finding] = cachetop("lint", folder).stdout.splitlines()
    assert finding.startswith(f"{folder / 'app.py'}:{line}: The option add_datetime_to_context of agno")


def test_a_value_that_crewai_fills_into_a_goal_is_the_programs_line(project):
    folder, line = project("filled_crewai", "crewai")
    assert source(folder).startswith(f'app.py:{line}: goal="Settle ticket {{ticket}}')
