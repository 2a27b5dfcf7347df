"""Many collectors on one PostgreSQL server, and the faults that they outlive."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest

from cachetop.history.opening import History
from cachetop.history.reading.filters import Filter
from tests.core.traffic import cachetop, command, timestamped_log, write_lines
from tests.history.servers import Server, sql, stored_count, until
from tests.history.traffic import HOSTS, collect, contents, contents_of_one_file, fleet_lines, of_host, write_by_host

pytestmark = pytest.mark.slow

LINES = fleet_lines(chats=12, usage=500)
THIRD = len(LINES) // 3


class Fleet(ExitStack):
    """A `tail` for each host's log."""

    def __init__(self, folder, url):
        super().__init__()
        self._folder, self._url = folder, url
        self.paths = write_by_host(folder, [])
        self.tails = [self.start(path) for path in self.paths]

    def start(self, path):
        output = [self.enter_context(path.with_suffix(suffix).open("a")) for suffix in (".out", ".err")]
        own_home = os.environ | {"CACHETOP_HOME": str(path.with_suffix(".home"))}
        process = subprocess.Popen(
            command("tail", path, "--db", self._url, "--json"), stdout=output[0], stderr=output[1], env=own_home
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def log(self, lines):
        for host, path in zip(HOSTS, self.paths, strict=True):
            write_lines(path, of_host(lines, host), "a")

    def said(self, suffix):
        return [path.with_suffix(suffix).read_text() for path in self.paths]

    def holds_everything(self, url):
        until(lambda: stored_count(url) >= len(LINES))
        assert [process.poll() for process in self.tails] == [None] * len(HOSTS), self.said(".err")
        assert contents(url) == contents_of_one_file(self._folder, LINES)


def test_collectors_that_start_at_once_give_what_one_database_would(url, tmp_path):
    with Fleet(tmp_path, url) as fleet:
        for start in range(0, len(LINES), 60):
            fleet.log(LINES[start : start + 60])
            until(lambda start=start: stored_count(url) > start)
        fleet.holds_everything(url)
        until(lambda: sum(text.count("\n") for text in fleet.said(".out")) == len(LINES))
        printed = [{json.loads(line)["labels"]["host"] for line in text.splitlines()} for text in fleet.said(".out")]
    assert printed == [{host} for host in HOSTS]
    with closing(History(url, writable=False)) as history:
        collectors = [Filter(collector=each) for (each,) in sql(url, "SELECT DISTINCT collector FROM cachetop.calls")]
        own = sorted(history.queries.totals(chosen).requests for chosen in collectors)
    assert own == sorted(len(of_host(LINES, host)) for host in HOSTS)


@pytest.mark.parametrize("seed", range(2))
def test_transactions_that_race_over_the_same_chats_give_what_one_database_would(url, tmp_path, seed):
    lines = fleet_lines(chats=5, usage=100, seed=seed)
    cachetop("ingest", "--db", url)

    def work(host):
        own = of_host(lines, host)[:: -1 if host > "b" else 1] + lines[:10]
        for start in range(0, len(own), 4):
            collect(url, write_lines(tmp_path / f"{host}-{start}.jsonl", own[start : start + 4]))

    threads = [threading.Thread(target=work, args=(host,)) for host in HOSTS]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert contents(url) == contents_of_one_file(tmp_path, lines)


def test_unrelated_requests_do_not_wait_for_each_other(url, tmp_path):
    with closing(History(url, writable=True)) as other:
        collect(url, write_lines(tmp_path / "first.jsonl", LINES[:1]))
        with other.store.writing():
            other.store.claim([1, 2, 3])
            collect(url, write_lines(tmp_path / "more.jsonl", LINES[:50]))
            assert stored_count(url) == 50


def test_a_killed_collector_and_a_crashed_server_lose_and_double_nothing(tmp_path):
    with closing(Server()) as server, Fleet(tmp_path, url := server.new_database()) as fleet:
        fleet.log(LINES[:THIRD])
        until(lambda: stored_count(url))
        fleet.tails[0].send_signal(signal.SIGKILL)
        fleet.tails[0] = fleet.start(fleet.paths[0])
        until(lambda: stored_count(url) == THIRD)
        fleet.log(LINES[THIRD : 2 * THIRD])
        until(lambda: stored_count(url) > THIRD)
        server.crash()
        fleet.log(LINES[2 * THIRD :])
        until(lambda: all("cannot reach" in text for text in fleet.said(".err")))
        server.start()
        fleet.holds_everything(url)


def test_a_failover_to_a_replica_that_is_behind_is_made_good_from_the_logs(tmp_path):
    with closing(Server()) as primary, ExitStack() as stack:
        name = primary.new_database().rpartition("/")[2]
        standby = stack.enter_context(closing(Server(primary)))
        both = primary.url(name).replace(f"/{name}", f",127.0.0.1:{standby.port}/{name}")
        fleet = stack.enter_context(Fleet(tmp_path, both))
        fleet.log(LINES[:THIRD])
        until(lambda: stored_count(standby.url(name)) == THIRD)

        with closing(History(standby.url(name), writable=False)) as reader:
            version = reader.queries.version()
            fleet.log(LINES[THIRD : THIRD + 1])
            until(lambda: reader.queries.version() != version)
        assert (
            "Now: 14:" in cachetop("why", "--db", standby.url(name), "--service", "bot", "--where", "host=b-3").stdout
        )

        standby.crash()
        fleet.log(LINES[THIRD + 1 :])
        until(lambda: stored_count(primary.url(name)) == len(LINES))
        primary.crash()
        standby.start()
        assert stored_count(standby.url(name)) < len(LINES)
        standby.promote()
        fleet.holds_everything(both)


def test_what_came_through_a_pipe_waits_for_the_server(tmp_path):
    with closing(Server()) as server:
        url, errors = server.new_database(), tmp_path / "errors"
        with errors.open("w") as file:
            arguments = command("tail", "-", "--db", url)
            tail = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=file, text=True)
        lines = [json.dumps(line) + "\n" for line in timestamped_log().lines]
        print(*lines[:2], sep="", end="", file=tail.stdin, flush=True)
        until(lambda: stored_count(url) == 2)
        server.crash()
        tail.stdin.writelines(lines[2:])
        tail.stdin.close()
        until(lambda: "cannot reach" in errors.read_text())
        server.start()
        assert (tail.wait(90), stored_count(url)) == (0, 4)


def test_two_machines_with_a_log_at_one_path_each_read_their_own(url, tmp_path, monkeypatch):
    path = tmp_path / "app.jsonl"
    for host in HOSTS[:2]:
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        collect(url, write_lines(path, of_host(LINES, host)))
    assert [row[0] for row in sql(url, "SELECT machine FROM cachetop.sources ORDER BY 1")] == list(HOSTS[:2])
    assert stored_count(url) == len(of_host(LINES, HOSTS[0]) + of_host(LINES, HOSTS[1]))


@pytest.mark.parametrize("note", ["format", "rules"])
def test_an_older_collector_refuses_a_newer_history_even_while_it_runs(url, tmp_path, note):
    path = write_lines(tmp_path / "log.jsonl", LINES[:5])
    tail = subprocess.Popen(command("tail", path, "--db", url), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    until(lambda: stored_count(url) == 5)
    sql(url, f"UPDATE cachetop.notes SET value = 999 WHERE name = '{note}'")
    write_lines(path, LINES[5:9], "a")
    assert b"newer cachetop" in tail.communicate(timeout=90)[1]
    done = cachetop("ingest", path, "--db", url)
    assert (tail.returncode, done.returncode, stored_count(url)) == (2, 2, 5)


def test_an_agents_text_goes_to_the_server_only_on_request(server, tmp_path, monkeypatch):
    path = timestamped_log(agent="Claude Code").write(tmp_path / "log.jsonl")
    for setting, has_text in (("0", False), ("1", True)):
        monkeypatch.setenv("CACHETOP_SHARE_AGENT_TEXT", setting)
        collect(url := server.new_database(), path)
        assert (stored_count(url), bool(sql(url, "SELECT 1 FROM cachetop.blocks"))) == (4, has_text)


def test_without_the_extra_one_line_says_how_to_get_it():
    program = "import sys; sys.modules['psycopg'] = None; from cachetop.app.cli import main; main()"
    arguments = [sys.executable, "-c", program, "report", "--db", "postgresql://127.0.0.1:1/none"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "[fleet]" in done.stderr) == (2, 1, True)
