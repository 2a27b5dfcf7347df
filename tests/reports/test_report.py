"""Groups, caveats and the columns of `report`, `check` and `export`."""

import csv
import json
import os
import subprocess

import pytest
from rich.cells import cell_len

from cachetop.app.output.lines import unstyled
from cachetop.app.text.tables import table_lines
from tests.core.traffic import Log, cachetop, command, write_lines
from tests.reports.support import Fleet, run, run_json


def groups(path, *options):
    return [(group["key"], group["requests"]) for group in run_json("report", path, *options)["groups"]]


@pytest.mark.slow
def test_any_label_groups_the_dearest_first(tmp_path):
    log = Fleet().serve(2, "v41", feature="search").serve(5, "v42", feature="chat").serve(1, "v41")
    path = log.write(tmp_path / "log.jsonl")
    assert groups(path, "--by", "feature") == [("chat", 5), ("search", 2), (None, 1)]
    assert groups(path, "--by", "feature", "--where", "host=a-1")[0] == ("chat", 2)
    assert groups(path, "--by", "tenant") == [(None, 8)]
    done = cachetop("report", path, "--by", "faeture")
    assert (done.returncode, "feature" in done.stderr) == (2, True)


@pytest.mark.parametrize(("by", "sizes"), [("hour", [2, 1, 1, 1]), ("week", [3, 1, 1]), ("month", [4, 1])])
def test_periods(tmp_path, by, sizes):
    log = Log()
    for after in (0, 60, 3600, 8 * 86_400, 32 * 86_400):
        log.usage(0, 100, after)
    assert [requests for _, requests in groups(log.write(tmp_path / "log.jsonl"), "--by", by)] == sizes


def test_sessions_show_their_titles_and_enough_of_their_ids(tmp_path):
    for session, title in (("0199aaaa-1111-x", "Fix the login \x1b[2J bug"), ("0199aaaa-2222-x", None)):
        answer = Log().usage(0, 5000)["response"] | {"id": f"msg_{session}"}
        lines = [{"type": "assistant", "parentUuid": None, "timestamp": "2026-12-01T09:00:00Z", "message": answer}]
        lines += [{"type": "ai-title", "aiTitle": title}] if title else []
        write_lines(tmp_path / f"{session}.jsonl", [line | {"sessionId": session} for line in lines])
    shown = " ".join(run("report", tmp_path, "--by", "session").split())
    assert "0199aaaa-1 Fix the login \\x1b[2J bug 1 " in shown
    assert "0199aaaa-2222-x 1 " in shown
    assert run_json("report", tmp_path, "--by", "session")["groups"][1]["title"] is None
    assert "login" not in run("report", tmp_path, "--by", "session", "--redact")


@pytest.mark.parametrize("width", [None, 30])
def test_a_table_lines_up_and_fits(width):
    rows = [("Name", "Read", "Spend"), ("東京" * 12, "4.2k", "$1.00"), ("{0}", "12", "$10.00")]
    lines = [unstyled(line) for line in table_lines(rows, width=width, optional=["Read"])]
    assert {cell_len(line) for line in lines} == {width or 62}
    assert (lines[0].endswith("Spend"), "Read" in lines[0], lines[3][:3]) == (True, not width, "{0}")


@pytest.mark.parametrize("arguments", ["report", "report --json", "report --markdown", "report --html -", "check"])
def test_no_miss_is_not_claimed_of_requests_in_which_none_could_be_seen(tmp_path, arguments):
    log = Log()
    for index in range(37):
        log.usage(0, 9000 + index * 3001 % 7000, after=1)
    path = log.write(tmp_path / "log.jsonl")
    result = run_json("report", path)
    (caveat,) = [each for each in result["warnings"] if "session" in each]
    assert f"{result['totals']['unjudged_requests']} " in caveat
    assert caveat[:30] in run(*arguments.split(), path)


@pytest.mark.slow
def test_a_repeated_report_imports_nothing_slow(tmp_path):
    """That is, where no service has anything to plan."""
    log = Fleet().serve(8, "v42").serve(80, "v43")
    run("ingest", log.write(tmp_path / "log.jsonl"))
    for name in ("report", "status"):
        imports = cachetop(name, input="", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
        assert "click" in imports
        assert [each for each in ("genai_prices", "jinja2", "rich.console", "textual") if each in imports] == []


def test_new_columns_come_after_the_old_ones(tmp_path):
    path = Fleet().serve(2, "v42", feature="=1+1").write(tmp_path / "log.jsonl")
    labels = {"release": "v42", "host": "a-2", "feature": "=1+1"}
    assert json.loads(run("export", path).splitlines()[1])["labels"] == labels
    headings, _, row = csv.reader(run("export", path, "--csv").splitlines())
    assert (headings[-3:], json.loads(row[-2])) == (["trigger", "labels", "wasted_seconds"], labels)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["export", "export --csv", "report --by session"])
def test_a_reader_that_stops_early_is_no_error(tmp_path, arguments):
    log = Log()
    for index in range(2500):
        log.usage(0, 100, session=f"session-{index}")
    line = command(*arguments.split(), log.write(tmp_path / "log.jsonl"))
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
