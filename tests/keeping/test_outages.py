"""PostgreSQL goes away, fails over, times out or stands behind a pooler, and nothing is lost."""

import json
import os
import time
from contextlib import closing

import psycopg
import pytest

from cachetop.collectors.capture.spool.folder import size_of
from cachetop.collectors.keeping.outbox import Outbox, outboxes
from cachetop.collectors.keeping.reclaiming import FAILOVER_SECONDS
from cachetop.settings import home, spool_path
from tests.core.test_released import RELEASED
from tests.core.traffic import cachetop, export, report
from tests.history.servers import Pooler, Server, sql, stored_count, until
from tests.keeping.markers import everything_in
from tests.keeping.support import Pair, lines, sender_to, spool, spooled_files
from tests.server.support import START, append, usage_line

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres():
    with closing(Server()) as running:
        yield running


def test_a_local_command_in_an_outage_leaves_the_fleets_spool_alone(postgres, tail):
    running = tail(spool_path(), "--db", url := postgres.new_database())
    spool(lines("before", 100))
    until(lambda: stored_count(url) == 100)
    postgres.crash()
    running.warned("cannot reach")
    spool(lines("during", 100))
    for path in spooled_files():
        os.utime(path, (1, 1))
    said = [cachetop(*command.split()) for command in ("doctor", "status", "prune --older-than 0s")]
    assert f"it belongs to {url.replace('admin@', '')}" in said[0].stdout
    assert ("keeps its text" in said[2].stderr, len(spooled_files()), len(export())) == (True, 2, 200)
    postgres.start()
    until(lambda: stored_count(url) == 200)


def test_a_failover_to_a_replica_that_is_behind_loses_no_call_of_the_hook_a_pipe_or_a_sender(tail):
    with Pair() as pair:
        running = tail(spool_path(), "-", "--listen", 0, "--db", pair.url)
        send, anonymous = sender_to(running), usage_line(None) * 3

        def bring(start):
            spool(lines("hook", 10, start))
            os.utime(spooled_files()[-1], (1, 1))
            running.send(lines("pipe", 10, start) + anonymous)
            assert send(lines("sent", 10, start)) == 200

        bring(0)
        pair.cut_off_replica_at(33)
        bring(10)
        pair.fail_over_at(66)
        until(lambda: stored_count(pair.url) == 66)
        bring(20)
        assert (running.stop(), len(export("--db", pair.url))) == (0, 99)


def test_a_failover_behind_a_pooler_is_noticed_though_no_connection_is_lost(tail):
    with Pair() as pair, closing(Pooler(pair.primary)) as pooler:
        running = tail("-", "--db", pooler.url(pair.url))
        running.send(lines("a", 10))
        pair.cut_off_replica_at(10)
        running.send(lines("b", 10))
        until(lambda: stored_count(pair.primary.url(pair.name)) == 20)
        pair.replica.start_apart()
        pooler.switch_to(pair.replica)
        until(lambda: stored_count(pair.replica.url(pair.name)) == 20)
        assert not any("cannot" in line for line in running.warnings)


def test_tail_waits_for_a_server_that_is_away_at_its_start_and_a_stop_loses_nothing(postgres, tail, log):
    url = postgres.new_database()
    postgres.crash()
    running = tail("-", "--listen", 0, "--db", url)
    running.send(lines("piped", 2000))
    running.warned("cannot reach")
    assert sender_to(running)(lines("sent", 5)) == 200
    assert running.stop() == 1
    assert "stopped with 2,005 calls in the spool" in running.warnings[-1]
    assert "from a pipe or --listen, which belongs to postgresql://" in cachetop("doctor").stdout
    again = tail(log, "--db", url)
    again.warned("cannot reach")
    postgres.start()
    until(lambda: stored_count(url) == 2005)
    assert again.stop() == 0


def test_with_nothing_left_a_stop_in_an_outage_is_no_failure(postgres, tail, log):
    url = postgres.new_database()
    postgres.crash()
    running = tail(log, "--db", url)
    running.warned("cannot reach")
    assert running.stop() == 0


def test_at_the_cap_a_sender_is_told_to_wait_and_a_pipe_is_left_unread(postgres, tail, monkeypatch):
    monkeypatch.setenv("CACHETOP_SPOOL_MEGABYTES", "1")
    url = postgres.new_database()
    postgres.crash()
    running = tail("-", "--listen", 0, "--db", url)
    running.warned("cannot reach")
    send, sent = sender_to(running), 0

    def noisy(name):
        request = {"model": "m", "messages": [{"role": "user", "content": os.urandom(40_000).hex(" ")}]}
        return usage_line(name, request=request, ts=START)

    while send(noisy(f"sent{sent}")) == 200:
        sent += 1
    running.send(lines("piped", 10))
    (outbox,) = outboxes()
    size = size_of(outbox)
    assert (send(noisy("refused")), size_of(outbox)) == (503, size)
    assert 2**20 <= size < 1.1 * 2**20
    postgres.start()
    until(lambda: stored_count(url) == sent + 10)
    running.warned("is back")
    assert [send(noisy(f"later{number}")) for number in range(2 * sent)] == [200] * 2 * sent
    assert (stored_count(url), size_of(outbox) < 2**20) == (3 * sent + 10, True)


@pytest.mark.parametrize("keep_text", "10")
def test_the_outbox_has_no_credentials_obeys_keep_text_and_is_pruned(url, keep_text, monkeypatch):
    monkeypatch.setenv("CACHETOP_KEEP_TEXT", keep_text)
    tools = [{"type": "mcp", "authorization": "SECRET"}]
    request = {"model": "m", "tools": tools, "messages": [{"role": "user", "content": "Confidential"}]}
    cachetop("ingest", "-", "--db", url, input=usage_line("a", request=request, headers={"x-api-key": "SECRET"}))
    stored = everything_in(home())
    assert (b"SECRET" in stored, b"Confidential" in stored) == (False, keep_text == "1")
    assert "PostgreSQL's own files keep" in cachetop("prune", "--older-than", "0s", "--db", url).stdout
    assert (size_of(*outboxes()), stored_count(url)) == (0, 1)


def test_spools_are_emptied_only_once_a_failover_could_no_longer_need_them(url):
    spool(lines("hook", 4))
    os.utime(*spooled_files(), (1, 1))
    cachetop("ingest", spool_path(), "-", "--db", url, input=lines("pipe", 4))
    for age, is_kept in ((FAILOVER_SECONDS - 100, True), (FAILOVER_SECONDS + 1, False)):
        sql(url, f"UPDATE cachetop.sources SET saved = {time.time() - age}")
        cachetop("ingest", "--db", url)
        assert [bool(size_of(each)) for each in (spool_path(), *outboxes())] == [is_kept] * 2
    assert stored_count(url) == 8


def test_with_a_home_that_cannot_be_written_a_pipe_is_still_stored(url):
    home().write_text("A file in the way stops root too, which permissions would not.")
    done = cachetop("ingest", "-", "--db", url, input=lines("a", 3))
    assert (done.returncode, stored_count(url), "a failover could lose" in done.stderr) == (0, 3, True)


def test_a_released_outbox_opens_whole_and_a_damaged_line_stops_nothing(url):
    folder = Outbox(url.replace("admin@", ""), 0).folder
    folder.mkdir(parents=True)
    (folder / "1-0123abcd-1.jsonl").write_bytes(
        b'{"v":1,"reading":"AAAA"}\n' + (RELEASED / "outbox-1.jsonl").read_bytes()
    )
    assert "a line of the spool is damaged" in cachetop("ingest", "--db", url).stderr
    then = [json.loads(line) for line in (RELEASED / "4.jsonl").read_text().splitlines()]
    assert [{name: now[name] for name in was} for was, now in zip(then, export("--db", url), strict=True)] == then
    assert "14:32:41" in cachetop("why", "--db", url, "--id", "msg_turn2").stdout


def test_tail_outlives_the_servers_statement_timeout(url, tail, log):
    cachetop("ingest", "--db", url)
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET statement_timeout = '300ms'")
    running = tail(log, "--db", url)
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE cachetop.calls")
        append(log, lines("a", 50))
        running.warned("statement timeout")
    running.printed(50)
    assert running.stop() == 0


def test_behind_a_transaction_pooler_everything_works_and_nothing_is_left_set(server, url, tail, log):
    state = "SELECT name, setting FROM pg_settings WHERE name !~ '^application_name|^plpgsql'"
    with closing(Pooler(server)) as pooler:
        pooled = pooler.url(url)
        before = sql(pooled, state)
        append(log, lines("a", 100))
        cachetop("ingest", log, "--db", pooled)
        assert report("--db", pooled)["totals"]["requests"] == 100
        reader = tail("--db", pooled, "--json")
        reader.warned("following")
        cachetop("ingest", "-", "--db", pooled, input=lines("b", 1))
        reader.printed(1)
        cachetop("prune", "--db", pooled, "--history-before", "0s")
        assert (reader.stop(), set(sql(pooled, state)) - set(before)) == (0, set())
        assert sql(pooled, "SELECT name FROM pg_prepared_statements UNION SELECT pg_listening_channels()") == []
        sql(pooled, "CREATE TABLE of_another_program (x int)")
