"""Crashes, contention, bad disks and hostile text."""

import csv
import io
import resource
import signal
import sqlite3
import subprocess
import time

import pytest
from markdown_it import MarkdownIt

from cachetop.settings import database_path
from tests.core.traffic import Log, cachetop, command, export, prose, report, request, timestamped_log

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def many_files(tmp_path_factory):
    """Enough for several transactions, a third of the calls without an id."""
    folder = tmp_path_factory.mktemp("logs")
    for part in range(12):
        log = Log()
        for index in range(1000):
            line = log.usage(0 if index % 50 == 0 else 9000 + index, 9000, session=f"s{part}")
            line["response"]["id"] = f"msg_{part}_{index}" if index % 3 else None
        log.write(folder / f"{part}.jsonl")
    return folder


def stored_requests(path):
    try:
        with sqlite3.connect(f"file:{path}?mode=ro", uri=True) as db:
            return db.execute("SELECT count(*) FROM calls").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_kill_at_any_moment_then_the_same_records_as_a_clean_run(many_files, tmp_path):
    db = tmp_path / "history.db"
    moments = [db.exists, lambda: stored_requests(db) > 0, lambda: stored_requests(db) > 5000]
    for has_come, delay in zip(moments, (0, 0.05, 0.15), strict=True):
        process = subprocess.Popen(command("ingest", many_files, "--db", db), stdout=subprocess.DEVNULL)
        while process.poll() is None and not has_come():
            time.sleep(0.002)
        time.sleep(delay)
        process.kill()
        process.wait()
    assert export(many_files, "--db", db) == export(many_files)
    assert report("--db", db)["totals"] == pytest.approx(report(many_files)["totals"])


def test_three_ingests_at_once_count_everything_once(many_files, tmp_path):
    db = tmp_path / "history.db"
    processes = [subprocess.Popen(command("ingest", many_files, "--db", db), stdout=subprocess.DEVNULL) for _ in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert export("--db", db) == export(many_files)


def test_a_full_disk_is_one_line_and_loses_nothing(many_files, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    db = tmp_path / "history.db"
    done = cachetop("ingest", many_files, "--db", db, preexec_fn=limit_files)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "disk" in done.stderr
    assert report(many_files, "--db", db)["totals"]["requests"] == 12_000


def test_doctor_notices_a_full_disk_and_leaves_nothing_behind():
    cachetop("ingest", check=True)
    before = sorted(database_path().parent.iterdir())
    assert "not writable" not in cachetop("doctor").stdout
    done = cachetop("doctor", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert "not writable (file too large)" in done.stdout
    assert sorted(database_path().parent.iterdir()) == before


def test_a_home_that_cannot_be_written_says_so_and_paths_still_work(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / "file" / "home"))
    done = cachetop("report")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot use" in done.stderr
    assert report(timestamped_log().write(tmp_path / "log.jsonl"))["totals"]["requests"] == 4


def from_the_future(path):
    with sqlite3.connect(path) as db:
        db.execute("PRAGMA user_version = 999")
    db.close()


def overwritten_in_the_middle(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * 8192 + data[16_384:])


def another_programs(path):
    path.unlink()
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (from_the_future, "newer cachetop"),
        (lambda path: path.write_bytes(b"not a database " * 500), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (overwritten_in_the_middle, "damaged"),
        (another_programs, "not a cachetop database"),
    ],
)
def test_a_database_that_is_not_ours_to_use_is_refused_untouched(tmp_path, spoil, message):
    cachetop("ingest", timestamped_log().write(tmp_path / "first.jsonl"))
    spoil(database_path())
    before = database_path().read_bytes()
    done = cachetop("ingest", timestamped_log().write(tmp_path / "second.jsonl"))
    assert (done.returncode, done.stderr.count("\n"), database_path().read_bytes()) == (2, 1, before)
    assert message in done.stderr


@pytest.mark.parametrize("name", ["report", "export", "why", "check", "ingest", "doctor"])
def test_a_missing_path_is_one_line(name, tmp_path):
    done = cachetop(name, tmp_path / "absent.jsonl")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "absent.jsonl" in done.stderr


@pytest.mark.parametrize("count", [-5, 10**30, "many", [1], 1.5, True])
def test_a_bad_count_loses_its_line_alone(tmp_path, count):
    log = timestamped_log(3)
    log.lines[1]["response"]["usage"]["input_tokens"] = count
    done = cachetop("report", log.write(tmp_path / "log.jsonl"), "--json")
    assert "log.jsonl:2: skipped" in done.stderr
    result = report(tmp_path / "log.jsonl")
    assert (result["totals"]["requests"], result["skipped_lines"]) == (2, 1)


@pytest.mark.parametrize("content", ['{"level": "info"}\n', "hello"])
def test_a_file_with_nothing_recognisable_says_so(tmp_path, content):
    path = tmp_path / "other.log"
    path.write_text(content)
    done = cachetop("report", path)
    assert (done.returncode, "nothing recognisable" in done.stderr) == (2, True)
    assert cachetop("check", path).returncode == 3


HOSTILE = "\x1b]0;title\x07\x1b[31m\x9b[/bold]\u202e'; DROP TABLE calls;-- ``` <img src=x> \n# heading"


@pytest.fixture
def hostile_log(tmp_path):
    log = Log()
    for second in (7, 41):
        line = log.send(request("Hi", f"{HOSTILE} 14:32:{second:02} {HOSTILE} {prose('system', 3000)}", mark=None))
        line.update(service=f"=cmd(){HOSTILE}", session=f"@{HOSTILE}")
        line["response"].update(model=f"+claude{HOSTILE}", id=f"-{second}{HOSTILE}")
    return log.write(tmp_path / "\x1b[2J.jsonl")


@pytest.mark.parametrize(
    "arguments",
    [
        "report --by service",
        "report --by model --json",
        "export",
        "export --csv",
        "why",
        "why --hex",
        "why --markdown",
        "check",
        "doctor",
    ],
)
def test_logged_text_never_drives_the_terminal(hostile_log, arguments):
    done = cachetop(*arguments.split(), hostile_log)
    assert done.returncode in (0, 1)
    assert done.stdout
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b\u202e")


def test_logged_text_is_no_formula_in_csv(hostile_log):
    rows = list(csv.DictReader(io.StringIO(cachetop("export", "--csv", hostile_log).stdout)))
    assert [{row[name][0] for name in ("id", "model", "service", "session")} for row in rows] == [{"'"}] * 2


def test_logged_text_is_no_markup_in_markdown(hostile_log):
    html = MarkdownIt().render(cachetop("why", "--markdown", hostile_log).stdout)
    assert "&lt;img" in html
    assert "<img" not in html
    assert "<h1>" not in html


def test_a_closed_pipe_is_quiet(many_files):
    process = subprocess.Popen(command("export", many_files), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == b""
    process.wait()
