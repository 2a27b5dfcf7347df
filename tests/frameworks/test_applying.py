"""Real libraries under a plan. Each program writes a prompt that it never reads, so the plan turns caching off."""

import shutil

import pytest

from cachetop.changes.breakpoints import NO_CACHING
from tests.applying.support import plan_in
from tests.capture.support import CACHETOP, spooled
from tests.frameworks.test_frameworks import PROGRAMS, PYTHON_PROGRAMS, ROOT, installed, record  # noqa: F401

pytestmark = pytest.mark.slow


def assert_each_call_was_edited(bills):
    assert len(bills) > 1
    assert [(bill["write"], bill["uncached"] > 5000) for bill in bills] == [(0, True)] * len(bills)
    assert [line["labels"]["applied"] for line in spooled()] == ["true"] * len(bills)


@pytest.mark.parametrize(
    "name", ["with_langchain", "with_pydantic_ai", "with_litellm", "with_boto3", "with_strands", "with_old_anthropic"]
)
def test_python_under_run(installed, home, name):  # noqa: F811
    command = installed / PYTHON_PROGRAMS[name][0] / "bin/python", PROGRAMS / f"{name}.py"
    assert_each_call_was_edited(record(home, *CACHETOP, "run", "--apply", plan_in(home, NO_CACHING), "--", *command))


@pytest.mark.parametrize("name", ["with_boto3", "with_old_anthropic"])
def test_watch_needs_none_of_cachetops_dependencies(installed, home, name):  # noqa: F811
    python = "env", f"PYTHONPATH={ROOT / 'src'}", installed / PYTHON_PROGRAMS[name][0] / "bin/python"
    arguments = PROGRAMS / "applied.py", plan_in(home, NO_CACHING), PROGRAMS / f"{name}.py"
    assert_each_call_was_edited(record(home, *python, *arguments))


def test_the_vercel_ai_sdk_under_run(installed, home):  # noqa: F811
    command = shutil.which("node"), shutil.copy(PROGRAMS / "with_vercel.mjs", home)
    (home / "node_modules").symlink_to(installed / "vercel/node_modules")
    assert_each_call_was_edited(record(home, *CACHETOP, "run", "--apply", plan_in(home, NO_CACHING), "--", *command))
