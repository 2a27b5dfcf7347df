import contextlib
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.app.cli import main
from cachetop.audit import files
from cachetop.audit.flow import find_flows
from cachetop.audit.syntax import Unreadable
from tests.audit.test_rules import samples

DIRTY = "import time\nnow = time.time()\nclient.messages.create(system=f'{now}')\n"
DIRTY_JSX = "const page = <b>hi</b>;\nstreamText({ system: `${Date.now()}` });\n"


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    def run(tree, *arguments):
        for name, content in tree.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["cachetop", "lint", *arguments])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, *capsys.readouterr()

    return run


def places(output):
    return [line.partition(": ")[0] for line in output.splitlines()]


def test_a_finding_has_its_place_reason_and_fix(lint):
    assert lint({"a.py": DIRTY}, "a.py", ".") == (
        1,
        "a.py:2: A clock reading, time.time(), reaches the system prompt at line 3, so the cached prefix "
        "changes with time. Send it in the newest message, or after the last cache breakpoint.\n",
        "1 finding in 1 file\n",
    )


def test_clean_and_empty_files_pass(lint):
    assert lint({"a.py": "x = 1", "b.ts": "", "c.js": "// nothing\n"}, ".") == (0, "", "0 findings in 3 files\n")


@pytest.mark.parametrize("name", ["a.js", "a.jsx", "a.mjs", "a.tsx"])
def test_jsx(lint, name):
    assert places(lint({name: DIRTY_JSX}, name)[1]) == [f"{name}:2"]


@pytest.mark.parametrize(
    "saved",
    [DIRTY.encode("utf-8-sig"), DIRTY.replace("\n", "\r\n"), f"{DIRTY}# café".encode("latin-1")],
)
def test_a_file_saved_another_way(lint, saved):
    assert places(lint({"a.py": saved}, "a.py")[1]) == ["a.py:2"]


def test_a_script_is_known_by_its_first_line(lint):
    assert places(lint({"bot": f"#!/usr/bin/env python3\n{DIRTY}"}, "bot")[1]) == ["bot:3"]


def test_installed_and_hidden_folders_are_read_only_when_named(lint):
    tree = dict.fromkeys(["env/a.py", "node_modules/a.py", ".cache/a.py", "src/a.py"], DIRTY)
    assert places(lint({**tree, "env/pyvenv.cfg": ""}, ".")[1]) == ["src/a.py:2"]
    assert places(lint({}, "env", ".cache")[1]) == ["env/a.py:2", ".cache/a.py:2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.py", "def (:", "does not parse"),
        ("b.py", b"\0\1", "does not parse"),
        ("b.ts", "const x = ;", "does not parse"),
        ("b.js", "function f() { g(", "does not parse"),
        ("b.js", "function f() { g()", "does not parse"),
        pytest.param("b.py", "x = " + "[" * 150 + "]" * 150, "nested too deeply", id="deep list"),
        pytest.param("b.py", "x = " + "-" * 50_000 + "1", "nested too deeply", id="deep operator"),
        pytest.param("b.js", "x = " + "[\n" * 50_000 + "]" * 50_000, "nested too deeply", id="deep array"),
        pytest.param("b.py", "#" * 1_000_001, "limit of 1 MB", id="large"),
        pytest.param("b.js", "f(a);" * 5000, "looks minified", id="minified"),
        ("b.go", "package main", "not Python"),
    ],
)
def test_an_unreadable_file_is_a_warning_unless_it_is_the_only_one(lint, name, content, cause):
    status, output, errors = lint({"a.py": DIRTY, name: content}, name, "a.py")
    assert (status, places(output)) == (1, ["a.py:2"])
    assert errors.startswith(f"cachetop: {name}: skipped") and cause in errors
    assert lint({}, name)[0] == 2


def test_a_missing_path_stops_before_any_finding(lint):
    assert lint({"a.py": DIRTY}, "a.py", "gone") == (2, "", "cachetop: gone: no such file or folder\n")


def test_a_folder_with_no_source_does_not_pass(lint):
    assert lint({"notes.txt": ""}, ".")[0] == 2


def test_a_file_name_cannot_drive_the_terminal(lint):
    assert places(lint({"\x1b[2J.py": DIRTY}, ".")[1]) == [r"\x1b[2J.py:2"]


def test_long_chains_are_not_nesting(lint):
    branches = "".join(f"elif x == {n}: pass\n" for n in range(150))
    source = f"import time\nif x: pass\n{branches}llm(system=time.ctime(){' + x' * 150})"
    union = "Event = " + " | ".join(f"E{n}" for n in range(150))
    assert places(lint({"a.py": f"{source}\n{union}"}, "a.py")[1]) == ["a.py:153"]


@pytest.mark.slow
@given(sample=st.sampled_from(list(samples())), start=st.integers(0, 400), length=st.integers(1, 30))
def test_a_damaged_program_is_refused_or_analysed_within_its_lines(tmp_path_factory, sample, start, length):
    suffix, source = sample.values
    damaged = source[:start] + source[start + length :]
    with contextlib.suppress(Unreadable):
        flows = find_flows(files.parse(tmp_path_factory.getbasetemp() / f"a{suffix}", damaged))
        assert all(0 < flow.taint.line <= damaged.count("\n") + 1 for flow in flows)
