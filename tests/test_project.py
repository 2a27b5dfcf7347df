"""The package, the docs and the README's walk-through agree with the code."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from cachetop.app.cli import COMMANDS, cachetop
from cachetop.domain.calls.verdict import CAUSES, TENANT_BLEED
from tests.core.traffic import report
from tests.provider import Provider, serve

ROOT = Path(__file__).resolve().parent.parent
README = (ROOT / "README.md").read_text()
PAGES = {path: path.read_text() for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"))}


def test_every_package_is_listed_for_the_wheel():
    folders = {"cachetop": "src/cachetop", "cachetop.app": "app", "cachetop.collectors": "collectors"}
    found = {
        ".".join([name, *Path(folder).relative_to(ROOT / root).parts])
        for name, root in folders.items()
        for folder, _, files in os.walk(ROOT / root)
        if any(file.endswith(".py") for file in files)
    }
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == found


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    command = cachetop.get_command(click.Context(cachetop), name)
    options = [flag for param in command.params for flag in param.opts if flag.startswith("--")]
    assert [word for word in (name, *options) if word not in PAGES[ROOT / "docs/commands.md"]] == []


def test_every_cause_is_documented():
    assert [cause for cause in (*CAUSES, TENANT_BLEED) if f"`{cause}`" not in PAGES[ROOT / "docs/causes.md"]] == []


def test_every_page_is_listed():
    assert [path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in README] == []


def anchors(page):
    """As GitHub makes them from the headings. A comment in a block of code is no heading."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", PAGES[page]))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        assert not anchor or anchors(target).count(anchor) == 1, f"{name}#{anchor}"


def test_every_file_that_a_page_names_from_the_root_exists():
    pattern = r"`((?:app|collectors|examples|src|tests)/[\w/-]+\.\w+)`"
    assert [name for text in PAGES.values() for name in re.findall(pattern, text) if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("benchmarks/*.py")))
def test_every_benchmark_imports_and_has_its_command_documented(name):
    if hasattr(importlib.import_module(f"benchmarks.{name}"), "main"):
        assert f"python -m benchmarks.{name}" in PAGES[ROOT / "docs/performance.md"]


@pytest.fixture
def shell(tmp_path):
    """`.ci/installed` runs the walk-throughs again with TEST_INSTALL, the `bin` folder of an install with no extras."""
    programs = os.environ.get("TEST_INSTALL") or Path(sys.executable).parent
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def shell(line):
        with serve(Provider()) as url:
            path = f"{programs}{os.pathsep}{os.environ['PATH']}"
            environment = os.environ | {"PATH": path, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
            return subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return shell


def section_of_the_readme(heading):
    return README.partition(f"## {heading}")[2].partition("\n## ")[0]


@pytest.mark.slow
def test_the_readmes_walk_through_in_three_commands(shell):
    console = section_of_the_readme("A smaller bill in three commands").split("```")[1]
    steps = re.findall(r"(?m)^\$ (.*)\n((?:.+\n)+)", console)
    assert len(steps) == 3
    for command, shown in steps:
        ran = shell(command)
        assert ran.returncode == 0, ran.stderr
        assert [line for line in shown.splitlines() if line not in ran.stdout + ran.stderr] == []


@pytest.mark.slow
def test_the_readmes_walk_through_of_a_change_of_code(shell, tmp_path):
    section = section_of_the_readme("When the code has to change")
    record, why, record_again, check = re.findall(r"^\$ (.*)", section, re.MULTILINE)
    removed, added = (re.findall(rf"^\{sign}(    .*)", section, re.MULTILINE) for sign in "-+")

    assert "in 9 misses" in shell(record).stderr
    assert report(tmp_path / "clock.jsonl")["totals"]["write_tokens"] == pytest.approx(10 * 40_000, rel=0.05)
    prompts = tmp_path / "examples/prompts.py"
    explained = shell(why).stdout
    assert re.search(r"system\[0\]\.text at byte 3\d \(timestamp\)", explained)
    assert f"prompts.py:{prompts.read_text().splitlines().index(removed[0]) + 1}" in explained
    plan = json.loads(shell("cachetop whatif clock.jsonl --json").stdout)["plan"]
    assert [step["change"] for step in plan["steps"]] == ["fix:system_changed"]
    assert shell(check.replace("after", "clock")).returncode == 1

    for was, now in zip(removed, added, strict=True):
        prompts.write_text(prompts.read_text().replace(was, now))
    assert "in 0 misses" in shell(record_again).stderr
    assert report(tmp_path / "after.jsonl")["totals"]["spend_usd"] == pytest.approx(plan["spend_usd"], rel=0.03)
    assert shell(check).returncode == 0
